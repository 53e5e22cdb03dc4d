"""People's own .cu files: standard headers, host code, the remedies in errors, and look-ups that compile once."""

import math
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cuda import gpu
from cuda.gpu._compiler import nvcc

OURS = sorted(each.name for each in (Path(nvcc.__file__).parent / "include").iterdir() if each.is_file())
C_HEADERS = [name for name in OURS if name.endswith(".h") and not name.startswith(("tenon", "cuda"))]
# Each is a number, on which the host's own headers and ours must agree.
EXPRESSIONS = """
    INT8_MIN INT16_MAX INT32_MIN UINT32_MAX INT64_MIN UINT64_MAX SIZE_MAX PTRDIFF_MIN INTPTR_MAX UINT64_C(1)<<40
    sizeof(int_least16_t) sizeof(uintptr_t) CHAR_BIT CHAR_MIN SHRT_MIN LONG_MAX ULONG_MAX LLONG_MIN RAND_MAX EOF
    FLT_MAX FLT_MIN FLT_EPSILON FLT_DIG DBL_MAX DBL_MIN DBL_EPSILON DBL_MANT_DIG DBL_MIN_10_EXP M_PI M_PI_2 M_PI_4
    M_1_PI M_2_PI M_2_SQRTPI M_E M_LOG2E M_LOG10E M_LN2 M_LN10 M_SQRT2 M_SQRT1_2 -INFINITY HUGE_VAL
    std::pow(2,10.0f) std::sqrt(16) std::abs(-2.5) std::isnan(NAN) std::isnormal(1e-40f) std::fmax(1,2.5f)
    std::fpclassify(0.0)==FP_ZERO std::ldexp(3,4) strlen("seven") strcmp("ab","ac")<0 memcmp("ab","ab",2)
    offsetof(Pair,second) std::numeric_limits<float>::lowest() std::is_same_v<std::decay_t<int&>,int> std::max(3,4)
    std::clamp(9,0,5) std::make_pair(1,2).second std::get<1>(std::make_tuple(1,7)) std::gcd(12,18)
    std::array<int,3>{4,5,6}[2] std::optional<int>().value_or(8) std::abs(std::complex<double>(3,4))
"""
FACTS = EXPRESSIONS.split()
APPLICATION = """
#include <cstdio>
#include <iostream>
#include <vector>
#include "scale.h"
struct Range { float* values; int count; };
__constant__ float offsets[2] = {0.5f, 1.5f};
template <class T> __global__ void scale(T* x, T by) { x[threadIdx.x] *= by * SCALE; }
namespace app { __global__ void shift(Range range) { range.values[threadIdx.x] += offsets[1] * range.count; } }
extern "C" __global__ void mark(short* out, double value) { *out = value + EXTRA; }
int main() {
    std::vector<float> host(4);
    app::shift<<<1, 4>>>(Range{host.data(), 4});
    std::cout << host[0] << std::endl;
}
"""
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def including(names):
    return "".join(f"#include <{name}>\n" for name in names)


def test_the_standard_headers_agree_with_the_hosts(cpp_compiler, tmp_path):
    names = [
        name for name in OURS if not name.startswith(("tenon", "cuda")) and name not in ("span", "concepts", "bit")
    ]
    body = "".join(f"out[{number}] = ({fact});\n" for number, fact in enumerate(FACTS))
    common = f"{including(names)}using namespace std;\nstruct Pair {{ char first; double second; }};\n"
    program = gpu.compile(f"{common}__global__ void facts(double* out) {{ {body} }}", "-std=c++17")
    assert program.log == ""
    out = gpu.alloc(len(FACTS), "f8")
    program["facts"][1, 1](out)

    printing = f'for (int i = 0; i < {len(FACTS)}; ++i) printf("%a\\n", out[i]);'
    host = f"{common}int main() {{ double out[{len(FACTS)}]; {body} {printing} }}"
    cpp_compiler.run(["-std=c++17", "-xc++", "-", "-o", tmp_path / "facts"], host)
    expected = map(float.fromhex, subprocess.check_output(tmp_path / "facts", text=True).split())
    assert dict(zip(FACTS, gpu.from_device(out), strict=True)) == dict(zip(FACTS, expected, strict=True))


@pytest.mark.parametrize("standard", ["c++11", "c++17"])
def test_the_c_headers_come_in_any_order_and_beside_cudas(standard):
    names = [*C_HEADERS, "cuda.h", "cudaTypedefs.h", "cuda_runtime.h", "cuda_fp16.h"]
    np.random.default_rng(len(standard) + int(standard[-1])).shuffle(names)
    source = including(names) + "__global__ void k(const __grid_constant__ CUtensorMap map, uint8_t* out) {}"
    assert gpu.compile(source, f"-std={standard}", arch="sm_90").kernel_names == ["k"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in OURS if not name.startswith("tenon")])
def test_each_header_stands_alone_and_before_libcudacxx(name):
    source = including([name, "cuda/std/cmath", "cuda/std/cstdint", "cooperative_groups.h"]) + "__global__ void k() {}"
    assert gpu.compile(source, "-std=c++20", arch="sm_90").log == ""


def test_a_users_header_of_a_standard_name_wins(tmp_path):
    source = "#include <stdint.h>\n#include <math.h>\n__global__ void k(float* out) { *out = MINE * M_PI; }"
    (tmp_path / "stdint.h").write_text("#define MINE 2")
    out = gpu.alloc(1, "f4")
    for keywords, factor in (({"include_dirs": tmp_path}, 2), ({"headers": {"stdint.h": "#define MINE 3"}}, 3)):
        gpu.compile(source, **keywords)["k"][1, 1](out)
        assert out.item() == np.float32(factor * math.pi)


@pytest.mark.parametrize(
    ("source", "options", "remedy"),
    [
        ("int main() { return 0; }", "", 'compiler="nvcc"'),
        ("int counter; __global__ void k() {}", "", 'compiler="nvcc"'),
        ("#include <iostream>", "", 'compiler="nvcc"'),
        ("__host__ void f() {}", "", 'compiler="nvcc"'),
        ("__global__ void k(uint32_t n) {}", "", "<cstdint>"),
        ("#include <math.h>\n__device__ int f() { return std::min(1, 2); }", "", "<algorithm>"),
        ('__global__ void k() { asm volatile("wgmma.fence.sync.aligned;"); }', "", "arch='sm_90a'"),
        ('__global__ void k() { asm volatile("setmaxnreg.inc.sync.aligned.u32 64;"); }', "", "arch='sm_90a'"),
        ("__global__ void a() {} __global__ void b() { a<<<1, 1>>>(); }", "", "cudadevrt"),
        ("__global__ void a() {} __global__ void b() { a<<<1, 1>>>(); }", "-rdc=true", "cudadevrt"),
    ],
)
def test_an_error_names_the_remedy(source, options, remedy):
    with pytest.raises(gpu.CompileError, match=remedy):
        gpu.compile(source, options, arch="sm_90")


def test_variables_and_mistyped_names_do_not_compile_again_each_time(compilations):
    variables = "".join(f"__device__ short table{number}[{number + 1}];" for number in range(8))
    hidden = "__global__ void count(int* out) { static int calls; *out = ++calls; }"
    program = gpu.compile(f"{variables} {hidden} template <class T> __global__ void fill(T*) {{}}")
    assert [program.variable(f"table{number}").shape for number in range(8)] == [(size,) for size in range(1, 9)]
    assert len(compilations) == 2
    for name in ("cuont", "Count", "ns::cont", "count_"):
        with pytest.raises(KeyError, match="It has: count"):
            program[name]
        with pytest.raises(KeyError, match="no variable"):
            program.variable(name)
    assert len(compilations) == 2

    counts = []
    for _ in range(2):
        with pytest.raises(gpu.CompileError, match="flaot"):
            program["fill<flaot>"]
        counts.append(len(compilations))
    assert counts[0] == counts[1]


@needs_nvcc
def test_nvcc_takes_an_application_with_the_same_checks_and_cache(compilations, tmp_path):
    folder = tmp_path / "my $(echo files), `here`"
    folder.mkdir()
    (folder / "app.cu").write_text(APPLICATION, "utf-8-sig", newline="\r\n")
    (folder / "scale.h").write_text("#define SCALE 1")

    def compiled():
        keywords = {"defines": {"EXTRA": 2}, "instantiate": "scale<float>"}
        return gpu.compile(folder / "app.cu", compiler="nvcc", **keywords)

    with pytest.raises(gpu.CompileError, match='compiler="nvcc"'):
        gpu.compile(folder / "app.cu")
    program, x, out = compiled(), gpu.alloc(4, "f4", fill=1), gpu.alloc(1, "i2")
    assert program.kernel_names == ["app::shift", "mark", "scale<float>"]
    program["scale<float>"][1, 4](x, 3)
    program["app::shift"][1, 4]((x, 2))
    pickle.loads(pickle.dumps(program))["mark"][1, 1](out, 5)
    assert (gpu.from_device(x).tolist(), out.item()) == ([6] * 4, 7)
    with pytest.raises(TypeError, match=r"short\*"):
        program["mark"][1, 1](x, 5)

    compilations.clear()
    compiled()
    assert not compilations
    (folder / "scale.h").write_text("#define SCALE 10", "utf-16")
    compiled()["scale<float>"][1, 4](x, 1)
    assert gpu.from_device(x).tolist() == [60] * 4


@needs_nvcc
def test_nvccs_cache_notices_a_header_that_only_the_host_compiler_finds(compilations, tmp_path, monkeypatch):
    monkeypatch.setenv("CPATH", str(tmp_path))
    for name, runs in (("first", 1), ("second", 2), ("first", 2), ("second", 2)):
        (tmp_path / "elsewhere.h").write_text(f"#define KERNEL __global__ void {name}() {{}}")
        assert gpu.compile("#include <elsewhere.h>\nKERNEL", compiler="nvcc").kernel_names == [name]
        assert len(compilations) == runs


@needs_nvcc
def test_nvccs_errors_name_the_users_file_and_line(tmp_path):
    (tmp_path / "bad.cu").write_text("\n\n__device__ int f() { return missing; }")
    with pytest.raises(gpu.CompileError, match=r"bad\.cu\(3\).*missing"):
        gpu.compile(tmp_path / "bad.cu", compiler="nvcc")
    with pytest.raises(ValueError, match="defines="):
        gpu.compile("", ["-DX=$(date)"], compiler="nvcc")
    with pytest.raises(ValueError, match='"nvrtc" or "nvcc"'):
        gpu.compile("", compiler="clang")
