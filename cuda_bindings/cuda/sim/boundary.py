"""Build and load the simulator's C, and reach what boundary.c and interrupts.c offer to Python."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import ctypes
import functools
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from cuda import toolchain

T = TypeVar("T")

_SONAME = "-Wl,-soname,"


def source(*names: str) -> str:
    return "".join((Path(__file__).parent / name).read_text(encoding="utf-8") for name in names)


def build(text: str, *options: str) -> str:
    """Return the path of the shared library that is made from C text."""

    def compile_to(output: Path) -> None:
        toolchain.find_compiler().run(["-shared", "-fPIC", "-w", "-o", output, "-xc", "-", "-xnone", *options], text)

    # The compiler is not part of the key: any will do, and a warm start then runs none.
    key = toolchain.digest(text, os.uname().machine, *options)
    # Debuggers, and programs that look for a library among their mappings, go by the file's name.
    suffix = next((f"-{each.removeprefix(_SONAME)}" for each in options if each.startswith(_SONAME)), ".so")
    return os.fspath(toolchain.cached_file("sim", key, suffix, compile_to))


def named(soname: str, *, versioned: bool = False) -> list[str]:
    """Return the options that name a library. NVIDIA's runtime and compilers also give that version to each symbol."""
    return [_SONAME + soname, "-Wl,-Bsymbolic", *["-Wl,--default-symver"] * versioned]


@functools.cache
def gateway() -> str:
    """Return the path of the library that the entry points of every API call."""
    return build(source("boundary.h", "gateway.c"), "-O1", "-D_GNU_SOURCE", "-pthread", "-ldl")


@functools.cache
def load() -> ctypes.PyDLL:
    """Load the library that carries calls into Python, and connect the gateway to it."""
    text = source("python_abi.h", "boundary.h", "interrupts.c", "boundary.c")
    library = ctypes.PyDLL(build(text, "-O1", "-pthread"))
    for function in (library.simulator_call_uninterrupted, library.simulator_only_uninterrupted):
        function.argtypes, function.restype = [ctypes.py_object], ctypes.py_object
    # `signal` wraps these two in Python, which could be interrupted itself.
    library.simulator_start.argtypes = [ctypes.c_ulong, ctypes.py_object, ctypes.py_object]
    library.simulator_start(threading.main_thread().ident, _signal.getsignal, _signal.signal)
    os.register_at_fork(after_in_child=library.simulator_after_fork)
    entry = ctypes.cast(library.simulator_enter, ctypes.c_void_p)
    ctypes.c_void_p.in_dll(ctypes.CDLL(gateway()), "simulator_boundary").value = entry.value
    return library


def uninterrupted(function: Callable[[], T]) -> T:
    """Call `function` with signal handlers held back, as they are during a CUDA call."""
    result: T = load().simulator_call_uninterrupted(function)
    return result


def only_uninterrupted(callback: Callable[..., None]) -> Callable[..., None]:
    """Return a function that calls `callback`, except where a signal handler could raise in it."""
    guarded: Callable[..., None] = load().simulator_only_uninterrupted(callback)
    return guarded


def interrupted() -> bool:
    """Run the signal handlers that a long call has held back, and return whether one has raised."""
    return bool(load().simulator_interrupted())


def close() -> None:
    """Make later calls return as they do once Python has exited."""
    ctypes.c_int.in_dll(load(), "simulator_closed").value = 1
