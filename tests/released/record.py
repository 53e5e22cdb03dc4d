"""Store what a release promises: ``CUDA_SIM=1 PYTHONPATH=tests python tests/released/record.py FOLDER``.

Run it with a build of the released commit, and name the folder after that commit. Never record over an older release.
"""

import json
import pickle
import sys
from pathlib import Path

from cuda import gpu, toolchain
from released.surface import describe

SOURCE = """
#include "offset.h"
__device__ int launches;
extern "C" __global__ void add(float* x, float a) { x[threadIdx.x] += a * SCALE + OFFSET; launches = 1; }
"""
TEMPLATE = "template <class T> __global__ void twice(T* x) { x[threadIdx.x] *= 2; }"
CALLER = """
extern __device__ int triple(int);
extern "C" __global__ void call(int* x) { x[threadIdx.x] = triple(x[threadIdx.x]); }
"""
TRIPLE = "__device__ int triple(int x) { return 3 * x; }"
STORE = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry store(.param .u64 target, .param .u32 value) {
    .reg .u64 %address;
    .reg .u32 %value;
    ld.param.u64 %address, [target];
    ld.param.u32 %value, [value];
    st.u32 [%address], %value;
    ret;
}
"""
# A loaded program stores an object for each kind of parameter that its PTX declares.
SUM = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry sum(.param .u64 target, .param .f32 real, .param .s32 whole, .param .align 4 .b8 pair[8]) {
    .reg .u64 %address;
    .reg .s32 %whole;
    .reg .f32 %sum, %term;
    ld.param.u64 %address, [target];
    ld.param.f32 %sum, [real];
    ld.param.s32 %whole, [whole];
    cvt.rn.f32.s32 %term, %whole;
    add.f32 %sum, %sum, %term;
    ld.param.f32 %term, [pair+4];
    add.f32 %sum, %sum, %term;
    st.f32 [%address], %sum;
    ret;
}
"""
TRIPLE_PTX = """
.version 7.0
.target sm_75
.address_size 64
.visible .func (.param .b32 result) _Z6triplei(.param .b32 x) {
    .reg .s32 %x;
    ld.param.b32 %x, [x];
    mul.lo.s32 %x, %x, 3;
    st.param.b32 [result], %x;
    ret;
}
"""


def pickles():
    program = gpu.compile(SOURCE, defines={"SCALE": 3}, headers={"offset.h": "#define OFFSET 1"})
    return {
        "program": program,
        "kernel": program["add"],
        "template": gpu.compile(TEMPLATE, instantiate="twice<float>"),
        "linked": gpu.compile(CALLER, link=[TRIPLE]),
        "linked_with_ptx": gpu.compile(CALLER, link=[TRIPLE_PTX]),
        "loaded_program": gpu.load(STORE),
        "loaded_parameters": gpu.load(SUM),
        "loaded_kernel": gpu.load(STORE).kernel("store", "unsigned int*, unsigned int"),
    }


def record(folder):
    folder.mkdir(parents=True)
    lines = (f"{json.dumps(name)}: {json.dumps(described)}" for name, described in describe().items())
    (folder / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
    for name, value in pickles().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))
    toolchain.BuildOptions(
        include_dirs=["/opt/naïve dir/include"],
        library_dirs=["/opt/lib"],
        libraries=["m", "/opt/lib/libx.so"],
        defines={"TILE": 32, "NDEBUG": None, "NAME": '"a b"'},
        compile_flags=["-O2"],
        link_flags=["-pthread"],
    ).save(folder / "options.json")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
