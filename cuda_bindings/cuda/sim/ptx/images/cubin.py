"""Takes the embedded PTX out of a cubin, adding as pragmas what only the cubin knows."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence

from cuda.toolchain import elf

from ..errors import PtxError, invalid_image
from .source_lines import source_directives

PTX_SECTION = ".nv_debug_ptx_txt"
REGISTERS_PRAGMA = "register_count"  # followed by a function's name and its count
_ATTRIBUTE = struct.Struct("<BBH")
_SIZED, _REGISTER_COUNT = 4, 0x2F  # a format and an attribute of .nv.info, as NVIDIA's tools are seen to write them
_NAME = re.compile(rb"[\w$%]{1,4096}(?=\0)")


def runs_on(architecture: int, capability: int) -> bool:
    """Return whether a device can run machine code for an architecture."""
    return architecture // 10 == capability // 10 and architecture <= capability


def modules_of(image: bytes, capability: int) -> list[str]:
    """Return the PTX modules that a cubin was made from."""
    architecture, sections = elf.header_of(image).architecture, elf.sections_of(image)
    if architecture and not runs_on(architecture, capability):
        raise PtxError(
            f"the cubin is for sm_{architecture}, but the simulated device is sm_{capability}. "
            "Compile for the device, or set CUDA_SIM_CAPABILITY.",
            "CUDA_ERROR_NO_BINARY_FOR_GPU",
        )
    texts = [section for section in sections if section.name.startswith(PTX_SECTION)]
    if sum(len(section.data) for section in texts) > len(image):
        raise invalid_image("its sections overlap")
    if not texts and any(section.name.startswith((".text.", ".nv.global")) for section in sections):
        raise PtxError(
            "the cubin holds no PTX, and the simulator cannot run machine code. "
            "Compile and link it with -lineinfo, which embeds the PTX, or load PTX instead.",
            "CUDA_ERROR_NO_BINARY_FOR_GPU",
        )
    lines, registers = source_directives(sections), dict(_register_counts(sections))
    modules = []
    for section in texts:
        text = bytes(section.data).replace(b"\0", b"\n").decode("utf-8", "replace")
        # A linker that is given one input twice puts both copies in one section.
        margin, *copies = re.split(r"(?m)^(?=\.version\b)", text)
        first = margin + "".join(copies[:1]) + lines.get(section.name, lines.get("", "") * (len(texts) == 1))
        counted = (name for name in re.findall(r"\.entry\s+([\w$%]+)", first) if name in registers)
        modules += [first + "".join(f'\n.pragma "{REGISTERS_PRAGMA} {name} {registers[name]}";' for name in counted)]
        modules += copies[1:]
    return modules


def _register_counts(sections: Sequence[elf.Section]) -> Iterator[tuple[str, int]]:
    """Yield what the assembler gave each function. Damaged records end the list, since there is an estimate."""
    info = next((section for section in sections if section.name == ".nv.info"), None)
    if info is None:
        return
    try:
        symbols = sections[info.link]
        names, at = sections[symbols.link].data, 0
        while at < len(info.data):
            form, attribute, size = _ATTRIBUTE.unpack_from(info.data, at)
            if (form, attribute) == (_SIZED, _REGISTER_COUNT):
                symbol, count = struct.unpack_from("<II", info.data, at + _ATTRIBUTE.size)
                name = _NAME.match(names, struct.unpack_from("<I", symbols.data, symbol * elf.SYMBOL.size)[0])
                if name and 0 < count < 256:
                    yield bytes(name[0]).decode(), count
            at += _ATTRIBUTE.size + size * (form == _SIZED)
    except (IndexError, struct.error):
        return
