"""Turn the images that programs load into translated code."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator

from ... import ptx
from ..._generated import driver as cu
from ...cdata import Pointer, write_text
from ...errors import CudaError, require
from ...ptx import limits
from ...versions import newest_ptx
from ..model.machine import machine, translated_errors

# What the driver supplies for conditional graph nodes. A conditional handle is the address of its value.
_SET_CONDITIONAL = """
.version 7.0
.target sm_50
.address_size 64
.visible .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value)
{
    .reg .b64 %address;
    .reg .b32 %word;
    ld.param.b64 %address, [handle];
    ld.param.b32 %word, [value];
    st.volatile.global.b32 [%address], %word;
    ret;
}
"""
_NEEDS_SET_CONDITIONAL = re.compile(r"\.extern\s+\.func\s+cudaGraphSetConditional\b")

# The device runtime exists only as machine code. Its calls fail where they are made, so that other kernels still run.
_DEVICE_RUNTIME_CALL = re.compile(r"\.extern\s+(\.func\s*(?:\([^()]*\)\s*)?(__cudaCDP\w+)[^;]*);")
_NO_DEVICE_RUNTIME = b"dynamic parallelism is not simulated: launch kernels and call the runtime from the host\0"
_REFUSALS_HEADER = """
.version 7.0
.target sm_50
.address_size 64
.extern .func __assertfail(.reg .b64 text, .reg .b64 file, .reg .b32 line, .reg .b64 name, .reg .b64 width);
"""
_REFUSAL = f"""
{{
    .global .b8 reason[] = {{{", ".join(map(str, _NO_DEVICE_RUNTIME))}}};
    .reg .b64 text, nothing;
    cvta.global.u64 text, reason;
    add.u64 nothing, text, {len(_NO_DEVICE_RUNTIME) - 1};
    call __assertfail, (text, nothing, 0, nothing, 1);
}}
"""


class JitOptions:
    """The options of a load or a link. Only the logs matter here: the rest tune machine code."""

    def __init__(self, count: int, options: Pointer, values: Pointer) -> None:
        require(not count or (options and values), "the options or their values are NULL")
        self._slots: dict[int, Pointer] = {}
        for index in range(count):
            require(0 <= options.get(index) < cu.CU_JIT_NUM_OPTIONS, f"{options.get(index)} is not a JIT option")
            self._slots[options.get(index)] = Pointer("Q", values.address + 8 * index)
        self._values = {option: slot.get() for option, slot in self._slots.items()}

    @contextlib.contextmanager
    def logging(self, *, report_sizes: bool = True) -> Iterator[None]:
        """Write the logs of what happens in the block."""
        message = ""
        try:
            yield
        except CudaError as error:
            message = str(error)
            raise
        finally:
            for buffer, size, text in (
                (cu.CU_JIT_INFO_LOG_BUFFER, cu.CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, ""),
                (cu.CU_JIT_ERROR_LOG_BUFFER, cu.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, message),
            ):
                if self._values.get(buffer) and size in self._values:
                    written = write_text(self._values[buffer], self._values[size] & 0xFFFFFFFF, text)
                    if report_sizes:
                        self._slots[size].set(max(written - 1, 0))


def read_image(address: int) -> bytes:
    require(address, "the image is NULL")
    with translated_errors():
        return ptx.read_image(address)


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            image = file.read(limits.IMAGE_BYTES + 1)
    except OSError as error:
        raise CudaError(f"cannot read {path}: {error.strerror}", cu.CUDA_ERROR_FILE_NOT_FOUND) from None
    if len(image) > limits.IMAGE_BYTES:
        reason = f"{path} is larger than the limit of {limits.IMAGE_BYTES >> 20} MiB"
        raise CudaError(reason, cu.CUDA_ERROR_INVALID_IMAGE, loud=True)
    return image


def sources_of(image: bytes) -> list[str]:
    with translated_errors():
        return ptx.extract_ptx(image, machine.settings.capability, newest_ptx())


@functools.lru_cache(maxsize=32)
def link(*sources: str) -> ptx.Program:
    if any(map(_NEEDS_SET_CONDITIONAL.search, sources)):
        sources += (_SET_CONDITIONAL,)
    if heads := {name: head for source in sources for head, name in _DEVICE_RUNTIME_CALL.findall(source)}:
        sources += (_REFUSALS_HEADER + "".join(f".weak {head}{_REFUSAL}" for head in heads.values()),)
    with translated_errors():
        return ptx.link(sources, machine.settings.capability)


def load(image: bytes) -> ptx.Program:
    return link(*sources_of(image))
