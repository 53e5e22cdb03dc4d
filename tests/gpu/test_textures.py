import gc
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cuda import gpu
from cuda.bindings import driver
from support.gpu import Foreign, in_new_process, run_python, stalled

SOURCE = """
template <class T> __global__ void sample(cudaTextureObject_t image, int rank, const float3* at, T* out) {
    float3 p = at[threadIdx.x];
    out[threadIdx.x] = rank == 0 ? tex1Dfetch<T>(image, p.x) : rank == 1 ? tex1D<T>(image, p.x)
                     : rank == 2 ? tex2D<T>(image, p.x, p.y) : tex3D<T>(image, p.x, p.y, p.z);
}
__global__ void add(cudaSurfaceObject_t image, int rank, int more) {
    int x = 4 * threadIdx.x, y = threadIdx.y, z = threadIdx.z;
    if (rank == 1) surf1Dwrite(surf1Dread<int>(image, x) + more, image, x);
    if (rank == 2) surf2Dwrite(surf2Dread<int>(image, x, y) + more, image, x, y);
    if (rank == 3) surf3Dwrite(surf3Dread<int>(image, x, y, z) + more, image, x, y, z);
}
__global__ void misdeclared(long long a, float* b, double c) {}
"""
TYPES = {"float": "f4", "int": "i4", "float2": "f4", "uint4": "u4"}
SHAPES = [(7,), (3, 5), (2, 3, 5)]


@pytest.fixture(scope="module")
def program():
    program = gpu.compile(SOURCE, instantiate=[f"sample<{name}>" for name in TYPES])
    # Loading code can wait for the device, which a test that stalls a stream cannot afford.
    program["add"][1, 1](0, 0, 0)
    sample(program, gpu.texture(np.zeros(1, "f4")), [[0]])
    return program


def prepare(program, points, type_="float", rank=None):
    """Return a function that queues the sampling of a texture at points in NumPy's order of axes, and its output."""
    points = np.asarray(points, "f4")
    at = gpu.to_device(np.pad(points[:, ::-1], [(0, 0), (0, 3 - points.shape[1])]), order="C")
    out = gpu.to_device(np.zeros((len(points), int(type_[-1])) if type_[-1].isdigit() else len(points), TYPES[type_]))
    kernel, rank = program[f"sample<{type_}>"], points.shape[1] if rank is None else rank
    return lambda texture, stream=None: kernel[1, len(points), stream](texture, rank, at, out), out


def sample(program, texture, points, type_="float", rank=None):
    launch, out = prepare(program, points, type_, rank)
    launch(texture)
    return gpu.from_device(out)


def centres(shape):
    return np.argwhere(np.ones(shape)) + 0.5


def numbered(shape, dtype="f4"):
    return np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)


SOURCES = {
    "host": lambda host: host,
    "big-endian, F order": lambda host: np.asfortranarray(host.astype(">f4")),
    "device": gpu.to_device,
    "pinned": lambda host: gpu.to_device(host, memory="pinned"),
    "reversed view": lambda host: gpu.to_device(host[::-1])[::-1],
    "foreign": lambda host: Foreign(gpu.to_device(host)),
    "surface": gpu.surface,
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_texture_has_the_elements_of_its_source(program, shape, source):
    host = numbered(shape)
    texture = gpu.texture(SOURCES[source](host))
    assert (texture.shape, texture.dtype, texture.channels) == (shape, np.float32, 1)
    assert_array_equal(sample(program, texture, centres(shape)), host.ravel())
    assert_array_equal(gpu.from_device(texture), host)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_linear_filtering_follows_a_plane(program, shape):
    slopes = np.array([5, -3, 2][: len(shape)])
    texture = gpu.texture((np.moveaxis(np.indices(shape), 0, -1) @ slopes).astype("f4"), filter="linear")
    points = np.random.default_rng(0).uniform(-1, np.array(shape) + 1, (50, len(shape)))
    # The hardware has 8 bits for a weight.
    assert_allclose(sample(program, texture, points + 0.5), points.clip(0, np.array(shape) - 1) @ slopes, atol=0.06)


@pytest.mark.parametrize(
    ("address", "padding"), [("clamp", "edge"), ("wrap", "wrap"), ("mirror", "symmetric"), ("border", "constant")]
)
def test_each_axis_has_its_address_mode(program, address, padding):
    host = numbered((3, 5))
    texture = gpu.texture(host, address=(address, "clamp"), normalized=True)
    expected = np.pad(np.pad(host, [(0, 0), (4, 4)], "edge"), [(4, 4), (0, 0)], padding)
    assert_array_equal(sample(program, texture, (centres(expected.shape) - 4) / host.shape), expected.ravel())


@pytest.mark.parametrize(
    ("dtype", "border", "type_"), [("f4", -2.5, "float"), ("i4", -7, "int"), ("c8", (1.0, 2.0), "float2")]
)
def test_border(program, dtype, border, type_):
    texture = gpu.texture(np.zeros((2, 2), dtype), address="border", border=border)
    assert_array_equal(sample(program, texture, [[-1, 0.5]], type_)[0], border)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "f2"])
def test_narrow_elements(program, dtype):
    host = np.array([0, 1, 100, -100]).astype(dtype)
    if dtype != "f2":
        assert_array_equal(sample(program, gpu.texture(host), centres(4), "int"), host)
    expected = host if dtype == "f2" else host / np.iinfo(dtype).max
    for texture in (gpu.texture(host, as_float=True), gpu.texture(host, filter="linear")):
        assert_allclose(sample(program, texture, centres(4)), expected, atol=1e-4)


def test_channels_come_from_the_last_axis_or_the_dtype(program):
    host = numbered((2, 3, 4), "u1")
    for texture in (gpu.texture(host, channels=4), gpu.texture(host.view("u1, u1, u1, u1")[..., 0])):
        assert_array_equal(sample(program, texture, centres((2, 3)), "uint4"), host.reshape(6, 4))
        assert repr(texture) == "<2-D Texture (2, 3) of 4 x uint8, point, clamp, Device(0)>"
    volume = numbered((2, 1, 3, 2))
    assert_array_equal(sample(program, gpu.texture(volume), centres((2, 1, 3)), "float2"), volume.reshape(6, 2))


def test_a_texture_is_a_copy_unless_it_reads_in_place(program):
    array = gpu.to_device(numbered((3, 64)), pool=False)
    copied, line = gpu.texture(array[:, :5]), gpu.texture(array.reshape(-1), copy=False)
    rows, row = gpu.texture(array[:, :5], copy=False), gpu.texture(array.reshape(-1)[:3].reshape(1, 3), copy=False)
    array[0] = -1.0
    array.close()
    assert_array_equal(sample(program, copied, [[0.5, 1.5], [2.5, 4.5]]), [2, 133])
    assert_array_equal(sample(program, rows, [[0.5, 1.5], [2.5, 9]]), [-1, 133])
    assert_array_equal(sample(program, row, [[0.5, 1.5]]), [-1])
    assert_array_equal(sample(program, line, [[1], [191]], rank=0), [-1, 192])


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_texture_sees_what_is_written_to_its_surface(program, shape):
    host = numbered(shape, "i4")
    surface = gpu.surface(host)
    shared, apart = gpu.texture(surface), gpu.texture(surface, copy=True)
    program["add"][1, shape[::-1]](surface, len(shape), 100)
    assert_array_equal(gpu.from_device(surface), host + 100)
    surface.close()
    assert_array_equal(sample(program, shared, centres(shape), "int"), host.ravel() + 100)
    assert_array_equal(gpu.from_device(apart), host)


@pytest.mark.parametrize("copy", [True, False])
def test_copies_in_and_out(copy):
    host = numbered((3, 8))
    texture, other = gpu.texture(gpu.alloc(like=host, pool=False), copy=copy), gpu.surface(0 * host)
    texture.copy_from(gpu.to_device(host, order="F"))
    targets = [np.zeros((8, 3), "f4").T, gpu.alloc(like=host), gpu.alloc((3, 16), "f4")[:, ::2], other]
    for target in targets:
        texture.copy_to(target)
        assert_array_equal(target if isinstance(target, np.ndarray) else gpu.from_device(target), host)
    texture.copy_from((2 * host).tolist())
    assert_array_equal(gpu.from_device(texture.to_array()), 2 * host)
    with pytest.raises(ValueError, match=r"shape \(8, 3\) into one of shape \(3, 8\)"):
        texture.copy_from(host.T)
    with pytest.raises(TypeError, match="float32 elements into int32"):
        texture.copy_to(gpu.alloc((3, 8), "i4"))
    with pytest.raises(TypeError, match="to_array"):
        gpu.to_device(texture)


@pytest.mark.parametrize("copy", [True, False])
def test_first_contents_come_first_and_queued_work_keeps_them(program, copy):
    maker, user = gpu.Stream(non_blocking=True), gpu.Stream(non_blocking=True)
    launch, out = prepare(program, [[1.5, 2.5]])
    with stalled(maker):
        texture = gpu.texture(gpu.alloc((2, 8), "f4", fill=7, stream=maker), copy=copy, stream=maker)
        launch(texture, user)
        del texture
        gc.collect()
        gpu.alloc((2, 8), "f4", fill=0, stream=maker)
    assert out.item() == 7


def test_from_device_waits_for_every_stream(program):
    surface, stream = gpu.surface(np.zeros(2, "i4")), gpu.Stream(non_blocking=True)
    with stalled(stream):
        program["add"][1, 2, stream](surface, 1, 5)
    assert gpu.from_device(surface).tolist() == [5, 5]


def test_a_graph_keeps_its_textures_and_repeats_their_copies(program):
    surface, (launch, out) = gpu.surface(np.zeros((2, 2), "i4")), prepare(program, [[1.5, 1.5]], "int")
    with gpu.capture() as graph:
        program["add"][1, (2, 2)](surface, 2, 5)
        launch(gpu.texture(surface, copy=True))
        for refused in (lambda: gpu.from_device(surface), lambda: surface.copy_from(np.zeros((2, 2), "i4"))):
            with pytest.raises(gpu.Error, match="NumPy array while the stream is capturing"):
                refused()
    surface.close()
    gpu.Device().trim_memory()
    graph.launch()
    graph.launch()
    assert out.item() == 10


def test_the_handle_is_for_raw_calls():
    texture = gpu.texture(numbered(3), filter="linear")
    assert gpu.check(driver.cuTexObjectGetTextureDesc(texture.handle)).filterMode.name.endswith("LINEAR")
    surface = gpu.surface(texture)
    resources = driver.cuTexObjectGetResourceDesc(texture.handle), driver.cuSurfObjectGetResourceDesc(surface.handle)
    assert len({int(gpu.check(each).res.array.hArray) for each in resources}) == 1


@pytest.mark.parametrize(
    ("shape", "dtype", "settings", "kind", "message"),
    [
        (4, "f8", {}, TypeError, "cannot hold float64"),
        (4, "f4, i4", {}, TypeError, "structs of one of those"),
        ((), "f4", {}, ValueError, "one to three dimensions"),
        ((2, 0), "f4", {}, ValueError, "none of them empty"),
        ((2,) * 5, "f4", {}, ValueError, "one to three dimensions"),
        ((2, 2, 3), "u1", {"channels": 3}, ValueError, "Pad RGB"),
        ((2, 2, 3), "u1", {"channels": 4}, ValueError, "does not have 4 channels"),
        ((1, 1, 1 << 15), "u1", {}, ValueError, "the largest 3-D texture"),
        (1 << 18, "u1", {}, ValueError, "With copy=False, for tex1Dfetch"),
        (4, "f4", {"filter": "cubic"}, ValueError, '"point" or "linear"'),
        (4, "f4", {"address": "repeat"}, ValueError, "address must be"),
        (4, "f4", {"address": "wrap"}, ValueError, "normalized=True"),
        (4, "f4", {"address": ("clamp", "clamp")}, ValueError, "2 modes for a texture of 1"),
        (4, "f4", {"border": 1}, ValueError, 'needs address="border"'),
        (4, "f4", {"address": "border", "border": (1, 2)}, ValueError, "2 values for 1 channels"),
        (4, "u1", {"address": "border", "border": 256}, OverflowError, "out of range for uint8"),
        (4, "u1", {"address": "border", "border": 255, "as_float": True}, ValueError, "from 0 to 1"),
        (4, "i4", {"filter": "linear"}, TypeError, "int32 cannot be filtered"),
        (4, "u1", {"filter": "linear", "as_float": False}, ValueError, "gives floats"),
        (4, "f4", {"filter": "linear", "copy": False}, ValueError, "tex1Dfetch, which has no filter"),
        ((2, 5), "f4", {"copy": False}, ValueError, "rows are 20 bytes apart, which must be a multiple of"),
        ((2, 8, 8), "f4", {"copy": False}, ValueError, "one or two dimensions"),
    ],
)
def test_what_a_texture_refuses(shape, dtype, settings, kind, message):
    with pytest.raises(kind, match=message):
        gpu.texture(gpu.alloc(shape, dtype, pool=False), **settings)


def test_what_cannot_be_used_in_place():
    array = gpu.alloc((4, 8), "f4", pool=False)
    for view, message in [(array[1:], "address must be a multiple"), (array.T, "row must be contiguous")]:
        with pytest.raises(ValueError, match=message):
            gpu.texture(view, copy=False)
    with pytest.raises(TypeError, match="needs a CUDA array"):
        gpu.texture(np.zeros(4, "f4"), copy=False)
    with pytest.raises(ValueError, match="no surfaces over an Array"):
        gpu.surface(array, copy=False)


def test_what_a_launch_refuses(program):
    texture = gpu.texture(numbered(2))
    for index in range(3):
        with pytest.raises(TypeError, match=f"argument {index + 1}.*Declare it as cudaTextureObject_t"):
            program["misdeclared"][1, 1](*[texture if i == index else each for i, each in enumerate([0, None, 0])])
    with gpu.Context(), pytest.raises(ValueError, match="context"):
        sample(program, texture, [[0]])
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(texture)
    with texture:
        pass
    with pytest.raises(gpu.ClosedError, match="the Texture was closed"):
        sample(program, texture, [[0]])
    assert repr(texture).startswith("<closed 1-D Texture")


@in_new_process(CUDA_SIM="1", CUDA_SIM_MEMORY="16M")
def test_garbage_makes_room_and_nothing_is_left():
    from cuda import sim

    gc.disable()
    for _ in range(4):
        cycle = [gpu.surface(gpu.texture(np.zeros((1024, 1536), "f4")))]
        cycle.append(cycle)
    with pytest.raises(gpu.OutOfMemoryError, match="Asked for 67,108,864 bytes"):
        gpu.texture(np.zeros((4096, 4096), "f4"))
    del cycle
    gc.collect()
    gpu.Device().trim_memory()
    assert not sim.live_allocations()


def test_their_code_is_loaded_on_first_use():
    code = "import sys; from cuda import gpu; gpu.texture; print(*sys.modules)"
    assert [name for name in run_python("-c", code).stdout.split() if "_textures." in name or "timing" in name] == []
