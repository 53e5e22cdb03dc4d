"""Time the everyday operations and the import of cuda.gpu beside cuda.core, on a driver that does nothing.

    python benchmarks/launch.py [PEER/bin/python]

PEER has NVIDIA's cuda-bindings, cuda-core, NVRTC and NumPy. Without it, cuda.core runs on this environment's bindings.
"""

import argparse
import statistics
import sys

import null_driver
from turns import on_null_driver, output

# Arrays at one address would overlap, and a copy between them would take another path.
null_driver.WITH_OUTPUT["cuMemAllocFromPoolAsync"] = (
    "(size_t *p, size_t size) { static size_t next = 0x7f0000000000; *p = next; next += (size | 511) + 1; return 0; }"
)

COMMON = '''
import numpy as np
SOURCE = """extern "C" __global__ void saxpy(float a, const float* x, float* y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}"""
a, n, host = np.float32(2), np.int32(1000), np.zeros(1000, "f4")
class Foreign:
    __cuda_array_interface__ = dict(shape=(1000,), typestr="<f4", data=(0x7e0000000000, False), version=3, stream=None)
foreign = Foreign()
'''
OURS = """
from cuda import gpu
saxpy, stream = gpu.compile(SOURCE, cache=False)["saxpy"], gpu.Stream()
x, y = gpu.alloc(1000, "f4"), gpu.alloc(1000, "f4")
configured, event = saxpy[4, 256, stream], stream.record()
class Tensor:
    def __dlpack_device__(self):
        return 2, 0
    def __dlpack__(self, stream=None, max_version=None):
        return host.__dlpack__(max_version=max_version)
tensor = Tensor()
"""
THEIRS = """
from cuda.core import Buffer, Device, LaunchConfig, Program, ProgramOptions, launch
from cuda.core.utils import StridedMemoryView
view = StridedMemoryView.from_cuda_array_interface
device = Device()
device.set_current()
saxpy = Program(SOURCE, "c++", ProgramOptions(arch="sm_80")).compile("cubin").get_kernel("saxpy")
stream = device.create_stream()
x, y = device.allocate(4000, stream=stream), device.allocate(4000, stream=stream)
config, event = LaunchConfig(grid=4, block=256), stream.record()
wrapped = Buffer.from_handle(host.ctypes.data, 4000)
"""
# cuda.core needs NumPy scalars: it would pass 2.0 as a double.
_THEIRS_INLINE = "launch(stream, LaunchConfig(grid=4, block=256), saxpy, np.float32(2), x, y, np.int32(1000))"
OPERATIONS = {
    "launch, configured": ("configured(2.0, x, y, 1000)", "launch(stream, config, saxpy, a, x, y, n)"),
    "launch, inline": ("saxpy[4, 256, stream](2.0, x, y, 1000)", _THEIRS_INLINE),
    "launch on two foreign arrays": (
        "configured(2.0, foreign, foreign, 1000)",
        "launch(stream, config, saxpy, a, view(foreign, -1).ptr, view(foreign, -1).ptr, n)",
    ),
    "import a foreign array": ("gpu.as_array(foreign)", "view(foreign, -1)"),
    "allocate and free": ("gpu.alloc(1000, 'f4', stream=stream)", "device.allocate(4000, stream=stream)"),
    "copy on the device": ("y.copy_from(x, stream=stream)",) * 2,
    "copy to a new device array": (
        "gpu.to_device(host, stream=stream)",
        "device.allocate(4000, stream=stream).copy_from(Buffer.from_handle(host.ctypes.data, 4000), stream=stream); "
        "stream.sync()",
    ),
    "copy to the host": (
        "gpu.from_device(x, out=host, stream=stream)",
        "x.copy_to(wrapped, stream=stream); stream.sync()",
    ),
    "fill": ("y.fill(0, stream=stream)",) * 2,
    "record a new event": ("stream.record()",) * 2,
    "record an event again": ("event.record(stream)", "stream.record(event)"),
    "wait for an event": ("stream.wait(event)",) * 2,
    "synchronise a stream": ("stream.synchronize()", "stream.sync()"),
    "create and destroy a stream": ("gpu.Stream()", "device.create_stream()"),
}
# Left out of the mean.
OTHERS = {
    "slice, beside NumPy": ("x[1:100]", "host[1:100]"),
    "launch, configured, NumPy scalars": ("configured(a, x, y, n)", "launch(stream, config, saxpy, a, x, y, n)"),
    "launch, inline, current stream": ("saxpy[4, 256](2.0, x, y, 1000)", _THEIRS_INLINE),
    "launch, forall": ("saxpy.forall(1000, stream)(2.0, x, y, 1000)", _THEIRS_INLINE),
}
MEASURE_FOREIGN_AND_STREAMS = """
import timeit, time
def nanoseconds(statement):
    return min(timeit.repeat(statement, timer=time.process_time, repeat=15, number=2000, globals=globals())) / 2e-6
exports = {
    "foreign": ("the CUDA Array Interface", "foreign.__cuda_array_interface__"),
    "tensor": ("DLPack", "tensor.__dlpack_device__(); tensor.__dlpack__(stream=1, max_version=(1, 1))"),
}
for name, (protocol, export) in exports.items():
    extra = (nanoseconds(f"configured(2.0, {name}, {name}, 1000)") - nanoseconds("configured(2.0, x, y, 1000)")) / 2
    print(f"an argument by {protocol}: {extra - nanoseconds(export):,.0f} ns more than its export")
for count in (2000, 20_000):
    shared, launches = gpu.alloc(1000, "f4"), [saxpy[1, 1, gpu.Stream()] for _ in range(count)]
    start = time.process_time()
    for each in launches:
        each(2.0, shared, shared, 1000)
    print(f"one array on {count:,} streams: {(time.process_time() - start) / count * 1e9:,.0f} ns a stream")
"""
TIME_IMPORT = """
import time, numpy
start = time.process_time()
from {} import Device
print((time.process_time() - start) * 1e9)
"""
MEASURE_GROWTH = """
import resource
def resident_kb():
    return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() // 1024
for name, step in (("launches", lambda: saxpy[4, 256](2.0, x, y, 1000)), ("allocations", lambda: gpu.alloc(1000))):
    for _ in range(10_000):
        step()
    before = resident_kb()
    for _ in range(1_000_000):
        step()
    print(f"a million {name}: resident memory grew by {resident_kb() - before} KB")
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", nargs="?", default=sys.executable, help="a Python that has cuda.core")
    parser.add_argument("--skip-memory", action="store_true", help="leave out the million launches and allocations")
    arguments = parser.parse_args()
    with on_null_driver([sys.executable, arguments.peer], [COMMON + OURS, COMMON + THEIRS]) as contest:
        ratios = [contest.compare(*pair, turns=15, number=3000).report(name) for name, pair in OPERATIONS.items()]
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
        for name, pair in OTHERS.items():
            contest.compare(*pair, turns=15, number=3000).report(name)
        imports = [TIME_IMPORT.format(module) for module in ("cuda.gpu", "cuda.core")]
        contest.compare_programs(*imports).report("import, after NumPy")
        print(output(sys.executable, COMMON + OURS + MEASURE_FOREIGN_AND_STREAMS))
        if not arguments.skip_memory:
            print(output(sys.executable, COMMON + OURS + MEASURE_GROWTH))


if __name__ == "__main__":
    main()
