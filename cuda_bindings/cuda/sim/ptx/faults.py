"""Puts a fault of the run-time library into words, with the error code that a GPU would give."""

from __future__ import annotations

from collections.abc import Sequence

from .errors import KernelFault
from .frontend.syntax import Instruction, Location
from .native.build import Fault
from .space import AddressSpace

_SPACE_MASK, _SHARED, _LOCAL, _WRITE = 3, 2, 3, 4  # as in native/kernel.h
_NULL_PAGES = 1 << 20

# By kind: the CUresult without its prefix, and a template over the fields of the fault.
_FAULTS = {
    "outside": ("ILLEGAL_ADDRESS", "invalid {access}"),
    "forbidden": ("ILLEGAL_ADDRESS", "forbidden {access}; this device was not given that access to it"),
    "misaligned": ("MISALIGNED_ADDRESS", "misaligned {access}; it must be a multiple of {limit}"),
    "assert": ("ASSERT", "{text[1]}:{line}: {text[2]}: Assertion `{text[0]}` failed."),
    "trap": ("LAUNCH_FAILED", "trap"),
    "deadlock": (
        "LAUNCH_FAILED",
        "deadlock: every thread is waiting at a barrier, mbarrier or warp operation that cannot complete",
    ),
    "race": (
        "LAUNCH_FAILED",
        "race on shared memory at offset {address}: a {verb} with no barrier after a {other_verb}",
    ),
    "mask": ("ILLEGAL_INSTRUCTION", "the mask {address:#010x} of a warp operation leaves out the thread that runs it"),
    "partial warp": ("ILLEGAL_INSTRUCTION", "a matrix instruction needs all 32 threads of the warp"),
    "partial warpgroup": ("ILLEGAL_INSTRUCTION", "wgmma needs all 128 threads of the warpgroup at one instruction"),
    "rank": ("ILLEGAL_ADDRESS", "a {verb} in the shared memory of rank {address}, in a cluster of {limit} blocks"),
    "exited": (
        "LAUNCH_FAILED",
        "a {verb} in the shared memory of rank {address}, which has exited; synchronise the cluster before exiting",
    ),
    "multicast": ("ILLEGAL_INSTRUCTION", "the multicast mask {address:#x} does not fit a cluster of {limit} blocks"),
    "mbarrier": ("ILLEGAL_ADDRESS", "the mbarrier is not in shared memory"),
    "tensor map": ("ILLEGAL_INSTRUCTION", "the address does not hold a valid tensor map"),
    "tensor mode": ("ILLEGAL_INSTRUCTION", "the tensor map was made for another rank or mode than this instruction's"),
    "tensor start": (
        "ILLEGAL_INSTRUCTION",
        "the box must start at a multiple of 16 bytes in its row, and for a store at no negative coordinate",
    ),
    "tensor alignment": ("MISALIGNED_ADDRESS", "the shared memory of a tensor copy must be aligned to 128 bytes"),
    "tensor reduction": ("ILLEGAL_INSTRUCTION", "there is no such reduction of the tensor map's element type"),
    "tensor layout": (
        "NOT_SUPPORTED",
        "tensor maps that are interleaved, have packed elements or swizzle wider atoms are unsupported",
    ),
    "barrier": ("ILLEGAL_INSTRUCTION", "barrier {address} of {size} threads: needs a number below 16 and whole warps"),
    "bulk size": ("ILLEGAL_INSTRUCTION", "the size of a bulk copy must be a multiple of 16 bytes"),
    "jump": ("INVALID_PC", "the index is outside the jump table"),
    "function": ("INVALID_PC", "call of {address:#x}, which is not a device function"),
    "signature": ("INVALID_PC", "call through a pointer to a function that takes other arguments"),
    "stack": ("ILLEGAL_ADDRESS", "stack overflow; recurse or allocate less, or raise CU_LIMIT_STACK_SIZE"),
    "stack pointer": ("ILLEGAL_ADDRESS", "stackrestore to {address:#x}, which is not from this function's stacksave"),
    "free": ("ILLEGAL_ADDRESS", "free of {address:#x}, which is not a live block from this context's device malloc"),
    "texture": ("ILLEGAL_ADDRESS", "{address:#x} is not a live texture or surface object"),
    "surface": ("ILLEGAL_ADDRESS", "surface coordinate {size} is {signed}, beyond the range 0 to {limit}"),
    "surface alignment": (
        "MISALIGNED_ADDRESS",
        "the surface's x of {signed} counts bytes, so must be a multiple of {size}",
    ),
    "interrupted": ("LAUNCH_TIMEOUT", "interrupted"),
    "resources": ("LAUNCH_OUT_OF_RESOURCES", "the host has too little memory for a block"),
}


def _verb(flags: int) -> str:
    return "write" if flags & _WRITE else "read"


def _neighbourhood(address: int, size: int, space: AddressSpace) -> str:
    near = space.nearest(address)
    if address < _NULL_PAGES or address > (1 << 64) - _NULL_PAGES:
        return "through a null pointer" + (f" (the nearest is the {near.label} at {near.address:#x})" if near else "")
    if near is None:
        return "while no memory is allocated"
    named = f"the {'freed ' * near.freed}{near.label} of {near.size} bytes at {near.address:#x}"
    offset = address - near.address
    if offset < 0:
        return f"{-offset} bytes before {named}"
    if offset >= near.size:
        return f"{offset - near.size} bytes past the end of {named}"
    return f"at offset {offset} in {'and running past ' * (offset + size > near.size)}{named}"


def _access(fault: Fault, space: AddressSpace) -> str:
    what = f"{_verb(fault.flags)} of {fault.size} bytes"
    if fault.flags & _SPACE_MASK not in (_SHARED, _LOCAL):
        return f"{what} at {fault.address:#x}, {_neighbourhood(fault.address, fault.size, space)}"
    owner = "the block's shared" if fault.flags & _SPACE_MASK == _SHARED else "the thread's local"
    offset = fault.address - (fault.address >> 31 << 32)
    extent = f", which has {fault.limit} bytes" if fault.kind == b"outside" else ""
    return f"{what} at offset {offset} of {owner} memory{extent}"


def _source_line(instruction: Instruction, location: Location) -> str:
    return f"{instruction.unit.files.get(location.file, 'unknown file')}:{location.line}"


def _place(instruction: Instruction | None) -> str:
    if instruction is None:
        return ""
    in_ptx = f"PTX line {instruction.line}: {instruction.text}"
    location = instruction.location or instruction.unit.locations.get(instruction.line)
    if location is None or not location.line:
        return f"\n  at {in_ptx}"
    caller = f", inlined at {_source_line(instruction, location.inlined_at)}" if location.inlined_at else ""
    return f"\n  at {_source_line(instruction, location)}{caller} ({in_ptx})"


def _thread(index: int, shape: Sequence[int]) -> str:
    return f"thread ({index % shape[0]}, {index // shape[0] % shape[1]}, {index // (shape[0] * shape[1])})"


def explain(
    fault: Fault, kernel: str, shape: Sequence[int], sites: Sequence[Instruction | None], space: AddressSpace
) -> KernelFault:
    """Return the error for a fault in a block of `shape`."""
    kind = fault.kind.decode()
    code, template = _FAULTS[kind]
    what = template.format(
        **{name: getattr(fault, name) for name in ("address", "size", "limit", "line")},
        access=_access(fault, space) if "{access}" in template else "",
        signed=fault.address - (fault.address >> 63 << 64),
        text=[text.value.decode(errors="replace") for text in fault.text],
        verb=_verb(fault.flags),
        other_verb=_verb(fault.other_flags),
    )
    message = f"kernel {kernel}: {what}"
    if fault.site:
        message = f"kernel {kernel}, block {tuple(fault.block)}, {_thread(fault.thread, shape)}: {what}"
        message += _place(sites[fault.site])
    if kind == "race" or (kind == "deadlock" and fault.other_thread != fault.thread):
        other = _thread(fault.other_thread, shape)
        message += (
            f"\n  the {_verb(fault.other_flags)} was by {other}" if kind == "race" else f"\n  while {other} waits"
        )
        message += _place(sites[fault.other_site])
    return KernelFault(message, f"CUDA_ERROR_{code}")
