"""In strict mode a missing synchronisation gives the wrong answer every time."""

import random
import sys
import time

import numpy as np
import pytest

from cuda import sim
from cuda.bindings import driver
from support.device import (
    KERNELS,
    TESTS,
    compile_cuda,
    cu,
    download,
    fails,
    isolated,
    kernel,
    launch,
    new_stream,
    pinned,
    python_command,
    run,
    start,
    struct,
    upload,
)

pytestmark = pytest.mark.cuda_sim


@isolated(CUDA_SIM_STRICT=1)
def test_nothing_runs_until_something_waits():
    start()
    stream, other, (seen, address), device = new_stream(), new_stream(), pinned(2), upload([5])
    launch(kernel("fill"), address, np.int32(1), stream=stream)
    cu.cuMemcpyDtoHAsync(address + 4, device, 4, stream)
    cu.cuStreamSynchronize(other)
    time.sleep(0.2)
    assert seen.tolist() == [0, 0]
    polls = 1
    while driver.cuStreamQuery(stream)[0]:
        polls += 1
    assert polls > 1 and seen.tolist() == [1, 5]


@isolated(CUDA_SIM_STRICT=1)
def test_a_consumer_that_does_not_wait_runs_before_its_producer():
    start()
    producer, consumer, event = new_stream(), new_stream(), cu.cuEventCreate(0)
    fill, copy, chance = kernel("fill"), kernel("copy"), random.Random(0)
    for attempt in range(40):
        data, waits = upload([0, -1, 0]), attempt % 2
        for _ in range(chance.randrange(3)):
            launch(fill, data + 8, np.int32(1), stream=chance.choice([producer, consumer]))
        launch(fill, data, np.int32(1), stream=producer)
        if waits:
            cu.cuEventRecord(event, producer)
            cu.cuStreamWaitEvent(consumer, event, 0)
        launch(copy, data + 4, data, stream=consumer)
        if chance.randrange(2):
            cu.cuStreamSynchronize(consumer)
        cu.cuCtxSynchronize()
        assert download(data, 2) == [1, waits]


@isolated(CUDA_SIM_STRICT=1)
def test_kernels_that_need_to_overlap_still_finish():
    start()
    flag = upload([0])
    launch(kernel("fill"), flag, np.int32(1), stream=new_stream())
    launch(kernel("spin"), flag, stream=new_stream())
    cu.cuCtxSynchronize()
    assert download(flag) == [1]


@pytest.mark.parametrize("lazily", [False, True])
def test_loading_code_waits_for_the_contexts_work(lazily):
    done = run(python_command(load_with_work_queued, lazily), CUDA_SIM_STRICT=1)
    assert done.returncode == 0, done.stderr


def load_with_work_queued(lazily):
    start()
    (seen, address), image = pinned(1), compile_cuda(KERNELS)
    launch(kernel("fill"), address, np.int32(1), stream=new_stream())
    library = cu.cuLibraryLoadData(image, [], [], 0, [], [], 0)
    assert seen[0] == 0
    if lazily:
        cu.cuKernelGetFunction(cu.cuLibraryGetKernel(library, b"add"))
    else:
        cu.cuModuleLoadData(image)
    assert seen[0] == 1


@isolated(CUDA_SIM_STRICT=1, stderr=["before its stream allocates it", "forbidden write"])
def test_pool_memory_is_usable_once_its_stream_reaches_the_allocation():
    start()
    fill, busy, other, event, scratch = kernel("fill"), new_stream(), new_stream(), cu.cuEventCreate(0), upload([0])
    uses = (lambda at: cu.cuMemsetD32Async(at, 1, 1, other), lambda at: launch(fill, at, np.int32(1), stream=other))
    for use in uses:
        launch(fill, scratch, np.int32(1), stream=busy)
        address = cu.cuMemAllocAsync(4, busy)
        use(address)
        with fails("ILLEGAL_ADDRESS"):
            cu.cuStreamSynchronize(other)
        sim.clear_faults()

        launch(fill, scratch, np.int32(1), stream=busy)
        address = cu.cuMemAllocAsync(4, busy)
        cu.cuEventRecord(event, busy)
        cu.cuStreamWaitEvent(other, event, 0)
        use(address)
        cu.cuStreamSynchronize(other)
        assert download(address) == [1]


@isolated(CUDA_SIM_STRICT=1, stderr=["use cuMemAllocPitch or cuMemcpy2DUnaligned"])
def test_a_copy_within_a_device_needs_a_pitch_from_the_driver():
    start()
    (source, pitch), (destination, _) = (cu.cuMemAllocPitch(12, 2, 4) for _ in range(2))
    kinds = {"srcMemoryType": cu.CU_MEMORYTYPE_DEVICE, "dstMemoryType": cu.CU_MEMORYTYPE_DEVICE}
    copy = struct(cu.CUDA_MEMCPY2D, srcDevice=source, dstDevice=destination, WidthInBytes=12, Height=2, **kinds)
    copy.srcPitch = copy.dstPitch = pitch
    cu.cuMemcpy2D(copy)
    copy.dstPitch = 12
    with fails("INVALID_VALUE"):
        cu.cuMemcpy2D(copy)
    cu.cuMemcpy2DUnaligned(copy)


@isolated(CUDA_SIM_STRICT=1)
def test_sync_memops_makes_every_synchronous_copy_and_memset_wait():
    context = start()
    marked, plain, other = upload([0]), upload([0]), upload([0])

    def waited(address):
        """Return whether each operation on `address` had ended when its call returned."""
        ended = []
        for call, *arguments in (
            (cu.cuMemsetD32, address, 1, 1),
            (cu.cuMemcpyHtoD, address, bytes(4), 4),
            (cu.cuMemcpyDtoD, address, other, 4),
            (cu.cuMemcpyDtoD, other, address, 4),
            (cu.cuMemcpyPeer, address, context, other, context, 4),
        ):
            call(*arguments)
            ended.append(driver.cuStreamQuery(0) == (0,))
            cu.cuCtxSynchronize()
        return ended

    cu.cuPointerSetAttribute(1, cu.CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, marked)
    found = [waited(plain), waited(marked)]
    cu.cuCtxSetFlags(cu.CU_CTX_SYNC_MEMOPS)
    assert [*found, waited(plain)] == [[False] * 5, [True] * 5, [True] * 5], found


def test_correct_programs_are_unaffected():
    files = [str(TESTS / "device" / f"test_{name}.py") for name in ("streams", "copies", "graphs", "memory")]
    done = run([sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files], CUDA_SIM_STRICT=1, timeout=300)
    assert done.returncode == 0, done.stdout
