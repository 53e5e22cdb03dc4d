"""External semaphores, for which an unnamed file stands in, and the kinds of node that the device lacks."""

import os
import subprocess
import sys
import tempfile
import time

import pytest

from cuda.bindings import driver, runtime
from support.device import cu, fails, host_view, isolated, kernel, launch, new_stream, pinned, rt, start, struct

pytestmark = pytest.mark.cuda_sim


def unnamed_file():
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


OPAQUE, WIN32, TIMELINE = 1, 2, 9


class Calls:
    """The same calls in either API."""

    def __init__(self, api):
        self.api, self.prefix = api, "cu" if api is cu else "cuda"

    def __getattr__(self, name):
        return getattr(self.api, self.prefix + name)

    def pick(self, in_driver, in_runtime):
        return getattr(self.api, in_driver if self.api is cu else in_runtime)

    def adopt(self, descriptor, kind):
        record = self.pick("CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC", "cudaExternalSemaphoreHandleDesc")
        kinds = self.pick("CUexternalSemaphoreHandleType", "cudaExternalSemaphoreHandleType")
        return self.ImportExternalSemaphore(struct(record, type=kinds(kind), handle__fd=descriptor))

    def operation(self, verb, value):
        record = self.pick(f"CUDA_EXTERNAL_SEMAPHORE_{verb.upper()}_PARAMS", f"cudaExternalSemaphore{verb}Params")
        return struct(record, params__fence__value=value)

    def submit(self, verb, semaphore, stream, value=0):
        getattr(self, f"{verb}ExternalSemaphoresAsync")([semaphore], [self.operation(verb, value)], 1, stream)

    def node(self, verb, semaphore, *values):
        record = self.pick(f"CUDA_EXT_SEM_{verb.upper()}_NODE_PARAMS", f"cudaExternalSemaphore{verb}NodeParams")
        operations = [self.operation(verb, value) for value in values]
        return struct(record, extSemArray=[semaphore] * len(values), paramsArray=operations, numExtSems=len(values))


@pytest.fixture(autouse=True)
def forget_last_error():
    yield
    runtime.cudaGetLastError()


@pytest.fixture(params=[cu, rt], ids=["driver", "runtime"])
def calls(request, context):
    return Calls(request.param)


@pytest.fixture
def file(context):
    descriptor = unnamed_file()
    yield descriptor
    store(descriptor, 2**64 - 1)  # so that a failed test leaves no stream waiting
    os.close(descriptor)


def store(file, value):
    os.pwrite(file, value.to_bytes(8, sys.byteorder), 0)


def load(file):
    return int.from_bytes(os.pread(file, 8, 0), sys.byteorder)


def assert_waiting(stream):
    time.sleep(0.05)
    with fails("NOT_READY"):
        cu.cuStreamQuery(stream)


def test_each_signal_of_an_opaque_semaphore_ends_one_wait(calls, file):
    first, second = (calls.adopt(os.dup(file), OPAQUE) for _ in range(2))
    producer, consumer = new_stream(), new_stream()
    for _ in range(2):
        calls.submit("Wait", second, consumer)
        assert_waiting(consumer)
        calls.submit("Signal", first, producer)
        cu.cuStreamSynchronize(consumer)
        assert load(file) == 0


def test_a_timeline_is_shared_with_another_process(calls, file):
    semaphore, stream = calls.adopt(os.dup(file), TIMELINE), new_stream()
    store(file, 4)
    calls.submit("Wait", semaphore, stream, 5)
    calls.submit("Signal", semaphore, stream, 1 << 40)
    assert_waiting(stream)
    code = f"import os, struct; os.pwrite({file}, struct.pack('Q', 6), 0)"
    subprocess.run([sys.executable, "-S", "-c", code], pass_fds=[file], check=True)
    cu.cuStreamSynchronize(stream)
    assert load(file) == 1 << 40


def test_nodes(calls, file):
    semaphore, graph, stream = calls.adopt(os.dup(file), TIMELINE), calls.GraphCreate(0), new_stream()
    wait = calls.GraphAddExternalSemaphoresWaitNode(graph, None, 0, calls.node("Wait", semaphore, 0))
    signal = calls.GraphAddExternalSemaphoresSignalNode(graph, [wait], 1, calls.node("Signal", semaphore, 7))
    calls.GraphExternalSemaphoresWaitNodeSetParams(wait, calls.node("Wait", semaphore, 2))
    found = calls.GraphExternalSemaphoresWaitNodeGetParams(wait)
    arrays = host_view(found.getPtr(), 2, "u8")  # the wrapper's lists show only arrays that Python assigned
    assert [found.numExtSems, *(host_view(array, 1, "u8")[0] for array in arrays)] == [1, int(semaphore), 2]
    with fails("INVALID_VALUE|cudaErrorInvalidValue"):
        calls.GraphExternalSemaphoresSignalNodeGetParams(wait)

    executable = calls.GraphInstantiateWithFlags(graph, 0)
    calls.GraphLaunch(executable, stream)
    calls.GraphExecExternalSemaphoresSignalNodeSetParams(executable, signal, calls.node("Signal", semaphore, 9))
    assert_waiting(stream)
    store(file, 2)
    cu.cuStreamSynchronize(stream)
    assert load(file) == 7
    calls.GraphLaunch(executable, stream)
    cu.cuStreamSynchronize(stream)
    assert load(file) == 9
    with fails("INVALID_VALUE|cudaErrorInvalidValue"):
        calls.GraphExecExternalSemaphoresWaitNodeSetParams(executable, wait, calls.node("Wait", semaphore, 1, 2))
    calls.DestroyExternalSemaphore(semaphore)
    with fails("INVALID_HANDLE|cudaErrorInvalidResourceHandle"):
        calls.GraphLaunch(executable, stream)


def add_described(calls, graph, number, **fields):
    kind = calls.pick("CUgraphNodeType", "cudaGraphNodeType")(number)
    parameters = struct(calls.pick("CUgraphNodeParams", "cudaGraphNodeParams"), type=kind, **fields)
    edges = [None] if driver.CUDA_VERSION >= 13000 else []
    return calls.GraphAddNode(graph, None, *edges, 0, parameters)


def test_captured_and_described_nodes(calls, file):
    semaphore, stream = calls.adopt(os.dup(file), TIMELINE), new_stream()
    cu.cuStreamBeginCapture(stream, cu.CU_STREAM_CAPTURE_MODE_GLOBAL)
    calls.submit("Wait", semaphore, stream, 3)
    calls.submit("Signal", semaphore, stream, 4)
    graph = cu.cuStreamEndCapture(stream)
    signal = {"extSemArray": [semaphore], "paramsArray": [calls.operation("Signal", 3)], "numExtSems": 1}
    add_described(calls, graph, 8, **{f"extSemSignal__{name}": value for name, value in signal.items()})
    assert [int(cu.cuGraphNodeGetType(node)) for node in cu.cuGraphGetNodes(graph, 3)[0]] == [9, 8, 8]
    assert load(file) == 0
    cu.cuGraphLaunch(cu.cuGraphInstantiateWithFlags(cu.cuGraphClone(graph), 0), stream)
    cu.cuStreamSynchronize(stream)
    assert load(file) == 4


def test_only_a_successful_import_takes_the_descriptor(file, tmp_path):
    calls, descriptor = Calls(cu), os.dup(file)
    with fails("NOT_SUPPORTED"):
        calls.adopt(descriptor, WIN32)
    with (tmp_path / "data").open("w+b") as named, fails("NOT_SUPPORTED"):
        calls.adopt(named.fileno(), OPAQUE)
    semaphore = calls.adopt(descriptor, OPAQUE)
    cu.cuDestroyExternalSemaphore(semaphore)
    with fails("OPERATING_SYSTEM"):
        calls.adopt(descriptor, OPAQUE)
    with fails("INVALID_HANDLE"):
        calls.submit("Signal", semaphore, 0)


@isolated(CUDA_SIM=1, CUDA_SIM_STRICT=1)
def test_strict_mode_runs_the_work_before_a_signal():
    start()
    calls, file, stream, (data, address) = Calls(cu), unnamed_file(), new_stream(), pinned(1)
    semaphore = calls.adopt(os.dup(file), TIMELINE)
    launch(kernel("fill"), address, 3, stream=stream)
    calls.submit("Signal", semaphore, stream, 1)
    while not load(file):
        time.sleep(0.01)
    assert data[0] == 3
    calls.submit("Wait", semaphore, stream, 2)
    calls.submit("Signal", semaphore, new_stream(), 2)
    cu.cuStreamSynchronize(stream)
    assert load(file) == 2


@pytest.mark.skipif(driver.CUDA_VERSION < 13050, reason="needs the node types of CUDA 13.5")
def test_kinds_of_node_that_the_device_lacks(context, capfd):
    assert cu.cuDeviceGetAttribute(cu.CU_DEVICE_ATTRIBUTE_LOGICAL_ENDPOINT_UNICAST_SUPPORTED, 0) == 0
    graph = cu.cuGraphCreate(0)
    for api, number, reason in ((cu, 17, "reserved"), (rt, 17, "reserved"), (cu, 18, "logical endpoints")):
        with fails("NOT_SUPPORTED|cudaErrorNotSupported"):
            add_described(Calls(api), graph, number)
        assert reason in capfd.readouterr().err
    assert cu.cuGraphGetNodes(graph, 0)[1] == 0
