"""Put cubins, or any other bytes, into an object file."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from . import host
from .compiler import Compiler, find_compiler

Cubins: TypeAlias = "Mapping[str, bytes | str | os.PathLike[str]]"

HEADER_NAME = "embedded_cubins.h"


def read_cubins(cubins: Cubins) -> dict[str, bytes]:
    """Return the contents for each name, reading those that are given as paths."""
    return {
        _identifier(name): Path(cubin).read_bytes()
        if isinstance(cubin, str | os.PathLike)
        else bytes(memoryview(cubin))
        for name, cubin in cubins.items()
    }


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} cannot name an embedded cubin: it must be a C identifier")
    return name


def _assembler_string(path: Path) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def embed_cubins(cubins: Cubins, output: str | os.PathLike[str], compiler: Compiler | None = None) -> Path:
    """Write one object file that defines ``NAME_start``, ``NAME_end`` and ``NAME_size`` for each cubin.

    The cubins are given as bytes or paths. Each is aligned to 64 bytes and followed by a NUL, so PTX works too.
    """
    is_elf = not host.IS_WINDOWS
    lines = ['.section .note.GNU-stack, "", %progbits', ".section .rodata"] if is_elf else ['.section .rdata, "dr"']
    with tempfile.TemporaryDirectory() as scratch:
        for number, (name, data) in enumerate(read_cubins(cubins).items()):
            file = Path(scratch, str(number))
            file.write_bytes(data)
            lines += [
                f".globl {name}_start, {name}_end, {name}_size",
                ".balign 64",
                f"{name}_start:" + (f" .incbin {_assembler_string(file)}" if data else ""),
                f"{name}_end: .byte 0",
                ".balign 8",
                f"{name}_size: .quad {len(data)}",
            ]
            for suffix, size in (("start", len(data)), ("end", 1), ("size", 8)) if is_elf else ():
                lines += [f".type {name}_{suffix}, %object", f".size {name}_{suffix}, {size}"]
        target = Path(output).absolute()
        (compiler or find_compiler()).run(["-c", "-xassembler", "-", "-o", target], "\n".join(lines) + "\n")
    return target


def embedding_header(names: str | Iterable[str]) -> str:
    """Return a C and C++ header that declares the symbols of `embed_cubins`."""
    declarations = "".join(
        f"extern const unsigned char {name}_start[], {name}_end[];\nextern const size_t {name}_size;\n"
        for name in map(_identifier, [names] if isinstance(names, str) else names)
    )
    return (
        '#pragma once\n#include <stddef.h>\n#ifdef __cplusplus\nextern "C" {\n#endif\n'
        f"{declarations}#ifdef __cplusplus\n}}\n#endif\n"
    )
