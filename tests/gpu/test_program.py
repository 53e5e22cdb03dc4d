import multiprocessing
import os
import pickle
import pickletools
import re
import struct
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

from cuda import gpu
from cuda.bindings import nvrtc
from cuda.gpu._compiler import build
from cuda.toolchain import host
from support.gpu import SAXPY, stalled

ANSWER = 'extern "C" __global__ void answer(int* out) { *out = ANSWER; }'
CALLER = '__device__ int value(); extern "C" __global__ void answer(int* out) { *out = value(); }'
CALLEE = "__device__ int value() { return 42; }"


def answer(program, name="answer"):
    out = gpu.alloc((), "i4")
    program[name][1, 1](out)
    return gpu.from_device(out).item()


def test_options_defines_and_headers():
    assert answer(gpu.compile(ANSWER, "-DANSWER='1 + 1' --use_fast_math")) == 2
    assert answer(gpu.compile(ANSWER, defines={"ANSWER": 3})) == 3
    assert answer(gpu.compile('#include "a/b.h"\n' + ANSWER, headers={"a/b.h": "#define ANSWER 4"})) == 4


@pytest.mark.parametrize("options", ["-std=c++11", "-std=c++20 -G", "-default-device"])
def test_signature_is_known_under_any_options(options):
    program = gpu.compile(ANSWER, options, defines={"ANSWER": 5, "T": "float", "size": 1, "type": None})
    assert (list(program), program["answer"].parameters, answer(program)) == (["answer"], ("int*",), 5)


def test_a_device_gets_a_cubin_unless_nvrtc_is_older():
    assert gpu.compile(SAXPY).image.startswith(b"\x7fELF")
    newest = max(nvrtc.nvrtcGetSupportedArchs()[1])
    assert (build.target_for((8, 6)), build.target_for((99, 0))) == ("sm_86", f"compute_{newest}")
    with pytest.raises(gpu.Error, match="cannot compile for sm_35"):
        build.target_for((3, 5))


def test_linking_needs_an_nvrtc_that_knows_the_device(monkeypatch):
    monkeypatch.setattr(gpu.Device, "compute_capability", (99, 0))
    with pytest.raises(gpu.Error, match="Install a newer one"):
        gpu.compile(CALLER, link=[CALLEE])


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_source_as_editors_save_it(encoding, newline, tmp_path):
    folder = tmp_path / "dé jà"
    folder.mkdir()
    text = (
        '// Größe in µm\n#include "é.h"\n#define ANSWER \\\n  BASE + 1\n'
        if "utf" in encoding
        else "// Größe\n#define ANSWER 7\n"
    )
    (folder / "é.h").write_text("// é\n#define BASE 6\n", encoding="utf-8-sig", newline="\r\n")
    (folder / "kernel é.cu").write_text(text + ANSWER + " // no newline", encoding=encoding, newline=newline)
    assert answer(gpu.compile(folder / "kernel é.cu")) == 7


def test_source_as_it_is_pasted_or_converted_twice():
    source = "\u200b#define ANSWER \\ \t\r\r\n  6 + \\\r\r\n 1\n// No continuation: \\ \n" + ANSWER
    assert answer(gpu.compile(source)) == 7


def test_non_ascii_names_spaces_and_strings(tmp_path):
    (tmp_path / "a.h").write_text("#define\u00a0Δ 2", encoding="utf-8-sig")
    source = f"""#include "{tmp_path}/a.h"
        extern "C" __global__ void answer(int* θ) {{ *θ =\u00a0Δ * sizeof("é\u00a0") + sizeof(R"(" é)"); }}"""
    assert answer(gpu.compile(source)) == 2 * 5 + 5


def test_errors_in_decoded_headers_name_the_original(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/a.h").write_text('#pragma once\n#include "../b.h"\nstruct A {};', encoding="utf-16")
    (tmp_path / "b.h").write_text('#include "sub/a.h"\n\nint x = oops;')
    with pytest.raises(gpu.CompileError, match=rf"{tmp_path}/b\.h\(3\): error: identifier \"oops\""):
        gpu.compile("#include <sub/a.h>\n#include <sub/a.h>", include_dirs=tmp_path)


def test_compile_error_shows_only_the_users_mistake():
    with pytest.raises(gpu.CompileError) as caught:
        gpu.compile("\ufeff// é\r\n" + ANSWER, name="mine.cu")
    assert 'mine.cu(2): error: identifier "ANSWER" is undefined' in caught.value.log
    assert "1 error detected" in str(pickle.loads(pickle.dumps(caught.value)))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: gpu.compile("kernel.cu"), gpu.CompileError, "pathlib.Path"),
        (lambda: gpu.compile("#include <vector>"), gpu.CompileError, "cuda/std"),
        (lambda: gpu.compile(SAXPY, "--no-such-option"), gpu.CompileError, "no-such-option"),
        (lambda: gpu.compile(SAXPY, "-arch=sm_80"), ValueError, "arch="),
        (lambda: gpu.compile(SAXPY, arch="80"), ValueError, "sm_80"),
        (lambda: gpu.compile(SAXPY, arch="sm_11"), gpu.CompileError, "architecture"),
        (lambda: gpu.compile("a\n\0b"), ValueError, "line 2 has a NUL"),
        (lambda: gpu.compile(None), TypeError, "expected source"),
        (lambda: gpu.compile(SAXPY)["saxpi"], KeyError, "no kernel 'saxpi'. It has: saxpy"),
        (lambda: gpu.compile("__device__ int x;")["x"], KeyError, "no kernel 'x'"),
        (lambda: gpu.compile(SAXPY).variable("x"), KeyError, "no variable 'x'"),
        (lambda: gpu.compile(CALLER, "-rdc=true"), gpu.CompileError, "_Z5valuev"),
        (lambda: gpu.load(SAXPY), ValueError, "gpu.compile"),
        (lambda: gpu.load(b""), ValueError, "not PTX, a cubin or a fatbin"),
        (lambda: gpu.load("absent.cubin"), FileNotFoundError, "absent.cubin"),
        (lambda: gpu.load(".version 7.0\n.target sm_50\nnonsense"), gpu.CudaError, "INVALID_PTX(.|\n)*line"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_failure_does_not_make_later_compilations_leave_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gpu.CompileError):
        gpu.compile("nonsense")
    assert "saxpy" in gpu.compile("#line 7\n" + SAXPY, cache=False)
    assert list(tmp_path.iterdir()) == []


def test_warnings_are_kept():
    assert "never referenced" in gpu.compile("__global__ void k() { int unused; }").log


def test_kernels_are_found_however_they_are_declared():
    program = gpu.compile("""
        #define KERNEL(name, value) extern "C" __global__ void name(int* out) { *out = value; }
        KERNEL(from_macro, 1)
        namespace outer { namespace { __global__ void hidden(int* out) { *out = 2; } } }
        #if 0
        __global__ void absent(int* out) {}
        #endif
        template <class T, int N> __global__ void generic(T* out) { static_assert(N, "not zero"); *out = N; }
        __global__ void twice(int* out) { *out = 4; }
        __global__ void twice(float* out) {}
    """)
    names = ["from_macro", "outer::hidden", "generic<int, 3>", "_Z5twicePi"]
    assert [answer(program, name) for name in names] == [1, 2, 3, 4]
    assert {program[name].parameters for name in names} == {("int*",)}
    assert "absent" not in program
    with pytest.raises(KeyError, match=r"overloaded.*_Z5twicePf"):
        program["twice"]
    with pytest.raises(KeyError, match="is a template"):
        program["generic"]
    with pytest.raises(gpu.CompileError, match="not zero"):
        program["generic<int, 0>"]


def test_variables():
    program = gpu.compile("""
        __constant__ int table[2][3] = {{1, 2, 3}, {4, 5, 6}};
        __managed__ float2 corner = {1, 2};
        namespace state { __device__ double total = 0.5; }
        __device__ struct { short a, b; } pair = {7, 8};
        extern "C" __global__ void answer(int* out) { *out = table[1][2]; state::total += 1; }
    """)
    table = program.variable("table")
    np.testing.assert_array_equal(gpu.from_device(table), np.arange(1, 7, dtype="i4").reshape(2, 3), strict=True)
    table[1, 2] = 60
    assert answer(program) == 60
    assert gpu.from_device(program.variable("state::total")).item() == 1.5
    assert gpu.from_device(program.variable("corner")).tolist() == [1, 2]
    assert gpu.from_device(program.variable("pair", "i2,i2")).item() == (7, 8)
    with pytest.raises(ValueError, match="4 bytes"):
        program.variable("pair", "f8")
    program.close()
    gpu.synchronize()
    assert gpu.from_device(table)[1, 2] == 60


def test_templates_never_get_a_second_copy_of_the_variables():
    source = "__device__ int count; template <int N> __global__ void add(int* out) { *out = count += N; }"
    program = gpu.compile(source)
    names = [program["add<1>"].name, program["add<10>"].name]
    program.variable("count").fill(100)
    assert [answer(program, name) for name in names] == [101, 111]
    with pytest.raises(gpu.Error, match=r"instantiate=\['add<5>'\]"):
        program["add<5>"]


def test_constants_do_not_stop_late_templates():
    program = gpu.compile("""
        constexpr int TILE = 16;
        __device__ const int table[] = {1, 2, 3};
        template <int N> class Shape {
            static constexpr int ROWS = N, COLUMNS = 2;
          public:
            static const int SIZE = ROWS * COLUMNS;
        };
        __device__ int weight(int at) { static const int weights[] = {10, 20, 30}; return weights[at]; }
        template <int N> __global__ void k(int* out) {
            *out = TILE + table[threadIdx.x + N] + Shape<N>::SIZE + weight(threadIdx.x + N);
        }
    """)
    assert [answer(program, f"k<{number}>") for number in (1, 2)] == [40, 53]


@pytest.mark.parametrize(
    "variable",
    [
        "__device__ const int* n; __device__ int f() { return !n++; }",
        "__device__ int f() { static const int* n; return !n++; }",
        "struct S { static const int n = 1; }; __device__ int f() { static int m = 0, n; return ++n; }",
    ],
)
def test_a_variable_is_not_taken_for_a_constant(variable):
    program = gpu.compile(variable + "template <int N> __global__ void k(int* out) { *out = f(); }")
    assert answer(program, "k<1>") == 1
    with pytest.raises(gpu.Error, match="would not share"):
        program["k<2>"]


def test_variables_of_cudas_headers_do_not_stop_late_templates():
    program = gpu.compile("#include <cooperative_groups.h>\ntemplate <int N> __global__ void k(int* out) { *out = N; }")
    assert [answer(program, f"k<{number}>") for number in (1, 2)] == [1, 2]


@pytest.mark.parametrize("lto", [False, True])
def test_linking(lto, tmp_path):
    (tmp_path / "callee.cu").write_text(CALLEE + "__global__ void other(int* out) { *out = 1; }")
    program = gpu.compile(CALLER, link=tmp_path / "callee.cu", lto=lto)
    assert (answer(program), answer(program, "other")) == (42, 1)
    assert program["answer"].parameters == ("int*",)
    assert answer(gpu.compile(CALLER, link=[gpu.compile(CALLEE, "-rdc=true").ptx], lto=lto)) == 42


def test_second_compilation_comes_from_the_cache(compilations):
    for _ in range(2):
        assert gpu.compile(SAXPY)["saxpy"].parameters[0] == "float"
    assert len(compilations) == 1
    gpu.compile(SAXPY, cache=False)
    assert len(compilations) == 2


@pytest.mark.parametrize(
    "change",
    [
        {"options": "-lineinfo"},
        {"defines": {"X": 1}},
        {"name": "other.cu"},
        {"headers": {"a.h": ""}},
        {"include_dirs": "."},
        {"arch": "sm_90"},
        {"link": [CALLEE]},
        {"lto": True},
    ],
    ids=str,
)
def test_every_setting_is_in_the_key(change, compilations):
    gpu.compile(SAXPY, arch="sm_80")
    gpu.compile(SAXPY, **{"arch": "sm_80"} | change)
    assert len(compilations) > 1


def test_compiler_and_simulator_are_in_the_key(compilations, monkeypatch):
    gpu.compile(SAXPY)
    monkeypatch.setattr(build, "_library_identity", lambda name: "another build")
    gpu.compile(SAXPY)
    monkeypatch.setenv("CUDA_SIM", "0" if os.environ.get("CUDA_SIM") == "1" else "1")
    gpu.compile(SAXPY)
    assert len(compilations) == 3


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('#include "outer.h"', "-Ifirst -I second"),
        ("# /* why */ include \\\n <outer.h>", "--include-path=first --include-path=second"),
        ('#define HEADER "outer.h"\n#include HEADER', "-Ifirst -Isecond"),
        ("", "-Ifirst -Isecond --pre-include=outer.h"),
    ],
)
def test_included_files_are_in_the_key(line, options, compilations, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first").mkdir()
    (tmp_path / "second/sub").mkdir(parents=True)
    (tmp_path / "second/outer.h").write_text('#pragma once\n#include "sub/inner.h"')
    for file, value in (("second/sub/inner.h", 1), ("second/sub/inner.h", 2), ("first/outer.h", 3)):
        (tmp_path / file).write_text(f"#define ANSWER {value}\n")
        assert answer(gpu.compile(f"{line}\n{ANSWER}", options)) == value


def test_a_header_edited_later_is_not_mixed_in(tmp_path):
    (tmp_path / "a.h").write_text("template <int N> __global__ void k() {}")
    program = gpu.compile('#include "a.h"', include_dirs=tmp_path)
    (tmp_path / "a.h").write_text("template <int N> __global__ void k(int) {}")
    with pytest.raises(gpu.Error, match="have changed"):
        program["k<1>"]


def test_cache_is_bounded_and_survives_damage(compilations, tmp_path, monkeypatch):
    limit = 3 * len(gpu.compile(ANSWER, defines={"ANSWER": 0}).image)
    monkeypatch.setenv("TENON_CACHE_SIZE", str(limit))
    for value in range(5):
        gpu.compile(ANSWER, defines={"ANSWER": value})
    entries = list((tmp_path / "cache/programs").iterdir())
    assert 0 < sum(entry.stat().st_size for entry in entries) <= limit
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:-100])
    assert answer(gpu.compile(ANSWER, defines={"ANSWER": 4})) == 4


def test_pickles_carry_the_binary_and_the_signature(compilations, tmp_path):
    (tmp_path / "a.h").write_text("#define ANSWER 8")
    program = gpu.compile('#include "a.h"\n' + ANSWER, include_dirs=[tmp_path], cache=False)
    assert answer(program) == 8
    (tmp_path / "a.h").unlink()
    assert pickle.loads(pickle.dumps(program["answer"])).parameters == ("int*",)
    assert answer(pickle.loads(pickle.dumps(gpu.load(program.image)))) == 8
    assert len(compilations) == 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        code = "p['answer'][1, 1](out := (g := __import__('cuda.gpu').gpu).alloc((), 'i4')) or g.from_device(out)"
        assert pool.submit(eval, code, {"p": program}).result() == 8


def test_pickles_name_no_private_class():
    compiled = gpu.compile(CALLER, link=[CALLEE, gpu.compile("", "-rdc=true").ptx])
    compiled.note = "mine"
    for value in (compiled["answer"], gpu.load(saxpy_ptx())["saxpy"]):
        names = {name for code, name, _ in pickletools.genops(pickle.dumps(value, 2)) if code.name == "GLOBAL"}
        (ours,) = (name for name in names if name.startswith("cuda"))
        assert ours in ("cuda.gpu.compiled CompiledProgram", "cuda.gpu.program LoadedProgram")
    assert pickle.loads(pickle.dumps(compiled)).note == "mine"
    with pytest.raises(gpu.Error, match="later release"):
        compiled.__setstate__(compiled.__getstate__() | {"format": 99})


def test_close_leaves_queued_launches_running():
    program, out, stream = gpu.compile(ANSWER, defines={"ANSWER": 9}), gpu.alloc((), "i4"), gpu.Stream()
    launch = program["answer"][1, 1, stream]
    assert answer(program) == 9
    with stalled(stream):
        launch(out)
        program.close()
        program.close()
    assert gpu.from_device(out) == 9
    for use in (lambda: launch(out), lambda: program["answer"]):
        with pytest.raises(gpu.ClosedError):
            use()


def saxpy_ptx():
    """Return PTX that any driver takes, even one that is older than NVRTC."""
    return re.sub(r"\.version \S+", ".version 8.0", gpu.compile(SAXPY, arch="compute_75").ptx)


def fatbin_of(ptx):
    payload = ptx.encode().ljust(len(ptx) // 8 * 8 + 8, b"\0")
    version = [int(part) for part in ptx.split(".version")[1].split()[0].split(".")]
    entry = struct.pack("<HHIQIIHHIIIQQQ", 1, 0x101, 64, len(payload), 0, 0, *version[::-1], 75, 0, 0, 0x11, 0, 0)
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry) + len(payload)) + entry + payload


def test_loaded_ptx_is_checked_by_its_parameter_types(tmp_path):
    (tmp_path / "a.ptx").write_text("// é\n" + saxpy_ptx(), encoding="utf-8-sig", newline="\r\n")
    launch, x = gpu.load(tmp_path / "a.ptx")["saxpy"][1, 4], gpu.alloc(4, "f4", fill=1)
    launch(2, x, x, 4)
    assert gpu.from_device(x).tolist() == [3] * 4
    with pytest.raises(TypeError, match=r"argument 4: expected PTX \.u32, got float 4\.0"):
        launch(2, x, x, 4.0)
    with pytest.raises(TypeError, match=r"argument 1: expected PTX \.f32, got a device array"):
        launch(x, x, x, 4)
    with pytest.raises(TypeError, match="host array"):
        launch(2, np.ones(4, "f4"), x, 4)


@pytest.mark.parametrize("form", ["cubin", "fatbin"])
def test_loaded_binaries_are_checked_by_size_or_a_given_signature(form):
    image = gpu.compile(SAXPY).image if form == "cubin" else fatbin_of(saxpy_ptx())
    program, x = gpu.load(image), gpu.alloc(4, "f4", fill=1)
    program["saxpy"][1, 4](np.float32(2), x, x, np.int32(4))
    program.kernel("saxpy", "float a, const float *__restrict__ x, float y[], int32_t")[1, 4](2, x, x, 4)
    assert gpu.from_device(x).tolist() == [9] * 4
    with pytest.raises(TypeError, match=r"expected 4 bytes, got float 2\.0.*signature="):
        program["saxpy"][1, 4](2.0, x, x, np.int32(4))
    with pytest.raises(TypeError, match="needs 4 bytes, not 8"):
        program["saxpy"][1, 4](np.float32(2), x, x, np.int64(4))
    with pytest.raises(TypeError, match="takes 4 arguments"):
        program["saxpy"][1, 4]()
    with pytest.raises(ValueError, match="parameter 1 of the kernel is 4 bytes, not double"):
        program.kernel("saxpy", "double, float*, float*, int")
    with pytest.raises(ValueError, match="'flaot' is not a known type"):
        program.kernel("saxpy", "float, flaot*, struct S*, int")
    for length in (20, len(image) // 2, len(image) - 1):
        with pytest.raises(ValueError, match="cut short"):
            gpu.load(image[:length])


def test_mangled_names_give_a_loaded_binary_its_types():
    source = "struct S { int a; }; template <class T> __global__ void k(T a, const T* x, S s, S* p) {}"
    program = gpu.load(gpu.compile(source, instantiate="k<double>").image)
    assert program["k<double>"].parameters == ("double", "const double*", "4 bytes", "S*")


def test_looking_up_every_kernel_demangles_each_once(monkeypatch):
    symbols, demangle = [], host.demangler()
    monkeypatch.setattr(host, "demangler", lambda: lambda symbol: symbols.append(symbol) or demangle(symbol))
    entries = "".join(f".visible .entry _Z4k{number}v() {{ ret; }}\n" for number in range(100, 300))
    program = gpu.load(".version 8.0\n.target sm_75\n.address_size 64\n" + entries)
    assert [program[name].name for name in program] == [f"k{number}" for number in range(100, 300)]
    assert len(symbols) == 200
    with pytest.raises(KeyError, match="k129 and 170 more"):
        program["k"]


def test_kernels_made_by_a_macro_share_one_more_compilation(compilations):
    source = '#define K(n) extern "C" __global__ void k##n(short*) {}\n' + "".join(f"K({n})" for n in range(20))
    program = gpu.compile(source)
    with ThreadPoolExecutor(4) as pool:
        kernels = list(pool.map(program.kernel, list(program) * 2))
    assert len(set(kernels)) == 20 and {kernel.parameters for kernel in kernels} == {("short*",)}
    assert len(compilations) == 2


def test_each_narrow_float_matches_only_its_own_pointer():
    ml_dtypes = pytest.importorskip("ml_dtypes")
    formats = {"__nv_fp8_e5m2": "float8_e5m2", "__nv_fp8_e4m3": "float8_e4m3fn", "__nv_fp8_e8m0": "float8_e8m0fnu"}
    others = {"Byte": None, "__nv_fp8x2_e4m3": None}
    kernels = "".join(f"__global__ void k{name}({name}*) {{}}" for name in formats | others)
    compiled = gpu.compile(f"#include <cuda_fp8.h>\nstruct Byte {{ char c; }};{kernels}")
    names = [*formats.values(), "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e4m3", "int4"]
    arrays = {name: gpu.alloc(2, getattr(ml_dtypes, name)) for name in names} | {"uint8": gpu.alloc(2, "u1")}

    def accepts(kernel, array):
        try:
            kernel[1, 1](array)
        except TypeError:
            return False
        return True

    for program, expected in ((compiled, formats | others), (gpu.load(compiled.image), formats)):
        for ctype, dtype in expected.items():
            accepted = [name for name, array in arrays.items() if accepts(program[f"k{ctype}"], array)]
            assert accepted == ([dtype] if dtype else [])
    for dtype, is_right in ((ml_dtypes.float8_e4m3fn, True), (ml_dtypes.float8_e5m2, False)):
        assert accepts(compiled["k__nv_fp8x2_e4m3"], gpu.alloc(2, [("x", dtype), ("y", dtype)])) == is_right


def test_an_interrupt_during_a_look_up_leaves_the_program_right():
    source = "__device__ int count; template <int N> __global__ void add(int* out) { *out = count += N; }"
    stored = pickle.dumps(gpu.compile(source))

    def trace(frame, event, argument):
        if frame.f_code.co_filename.endswith(("program.py", "build.py")) and next(countdown) == 0:
            raise KeyboardInterrupt

    for call in range(1000):
        program, countdown = pickle.loads(stored), iter(range(call, -1, -1))
        sys.settrace(trace)
        try:
            program["add<2>"]
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        program["add<2>"]
        program.variable("count").fill(10)
        assert answer(program, "add<2>") == 12
    assert 10 < call < 999
