"""Finds the PTX in what a program hands the driver: PTX text, a fatbin, or a cubin with line info."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import re
from collections.abc import Iterator, Sequence

from cuda.toolchain import elf

from ... import memory_files
from .. import limits
from ..errors import PtxError, invalid_image, too_much_ptx
from . import cubin, fatbin

_FATBIN_SECTIONS = (".nv_fatbin", "__nv_relfatbin")
_TEXT_CHUNK = 1 << 16
_VERSION = re.compile(r"(?:\s|//[^\n]*+|/\*.*?\*/)*+\.version\s+(\d{1,3})\.(\d{1,3})", re.DOTALL)
_TOO_NEW = "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"
# Compilers' other outputs, by how they start.
_NOT_LOADABLE = {
    b"\xedCN\x7f": "it is LTO-IR. Link it with nvJitLink first",
    b"!<arch>\n": "it is an archive. Link it with nvJitLink first",
    b"BC\xc0\xde": "it is NVVM IR. Compile it with NVVM first",
    b"\x7fTileIR": "it is Tile IR. Compile it with tileiras --lineinfo first",
}


@contextlib.contextmanager
def _reading_elf() -> Iterator[None]:
    try:
        yield
    except elf.ElfError as error:
        raise invalid_image(str(error)) from None


class _Memory:
    """Reads this process's memory through the kernel, which refuses a bad address instead of crashing."""

    def __init__(self) -> None:
        # libc's own, because text is read past its NUL, and a sanitizer's wrapper would abort on that.
        self._write = ctypes.CDLL("libc.so.6").pwrite
        self._write.restype = ctypes.c_ssize_t
        self._write.argtypes = ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int64
        self.file = memory_files.create("image")

    def attempt(self, address: int, size: int) -> bytes | None:
        if not 0 < address < 1 << 63 or self._write(self.file, address, size, 0) != size:
            return None
        return os.pread(self.file, size, 0)

    def read(self, address: int, size: int) -> bytes:
        if size > limits.IMAGE_BYTES:
            raise invalid_image(f"it is larger than the limit of {limits.IMAGE_BYTES >> 20} MiB")
        data = self.attempt(address, size)
        if data is None:
            raise invalid_image(f"{size} bytes at {address:#x} cannot be read. Is the image cut short, or freed?")
        return data

    def text(self, address: int) -> bytes:
        data = bytearray()
        while len(data) <= limits.PTX_BYTES:
            at = address + len(data)
            chunk = self.attempt(at, _TEXT_CHUNK) or self.read(at, mmap.PAGESIZE - at % mmap.PAGESIZE)
            before, terminator, _ = chunk.partition(b"\0")
            data += before
            if terminator:
                return bytes(data)
        raise too_much_ptx()


@_reading_elf()
def read_image(address: int) -> bytes:
    """Copy the image at an address. Its own header, or the NUL after PTX, says where it ends."""
    memory = _Memory()
    try:
        magic = memory.attempt(address, 4)
        if magic == fatbin.WRAPPER_MAGIC:
            address = int.from_bytes(memory.read(address + 8, 8), "little")
            magic = memory.read(address, 4)
        if magic == elf.MAGIC:
            return memory.read(address, elf.length_of(lambda offset, size: memory.read(address + offset, size)))
        if magic == fatbin.MAGIC:
            return memory.read(address, fatbin.length_of(memory.read(address, fatbin.HEADER.size)))
        return memory.text(address)
    finally:
        os.close(memory.file)


def is_binary(image: bytes) -> bool:
    """Return whether an image starts as something that a compiler makes, other than PTX."""
    return image.startswith((elf.MAGIC, fatbin.MAGIC, *_NOT_LOADABLE))


def target_suits(architecture: int, suffix: str, capability: int) -> bool:
    """Return whether a device can run PTX for a target, whose suffix limits it to one architecture or one family."""
    return architecture <= capability <= {"": capability, "a": architecture, "f": architecture // 10 * 10 + 9}[suffix]


def _decode(text: bytes) -> str:
    return text.decode("utf-8", "replace")


def extract_ptx(image: bytes, capability: int = 80, newest_ptx: tuple[int, int] | None = None) -> list[str]:
    """Return the PTX modules that a device of `capability` would run from an image.

    With `newest_ptx`, refuse what a driver that compiles no later version of PTX would.
    """
    with _reading_elf():
        sources, assembled = _extract(image, capability)
    if newest_ptx:
        for source in sources:
            _check_version(source, newest_ptx, assembled=assembled)
    return sources


def _check_version(source: str, newest: tuple[int, int], *, assembled: bool) -> None:
    if not (match := _VERSION.match(source)):
        return  # the parser says what is wrong
    version = int(match[1]), int(match[2])
    remedy = "Use an older compiler, or raise CUDA_SIM_DRIVER_VERSION."
    if assembled and version[0] > newest[0]:
        raise invalid_image(f"the cubin is from a later major version of CUDA than the driver. {remedy}")
    if not assembled and version > newest:
        reason = "the PTX has version {}.{}, and the driver compiles up to {}.{}.".format(*version, *newest)
        raise PtxError(f"{reason} {remedy} A cubin needs only the same major version.", _TOO_NEW)


def _extract(image: bytes, capability: int) -> tuple[list[str], bool]:
    """Return the PTX, and whether a GPU would have machine code to run in its place."""
    if image.startswith(fatbin.MAGIC):
        return _from_fatbin(image, capability)
    for magic, reason in _NOT_LOADABLE.items():
        if image.startswith(magic):
            raise invalid_image(f"{reason}.")
    if not image.startswith(elf.MAGIC):
        text = image.partition(b"\0")[0]
        if b".version" not in text and not (text.strip() and _decode(b"".join(text[:4096].split())).isprintable()):
            raise invalid_image("it is not PTX, a cubin or a fatbin")
        return [_decode(text)], False
    if elf.header_of(image).machine == elf.MACHINE_CUDA:
        return cubin.modules_of(image, capability), True
    embedded = [section for section in elf.sections_of(image) if section.name in _FATBIN_SECTIONS]
    if not embedded:
        raise invalid_image("it is an ELF file for the host, with no device code")
    found = [_from_fatbin(each, capability) for each in fatbin.split(bytes(embedded[0].data))]
    return [source for sources, _ in found for source in sources], all(assembled for _, assembled in found)


def _from_fatbin(image: bytes, capability: int) -> tuple[list[str], bool]:
    suitable = (each for each in fatbin.entries_of(image) if target_suits(each.architecture, each.suffix, capability))
    # -arch=sm_90a also stores PTX for plain sm_90, from which the code for that one architecture is left out.
    entries = sorted(suitable, key=lambda entry: (-entry.architecture, ("a", "f", "").index(entry.suffix)))
    cubins = [each for each in entries if each.kind == fatbin.CUBIN and cubin.runs_on(each.architecture, capability)]
    if text := next((each for each in entries if each.kind == fatbin.PTX), None):
        # A GPU prefers a cubin, and one for another target may be built from other code.
        if cubins and (cubins[0].architecture, cubins[0].suffix) != (text.architecture, text.suffix):
            with contextlib.suppress(PtxError):  # it holds no PTX
                return cubin.modules_of(cubins[0].contents(), capability), True
        return [_decode(text.contents().partition(b"\0")[0])], bool(cubins)
    if cubins:
        return cubin.modules_of(cubins[0].contents(), capability), True
    raise PtxError(
        f"the fatbin holds no PTX that the simulated device, sm_{capability}, can run. "
        f"Build it with -gencode arch=compute_{capability},code=compute_{capability}, or set CUDA_SIM_CAPABILITY.",
        "CUDA_ERROR_NO_BINARY_FOR_GPU",
    )


def bundle(sources: Sequence[str]) -> bytes:
    """Return one image, in the form of a cubin, that holds several PTX modules."""
    sections = [(f"{cubin.PTX_SECTION}.{index}", source.encode()) for index, source in enumerate(sources)]
    names = b"\0" + b"".join(name.encode() + b"\0" for name, _ in sections) + b".shstrtab\0"
    body, rows, name_offset = bytearray(), [bytes(elf.SECTION.size)], 1
    for name, data in (*sections, (".shstrtab", names)):
        type_ = elf.STRING_TABLE if data is names else elf.PROGRAM_BITS
        rows.append(elf.SECTION.pack(name_offset, type_, 0, 0, elf.HEADER.size + len(body), len(data), 0, 0, 1, 0))
        body += data + bytes(-len(data) % 8)
        name_offset += len(name) + 1
    start = (elf.MAGIC + b"\x02\x01\x01", 2, elf.MACHINE_CUDA, 1, 0, 0, elf.HEADER.size + len(body), 0, elf.HEADER.size)
    return elf.HEADER.pack(*start, 0, 0, elf.SECTION.size, len(rows), len(rows) - 1) + body + b"".join(rows)
