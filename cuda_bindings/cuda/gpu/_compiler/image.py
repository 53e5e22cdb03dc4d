"""Loadable images: PTX, cubins and fatbins. The driver is given no length, so a cut file must be refused here."""

from __future__ import annotations

import re
import struct

from .._signature.parameter import Parameter
from .._signature.signature import NAMESPACE, from_ptx
from .source import decode, without_comments

ELF_MAGIC = b"\x7fELF"
FATBIN_MAGIC = b"\x50\xed\x55\xba"
_OURS = f"_ZN{len(NAMESPACE)}{NAMESPACE}"
_CUDA_MACHINE = 190
_SYMBOL_TABLE, _NO_BITS = 2, 8
_OBJECT, _FUNCTION, _ENTRY = 1, 2, 0x10


def is_ptx(text: str) -> bool:
    return re.match(r"\s*\.version\s", without_comments(text.lstrip("\ufeff"))) is not None


def is_cubin(image: bytes) -> bool:
    return image.startswith(ELF_MAGIC) and image[18:20] == _CUDA_MACHINE.to_bytes(2, "little")


def ptx_image(text: str) -> bytes:
    """Return PTX as the driver wants it. Its assembler refuses anything but ASCII, even in comments."""
    return text.encode("ascii", "replace") + b"\0"


class Binary:
    """An image, with the symbols that can be read from it. `kernels` is None for a fatbin, which is opaque."""

    def __init__(self, image: bytes, name: str) -> None:
        self.name = name
        self.kernels: dict[str, list[Parameter] | None] | None = None
        self.variables: list[str] = []
        try:
            if is_cubin(image):
                self._read_cubin(image)
            elif image.startswith(FATBIN_MAGIC):
                header_bytes, body_bytes = struct.unpack_from("<HQ", image, 6)
                _require_within(image, header_bytes, body_bytes)
            else:
                image = self._read_ptx(image)
        except (struct.error, IndexError):
            raise ValueError(f"{name} is cut short or damaged ({len(image)} bytes). Build or copy it again.") from None
        self.image = image

    def _read_cubin(self, image: bytes) -> None:
        programs_at, sections_at = struct.unpack_from("<QQ", image, 32)
        program_bytes, programs, section_bytes, count = struct.unpack_from("<HHHH", image, 54)
        _require_within(image, programs_at, programs * program_bytes)
        sections = [struct.unpack_from("<IIQQQQIIQQ", image, sections_at + n * section_bytes) for n in range(count)]
        self.kernels = {}
        for _, kind, _, _, offset, size, link, *_ in sections:
            # Sections of NVIDIA's own types may describe memory that the file does not hold.
            if kind < _NO_BITS:
                _require_within(image, offset, size)
            if kind != _SYMBOL_TABLE:
                continue
            names = image[sections[link][4] :][: sections[link][5]]
            for at, info, other, section, _, _ in struct.iter_unpack("<IBBHQQ", image[offset : offset + size]):
                symbol = names[at : names.find(b"\0", at)].decode(errors="replace")
                if section and info & 0xF == _FUNCTION and other & _ENTRY:
                    if not symbol.startswith(_OURS):
                        self.kernels[symbol] = None
                elif section and info & 0xF == _OBJECT:
                    self._add_variable(symbol)

    def _read_ptx(self, image: bytes) -> bytes:
        try:
            text = decode(image, self.name)
        except ValueError:
            text = ""
        if not is_ptx(text):
            raise ValueError(
                f"{self.name} is not PTX, a cubin or a fatbin. Compile CUDA C++ with gpu.compile(), "
                "which also links objects and LTO-IR."
            )
        bare = without_comments(text)
        entries = re.findall(r"\.entry\s+([\w$%]+)\s*(?:\(([^)]*)\))?", bare)
        self.kernels = {symbol: from_ptx(parameters) for symbol, parameters in entries if not symbol.startswith(_OURS)}
        for symbol in re.findall(r"(?m)^\s*(?:\.\w+\s+)?\.(?:global|const)\s[^;=\[]*?([\w$]+)\s*[;=\[]", bare):
            self._add_variable(symbol)
        return ptx_image(text)

    def _add_variable(self, symbol: str) -> None:
        # Left out: string literals, and the objects that the compiler, CUDA's headers and signature.cuh add.
        if not re.match(
            rf"\$|\.|__|{_OURS}|_ZN(\d+_INTERNAL_\w+?)?(4cuda|6thrust|3cub|18cooperative_groups)\d", symbol
        ):
            self.variables.append(symbol)


def _require_within(image: bytes, offset: int, size: int) -> None:
    if offset + size > len(image):
        raise IndexError
