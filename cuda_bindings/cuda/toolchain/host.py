"""What differs between Linux and Windows, and between x86-64 and Arm, in the process that is running."""

from __future__ import annotations

import functools
import os
import re
import shlex
import stat
import sys
from collections.abc import Callable
from pathlib import Path

from .errors import ToolchainError

IS_WINDOWS = sys.platform == "win32"
DRIVER_LIBRARY = "nvcuda.dll" if IS_WINDOWS else "libcuda.so.1"
LIBRARY_PATH_VARIABLE = "PATH" if IS_WINDOWS else "LD_LIBRARY_PATH"
SIMULATOR_ADVICE = f"To work without a GPU, set CUDA_SIM=1{' in WSL' if IS_WINDOWS else ''}."


def _processor() -> str:
    if sys.platform == "win32":
        # Python's own, which may be emulated. platform.machine() gives the system's, through WMI.
        return "aarch64" if "ARM64" in sys.version else "x86_64"
    return os.uname().machine


PROCESSOR = _processor()


def c_integers(*, windows: bool, processor: str) -> dict[str, str]:
    """Return the NumPy dtype of each C type that depends on the host. Device code follows its host."""
    is_linux_on_arm = processor == "aarch64" and not windows
    return {
        "char": "uint8" if is_linux_on_arm else "int8",
        "wchar_t": "uint16" if windows else "uint32" if is_linux_on_arm else "int32",
        "long": "int32" if windows else "int64",
        "unsigned long": "uint32" if windows else "uint64",
    }


def encode_option(text: str) -> bytes:
    """Encode an option for a C library. On Windows those read paths in the system's code page."""
    return text.encode("mbcs", "replace") if IS_WINDOWS else text.encode("utf-8", "surrogateescape")


def name_for_nvrtc(path: str) -> tuple[str, list[str]]:
    """Return a source's name, and the folders to search first. On Windows, NVRTC takes only a name in ASCII."""
    if not IS_WINDOWS or path.isascii():
        return path, []
    folder, name = os.path.split(path)
    return re.sub(r"[^\0-\x7f]", "_", name), [folder] if folder else []


def split_command(text: str) -> list[str]:
    """Split arguments at the spaces that no quotes enclose. On Windows a backslash is part of a path."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if IS_WINDOWS:
        lexer.escape = ""
    return list(lexer)


def is_private_folder(path: Path) -> bool:
    """Return whether there is a folder that only this user can write to. On Windows that is left to its access list."""
    try:
        status = path.stat()
    except OSError:
        return False
    if sys.platform == "win32":
        return stat.S_ISDIR(status.st_mode)
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o022


def loaded_driver() -> str | None:
    """Return the path of the driver's library, if this process has loaded it."""
    if sys.platform == "win32":
        import ctypes

        kernel32, path = ctypes.WinDLL("kernel32"), ctypes.create_unicode_buffer(32768)
        kernel32.GetModuleHandleW.restype = ctypes.c_void_p
        module = kernel32.GetModuleHandleW(DRIVER_LIBRARY)
        return path.value if module and kernel32.GetModuleFileNameW(ctypes.c_void_p(module), path, len(path)) else None
    try:
        maps = Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return None
    return next(iter(re.findall(r"(?m) (/.*/libcuda\.so[.\d]*)$", maps)), None)


@functools.cache
def demangler() -> Callable[[str], str | None]:
    """Return a function that gives the C++ form of a symbol of device code, or None if it cannot."""
    return _llvm_demangler() if IS_WINDOWS else _gnu_demangler()


def _llvm_demangler() -> Callable[[str], str | None]:
    # Device code has the Itanium ABI's names on Windows too, and nothing of the system's reads them.
    try:
        import pycxxfilt  # type: ignore[import-not-found, unused-ignore]
    except ImportError as error:
        raise ToolchainError(f"reading C++ symbols needs pycxxfilt: {error}. Run `pip install pycxxfilt`.") from None

    def demangle(symbol: str) -> str | None:
        try:
            text: str | None = pycxxfilt.demangle(symbol)
        except ValueError:
            return None
        return text

    return demangle


def _gnu_demangler() -> Callable[[str], str | None]:
    import ctypes

    try:
        # NumPy and NVIDIA's libraries bring it into the process anyway.
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError as error:
        raise ToolchainError(f"reading C++ symbols needs the C++ library: {error}. Install libstdc++.") from None
    function.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def demangle(symbol: str) -> str | None:
        text = function(symbol.encode(), None, None, None)
        if not text:
            return None
        try:
            return ctypes.string_at(text).decode(errors="replace")
        finally:
            free(ctypes.c_void_p(text))

    return demangle
