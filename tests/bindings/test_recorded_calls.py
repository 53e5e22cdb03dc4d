"""What calls pass and keep alive, on libraries that are written for each test."""

from support import recorder


def test_callbacks_with_results_registration_and_shutdown(models, libraries, tmp_path):
    special = {
        "cuOccupancyMaxPotentialBlockSize": "*blockSize = blockSizeToDynamicSMemSize(32); return 0;",
        "cuLogsRegisterCallback": """
            recorder_pointers[0] = callbackFunc; recorder_pointers[1] = userData; *callback_out = (void *)9; return 0;""",
        "cuInit": '((CUlogsCallback)recorder_pointers[0])(recorder_pointers[1], 1, "hello", 5); return 0;',
        "cuCtxSynchronize": "extern int on_exit(); on_exit(record_cuInit, 0); return 0;",
    }
    names = [*special, "cuLogsUnregisterCallback"]
    recorder.build(models["driver"], libraries["driver"], tmp_path / "libcuda.so.1", names=names, special=special)
    script = """
from cuda.bindings import driver as d
assert d.cuOccupancyMaxPotentialBlockSize(0, lambda threads: threads * 4, 0, 0)[2] == 128
try:
    d.cuOccupancyMaxPotentialBlockSize(0, lambda threads: 1 / 0, 0, 0)
except ZeroDivisionError:
    print("raised")
handle = d.cuLogsRegisterCallback(lambda data, level, text, length: print(data, level.name, text), "mine")[1]
d.cuInit(0), d.cuInit(0), d.cuLogsUnregisterCallback(handle), d.cuInit(0)
d.cuLogsRegisterCallback(print, "too late"), d.cuCtxSynchronize()
"""
    assert recorder.run(script, tmp_path).stdout.splitlines() == ["raised", *["mine CU_LOG_LEVEL_WARNING b'hello'"] * 2]


def test_launch_arguments_on_the_stack_match_ctypes(models, libraries, tmp_path):
    special = {
        "cuLaunchKernel": "for (int i = 0; i < gridDimX; i++) memcpy((char *)extra + 8 * i, kernelParams[i], 8); return 0;"
    }
    recorder.build(models["driver"], libraries["driver"], tmp_path / "libcuda.so.1", names=special, special=special)
    script = """
import ctypes as c, random
from cuda.bindings import driver as d
random.seed(1)
samples = [(c.c_int, -5), (c.c_uint, 2**32 - 1), (c.c_float, 1.5), (c.c_double, -2.25), (c.c_float, 3), (c.c_short, -2),
           (c.c_void_p, 2**47), (c.c_uint64, 2**64 - 1), (c.c_bool, True), (c.c_int64, -(2**59))]
for _ in range(500):
    types, values = zip(*random.choices(samples[:random.randint(1, 10)], k=random.choice([1, 4, 64, 65])))
    seen = bytearray(8 * len(types))
    d.cuLaunchKernel(0, len(types), 1, 1, 1, 1, 1, 0, 0, (values, types), seen)
    assert [ctype.from_buffer(seen, 8 * i).value for i, ctype in enumerate(types)] == list(values)
try:
    d.cuLaunchKernel(0, 1, 1, 1, 1, 1, 1, 0, 0, ((2**31,), (c.c_int,)), seen)
except OverflowError as error:
    print(error)
"""
    assert "kernel argument 0: 2147483648 is out of range" in recorder.run(script, tmp_path).stdout


def test_an_image_stays_valid_while_its_library_is_loaded(models, libraries, tmp_path):
    special = {
        "cuLibraryLoadData": "recorder_pointers[0] = (void *)code; *library = (void *)8; return 0;",
        "cuGetErrorName": "*pStr = recorder_pointers[0]; return 0;",
    }
    recorder.build(models["driver"], libraries["driver"], tmp_path / "libcuda.so.1", names=special, special=special)
    script = """
from cuda.bindings import driver as d
d.cuLibraryLoadData(memoryview(b".version 8.0 and more")[:12], None, None, 0, None, None, 0)
others = [bytes([65]) * 12 for _ in range(1000)]
print(d.cuGetErrorName(0)[1])
"""
    assert recorder.run(script, tmp_path).stdout.strip() == "b'.version 8.0'"


def test_attributes_and_their_sizes_can_be_arrays_or_addresses(models, libraries, tmp_path):
    special = {
        "cuPointerGetAttributes": "for (int i = 0; i < numAttributes; i++) *(int *)data[i] = 10 * attributes[i]; return 0;",
        "cuMemRangeGetAttributes": """
            for (int i = 0; i < numAttributes; i++)
                for (int k = 0; k < dataSizes[i] / 4; k++) ((int *)data[i])[k] = 10 * attributes[i] + k;
            return 0;""",
    }
    recorder.build(models["driver"], libraries["driver"], tmp_path / "libcuda.so.1", names=special, special=special)
    script = """
import numpy as np, pytest
from cuda.bindings._v2 import driver as d
assert d.pointer_get_attributes(np.array([2, 9], "i4"), 0) == [20, 90]
assert d.pointer_get_attributes(0, 0) == d.mem_range_get_attributes(0, 0, 0, 0) == []
sizes, attributes = np.array([4, 8], "u8"), np.array([1, 3], "i4")
for given_sizes in (sizes, [4, 8]):
    for given_attributes in (attributes, attributes.ctypes.data, [1, 3]):
        assert d.mem_range_get_attributes(given_sizes, given_attributes, 0, 0) == [10, [30, 31]]
for short in (attributes[:1], 0):
    with pytest.raises(ValueError, match="'attributes': 2 items are needed"):
        d.mem_range_get_attributes(sizes, short, 0, 0)
for address in (sizes.ctypes.data, np.uint64(sizes.ctypes.data)):
    with pytest.raises(TypeError, match="an address does not say how many"):
        d.mem_range_get_attributes(address, attributes, 0, 0)
"""
    recorder.run(script, tmp_path)
