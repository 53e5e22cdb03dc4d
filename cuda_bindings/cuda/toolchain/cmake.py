"""Export an extension as a CMake project."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from .embed import HEADER_NAME, Cubins, embed_cubins, embedding_header
from .extension import extension_options, extension_suffix
from .options import BuildOptions, PathLike
from .sources import prepare

_BANNER = "# Written by cuda.toolchain.export_cmake, which may write it again.\n"


def _response_file(arguments: Iterable[str]) -> bytes:
    """Return arguments as gcc and clang read them after an ``@``. CMake and make would each evaluate parts of them."""
    return b"".join(b'"%s"\n' % re.sub(rb'(["\\])', rb"\\\1", os.fsencode(argument)) for argument in arguments)


def export_cmake(
    folder: PathLike,
    name: str,
    sources: PathLike | Iterable[PathLike],
    options: BuildOptions | None = None,
    *,
    cubins: Cubins | None = None,
) -> Path:
    """Write a CMake project that builds what `build_extension` would, and return the path of its CMakeLists.txt.

    Sources are copied to ``generated/`` in `folder`, Cython as its translation. Headers stay where they are.
    """
    options = extension_options() if options is None else options
    files = prepare(name, sources, options)
    lists, generated = Path(folder, "CMakeLists.txt"), Path(folder, "generated")
    if lists.exists() and not lists.read_bytes().startswith(_BANNER.encode()):
        raise FileExistsError(f"{lists} was not written by export_cmake. Choose another folder.")
    generated.mkdir(parents=True, exist_ok=True)

    inputs = []
    for number, file in enumerate(files):
        stem = re.sub(r"(?a)\W", "_", file.original.stem)
        inputs.append(Path(shutil.copyfile(file.path, generated / f"{number}_{stem}{file.path.suffix}")))
    (generated / HEADER_NAME).write_text(embedding_header(cubins or {}))
    if cubins:
        inputs.append(embed_cubins(cubins, generated / "cubins.o"))

    options += BuildOptions(include_dirs=[file.original.parent for file in files])
    (generated / "compile.rsp").write_bytes(_response_file(options.compile_arguments()))
    (generated / "link.rsp").write_bytes(_response_file(options.link_arguments()))
    languages = sorted({"CXX" if file.language == "c++" else "C" for file in files})
    module = name.rpartition(".")[2]
    text = f"""{_BANNER}cmake_minimum_required(VERSION 3.13)
project(extension LANGUAGES {" ".join(languages)})

add_library(extension MODULE {" ".join(f"generated/{path.name}" for path in inputs)})
set_target_properties(extension PROPERTIES PREFIX "" OUTPUT_NAME {module} SUFFIX "{extension_suffix()}")
target_include_directories(extension PRIVATE generated)
target_compile_options(extension PRIVATE "@${{CMAKE_CURRENT_SOURCE_DIR}}/generated/compile.rsp")
# Link options would come before the objects, where the linker passes over a library.
string(APPEND CMAKE_{languages[-1]}_STANDARD_LIBRARIES " \\"@${{CMAKE_CURRENT_SOURCE_DIR}}/generated/link.rsp\\"")
"""
    lists.write_bytes(text.encode())
    return lists
