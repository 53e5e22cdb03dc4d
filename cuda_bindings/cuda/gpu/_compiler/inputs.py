"""Turn the arguments of `compile` into inputs that no longer depend on the working folder or on source files."""

from __future__ import annotations

import dataclasses
import functools
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from cuda.toolchain import elf, host, macros

from .headers import Headers, is_unpredictable, names_in_macros
from .image import FATBIN_MAGIC, is_ptx, ptx_image
from .source import decode, encode, for_nvrtc

_DEFINES_HEADER = "tenon_defines.h"
_BINARY_INPUTS = {
    FATBIN_MAGIC: "FATBIN",
    elf.MAGIC: "OBJECT",
    b"\x64\x86": "OBJECT",  # COFF, for x86-64
    b"!<arch>\n": "LIBRARY",
    b"\xedCN\x7f": "LTOIR",
}
# Options under which the compilers read or write files other than headers.
_USES_FILES = re.compile(r"-(?:(?:create-|use-)?pch|options-file|optf|fdevice-time-trace|prof(?:ile)?-use)\b")


class TranslationUnit(NamedTuple):
    """One source, and its name in messages."""

    name: str
    source: str


class LinkInput(NamedTuple):
    """Something already compiled. `kind` names a member of ``nvjitlink.InputType``."""

    name: str
    kind: str
    data: bytes


@dataclasses.dataclass(frozen=True)
class CompileInputs:
    """Everything that the user chose about a program, but for its target."""

    units: tuple[TranslationUnit, ...]
    options: tuple[str, ...]
    include_dirs: tuple[str, ...]
    pre_includes: tuple[str, ...]
    headers: tuple[tuple[str, str], ...]
    link: bool
    link_inputs: tuple[LinkInput, ...]
    link_options: tuple[str, ...]
    lto: bool
    cache: bool
    compiler: str = "nvrtc"

    @property
    def is_cacheable(self) -> bool:
        options = "\n".join((*self.options, *self.link_options))
        return self.cache and not _USES_FILES.search(options) and not is_unpredictable(encode(options))

    def find_headers(self, hidden_names: Collection[str] = ()) -> Headers:
        """Search for the files that may be included, by their names in the text or by `hidden_names`."""
        forced = "".join(f'#include "{name}"\n' for name in self.pre_includes)
        texts = [
            ("", forced),  # NVRTC looks for these in the working folder too
            *((os.path.dirname(unit.name), forced + unit.source) for unit in self.units),
            *((os.path.dirname(name), text) for name, text in self.headers),
        ]
        headers = Headers()
        headers.search(texts[not forced :], self.include_dirs, self.toolkit_dirs(), hidden_names)
        return headers

    def likely_hidden_names(self, headers: Headers) -> set[str]:
        """Guess at the names that an ``#include MACRO`` may give."""
        texts = [*(text for _, text in (*self.units, *self.headers)), *self.options]
        return names_in_macros([*map(encode, texts), *(for_nvrtc(file.content) for file in headers.own)])

    def toolkit_dirs(self) -> tuple[str, ...]:
        """Return the folder of our standard headers, and then the toolkit's."""
        may_include = self.pre_includes or any("include" in unit.source.replace("\\\n", "") for unit in self.units)
        # nvcc has headers of its own.
        return _toolkit_dirs() if may_include and self.compiler == "nvrtc" else ()


@functools.cache
def _toolkit_dirs() -> tuple[str, ...]:
    # The same search as finds NVRTC itself, so that the two match.
    from cuda.pathfinder import find_nvidia_header_directory

    found = filter(None, map(find_nvidia_header_directory, ("cccl", "cudart", "nvcc")))
    return (str(Path(__file__).with_name("include")), *dict.fromkeys(found))


def several(values: Any) -> list[Any]:
    """Treat a lone string or path as a list of one."""
    return [values] if isinstance(values, str | bytes | os.PathLike) else list(values)


def _read(code: object, name: str | None, default_name: str) -> tuple[str, str | bytes]:
    if isinstance(code, os.PathLike):
        path = Path(code).absolute()
        return name or str(path), path.read_bytes()
    if not isinstance(code, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected source as str or bytes, or a pathlib.Path, got {type(code).__name__}")
    return name or default_name, code if isinstance(code, str) else bytes(code)


def _link_item(name: str, data: str | bytes) -> TranslationUnit | LinkInput:
    if isinstance(data, bytes):
        kinds = (kind for magic, kind in _BINARY_INPUTS.items() if data.startswith(magic))
        if kind := "CUBIN" if elf.is_cubin(data) else next(kinds, None):
            return LinkInput(name, kind, data)
    text = decode(data, name)
    return LinkInput(name, "PTX", ptx_image(text)) if is_ptx(text) else TranslationUnit(name, text)


def _words(options: str | Iterable[str]) -> list[str]:
    if isinstance(options, Mapping):
        raise TypeError("options are a string or a list of strings. Give macros as defines=.")
    words = host.split_command(options) if isinstance(options, str) else list(options)
    for word in words:
        if not isinstance(word, str | bytes):
            raise TypeError(f"an option is a string, not {word!r}")
    return [os.fsdecode(word).strip() for word in words]


def _classified(options: list[str]) -> Iterator[tuple[str, str]]:
    """Pick out the options that name files or change the kind of output, in each of their spellings."""
    words = iter(options)
    for word in words:
        if match := re.fullmatch(r"(-I|--include-path|-include|--pre-include)\s*=?\s*(.*)", word, re.DOTALL):
            value = match[2] or next(words, "")
            yield "folder" if match[1] in ("-I", "--include-path") else "forced", value.strip('"')
        elif re.match(r"(-arch|--gpu-architecture)\b", word):
            raise ValueError(f"give the target as arch='sm_90', not as the option {word!r}")
        elif word in ("-dlto", "--dlink-time-opt"):
            yield "lto", word
        elif word in ("-dc", "--device-c", "-rdc=true", "--relocatable-device-code=true"):
            yield "link", word
        elif word:
            yield "other", word


def _definition(name: str, value: object) -> str:
    return f"#define {name} {macros.replacement(name, value)}\n"


def gather_inputs(
    source: object,
    *,
    name: str | None,
    options: str | Iterable[str],
    defines: Mapping[str, object],
    include_dirs: Any,
    headers: Mapping[str, str | bytes],
    link: Any,
    link_options: str | Iterable[str],
    lto: bool,
    cache: bool,
    compiler: str,
) -> CompileInputs:
    if not isinstance(defines, Mapping) or not isinstance(headers, Mapping):
        raise TypeError("defines and headers are dicts, from a name to its value or text")
    if compiler not in ("nvrtc", "nvcc"):
        raise ValueError(f'compiler must be "nvrtc" or "nvcc", not {compiler!r}')
    main_name, text = _read(source, name, "program.cu")
    main = TranslationUnit(main_name, decode(text, main_name))
    if is_ptx(main.source):
        raise ValueError(f"{main_name} is PTX. Use gpu.load(), or list it in link=.")
    linked = [_link_item(*_read(item, None, f"link[{number}]")) for number, item in enumerate(several(link))]
    inputs = tuple(item for item in linked if isinstance(item, LinkInput))

    chosen: dict[str, list[str]] = {kind: [] for kind in ("folder", "forced", "lto", "link", "other")}
    for kind, value in _classified(_words(options)):
        chosen[kind].append(value)
    if defines:
        # As -D options they would also rewrite NVRTC's built-in header, which breaks on a macro called T.
        headers = {**headers, _DEFINES_HEADER: "".join(_definition(*item) for item in defines.items())}
        chosen["forced"].insert(0, _DEFINES_HEADER)
    folders = [*map(os.fsdecode, several(include_dirs)), *chosen["folder"]]
    if isinstance(source, os.PathLike):
        folders.append(os.path.dirname(os.path.abspath(source)))
    lto = lto or bool(chosen["lto"]) or any(item.kind == "LTOIR" for item in inputs)
    if lto and compiler == "nvcc":
        raise ValueError('link-time optimisation needs compiler="nvrtc". Leave out lto= and any LTO-IR in link=.')
    return CompileInputs(
        units=(main, *(item for item in linked if isinstance(item, TranslationUnit))),
        options=tuple(chosen["other"]),
        include_dirs=tuple(map(os.path.abspath, folders)),
        pre_includes=tuple(chosen["forced"]),
        headers=tuple((header, decode(content, header)) for header, content in headers.items()),
        link=bool(linked or lto or chosen["link"]),
        link_inputs=inputs,
        link_options=tuple(_words(link_options)),
        lto=lto,
        cache=cache,
        compiler=compiler,
    )
