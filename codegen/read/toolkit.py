"""Check a toolkit's headers and their version, before anything is parsed or written."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cuda.toolchain import Compiler, find_compiler, find_toolkit

from ..errors import GeneratorError
from ..library import OWN_INCLUDE, Library
from ..model import version_text

SUPPORTED = (12090, 13000, 13010, 13020, 13030, 13040, 13050)
_SUPPORTED_TEXT = f"CUDA 12.9 and 13.0 to {version_text(SUPPORTED[-1])}"
_CHOOSE_ANOTHER = "Point CUDA_PATH at a supported toolkit, or unset CUDA_PATH and CUDA_HOME to use NVIDIA's wheels."

# The headers that say which toolkit they belong to. nvrtc.h and nvvm.h do not.
_VERSION_PATTERNS = {
    "cuda.h": r"#\s*define\s+CUDA_VERSION\s+(\d+)",
    "cuda_runtime_api.h": r"#\s*define\s+CUDART_VERSION\s+(\d+)",
    "nvJitLink.h": r"__nvJitLinkCreate_(\d+)_(\d+)",
}
_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)


@dataclass(frozen=True)
class Headers:
    """A toolkit that passed the checks, and the compiler that reads it."""

    compiler: Compiler
    include_dirs: tuple[Path, ...]
    version: int
    left_out: Mapping[str, str] = field(default_factory=dict)  # by library, what it lacks and the remedy

    def run(self, arguments: Sequence[str], source: str) -> str:
        """Run the compiler on C text that includes the toolkit's headers."""
        includes = [f"-I{folder}" for folder in (OWN_INCLUDE, *self.include_dirs)]
        options = ["-std=gnu11", "-w", f"-DTENON_TOOLKIT={self.version}", *includes]
        return self.compiler.run([*options, *arguments, "-xc", "-"], source)


def check_toolkit(roots: Iterable[str | Path], libraries: Sequence[Library], *, insist: bool = True) -> Headers:
    """Find the compiler and the headers of `libraries`, and refuse what cannot work.

    Without `insist`, a library that lacks a header is left out with a warning, unless it is required.
    """
    compiler, toolkit = find_compiler(), find_toolkit(roots)
    searched = (*_compiler_includes(compiler), *toolkit.include_dirs)
    places = ", ".join(map(str, toolkit.include_dirs))
    cuda_h = _locate("cuda.h", searched)
    if cuda_h is None:
        raise GeneratorError(
            f"cuda.h is missing from {places}. Install the toolkit's headers (the nvidia-cuda-runtime wheel)."
        )
    version = _stated_version(cuda_h)
    if version is None:
        raise GeneratorError(f"{cuda_h} defines no CUDA_VERSION: it is truncated or not CUDA's. Reinstall the toolkit.")
    _require_supported(cuda_h, version)
    left_out: dict[str, str] = {}
    for library in libraries:
        wheels = " ".join(library.wheels_for(version))
        remedy = f"Add a CUDA {version_text(version)} root that has it" + f" (wheels: {wheels})" * bool(wheels)
        missing = list(_missing_headers(library, searched, cuda_h, version))
        lacking = [name for name in missing if name not in library.optional_headers]
        if lacking and (insist or library.required):
            raise GeneratorError(f"{lacking[0]} is missing from {places}. {remedy}.")
        if lacking:
            left_out[library.name] = f"{lacking[0]} was not found. {remedy}, and build again."
        elif absent := [name for name in library.needs if name in left_out]:
            left_out[library.name] = left_out[absent[0]]
        elif missing:
            _warn(f"{library.name} is built without what {', '.join(missing)} would declare. {remedy}.")
        if library.name in left_out and library.is_for():
            _warn(f"{library.name} is left out: {left_out[library.name]}")
    return Headers(compiler, searched, version, left_out)


@functools.cache  # a build checks the toolkit more than once
def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr)


def _missing_headers(library: Library, searched: Sequence[Path], cuda_h: Path, version: int) -> Iterator[str]:
    for name in (*library.headers, *library.typedef_headers, *library.indirect_headers):
        if header := _locate(name, (OWN_INCLUDE, *searched)):
            _require_agreement(header, cuda_h, version)
        else:
            yield name


def _compiler_includes(compiler: Compiler) -> Iterator[Path]:
    """Yield the -I folders in CC itself, which the compiler searches before any of ours."""
    words = iter(compiler.command)
    for word in words:
        if word.startswith("-I"):
            yield Path(word[2:] or next(words, ".")).absolute()


def _locate(name: str, searched: Sequence[Path]) -> Path | None:
    for folder in searched:
        if (folder / name).is_file():
            require_whole(folder / name)
            return folder / name
    return None


def _code(header: Path) -> str:
    try:
        return _COMMENT_OR_STRING.sub(" ", header.read_text(encoding="utf-8", errors="replace"))
    except OSError as error:
        raise GeneratorError(f"cannot read {header}: {error.strerror}. Correct its permissions.") from None


def require_whole(header: Path) -> None:
    """Refuse a header that was cut short. An empty one would compile, and quietly declare nothing."""
    code = _code(header)
    opened, closed = (len(re.findall(rf"^\s*#\s*{word}", code, re.MULTILINE)) for word in ("if", "endif"))
    if opened != closed or "/*" in code or not code.strip():
        raise GeneratorError(f"{header} is truncated: it ends before its declarations do. Reinstall the toolkit.")


def _stated_version(header: Path) -> int | None:
    pattern = _VERSION_PATTERNS.get(header.name)
    if not pattern or not (match := re.search(pattern, _code(header))):
        return None
    numbers = [int(group) for group in match.groups()]
    return numbers[0] if len(numbers) == 1 else numbers[0] * 1000 + numbers[1] * 10


def _require_supported(cuda_h: Path, version: int) -> None:
    if version // 10 * 10 in SUPPORTED:
        return
    found = f"{cuda_h} is CUDA {version_text(version)} (CUDA_VERSION {version}), and Tenon supports {_SUPPORTED_TEXT}."
    if version > SUPPORTED[-1] and version // 1000 == SUPPORTED[-1] // 1000:
        _warn(f"{found} Trying it: check the API report for unbound functions.")
    else:
        raise GeneratorError(f"{found} The first cuda.h in the search order decides. {_CHOOSE_ANOTHER}")


def _require_agreement(header: Path, cuda_h: Path, version: int) -> None:
    stated = _stated_version(header)
    if stated is not None and stated // 10 != version // 10:
        raise GeneratorError(
            f"the headers disagree: {cuda_h} is CUDA {version_text(version)}, but {header} is CUDA "
            f"{version_text(stated)}. Name roots from one toolkit only, or reinstall it."
        )
