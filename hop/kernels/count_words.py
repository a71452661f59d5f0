"""One pass that splits text on ASCII whitespace, hashes the words and counts them.

The distinct words come out as Arrow string views into the text, so Polars takes them as they are.
"""

from typing import Any

import numba

from spill.kernels.intrinsics import (
    INT,
    INTS,
    count_ones,
    inline,
    load,
    low_bytes,
    shift_right,
    trailing_zeros,
    whitespace_bits,
)

_STRIDE = 4096  # bytes split at a time, so that their edges stay in the first-level cache
_INLINE = 12  # Arrow keeps strings up to this length inside their view
_ENTRY_BITS = 23
_ENTRY_MASK = (1 << _ENTRY_BITS) - 1
_ODD, _OTHER_ODD = 0x2545F4914F6CDD1D, 0x369DEA0F31A53F85


@inline
def _find_edges(text: int, start: int, end: int, edges: Any, found: int) -> int:
    """Append the offsets at which words start and end. An odd `found` means one is open."""
    in_word = found & 1
    for block in range(start, end, 64):
        letters = ~whitespace_bits(text + block)
        changes = letters ^ (letters << 1 | in_word)
        in_word = shift_right(letters, 63)
        total = found + count_ones(changes)
        while changes:
            for index in range(8):  # writing too many is cheaper than a branch for each
                edges[found + index] = block + trailing_zeros(changes)
                changes &= changes - 1
            found += 8
        found = total
    return found


@inline
def _mix(digest: int, word: int) -> int:
    return (digest ^ shift_right(digest, 29) ^ word) * _OTHER_ODD


@inline
def _digest_long(address: int, length: int) -> int:
    digest = length
    for offset in range(0, length - 8, 8):
        digest = _mix(digest, load(address + offset))
    return _mix(digest, load(address + length - 8))


@inline
def _same(left: int, right: int, length: int) -> bool:
    differences = load(left + length - 8) ^ load(right + length - 8)
    for offset in range(0, length - 8, 8):
        differences |= load(left + offset) ^ load(right + offset)
    return differences == 0


@inline
def _count(
    text: int, start: int, length: int, slots: Any, bits: int, views: Any, counts: Any, known: int
) -> int:
    """Count one word and return how many distinct ones are known.

    A slot holds 8 bits of the word's hash above its entry's number plus one.
    """
    address = text + start
    head = low_bytes(load(address), min(length, 4)) << 32 | length
    if length <= _INLINE:
        tail = low_bytes(load(address + 4), max(length - 4, 0))
        digest = _mix(head * _ODD, tail)
    else:
        tail = start << 32
        digest = _digest_long(address, length)
    slot = shift_right(digest, 64 - bits)
    tag = (digest >> 24 & 0xFF) << _ENTRY_BITS
    while slots[slot]:
        entry = (slots[slot] ^ tag) - 1
        if entry < _ENTRY_MASK and views[2 * entry] == head:
            other = views[2 * entry + 1]
            if other == tail or (length > _INLINE and _same(text + (other >> 32), address, length)):
                counts[entry] += 1
                return known
        slot = (slot + 1) & ((1 << bits) - 1)
    slots[slot] = tag | (known + 1)
    views[2 * known], views[2 * known + 1], counts[known] = head, tail, 1
    return known + 1


@numba.cfunc(
    INT(INT, INT, INTS, numba.types.CPointer(numba.int32), INT, INTS, INTS), error_model="numpy"
)
def kernel(text: int, size: int, edges: Any, slots: Any, bits: int, views: Any, counts: Any) -> int:
    """Return the number of distinct words, or -1 when they would fill half of the 2**bits slots.

    The text ends in 128 bytes of whitespace that `size` does not count. `slots` starts zeroed,
    `views` and `counts` have room for half as many words, and `edges` for 4,200 offsets.
    """
    known = found = 0
    for start in range(0, size + 1, _STRIDE):
        if known + _STRIDE > min(1 << (bits - 1), _ENTRY_MASK):
            return -1
        found = _find_edges(text, start, min(start + _STRIDE, size + 1), edges, found)
        for word in range(0, found - 1, 2):
            first = edges[word]
            known = _count(text, first, edges[word + 1] - first, slots, bits, views, counts, known)
        edges[0] = edges[max(found - 1, 0)]
        found &= 1
    return known
