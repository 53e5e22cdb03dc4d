"""Puts a fault of the run-time library into words, with the error code that a GPU would give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..checking import Check
from .emit import SharedArray
from .errors import KernelFault
from .native.build import Fault, NativeKernel
from .places import kernel_name, place, variable_name
from .space import AddressSpace

_SPACE_MASK, _SHARED, _LOCAL, _WRITE, _ASYNC = 3, 2, 3, 4, 2048  # as in native/kernel.h
_NULL_PAGES = 1 << 20
_FAR = 1 << 24  # more than an overrun is likely to stray
_HOST_POINTER = "Is it a host pointer? A kernel needs device, managed or pinned memory"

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
    "grid trap": (
        "LAUNCH_FAILED",
        "trap. The kernel can synchronise its grid, which traps unless the launch is cooperative, and this one is not",
    ),
    "race": ("LAUNCH_FAILED", "race on {memory}: a {verb} {unordered} {earlier}"),
    "no acquire": (
        "LAUNCH_FAILED",
        "race on {memory}: a {verb} after a {earlier} that was published, but not acquired; "
        "put a fence after the read of the flag, or make that read an acquire",
    ),
    "scope": (
        "LAUNCH_FAILED",
        "race on {memory}: a {verb} after a {earlier}, one of whose scopes leaves out the other",
    ),
    "proxy": ("LAUNCH_FAILED", "race on {memory}: an asynchronous read with no fence.proxy.async after a write"),
    "same value": ("LAUNCH_FAILED", "two writes of the same value to {memory}, with nothing to order them"),
    "volatile": ("LAUNCH_FAILED", "a {verb} of {memory} after a {earlier}, with nothing but volatile to order them"),
    "unwritten": ("LAUNCH_FAILED", "read of uninitialised memory {address_text}"),
    "between": ("ILLEGAL_ADDRESS", "invalid {access}"),
    "sync": ("LAUNCH_FAILED", "divergent barrier: the threads of a block must all reach the same __syncthreads()"),
    "product": ("LAUNCH_FAILED", "the result of a wgmma is used before the wgmma.wait_group that covers it"),
    "factor": ("LAUNCH_FAILED", "a register of a wgmma's A is changed before the wgmma.wait_group that covers it"),
    "product fence": ("LAUNCH_FAILED", "no wgmma.fence comes between this wgmma and what set its registers"),
    "bulk exit": ("LAUNCH_FAILED", "the block ends with no cp.async.bulk.wait_group for a copy from its shared memory"),
    "clock": (
        "LAUNCH_OUT_OF_RESOURCES",
        "it synchronises more than 2^32 times, more than the checks can count",
    ),
    "mask": ("ILLEGAL_INSTRUCTION", "the mask {address:#010x} of a warp operation leaves out the thread that runs it"),
    "partial warp": ("ILLEGAL_INSTRUCTION", "a matrix instruction needs all 32 threads of the warp"),
    "partial warpgroup": ("ILLEGAL_INSTRUCTION", "wgmma needs all 128 threads of the warpgroup at one instruction"),
    "rank": ("ILLEGAL_ADDRESS", "a {verb} in the shared memory of rank {address}, in a cluster of {limit} blocks"),
    "exited": (
        "LAUNCH_FAILED",
        "a {verb} in the shared memory of rank {address}, which has exited; synchronise the cluster before exiting",
    ),
    "unawaited": (
        "LAUNCH_FAILED",
        "race on the shared memory of rank {address}: a {verb} when that block may have exited; "
        "synchronise the cluster before exiting",
    ),
    "unstarted": (
        "LAUNCH_FAILED",
        "race on the shared memory of rank {address}: a {verb} when that block may not have started; "
        "synchronise the cluster first",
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


class Scene(NamedTuple):
    """The launch that a fault is in."""

    symbol: str
    shape: Sequence[int]  # of a block
    code: NativeKernel
    space: AddressSpace
    checks: Check
    dynamic_shared_bytes: int
    cooperative: bool

    @property
    def shared_arrays(self) -> list[SharedArray]:
        """Its shared variables, all with sizes."""
        return [array._replace(size=array.size or self.dynamic_shared_bytes) for array in self.code.shared_arrays]


def _verb(flags: int) -> str:
    return "write" if flags & _WRITE else "read"


def _neighbourhood(address: int, size: int, space: AddressSpace) -> str:
    near = space.nearest(address)
    if address < _NULL_PAGES or address > (1 << 64) - _NULL_PAGES:
        return "through a null pointer" + (f" (the nearest is the {near.label} at {near.address:#x})" if near else "")
    if near is None:
        return f"while no memory is allocated. {_HOST_POINTER}"
    named = f"the {'freed ' * near.freed}{near.label} of {near.size} bytes at {near.address:#x}"
    if not -_FAR < address - near.address < near.size + _FAR:
        return f"far from any allocation (the nearest is {named}). {_HOST_POINTER}"
    return _beside(address - near.address, size, near.size, named)


def _beside(offset: int, size: int, extent: int, named: str) -> str:
    if offset < 0:
        return f"{-offset} bytes before {named}"
    if offset >= extent:
        return f"{offset - extent} bytes past the end of {named}"
    return f"at offset {offset} in {'and running past ' * (offset + size > extent)}{named}"


def _beside_array(offset: int, size: int, arrays: Sequence[SharedArray]) -> str:
    near = min(arrays, key=lambda array: max(array.offset - offset, offset + 1 - array.offset - array.size))
    named = f"the shared array {variable_name(near.symbol)} of {near.size} bytes"
    return _beside(offset - near.offset, size, near.size, named)


def _address(fault: Fault, scene: Scene) -> str:
    if fault.flags & _SPACE_MASK not in (_SHARED, _LOCAL):
        return f"at {fault.address:#x}, {_neighbourhood(fault.address, fault.size, scene.space)}"
    is_shared = fault.flags & _SPACE_MASK == _SHARED
    offset = fault.address - (fault.address >> 31 << 32)
    if is_shared and scene.checks & Check.ALL and scene.shared_arrays:  # the arrays may not be where a GPU has them
        return _beside_array(offset, fault.size, scene.shared_arrays)
    extent = f", which has {fault.limit} bytes" if fault.kind == b"outside" else ""
    return (
        f"at offset {offset} of " + ("the block's shared" if is_shared else "the thread's local") + f" memory{extent}"
    )


def _thread(index: int, shape: Sequence[int]) -> str:
    return f"thread ({index % shape[0]}, {index // shape[0] % shape[1]}, {index // (shape[0] * shape[1])})"


def _race(fault: Fault, scene: Scene) -> dict[str, str]:
    """Return the parts of a message about two accesses."""
    address = _address(fault, scene) if scene.checks & Check.ALL else f"at offset {fault.address}"
    unordered = "with no barrier after a"
    if fault.other_flags & _ASYNC:
        unordered = "that is not ordered after the wait for an asynchronous"
    elif fault.block[:] != fault.other_block[:]:
        unordered = "with no release and acquire (or fences) after a"
    memory = f"{'shared' if fault.flags & _SPACE_MASK == _SHARED else 'global'} memory {address}"
    return {"memory": memory, "unordered": unordered, "earlier": _verb(fault.other_flags)}


def _other_party(kind: str, fault: Fault, scene: Scene) -> str:
    thread = _thread(fault.other_thread, scene.shape)
    if "{memory}" in _FAULTS[kind][1]:
        block = f"block {tuple(fault.other_block)}, " * (fault.block[:] != fault.other_block[:])
        who = "was issued" if fault.other_flags & _ASYNC else f"was by {block}{thread}"
        return f"\n  the {_verb(fault.other_flags)} {who}{place(scene.code.sites[fault.other_site])}"
    if kind == "unwritten" and fault.other_site:
        return f"\n  the value is used{place(scene.code.sites[fault.other_site])}"
    if kind in ("deadlock", "sync") and fault.other_thread != fault.thread:
        return f"\n  while {thread} waits{place(scene.code.sites[fault.other_site])}"
    return ""


def explain(fault: Fault, scene: Scene) -> KernelFault:
    """Return the error for a fault."""
    kind = fault.kind.decode()
    if kind == "trap" and scene.code.meets_grid and not scene.cooperative:
        kind = "grid trap"
    code, template = _FAULTS[kind]
    what = template.format(
        **{name: getattr(fault, name) for name in ("address", "size", "limit", "line")},
        access=f"{_verb(fault.flags)} of {fault.size} bytes {_address(fault, scene)}" if "{access}" in template else "",
        address_text=_address(fault, scene) if "{address_text}" in template else "",
        **_race(fault, scene) if "{memory}" in template else {},
        signed=fault.address - (fault.address >> 63 << 64),
        text=[text.value.decode(errors="replace") for text in fault.text],
        verb=_verb(fault.flags),
    )
    kernel = f"kernel {kernel_name(scene.symbol)}"
    message = f"{kernel}: {what}"
    if fault.site:
        message = f"{kernel}, block {tuple(fault.block)}, {_thread(fault.thread, scene.shape)}: {what}"
        message += place(scene.code.sites[fault.site])
    return KernelFault(message + _other_party(kind, fault, scene), f"CUDA_ERROR_{code}")
