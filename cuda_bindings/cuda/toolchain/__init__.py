"""Find a host compiler and a CUDA toolkit, and build, cache and import extensions that use CUDA."""

import importlib
from typing import TYPE_CHECKING

from .errors import BuildError, ToolchainError

if TYPE_CHECKING:
    from .cache import cache_folder, cache_limit, cache_root, cached_bytes, cached_file, digest
    from .cmake import export_cmake
    from .compiler import Compiler, find_compiler
    from .embed import embed_cubins, embedding_header
    from .extension import build_extension, compile_extension, extension_options
    from .options import BuildOptions, base_options, cuda_options, native_options, openmp_options, python_options
    from .toolkit import Toolkit, find_toolkit

__all__ = [
    "BuildError",
    "BuildOptions",
    "Compiler",
    "ToolchainError",
    "Toolkit",
    "base_options",
    "build_extension",
    "cache_folder",
    "cache_limit",
    "cache_root",
    "cached_bytes",
    "cached_file",
    "compile_extension",
    "cuda_options",
    "digest",
    "embed_cubins",
    "embedding_header",
    "export_cmake",
    "extension_options",
    "find_compiler",
    "find_toolkit",
    "native_options",
    "openmp_options",
    "python_options",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # cuda.gpu needs the cache only to compile, and the simulator never builds extensions.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        names = ("cache", "compiler", "toolkit", "options", "embed", "extension", "cmake")
        modules = (importlib.import_module(f".{each}", __name__) for each in names)
        return globals().setdefault(name, next(getattr(module, name) for module in modules if hasattr(module, name)))

    def __dir__() -> list[str]:
        return __all__
