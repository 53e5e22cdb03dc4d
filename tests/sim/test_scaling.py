"""Ten times the streams or kernels cost ten times the work, counted in lines of Python."""

import sys

import pytest

from support.device import cu, held, new_stream, upload

pytestmark = pytest.mark.cuda_sim


def lines_run(function, size):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function(size)
    finally:
        sys.settrace(previous)
    return count


def busy_streams(count, then):
    """Give each of many streams unfinished work, and call `then` on each."""
    gate, event, streams = new_stream(), cu.cuEventCreate(0), [new_stream(blocking=True) for _ in range(count)]
    with held(gate):
        cu.cuEventRecord(event, gate)
        for stream in streams:
            cu.cuStreamWaitEvent(stream, event, 0)
        for stream in streams:
            then(stream)
    cu.cuCtxSynchronize()


def destroy_busy_streams(count):
    busy_streams(count, cu.cuStreamDestroy)


def record_the_context_beside_busy_streams(count):
    event, context = cu.cuEventCreate(0), cu.cuCtxGetCurrent()
    busy_streams(count, lambda _: cu.cuCtxRecordEvent(context, event))


def copy_after_many_streams(count):
    address = upload([0])
    busy_streams(count, id)
    for _ in range(count):
        cu.cuMemcpyHtoD(address, b"1234", 4)


def look_up_every_kernel(count):
    entries = "".join(f".visible .entry k{index}() {{ ret; }}\n" for index in range(count))
    module = cu.cuModuleLoadData(f".version 8.0\n.target sm_80\n.address_size 64\n{entries}\0".encode())
    for index in range(count):
        cu.cuFuncGetAttribute(cu.CU_FUNC_ATTRIBUTE_NUM_REGS, cu.cuModuleGetFunction(module, b"k%d" % index))
    cu.cuModuleUnload(module)


@pytest.mark.parametrize(
    "job", [destroy_busy_streams, record_the_context_beside_busy_streams, copy_after_many_streams, look_up_every_kernel]
)
def test_work_grows_with_the_job(context, job):
    job(1)
    assert lines_run(job, 400) < 11 * lines_run(job, 40)
