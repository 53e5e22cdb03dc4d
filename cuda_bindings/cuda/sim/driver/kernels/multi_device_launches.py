"""One cooperative launch on each of several devices. Each grid synchronises only with itself."""

from __future__ import annotations

from collections.abc import Sequence

from ..._generated import driver as cu
from ...cdata import Pointer, Struct
from ...errors import require, require_flags
from ..api import entry
from ..model.machine import machine
from ..model.stream import Stream
from .functions import Entry
from .launches import Launch, cooperative, pack_arguments, shapes_of, wait_if_launches_block

_NO_PRE_SYNC = cu.CUDA_COOPERATIVE_LAUNCH_MULTI_DEVICE_NO_PRE_LAUNCH_SYNC
_NO_POST_SYNC = cu.CUDA_COOPERATIVE_LAUNCH_MULTI_DEVICE_NO_POST_LAUNCH_SYNC


def read_list(launches: Pointer, count: int) -> list[Struct]:
    require(0 < count <= len(machine.devices), f"the number of launches must be from 1 to {len(machine.devices)}")
    return launches.read(count)


def launch_on_each(launches: Sequence[Struct], flags: int) -> None:
    """Launch all of a list of CUDA_LAUNCH_PARAMS, or none."""
    require_flags(flags, _NO_PRE_SYNC | _NO_POST_SYNC)
    require(all(each.hStream > cu.CU_STREAM_PER_THREAD for each in launches), "default streams cannot be used")
    streams = [Stream.lookup(each.hStream) for each in launches]
    require(len({stream.context.device for stream in streams}) == len(streams), "two launches are on one device")
    works = [_work(each, stream) for each, stream in zip(launches, streams, strict=True)]
    forms = {(w.function.code.name, w.function.code.parameters, w.grid, w.block, w.shared_bytes) for w in works}
    require(len(forms) == 1, "the kernel, grid, block and shared memory must be the same on every device")
    earlier = [stream.predecessors() for stream in streams]
    all_earlier = [task for tasks in earlier for task in tasks]
    kernels = [
        work.schedule(work.context, own if flags & _NO_PRE_SYNC else all_earlier)
        for work, own in zip(works, earlier, strict=True)
    ]
    for stream, kernel in zip(streams, kernels, strict=True):
        stream.follow([kernel] if flags & _NO_POST_SYNC else kernels)
    wait_if_launches_block(kernels)


def _work(given: Struct, stream: Stream) -> Launch:
    function = Entry.lookup(given.function).in_context(stream.context)
    arguments = pack_arguments(function.code, given.kernelParams, 0)
    return Launch(function, *shapes_of(given), given.sharedMemBytes, arguments).with_attributes(cooperative())


@entry
def cuLaunchCooperativeKernelMultiDevice(launches: Pointer, count: int, flags: int) -> None:
    launch_on_each(read_list(launches, count), flags)
