"""The sources of an extension, with Cython translated to C or C++."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from .cache import cached_file, digest
from .compiler import Compiler, Language
from .errors import ToolchainError
from .options import BuildOptions, PathLike

_LANGUAGES: dict[str, Language] = {".c": "c", ".cpp": "c++", ".cc": "c++", ".cxx": "c++"}


class Source(NamedTuple):
    """A file for the compiler, and the user's file that it is or was translated from."""

    path: Path
    language: Language
    original: Path


def prepare(name: str, sources: PathLike | Iterable[PathLike], options: BuildOptions) -> list[Source]:
    """Check the sources of the extension `name`, and translate the one in Cython, if any."""
    if not all(part.isidentifier() and part.isascii() for part in name.split(".")):
        raise ValueError(f"{name!r} is not a module name")
    paths = [Path(each).absolute() for each in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    for path in paths:
        if path.suffix not in (*_LANGUAGES, ".pyx"):
            raise ValueError(f"cannot build {path}: a source ends in {', '.join(_LANGUAGES)} or .pyx")
        if not path.is_file():
            raise FileNotFoundError(f"the source {path} does not exist")
    if not paths or sum(path.suffix == ".pyx" for path in paths) > 1:
        raise ValueError("an extension needs at least one source, and can have only one in Cython")
    return [
        _translate(name, path, options) if path.suffix == ".pyx" else Source(path, _LANGUAGES[path.suffix], path)
        for path in paths
    ]


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _translate(name: str, path: Path, options: BuildOptions) -> Source:
    from importlib import metadata

    try:
        version = metadata.version("Cython")
    except metadata.PackageNotFoundError:
        raise ToolchainError(f"building {path} needs Cython: `pip install cython`.") from None
    settings = dict(re.findall(r"(?m)^[ \t]*#\s*distutils\s*:\s*(\w+)\s*=\s*(\S*)", _text(path)))
    is_cpp = settings.pop("language", "c") == "c++"
    if settings:
        ignored = ", ".join(settings)
        warnings.warn(f"{path}: ignoring `# distutils:` {ignored}. Use BuildOptions or more sources.", stacklevel=2)
    # Cython searches sys.path too, but an editable install may reach the package by other means.
    packages = [Path(folder).parent for folder in sys.modules["cuda"].__path__]
    folders = [path.parent, *map(Path, options.include_dirs), *packages]
    inputs = _cython_inputs(path, [*folders, *(Path(folder).absolute() for folder in sys.path)], set())
    key = digest(version, name, path.name, *(part for file in inputs for part in (file.name, file.read_bytes())))

    def run_cython(output: Path) -> None:
        flags = ["-3", "--module-name", name, *["--cplus"] * is_cpp, *(f"-I{folder}" for folder in folders)]
        Compiler((sys.executable, "-m", "cython")).run([*flags, path, "-o", output])

    return Source(cached_file("cython", key, ".cpp" if is_cpp else ".c", run_cython), "c++" if is_cpp else "c", path)


def _cython_inputs(path: Path, folders: list[Path], seen: set[Path]) -> Iterator[Path]:
    """Yield a file and all that it may include or cimport. Cython's own scanner would remember stale contents."""
    if not path.is_file() or path.resolve() in seen:
        return
    seen.add(path.resolve())
    yield path
    text = _text(path).replace("\\\n", " ")
    # Cython's other spelling of cimport.
    text = re.sub(r"\bfrom\s+cython\.cimports\.([\w.]+)\s+import\b", r"from \1 cimport", text)
    text = re.sub(r"\bcython\.cimports(?:\.|\s+import\b)", "; cimport ", text)
    wanted = [path.with_suffix(".pxd").name, *re.findall(r"""(?m)^\s*include\s+["']([^"']+)""", text)]
    for package, names in re.findall(r"(?:\bfrom\s+([\w.]+)\s+)?\bcimport\b\s*(\([^)]*\)|[^;\n]*)", text):
        prefix = "../" * (len(package) - len(package.lstrip(".")) - 1) + package.lstrip(".").replace(".", "/")
        modules = [prefix, *(os.path.join(prefix, each.replace(".", "/")) for each in re.findall(r"[\w.]+", names))]
        wanted += [module + ending for module in modules if module for ending in (".pxd", "/__init__.pxd")]
    for relative in dict.fromkeys(wanted):
        for folder in (path.parent, *folders):
            yield from _cython_inputs(folder / relative, folders, seen)
