"""Loadable images: PTX, cubins and fatbins. The driver is given no length, so a cut file must be refused here."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Iterable

from cuda.toolchain import elf

from .._signature.ctype import split_function
from .._signature.parameter import Parameter
from .._signature.signature import NAMESPACE, from_ptx
from .source import decode, without_comments

FATBIN_MAGIC = b"\x50\xed\x55\xba"
_OURS = f"_ZN{len(NAMESPACE)}{NAMESPACE}"
# Left out of the variables: string literals, and the objects that the compiler, CUDA's headers and signature.cuh add.
_NOT_THE_USERS = re.compile(
    rf"\$|\.|__|{_OURS}|_ZN(\d+_INTERNAL_\w+?)?(4cuda|6thrust|3cub|18cooperative_groups|15__cccl_internal)\d"
)
_MOST_LISTED = 30


def is_ptx(text: str) -> bool:
    return re.match(r"\s*\.version\s", without_comments(text.lstrip("\ufeff"))) is not None


def ptx_image(text: str) -> bytes:
    """Return PTX as the driver wants it. Its assembler refuses anything but ASCII, even in comments."""
    return text.encode("ascii", "replace") + b"\0"


def written_name(name: str) -> str:
    """Return a demangled name as source code would write it."""
    return re.sub(r"\(anonymous namespace\)::|_INTERNAL_\w+::", "", name)


def _comparable(name: str) -> str:
    return "".join(written_name(name).split())


class SymbolIndex:
    """Finds kernels or variables by their symbols or their C++ names. Each is demangled once, when first needed."""

    def __init__(self, symbols: Iterable[str]) -> None:
        self._symbols = dict.fromkeys(symbols)

    @functools.cached_property
    def _names(self) -> dict[str, str]:
        return {symbol: split_function(symbol)[0] for symbol in self._symbols}

    @functools.cached_property
    def _by_name(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for symbol, name in self._names.items():
            found.setdefault(_comparable(name), []).append(symbol)
        return found

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The C++ names, sorted."""
        return tuple(sorted(set(self._names.values())))

    def __contains__(self, symbol: object) -> bool:
        return symbol in self._symbols

    def find(self, name: str) -> list[str]:
        """Return the symbols that a symbol or a C++ name can mean."""
        return [name] if name in self._symbols else self._by_name.get(_comparable(name), [])

    def __str__(self) -> str:
        more = len(self.names) - _MOST_LISTED
        return ", ".join(self.names[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


class Image:
    """PTX, a cubin or a fatbin, with the symbols that can be read from it. `kernels` is None for a fatbin."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self.data = data
        self.kernels: SymbolIndex | None = None
        self._ptx_parameters: dict[str, str] = {}
        kernels: Iterable[str] | None = None
        variables: list[str] = []
        try:
            if elf.is_cubin(data):
                symbols = list(elf.symbols_of(elf.sections_of(data)))
                kernels = (symbol.name for symbol in symbols if symbol.is_kernel)
                variables = [symbol.name for symbol in symbols if symbol.is_variable]
            elif data.startswith(FATBIN_MAGIC):
                if sum(struct.unpack_from("<HQ", data, 6)) > len(data):
                    raise self._damaged()
            else:
                variables = self._read_ptx()
                kernels = self._ptx_parameters
        except (struct.error, elf.ElfError):
            raise self._damaged() from None
        if kernels is not None:
            self.kernels = SymbolIndex(symbol for symbol in kernels if not symbol.startswith(_OURS))
        self.variables = SymbolIndex(symbol for symbol in variables if not _NOT_THE_USERS.match(symbol))

    def parameters(self, symbol: str) -> list[Parameter] | None:
        """Return a kernel's parameters, which only PTX declares."""
        declarations = self._ptx_parameters.get(symbol)
        return None if declarations is None else from_ptx(declarations)

    def _damaged(self) -> ValueError:
        return ValueError(f"{self.name} is cut short or damaged ({len(self.data)} bytes). Build or copy it again.")

    def _read_ptx(self) -> list[str]:
        """Note the kernels, and return the variables. No pattern here reads a stretch of text twice."""
        try:
            text = decode(self.data, self.name)
        except ValueError:
            text = ""
        if not is_ptx(text):
            raise ValueError(
                f"{self.name} is not PTX, a cubin or a fatbin. Compile CUDA C++ with gpu.compile(), "
                "which also links objects and LTO-IR."
            )
        self.data, bare = ptx_image(text), without_comments(text)
        self._ptx_parameters = dict(re.findall(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*))?", bare))
        declarations = re.findall(r"(?m)^[ \t]*(?:\.\w+[ \t]+)?\.(?:global|const)\s([^;=\[]*)", bare)
        return [words[-1] for each in declarations if (words := re.findall(r"[\w$]+", each))]
