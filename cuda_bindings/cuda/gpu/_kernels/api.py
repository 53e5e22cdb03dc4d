"""The two ways to make a program."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Literal, TypeAlias

from .._compiler.image import Image, is_ptx
from .._compiler.source import encode
from .._execution import current_context
from .program import LoadedProgram, Program

if TYPE_CHECKING:
    from .compiled_program import CompiledProgram

Code: TypeAlias = "str | bytes | os.PathLike[str]"


def load(code: Code) -> Program:
    """Load PTX, a cubin or a fatbin into the current context, from a path or from its contents."""
    if isinstance(code, str) and is_ptx(code):
        image = Image(encode(code), "the PTX")
    elif isinstance(code, str) and ("\n" in code or "__global__" in code):
        raise ValueError("the text is neither a path nor PTX, which starts with .version. For C++, use gpu.compile().")
    elif isinstance(code, str | os.PathLike):
        with open(code, "rb") as file:
            image = Image(file.read(), os.fspath(code))
    else:
        image = Image(bytes(memoryview(code)), "the image")
    return LoadedProgram(image, current_context())


def compile(
    source: Code,
    options: str | Iterable[str] = (),
    *,
    name: str | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] = (),
    headers: Mapping[str, str | bytes] | None = None,
    instantiate: str | Iterable[str] = (),
    link: Code | Iterable[Code] = (),
    link_options: str | Iterable[str] = (),
    lto: bool = False,
    arch: str | None = None,
    cache: bool = True,
    compiler: Literal["nvrtc", "nvcc"] = "nvrtc",
) -> CompiledProgram:
    """Compile CUDA C++, given as text or as a ``pathlib.Path``. The result is cached on disk.

    :param options: the compiler's options.
    :param name: the file name in messages.
    :param defines: macros; the value None means 1, as in ``-DNAME``.
    :param include_dirs: folders to search before the toolkit's.
    :param headers: the text of headers, by the name under which they are included.
    :param instantiate: template kernels to build now. Otherwise each is built when it is looked up.
    :param link: more sources, PTX, cubins, fatbins, objects, libraries or LTO-IR, as contents or paths.
    :param link_options: nvJitLink options.
    :param lto: optimise across everything that is linked.
    :param arch: a fixed target such as ``"sm_90a"``, which needs no device. By default each device gets its own.
    :param compiler: ``"nvcc"`` takes a file that also holds host code, and keeps its kernels.
    """
    # Imported late, since NVRTC's module and the cache are the larger part of this package's import time.
    from .._compiler.inputs import gather_inputs, several
    from .compiled_program import CompiledProgram

    inputs = gather_inputs(
        source,
        name=name,
        options=options,
        defines=defines or {},
        include_dirs=include_dirs,
        headers=headers or {},
        link=link,
        link_options=link_options,
        lto=lto,
        cache=cache,
        compiler=compiler,
    )
    return CompiledProgram(inputs, several(instantiate), arch)
