"""Finding lines and their fields, for kernels. Each function reads up to 64 bytes past its end."""

from spill.kernels.intrinsics import common_prefix, equal_bits, inline, load_byte, trailing_zeros


@inline
def find_byte(start: int, byte: int) -> int:
    """Requires that it is there."""
    found = equal_bits(start, byte)
    while not found:
        start += 64
        found = equal_bits(start, byte)
    return start + trailing_zeros(found)


@inline
def find(start: int, end: int, separator: int, size: int) -> int:
    """The first separator that lies wholly in the range, or else `end`."""
    first = load_byte(separator)
    while start < end:
        found = equal_bits(start, first)
        if not found:
            start += 64
            continue
        start += trailing_zeros(found)
        if start + size > end:
            break
        if size == 1 or common_prefix(start, separator, 1, size) == size:
            return start
        start += 1
    return end


@inline
def find_nth(start: int, end: int, separator: int, size: int, count: int) -> int:
    """As `find`. A count of 0 finds none."""
    at = end
    for _ in range(count):
        at = find(start, end, separator, size)
        if at == end:
            break
        start = at + size
    return at
