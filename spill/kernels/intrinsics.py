"""Machine operations that numba does not expose. Every value is a signed 64-bit integer."""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic

_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_BLOCK = ir.VectorType(_BYTE, 64)

INT = numba.int64
INTS = numba.types.CPointer(numba.int64)
inline = numba.njit(error_model="numpy", forceinline=True)


def _unary(emit: Callable[[Any, Any], Any]) -> Any:
    def define(_typing: Any, value: Any) -> Any:
        return INT(INT), lambda _context, builder, _signature, values: emit(builder, *values)

    return intrinsic(define)


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def define(_typing: Any, left: Any, right: Any) -> Any:
        return INT(INT, INT), lambda _context, builder, _signature, values: emit(builder, *values)

    return intrinsic(define)


def _read(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def _each(byte: int) -> Any:
    return ir.Constant(_BLOCK, [byte] * 64)


@_unary
def load(builder: Any, address: Any) -> Any:
    """The 8 bytes at any address, little-endian."""
    return _read(builder, address, _WORD)


@_binary
def store(builder: Any, address: Any, word: Any) -> Any:
    builder.store(word, builder.inttoptr(address, _WORD.as_pointer()), align=1)
    return address


@_binary
def _copy_block(builder: Any, target: Any, source: Any) -> Any:
    block = _read(builder, source, _BLOCK)
    builder.store(block, builder.inttoptr(target, _BLOCK.as_pointer()), align=1)
    return target


@_unary
def prefetch(builder: Any, address: Any) -> Any:
    pointer, flag = builder.inttoptr(address, _BYTE.as_pointer()), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
    function = builder.module.declare_intrinsic("llvm.prefetch", fnty=kind)
    builder.call(function, [pointer, flag(0), flag(3), flag(1)])  # read, keep, data
    return address


@intrinsic
def address_of(_typing: Any, pointer: Any) -> Any:
    return INT(pointer), lambda _context, builder, _kinds, values: builder.ptrtoint(*values, _WORD)


@_unary
def whitespace_bits(builder: Any, address: Any) -> Any:
    """One bit for each of the 64 bytes at the address, set for ASCII whitespace."""
    block = _read(builder, address, _BLOCK)
    control = builder.icmp_unsigned("<", builder.sub(block, _each(9)), _each(5))
    space = builder.icmp_unsigned("==", block, _each(32))
    return builder.bitcast(builder.or_(control, space), _WORD)


@_binary
def equal_bits(builder: Any, address: Any, byte: Any) -> Any:
    """One bit for each of the 64 bytes at the address, set where it is `byte`."""
    first = builder.insert_element(_each(0), builder.trunc(byte, _BYTE), ir.IntType(32)(0))
    wanted = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), 64)([0] * 64))
    found = builder.icmp_unsigned("==", _read(builder, address, _BLOCK), wanted)
    return builder.bitcast(found, _WORD)


@_unary
def json_stop_bits(builder: Any, address: Any) -> Any:
    """One bit for each of 16 bytes, set for a quote, a backslash or a control character."""
    kind = ir.VectorType(_BYTE, 16)
    block = _read(builder, address, kind)
    quote, backslash, control = (
        builder.icmp_unsigned(test, block, kind([byte] * 16))
        for test, byte in (("==", 34), ("==", 92), ("<", 32))
    )
    found = builder.or_(builder.or_(quote, backslash), control)
    return builder.zext(builder.bitcast(found, ir.IntType(16)), _WORD)


@_unary
def count_digits(builder: Any, address: Any) -> Any:
    """How many of the 16 bytes at the address are digits, before the first that is not."""
    kind = ir.VectorType(_BYTE, 16)
    values = builder.sub(_read(builder, address, kind), kind([48] * 16))
    others = builder.bitcast(builder.icmp_unsigned(">", values, kind([9] * 16)), ir.IntType(16))
    return builder.zext(builder.cttz(others, ir.IntType(1)(0)), _WORD)


@_binary
def count_alike(builder: Any, left: Any, right: Any) -> Any:
    """How many of the 32 bytes at two addresses agree, before the first that does not."""
    blocks = (_read(builder, address, ir.VectorType(_BYTE, 32)) for address in (left, right))
    differences = builder.bitcast(builder.icmp_unsigned("!=", *blocks), ir.IntType(32))
    return builder.zext(builder.cttz(differences, ir.IntType(1)(0)), _WORD)


@_unary
def load_byte(builder: Any, address: Any) -> Any:
    return builder.zext(_read(builder, address, _BYTE), _WORD)


@_binary
def store_byte(builder: Any, address: Any, byte: Any) -> Any:
    builder.store(builder.trunc(byte, _BYTE), builder.inttoptr(address, _BYTE.as_pointer()))
    return address


@_unary
def trailing_zeros(builder: Any, value: Any) -> Any:
    return builder.cttz(value, ir.IntType(1)(0))


@_unary
def count_ones(builder: Any, value: Any) -> Any:
    return builder.ctpop(value)


@_unary
def swap_bytes(builder: Any, value: Any) -> Any:
    return builder.bswap(value)


@_binary
def shift_right(builder: Any, value: Any, bits: Any) -> Any:
    """Shift zeros in, where `>>` would copy the sign."""
    return builder.lshr(value, bits)


@_binary
def multiply(builder: Any, left: Any, right: Any) -> Any:
    """Wrapping, where numba's `*` lets the compiler assume that nothing overflows."""
    return builder.mul(left, right)


@inline
def low_bytes(word: int, count: int) -> int:
    """The first `count` bytes of a word, for any count from zero up."""
    half = 4 * min(count, 8)  # shifting by 64 at once is undefined
    return word & ~(-1 << half << half)


@inline
def copy(target: int, source: int, size: int) -> None:
    """Touches up to 64 bytes past `size` on both sides."""
    _copy_block(target, source)
    for offset in range(64, size, 64):
        _copy_block(target + offset, source + offset)


@inline
def common_prefix(left: int, right: int, start: int, limit: int) -> int:
    """How many bytes agree, knowing that `start` do. Reads up to 8 bytes past `limit`."""
    while start < limit:
        differences = load(left + start) ^ load(right + start)
        if differences:
            return min(start + (trailing_zeros(differences) >> 3), limit)
        start += 8
    return limit


@inline
def store_view(view: int, text: int, start: int, length: int) -> None:
    """Write the Arrow string view of a range of the text. Reads up to 12 bytes from its start."""
    store(view, low_bytes(load(text + start), min(length, 4)) << 32 | length)
    tail = low_bytes(load(text + start + 4), max(length - 4, 0))
    store(view + 8, start << 32 if length > 12 else tail)
