"""Build options, as values that add up."""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from . import host, macros
from .compiler import Compiler, find_compiler
from .errors import BuildError, ToolchainError
from .target import Target, running_target
from .toolkit import Toolkit, find_toolkit

PathLike: TypeAlias = "str | os.PathLike[str]"


@dataclasses.dataclass(frozen=True, init=False)
class BuildOptions:
    """Options for compiling and linking. ``a + b`` has both: folders of `a` come first, and macros of `b` win.

    A library is a name, as for ``-l``, or the path of a file. Each flag is one argument, and is never split.
    """

    include_dirs: tuple[str, ...]
    library_dirs: tuple[str, ...]
    libraries: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    compile_flags: tuple[str, ...]
    link_flags: tuple[str, ...]

    def __init__(
        self,
        *,
        include_dirs: Iterable[PathLike] = (),
        library_dirs: Iterable[PathLike] = (),
        libraries: Iterable[PathLike] = (),
        defines: Mapping[str, object] | Iterable[tuple[str, object]] = (),
        compile_flags: Iterable[str] = (),
        link_flags: Iterable[str] = (),
    ) -> None:
        fields = {
            "include_dirs": dict.fromkeys(map(os.path.abspath, _strings("include_dirs", include_dirs))),
            "library_dirs": dict.fromkeys(map(os.path.abspath, _strings("library_dirs", library_dirs))),
            "libraries": [
                os.path.abspath(each) if is_path(each) else each for each in _strings("libraries", libraries)
            ],
            "defines": _macros(defines),
            "compile_flags": _strings("compile_flags", compile_flags),
            "link_flags": _strings("link_flags", link_flags),
        }
        for name, values in fields.items():
            object.__setattr__(self, name, tuple(values))

    def __add__(self, other: BuildOptions) -> BuildOptions:
        if not isinstance(other, BuildOptions):
            return NotImplemented
        return BuildOptions(**{name: values + getattr(other, name) for name, values in vars(self).items()})

    def compile_arguments(self) -> list[str]:
        """Return the arguments for compiling a source. Raise ValueError for a macro that C would misread."""
        defines = [f"-D{name}={macros.replacement(name, value)}" for name, value in self.defines]
        return [*self.compile_flags, *defines, *(f"-I{folder}" for folder in self.include_dirs)]

    def link_arguments(self) -> list[str]:
        """Return the arguments that follow the objects when linking. Linux finds the libraries again by them."""
        arguments = [*self.link_flags, *(f"-L{folder}" for folder in self.library_dirs)]
        beside = [os.path.dirname(each) for each in self.libraries if is_path(each) and ".so" in Path(each).suffixes]
        for folder in dict.fromkeys([*self.library_dirs, *beside]):
            # A stub only satisfies the linker, and must never be loaded. -Wl would split a path at its commas.
            if os.path.basename(folder) != "stubs" and not host.IS_WINDOWS:
                arguments += ["-Xlinker", f"-rpath={folder}"]
        return arguments + [each if is_path(each) else f"-l{each}" for each in self.libraries]

    def to_json(self) -> str:
        """Return the options as a JSON object."""
        return json.dumps(vars(self) | {"defines": dict(self.defines)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> BuildOptions:
        """Return the options in a JSON object, which may leave fields out."""
        try:
            return cls(**json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text))
        except (TypeError, ValueError) as error:
            fields = ", ".join(field.name for field in dataclasses.fields(cls))
            raise ToolchainError(
                f"these are not build options: {error}. Expected a JSON object with {fields}."
            ) from None

    def save(self, path: PathLike) -> None:
        """Write the options to a JSON file."""
        Path(path).write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def load(cls, path: PathLike) -> BuildOptions:
        """Read the options from a JSON file."""
        try:
            return cls.from_json(Path(path).read_bytes())
        except ToolchainError as error:
            raise ToolchainError(f"{path}: {error}") from None


def _strings(field: str, values: Iterable[PathLike]) -> list[str]:
    if isinstance(values, str | bytes | os.PathLike):
        raise TypeError(f"{field} is a list, so write [{values!r}]")
    return [os.fsdecode(value) for value in values]


def _macros(defines: Mapping[str, object] | Iterable[tuple[str, object]]) -> list[tuple[str, str]]:
    pairs = list(defines.items() if isinstance(defines, Mapping) else defines)
    if any(isinstance(pair, str) for pair in pairs):
        raise TypeError(f"defines is a dict such as {{'TILE': 32, 'NDEBUG': None}}, not {defines!r}")
    return [(name, macros.spelling(name, value)) for name, value in dict(pairs).items()]


def is_path(library: str) -> bool:
    return bool(os.path.dirname(library))


def base_options(*, debug: bool = False) -> BuildOptions:
    """Return the options for position-independent code, optimised or else with debug information."""
    return BuildOptions(compile_flags=["-fPIC", *(["-O0", "-g"] if debug else ["-O2"])])


def python_options(target: Target | None = None) -> BuildOptions:
    """Return the options for an extension of a Python, by default the running one."""
    target = target or running_target()
    folders = target.include_dirs
    if not any((folder / "Python.h").is_file() for folder in folders):
        raise ToolchainError(f"Python.h is not in {folders[0]}. Install Python's headers (python3-dev, python3-devel).")
    options = BuildOptions(include_dirs=folders, compile_flags=["-fno-strict-aliasing"])
    if not target.is_windows:
        return options
    # A DLL can leave no symbol undefined, and Python's headers there do not say whether it has a GIL.
    return options + BuildOptions(
        libraries=[target.prefix / f"libs/python{target.abi.removeprefix('cp')}.lib"],
        defines={"MS_WIN64": ""} | ({"Py_GIL_DISABLED": "1"} if target.is_free_threaded else {}),
        link_flags=["-static-libgcc", "-static-libstdc++"],
    )


def cuda_options(toolkit: Toolkit | None = None, *, libraries: Iterable[str] = ()) -> BuildOptions:
    """Return the folders of a toolkit (default: `find_toolkit()`), and any of its libraries, such as ``"cudart"``.

    Code that calls CUDA through this package's .pxd files needs no library.
    """
    toolkit = toolkit or find_toolkit()
    files = []
    for name in _strings("libraries", libraries):
        if (file := toolkit.find_library(name)) is None:
            roots = ", ".join(map(str, toolkit.roots))
            raise ToolchainError(f"lib{name} is not in the toolkit at {roots}. Install it, or set CUDA_PATH.")
        files.append(file)
    cccl = [folder / "cccl" for folder in toolkit.include_dirs if (folder / "cccl").is_dir()]
    return BuildOptions(include_dirs=[*toolkit.include_dirs, *cccl], library_dirs=toolkit.library_dirs, libraries=files)


def openmp_options(compiler: Compiler | None = None) -> BuildOptions:
    """Return the options for OpenMP, after checking that the compiler has it."""
    program = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
    _require(compiler, "-fopenmp", program, "Install its OpenMP runtime (for clang, libomp-dev).")
    return BuildOptions(compile_flags=["-fopenmp"], link_flags=["-fopenmp"])


def native_options(compiler: Compiler | None = None) -> BuildOptions:
    """Return the options that use all of this processor's vector instructions. The result may not run on another."""
    flag = "-march=native" if host.PROCESSOR == "x86_64" else "-mcpu=native"
    _require(compiler, flag, "int main(void) { return 0; }\n", "Name the processor in compile_flags instead.")
    return BuildOptions(compile_flags=[flag])


def _require(compiler: Compiler | None, flag: str, program: str, remedy: str) -> None:
    try:
        with tempfile.TemporaryDirectory() as scratch:
            (compiler or find_compiler()).run([flag, "-xc", "-", "-o", Path(scratch, "trial")], program)
    except BuildError as error:
        raise ToolchainError(f"the compiler cannot use {flag}. {remedy}\n{error}") from None
