"""NVIDIA's cuda.core, unmodified, on our bindings."""

import numpy as np
import pytest

from support.device import download, host_view, pinned, require_attribute, require_cuda

core = pytest.importorskip("cuda.core", minversion="1.2", exc_type=ImportError)

SOURCE = """
template <class T> __global__ void axpy(T a, const T *x, T *y) { y[threadIdx.x] += a * x[threadIdx.x]; }
extern "C" __global__ void add(int *total, int value) { *total += value; }
extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(unsigned long long, unsigned);
extern "C" __global__ void below(unsigned long long handle, int *total, int limit) {
    cudaGraphSetConditional(handle, *total < limit);
}
"""
ONE = core.LaunchConfig(grid=1, block=1)


@pytest.fixture
def device():
    require_attribute("MEMORY_POOLS_SUPPORTED")
    device = core.Device(0)
    device.set_current()
    return device


@pytest.fixture
def stream(device):
    stream = device.create_stream()
    yield stream
    stream.close()


@pytest.fixture
def code(device):
    return program(device, SOURCE).compile("cubin", name_expressions=["axpy<float>"])


@pytest.fixture
def total(device, stream):
    buffer = device.allocate(4, stream=stream)
    buffer.fill(0, stream=stream)
    stream.sync()
    return buffer


def program(device, source, **options):
    return core.Program(source, "c++", core.ProgramOptions(arch=f"sm_{device.arch}", **options))


def value_of(buffer, stream):
    stream.sync()
    return download(int(buffer.handle))[0]


RESOURCES = {
    "current pool": lambda device: device.memory_resource,
    "own pool": lambda device: core.DeviceMemoryResource(device, core.DeviceMemoryResourceOptions(max_size=32 << 20)),
    "pinned pool": lambda device: core.PinnedMemoryResource(),
    "managed pool": lambda device: core.ManagedMemoryResource(),
    "legacy pinned": lambda device: core.LegacyPinnedMemoryResource(),
    "virtual": lambda device: core.VirtualMemoryResource(
        device, core.VirtualMemoryResourceOptions(gpu_direct_rdma=False)
    ),
}
NEEDED_ATTRIBUTES = {
    "pinned pool": "HOST_MEMORY_POOLS_SUPPORTED",
    "managed pool": "CONCURRENT_MANAGED_ACCESS",
    "virtual": "VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED",
}


@pytest.mark.parametrize("resource", RESOURCES)
def test_a_template_kernel_on_each_memory_resource(device, stream, code, resource):
    if resource in NEEDED_ATTRIBUTES:
        if resource != "virtual":
            require_cuda(13000)
        require_attribute(NEEDED_ATTRIBUTES[resource])
    memory = RESOURCES[resource](device)
    x, y = (memory.allocate(2 << 20, stream=stream) for _ in range(2))
    staging = core.LegacyPinnedMemoryResource().allocate(x.size)
    host = host_view(staging.handle, 64, "f4")
    host[:] = np.arange(64)
    x.copy_from(staging, stream=stream)
    x.copy_to(y, stream=stream)
    core.launch(stream, core.LaunchConfig(grid=1, block=64), code.get_kernel("axpy<float>"), np.float32(2), x, y)
    y.copy_to(staging, stream=stream)
    stream.sync()
    np.testing.assert_array_equal(host, 3 * np.arange(64))
    for buffer in (x, y, staging):
        buffer.close()


@pytest.mark.parametrize("kind", ["ptx", "ltoir"])
def test_linking(device, stream, total, kind):
    sources = [
        'extern __device__ int answer(); extern "C" __global__ void ask(int *x) { *x = answer(); }',
        "__device__ int answer() { return 42; }",
    ]
    optimise = kind == "ltoir"
    parts = [
        program(device, each, relocatable_device_code=True, link_time_optimization=optimise or None).compile(kind)
        for each in sources
    ]
    options = core.LinkerOptions(arch=f"sm_{device.arch}", link_time_optimization=optimise or None)
    core.launch(stream, ONE, core.Linker(*parts, options=options).link("cubin").get_kernel("ask"), total)
    assert value_of(total, stream) == 42


def test_events_order_and_time_streams(device, stream, code, total):
    other, add, timed = device.create_stream(), code.get_kernel("add"), core.EventOptions(timing_enabled=True)
    start = stream.record(options=timed)
    core.launch(stream, ONE, add, total, np.int32(1))
    other.wait(stream)
    core.launch(other, ONE, add, total, np.int32(2))
    end = other.record(options=timed)
    end.sync()
    assert end.is_done and end - start > 0 and value_of(total, other) == 3


def test_kernel_queries(code):
    add = code.get_kernel("add")
    assert [(each.offset, each.size) for each in add.arguments_info] == [(0, 8), (8, 4)]
    assert add.attributes.max_threads_per_block == 1024
    assert add.occupancy.max_active_blocks_per_multiprocessor(1024, 0) in (1, 2)


def test_a_built_graph_with_a_fork_and_a_loop(device, stream, code, total):
    add, below = code.get_kernel("add"), code.get_kernel("below")
    builder = device.create_graph_builder().begin_building()
    left, right = builder.split(2)
    core.launch(right, ONE, add, total, np.int32(1))
    builder = type(builder).join(left, right)
    condition = builder.create_condition(default_value=1)
    body = builder.while_loop(condition).begin_building()
    core.launch(body, ONE, add, total, np.int32(10))
    core.launch(body, ONE, below, condition, total, np.int32(35))
    body.end_building()
    graph = builder.end_building().complete()
    graph.launch(stream)
    assert value_of(total, stream) == 41
    graph.launch(stream)
    assert value_of(total, stream) == 52


def test_a_defined_graph_with_memory_and_a_callback(stream, code):
    from cuda.core.graph import GraphDefinition

    (result, address), seen, definition = pinned(1), [], GraphDefinition()
    scratch = definition.allocate(4)
    node = scratch.memset(scratch.dptr, 1, 4).launch(ONE, code.get_kernel("add"), scratch.dptr, np.int32(1))
    node = node.memcpy(address, scratch.dptr, 4).callback(lambda: seen.append(result[0]))
    node.deallocate(scratch.dptr)
    assert (len(definition.nodes()), len(definition.edges())) == (6, 5)
    graph = definition.instantiate()
    for _ in range(2):
        graph.launch(stream)
    stream.sync()
    assert seen == [0x01010102] * 2


def test_managed_buffers(device, stream):
    pytest.importorskip("cuda.core", minversion="1.3")
    require_cuda(13000)
    require_attribute("CONCURRENT_MANAGED_ACCESS")
    buffer = core.ManagedMemoryResource().allocate(2 << 20, stream=stream)
    buffer.read_mostly, buffer.preferred_location = True, device
    buffer.discard_prefetch(device, stream=stream)
    stream.sync()
    assert (buffer.read_mostly, buffer.preferred_location, buffer.last_prefetch_location) == (True, device, device)


def test_every_device_property_can_be_read(device):
    names = [name for name in dir(device.properties) if not name.startswith("_")]
    values = {name: getattr(device.properties, name) for name in names}
    assert len(values) > 100 and values["warp_size"] == 32
