"""One pass that splits text on ASCII whitespace, hashes the words and counts them.

The distinct words come out as Arrow string views into the text, so Polars takes them as they are.
"""

from typing import Any

import numba

from spill.kernels.intrinsics import (
    INT,
    INTS,
    address_of,
    count_ones,
    inline,
    load,
    low_bytes,
    multiply,
    prefetch,
    shift_right,
    trailing_zeros,
    whitespace_bits,
)

_STRIDE = 4096  # bytes split at a time, so that their edges stay in the first-level cache
_INLINE = 12  # Arrow keeps strings up to this length inside their view
_COMMON = 48
_AHEAD = 12  # words between fetching a slot and needing it
_LOW = 0xFFFFFFFF
_SLOTS = numba.types.CPointer(numba.int32)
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
    return multiply(digest ^ shift_right(digest, 29) ^ word, _OTHER_ODD)


@inline
def _digest_long(address: int, length: int) -> int:
    """Most words need only the first loop, whose length the CPU need not guess."""
    digest, last = length, length - 8
    for offset in range(0, _COMMON, 8):
        digest = _mix(digest, load(address + min(offset, last)))
    for offset in range(_COMMON, length, 8):
        digest = _mix(digest, load(address + min(offset, last)))
    return digest


@inline
def _same(left: int, right: int, length: int) -> bool:
    differences, last = 0, length - 8
    for offset in range(0, _COMMON, 8):
        differences |= load(left + min(offset, last)) ^ load(right + min(offset, last))
    for offset in range(_COMMON, length, 8):
        differences |= load(left + min(offset, last)) ^ load(right + min(offset, last))
    return differences == 0


@inline
def _stage(text: int, edges: Any, words: int, staged: Any) -> int:
    """Give each word a view and a hash, short words first. Return how many are short.

    Dealing them out by length here, without a branch, spares `_count` one it would often miss.
    """
    short = 0
    for word in range(words):
        start = edges[2 * word]
        length = edges[2 * word + 1] - start
        head = low_bytes(load(text + start), min(length, 4)) << 32 | length
        tail = low_bytes(load(text + start + 4), max(length - 4, 0))
        front, back = 3 * short, 3 * (words - 1 - word + short)
        staged[back], staged[back + 1], staged[back + 2] = head, tail, start
        staged[front], staged[front + 1], staged[front + 2] = head, tail, start
        short += length <= _INLINE
    for at in range(0, 3 * short, 3):
        staged[at + 2] = _mix(multiply(staged[at], _ODD), staged[at + 1])
    for at in range(3 * short, 3 * words, 3):
        start = staged[at + 2]
        staged[at + 1], staged[at + 2] = start << 32, _digest_long(text + start, staged[at] & _LOW)
    return short


@inline
def _count(text: int, word: Any, is_long: bool, table: Any, known: int) -> int:
    """Count one word and return how many distinct ones are known.

    A slot holds 8 bits of the word's hash above its entry's number plus one.
    """
    head, tail, digest = word
    slots, bits, views, counts = table
    slot = shift_right(digest, 64 - bits)
    tag = (digest >> 24 & 0xFF) << _ENTRY_BITS
    while slots[slot]:
        entry = (slots[slot] ^ tag) - 1
        if entry < _ENTRY_MASK and views[2 * entry] == head:
            other = views[2 * entry + 1]
            if (
                _same(text + (other >> 32), text + (tail >> 32), head & _LOW)
                if is_long
                else other == tail
            ):
                counts[entry] += 1
                return known
        slot = (slot + 1) & ((1 << bits) - 1)
    slots[slot] = tag | (known + 1)
    views[2 * known], views[2 * known + 1], counts[known] = head, tail, 1
    return known + 1


@numba.cfunc(INT(INT, INT, INTS, INTS, _SLOTS, INT, INTS, INTS), error_model="numpy")
def kernel(
    text: int, size: int, edges: Any, staged: Any, slots: Any, bits: int, views: Any, counts: Any
) -> int:
    """Return the number of distinct words, or -1 when they would fill half of the 2**bits slots.

    The text ends in 128 bytes of whitespace that `size` does not count. `slots` starts zeroed,
    and `views` and `counts` have room for half as many words. `edges` and `staged` are workspace
    of 8,192 integers each.
    """
    known = found = 0
    table = slots, bits, views, counts
    for start in range(0, size + 1, _STRIDE):
        if known + _STRIDE > min(1 << (bits - 1), _ENTRY_MASK):
            return -1
        found = _find_edges(text, start, min(start + _STRIDE, size + 1), edges, found)
        words = found >> 1
        short = _stage(text, edges, words, staged)
        for at in range(0, 3 * words, 3):
            if at + 3 * _AHEAD < 3 * words:
                prefetch(
                    address_of(slots) + 4 * shift_right(staged[at + 3 * _AHEAD + 2], 64 - bits)
                )
            word = staged[at], staged[at + 1], staged[at + 2]
            known = _count(text, word, at >= 3 * short, table, known)
        edges[0] = edges[max(found - 1, 0)]
        found &= 1
    return known
