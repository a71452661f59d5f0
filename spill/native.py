"""Numba kernels, compiled once to object code that later runs load without importing numba.

Importing numba and loading from its own cache takes each process longer than HOP takes to give a
first answer. A kernel is therefore a `numba.cfunc` over plain integers and pointers, which needs
nothing of numba at run time.
"""

import contextlib
import ctypes
import functools
import hashlib
import importlib
import importlib.util
import os
import sys
import sysconfig
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_SYMBOL = "hop_kernel"


@dataclass(frozen=True)
class Kernel:
    """Object code for one function. It travels with a job, so workers never compile."""

    code: bytes

    def __call__(self, *arguments: Any) -> int:
        """Call with integers and contiguous numpy arrays. The GIL is released meanwhile."""
        function, _engine = _link(self.code, len(arguments))
        return function(*[each if type(each) is int else each.ctypes.data for each in arguments])


@functools.cache
def load_kernel(module: str) -> Kernel:
    """The function `kernel` of `module`, from the user's cache folder if it is there.

    Besides its own module, a kernel may draw only on `spill.kernels`.
    """
    path = _cache_path(module)
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored == _with_checksum(stored[4:]):
            return Kernel(stored[4:])
    _announce_compiling()
    code = _compile(importlib.import_module(module).kernel)
    with contextlib.suppress(OSError):  # a read-only home costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(_with_checksum(code))
    return Kernel(code)


@functools.cache
def _announce_compiling() -> None:
    print("hop: compiling kernels, once for all later runs (a few seconds)", file=sys.stderr)


def _with_checksum(code: bytes) -> bytes:
    return zlib.adler32(code).to_bytes(4) + code


def _cache_path(module: str) -> Path:
    digest = hashlib.sha256(f"{sysconfig.get_platform()} {_cpu()}".encode())
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    here = Path(__file__)
    for source in (here, *sorted(here.parent.glob("kernels/*.py")), Path(spec.origin)):
        digest.update(source.read_bytes())
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(folder, "hop", f"{module}-{digest.hexdigest()[:16]}")


def _compile(cfunc: Any) -> bytes:
    llvm, machine = _target()
    module = llvm.parse_assembly(cfunc.inspect_llvm())
    module.get_function(cfunc.native_name).name = _SYMBOL
    _drop_error_handling(llvm, machine, module)
    return bytes(machine.emit_object(module))


def _drop_error_handling(llvm: Any, machine: Any, module: Any) -> None:
    """A kernel never raises. Once LLVM sees that, the calls into numba's runtime go."""
    for function in module.functions:
        if not function.is_declaration and function.name != _SYMBOL:
            function.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    outside = [each.name for each in module.functions if each.is_declaration]
    assert all(name.startswith("llvm.") for name in outside), outside


@functools.cache
def _link(code: bytes, arity: int) -> tuple[Callable[..., int], object]:
    """The function, and the engine that owns its memory."""
    llvm, machine = _target()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * arity)
    return signature(engine.get_function_address(_SYMBOL)), engine


def _cpu() -> str:
    """Never this very model, as other hosts run the code. Polars' usual build needs AVX2 too."""
    simd = np.show_config("dicts")["SIMD Extensions"]
    return "x86-64-v3" if {"AVX2", "X86_V3"} & {*simd["baseline"], *simd.get("found", ())} else ""


def _target() -> tuple[Any, Any]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm, llvm.Target.from_default_triple().create_target_machine(
        cpu=_cpu(), opt=3, jit=True
    )
