"""NVRTC misreads a header that has, say, a byte order mark. It is then given decoded copies of the program's files."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..errors import Error
from .headers import Headers
from .inputs import CompileInputs, TranslationUnit
from .source import decode, for_nvrtc, line_directive


def redirected(inputs: CompileInputs, headers: Headers, root: str) -> CompileInputs:
    """Write decoded copies of the own `headers` under `root`, and return inputs that read those."""

    def copy_of(path: str) -> str:
        drive, rest = os.path.splitdrive(os.path.abspath(path))
        copy = os.path.join(root, re.sub(r"\W", "_", drive), rest.lstrip(os.sep))
        os.makedirs(os.path.dirname(copy), exist_ok=True)
        return copy

    contents: dict[str, bytes] = {}
    in_memory = {}
    for file, first in (*((file, None) for file in headers.files), *headers.aliases):
        if not file.is_own:
            continue
        copy = copy_of(file.path)
        # "a/../b.h" opens only if there is an a.
        for folder in Path(file.path).parents:
            os.makedirs(copy_of(str(folder)), exist_ok=True)
        if contents.setdefault(copy, file.content) != file.content:
            raise Error(f"{file.path} goes up from a linked folder, so its headers must be plain UTF-8, without a BOM.")
        if first and copy_of(first) in contents:
            # One file under both names, for #pragma once.
            with contextlib.suppress(FileExistsError):
                os.link(copy_of(first), copy)
        else:
            Path(copy).write_bytes(line_directive(os.path.abspath(file.path)) + for_nvrtc(file.content))
        if os.path.isabs(file.name) and inputs.compiler == "nvrtc":
            in_memory[file.name] = f'#include "{copy}"\n'
    given = dict(inputs.headers)
    return dataclasses.replace(
        inputs,
        units=tuple(
            TranslationUnit(copy_of(name), decode(line_directive(name), name) + source) for name, source in inputs.units
        ),
        include_dirs=(*map(copy_of, inputs.include_dirs), *inputs.include_dirs),
        pre_includes=tuple(
            copy_of(name) if name not in given and copy_of(name) in contents else name for name in inputs.pre_includes
        ),
        headers=tuple((in_memory | given).items()),
    )


def spellings(paths: Iterable[str]) -> Iterator[str]:
    """Yield each name under which the files at `paths` may have been included."""
    for path in paths:
        yield path
        yield from (path[separator.end() :] for separator in re.finditer(r"[/\\]", path))
