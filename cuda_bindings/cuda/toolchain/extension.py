"""Build and import an extension module."""

from __future__ import annotations

import functools
import importlib.util
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from .cache import cached_file, digest
from .compiler import find_compiler
from .embed import HEADER_NAME, Cubins, embed_cubins, embedding_header, read_cubins
from .errors import ToolchainError
from .options import BuildOptions, PathLike, base_options, cuda_options, is_path, python_options
from .sources import prepare


def extension_options() -> BuildOptions:
    """Return the default options of an extension: base, Python and CUDA."""
    return base_options() + python_options() + cuda_options()


def extension_suffix() -> str:
    return str(sysconfig.get_config_var("EXT_SUFFIX"))


def compile_extension(
    name: str,
    sources: PathLike | Iterable[PathLike],
    options: BuildOptions | None = None,
    *,
    cubins: Cubins | None = None,
) -> Path:
    """Like `build_extension`, but return the path of the cached file instead of importing it."""
    options = extension_options() if options is None else options
    files, images = prepare(name, sources, options), read_cubins(cubins or {})
    compilers = {language: find_compiler(language) for language in sorted({file.language for file in files})}
    for compiler in compilers.values():
        compiler.require_version()
    linker = compilers.get("c++") or compilers["c"]

    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, HEADER_NAME).write_text(embedding_header(images))
        arguments = options.compile_arguments()

        def run(number: int, *action: PathLike) -> str:
            path, language, original = files[number]
            return compilers[language].run([*arguments, f"-I{scratch}", f"-I{original.parent}", *action, path])

        def link(output: Path) -> None:
            objects = [Path(scratch, f"{number}.o") for number in range(len(files))]
            for number, path in enumerate(objects):
                run(number, "-c", "-o", path)
            if images:
                objects.append(embed_cubins(images, Path(scratch, "cubins.o"), linker))
            linker.run(["-shared", *objects, "-o", output, *options.link_arguments()])

        # The preprocessor accounts for every header, and its macros for what -march=native means here.
        key = digest(
            options.to_json(),
            *(compiler.identity for compiler in compilers.values()),
            *(run(number, "-E", "-P", "-dD") for number in range(len(files))),
            *(part for image in images.items() for part in image),
            *_static_libraries(options),
        )
        return cached_file("extensions", f"{name}-{key}", extension_suffix(), link)


def _static_libraries(options: BuildOptions) -> Iterator[bytes]:
    """Yield the contents of the libraries whose code is copied into the extension."""
    for library in options.libraries:
        searched = [Path(folder, f"lib{library}.a") for folder in options.library_dirs]
        for path in [Path(library)] if is_path(library) else searched:
            if path.suffix in (".a", ".o", ".lib", ".obj") and path.is_file():
                yield path.read_bytes()


def build_extension(
    name: str,
    sources: PathLike | Iterable[PathLike],
    options: BuildOptions | None = None,
    *,
    cubins: Cubins | None = None,
) -> ModuleType:
    """Build the module `name` from C, C++ and Cython files, or fetch it from the cache, and import it.

    `options` replace the default, `extension_options()`. `cubins` are embedded, and declared in "embedded_cubins.h".
    """
    return _import(name, compile_extension(name, sources, options, cubins=cubins))


@functools.cache
def _import(name: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError as error:
        raise ToolchainError(
            f"{name} was built, but cannot be loaded: {error}. It must define PyInit_{name.rpartition('.')[2]}, "
            "and each library that it calls must be in the options."
        ) from None
    spec.loader.exec_module(module)
    return module
