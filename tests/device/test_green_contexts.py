"""Green contexts and the resources that they are made of, through both APIs."""

import contextlib

import pytest

from support.device import (
    Arguments,
    attribute,
    cu,
    download,
    fails,
    held,
    kernel,
    launch,
    require_cuda,
    rt,
    start,
    struct,
    upload,
)

SM = cu.CU_DEV_RESOURCE_TYPE_SM
NON_BLOCKING = cu.CU_STREAM_NON_BLOCKING
WHERE = 'extern "C" __global__ void where(int *out) { asm("mov.u32 %0, %%smid;" : "=r"(out[blockIdx.x])); }'


@pytest.fixture(autouse=True)
def primary():
    cu.cuInit(0)
    before = cu.cuCtxGetCurrent()
    yield start()
    cu.cuCtxSetCurrent(before)
    cu.cuDevicePrimaryCtxRelease(0)


def split(count=1, least=8):
    groups, made, remainder = cu.cuDevSmResourceSplitByCount(count, cu.cuDeviceGetDevResource(0, SM), 0, least)
    return groups[:made], remainder


@contextlib.contextmanager
def green_context(*resources):
    description = cu.cuDevResourceGenerateDesc(list(resources), len(resources))
    green = cu.cuGreenCtxCreate(description, 0, cu.CU_GREEN_CTX_DEFAULT_STREAM)
    stream = cu.cuGreenCtxStreamCreate(green, NON_BLOCKING, 0)
    yield green, stream
    cu.cuStreamDestroy(stream)
    cu.cuGreenCtxDestroy(green)


def test_a_split_shares_out_every_multiprocessor():
    total = attribute("MULTIPROCESSOR_COUNT")
    assert cu.cuDeviceGetDevResource(0, SM).sm.smCount == total
    (group,), remainder = split(least=7)
    assert (group.sm.smCount, remainder.sm.smCount) == (8, total - 8)
    with green_context(*split(2)[0]) as (green, _):
        both = cu.cuGreenCtxGetDevResource(green, SM)
        assert both.sm.smCount == 16
        assert cu.cuDevSmResourceSplitByCount(0, both, 0, 8)[1] == 2
    with fails("INVALID_RESOURCE_CONFIGURATION"):
        cu.cuDevSmResourceSplitByCount(1, group, 0, 2)
    with fails("INVALID_RESOURCE_CONFIGURATION"):
        cu.cuDevResourceGenerateDesc([group, split()[1]], 2)


def test_a_structured_split_discovers_what_is_left():
    require_cuda(13010)
    wanted = [
        struct(cu.CU_DEV_SM_RESOURCE_GROUP_PARAMS, smCount=6, coscheduledSmCount=2),
        struct(cu.CU_DEV_SM_RESOURCE_GROUP_PARAMS, coscheduledSmCount=2, flags=cu.CU_DEV_SM_RESOURCE_GROUP_BACKFILL),
    ]
    groups, _ = cu.cuDevSmResourceSplit(2, cu.cuDeviceGetDevResource(0, SM), 0, wanted)
    assert [group.sm.smCount for group in groups] == [6, attribute("MULTIPROCESSOR_COUNT") - 6]


def test_kernels_use_only_their_contexts_multiprocessors():
    function, out = kernel("where", WHERE), upload([-1] * 1000)
    with green_context(*split()[0]) as (green, stream):
        launch(function, out, grid=1000, stream=stream)
        cu.cuStreamSynchronize(stream)
        assert 1 < len(set(download(out, 1000))) <= 8
        assert int(cu.cuStreamGetGreenCtx(stream)) == int(green)
        blocks, arguments = 8 * cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 32, 0), Arguments(out)
        with fails("COOPERATIVE_LAUNCH_TOO_LARGE"):
            cu.cuLaunchCooperativeKernel(function, blocks + 1, 1, 1, 32, 1, 1, 0, stream, arguments.address)
    cu.cuMemFree(out)


def test_as_the_current_context_it_shares_the_primary_contexts_memory(primary):
    with green_context(*split()[0]) as (green, _):
        context = cu.cuCtxFromGreenCtx(green)
        cu.cuCtxPushCurrent(context)
        assert int(cu.cuCtxGetCurrent()) == int(context) != int(primary)
        assert cu.cuCtxGetDevResource(context, SM).sm.smCount == 8
        out, stream = upload([0]), cu.cuStreamCreate(0)
        assert [int(cu.cuStreamGetGreenCtx(each)) for each in (stream, 0)] == [int(green)] * 2
        launch(kernel("fill"), out, 5, stream=stream)
        cu.cuCtxSynchronize()
        cu.cuStreamDestroy(stream)
        assert int(cu.cuCtxPopCurrent()) == int(context)
    assert (download(out), int(cu.cuStreamGetGreenCtx(0))) == ([5], 0)
    cu.cuMemFree(out)


def test_events_cover_one_green_context_and_no_other():
    (group,), remainder = split()
    first_done, second_done = cu.cuEventCreate(0), cu.cuEventCreate(0)
    with green_context(group) as (first, busy), green_context(remainder) as (second, follower):
        with held(busy):
            cu.cuGreenCtxRecordEvent(first, first_done)
            cu.cuGreenCtxRecordEvent(second, second_done)
            cu.cuEventSynchronize(second_done)
            cu.cuGreenCtxWaitEvent(second, first_done)
            cu.cuEventRecord(second_done, follower)
            for event in (first_done, second_done):
                with fails("NOT_READY"):
                    cu.cuEventQuery(event)
        cu.cuEventSynchronize(second_done)
    for event in (first_done, second_done):
        cu.cuEventDestroy(event)


def test_the_runtime_makes_them_too_and_their_streams_outlive_them():
    require_cuda(13010)
    kind = rt.cudaDevResourceTypeSm
    groups, _, _ = rt.cudaDevSmResourceSplitByCount(1, rt.cudaDeviceGetDevResource(0, kind), 0, 8)
    queues = rt.cudaDeviceGetDevResource(0, rt.cudaDevResourceTypeWorkqueueConfig)
    queues.wqConfig.wqConcurrencyLimit = 2
    green = rt.cudaGreenCtxCreate(rt.cudaDevResourceGenerateDesc([groups[0], queues], 2), 0, 0)
    stream, out = rt.cudaExecutionCtxStreamCreate(green, 0, 0), upload([0])
    assert rt.cudaExecutionCtxGetDevResource(green, kind).sm.smCount == 8
    assert rt.cudaStreamGetDevResource(stream, kind).sm.smCount == 8
    assert rt.cudaExecutionCtxGetId(green) != rt.cudaExecutionCtxGetId(rt.cudaDeviceGetExecutionCtx(0))
    rt.cudaMemsetAsync(out, 1, 1, stream)
    rt.cudaExecutionCtxSynchronize(green)
    assert download(out) == [1]
    rt.cudaExecutionCtxDestroy(green)
    with fails("StreamDetached"):
        rt.cudaStreamQuery(stream)
    with fails("StreamDetached"):
        rt.cudaGetLastError()
    rt.cudaStreamDestroy(stream)
    cu.cuMemFree(out)
