"""Parsing, linking, limits and the disk cache."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from cuda import toolchain
from cuda.sim import ptx
from cuda.sim.ptx import limits
from cuda.sim.ptx.emit import emit
from support.ptx import HEADER, Machine, to_ptx


def kernel(body, before=""):
    return f"{HEADER}{before}.visible .entry kernel(.param .u64 out) {{ .reg .b32 r<4>; .reg .b64 d;\n{body}\n}}"


def refusal(*sources):
    with pytest.raises(ptx.PtxError) as caught:
        ptx.link(sources)
    return f"{caught.value.code}: {caught.value}"


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("frobnicate.u32 r0, r1;", "unknown instruction frobnicate"),
        ("add r0, r1, r2;", "it needs one of .u16"),
        ("add.u32 r0, r1;", "expected 3 operands"),
        ("add.u32 r0, r1, r4;", "r4 is not declared"),
        ("add.u32 r0, r1, d;", "d is .b64, which does not suit .u32"),
        ("add.u32 3, r1, r2;", "3 is not a declared register"),
        ("@r0 ret;", "does not suit .pred"),
        ("bra nowhere;", "nowhere is not a label"),
        ("st.param.u64 [out], d;", "cannot be written"),
        ("ld.global.v2.u32 {r0}, [d];", "expected a vector of 2"),
        ("alloca.u64 d, 8, 24;", "the alignment must be a power of two"),
        ("call missing;", "not declared"),
        ("add.u32 r0 r1, r2;", "expected ';', found 'r1'"),
        ("mov.u32 r0, 0x123456789ABCDEF01;", "does not fit in 64 bits"),
        ("mov.u32 r0, 1 / 0;", "division by zero"),
        ("a: a:", "a is defined twice"),
    ],
)
def test_bad_ptx_is_refused_with_its_line_and_text(statement, reason):
    message = refusal(kernel(statement))
    assert message.startswith("CUDA_ERROR_INVALID_PTX: PTX line 5: ")
    assert reason in message
    assert statement.rstrip(";") in message


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("__global__ void kernel() {}", "INVALID_PTX.*compile it first"),
        (HEADER.replace("8.5", "10.0"), "UNSUPPORTED_PTX_VERSION"),
        (HEADER.replace("sm_80", "sm_90a"), "NO_BINARY_FOR_GPU.*CUDA_SIM_CAPABILITY"),
        (HEADER.replace("64", "32"), "only 64-bit"),
        (kernel("")[:-1], "found the end of the text"),
        (HEADER + ".global .u32 a[2] = {1, 2, 3};", "too many initial values"),
        (HEADER + ".global .u64 a = b;", "unresolved symbol b"),
    ],
)
def test_bad_modules_are_refused(source, expected):
    assert re.search(expected, refusal(source))


@pytest.mark.parametrize(
    ("statement", "before", "reason"),
    [
        ("add.u32.bogus r0, r1, r2;", "", "modifier .bogus"),
        ("mov.u32 r0, %pm0;", "", "special register %pm0"),
        ("txq.width.b32 r0, [image];", ".global .texref image;", "use of the .texref image"),
        ("vadd.u32.u32.u32 r0, r1.b0, r2;", "", "selector .b0"),
        ("tcgen05.fence::before_thread_sync;", "", "instruction tcgen05"),
        ("call cudaLaunchDevice;", ".extern .func cudaLaunchDevice();", "device runtime is not simulated"),
        ("call f;", ".func f() { .reg .b32 r; vmad.u32.u32.u32 r, r, r, r; }", "instruction vmad"),
    ],
)
def test_what_is_unsupported_fails_only_the_kernel_that_uses_it(statement, before, reason):
    neighbour = ".entry neighbour(.param .u64 out) { .reg .b64 d; ld.param.u64 d, [out]; st.u32 [d], 7; }"
    machine = Machine(kernel(statement, before) + neighbour)
    assert machine.run(1, 1, np.zeros(1, "i4"), kernel="neighbour") == [7]
    with pytest.raises(
        ptx.PtxError, match=rf"kernel cannot be simulated: PTX line \d: unsupported .*{reason}"
    ) as caught:
        machine.run(1, 1, np.zeros(1, "i4"))
    assert caught.value.code == "CUDA_ERROR_NOT_SUPPORTED"


DEEP = 10 * limits.NESTING


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(lambda: HEADER + " " * limits.PTX_BYTES, id="text"),
        pytest.param(lambda: kernel("{" * DEEP + "}" * DEEP), id="scopes"),
        pytest.param(lambda: kernel(f"mov.u32 r0, {'(' * DEEP}1{')' * DEEP};"), id="parentheses"),
        pytest.param(lambda: kernel(f"mov.u32 r0, {'-' * DEEP}1;"), id="signs"),
        pytest.param(lambda: kernel(f"mov.b32 r0, {'{' * DEEP}1{'}' * DEEP};"), id="vectors"),
        pytest.param(lambda: kernel(f"ld.u32 r0, {'[d, ' * DEEP}1{']' * DEEP};"), id="addresses"),
        pytest.param(lambda: f"{HEADER}.global .u8 a{'[1]' * DEEP};", id="dimensions"),
        pytest.param(lambda: kernel("ret;" * (limits.INSTRUCTIONS_PER_FUNCTION + 1)), id="instructions"),
        pytest.param(lambda: f"{HEADER}.global .u64 a[{1 << 60}];", id="global"),
        pytest.param(lambda: f"{HEADER}.global .u8 a<{1 << 40}>;", id="numbered"),
        pytest.param(lambda: f"{HEADER}.const .u8 a[65537];", id="const"),
        pytest.param(lambda: kernel(f".local .u8 a[{1 << 20}]; mov.u64 d, a;"), id="local"),
        pytest.param(lambda: kernel(f".shared .u8 a[{1 << 21}]; mov.u64 d, a;"), id="shared"),
        pytest.param(lambda: f"{HEADER}.entry k(.param .u8 a[40000]) {{}}", id="parameters"),
    ],
)
def test_oversized_input_is_refused_at_a_stated_limit(source):
    assert "limit of" in refusal(source())


def test_names_and_strings_never_reach_the_c():
    source = f"""{HEADER}.file 1 "marker_file */ #include <marker>"
    .global .u32 marker_global; .shared .u32 marker_shared;
    .func marker_function(.param .u32 marker_argument) {{ .pragma "marker_pragma"; trap; }}
    .entry marker_kernel(.param .u64 marker_parameter) {{
        .reg .u32 %marker<2>; .local .u32 marker_local;
        .loc 1 2 3
        marker_label: ld.u32 %marker0, [marker_global]; st.u32 [marker_shared], %marker0;
        ld.param.u32 %marker1, [marker_parameter]; st.local.u32 [marker_local], %marker1;
        call marker_function, (%marker1); bra marker_label;
    }}"""
    text = emit(ptx.link([source]).kernels["marker_kernel"].plan, ptx.Check.ALL).text
    assert "tenon_call" in text
    assert "marker" not in text


def test_kernel_attributes():
    source = """struct Odd { char c[3]; };
    __constant__ double table[5];
    __managed__ int counter;
    extern "C" __global__ void __launch_bounds__(96) kernel(char a, double b, Odd c, short d) {
        __shared__ volatile short cells[50];
        volatile int scratch[7];
        counter = cells[a] + scratch[d] + table[c.c[1]] * b;
    }"""
    program = ptx.link([to_ptx(source)])
    found = program.kernels["kernel"]
    assert found.parameters == ((0, 1), (8, 8), (16, 3), (20, 2))
    assert (found.parameter_bytes, found.shared_bytes, found.local_bytes, found.const_bytes) == (22, 100, 28, 40)
    assert (found.max_threads, found.required_block, found.target) == (96, None, 80)
    described = {name: (item.size, item.space, item.managed) for name, item in program.variables.items()}
    assert described == {"table": (40, "const", False), "counter": (4, "global", True)}


CALLER = """extern __device__ int base;
__device__ int scaled(int);
static __device__ __noinline__ int own() { return threadIdx.x + 1; }
template <class T> __device__ __noinline__ T shared_template(T x) { return x * x; }
KERNEL(int *out) { *out = scaled(shared_template(own() + base)); }"""
LIBRARY = """__device__ int base = 4;
static __device__ __noinline__ int own() { return threadIdx.x + 10; }
template <class T> __device__ __noinline__ T shared_template(T x) { return x * x; }
__device__ int scaled(int x) { return x * shared_template(own()); }"""


def test_modules_link_through_a_bundle():
    caller, library = to_ptx(CALLER, "-rdc=true"), to_ptx(LIBRARY, "-rdc=true")
    sources = ptx.extract_ptx(ptx.bundle([caller, library]))
    assert Machine(*sources).run(1, 1, np.zeros(1, np.int32)) == [2500]
    assert "unresolved symbol base. Link the module" in refusal(caller)
    assert "defined in more than one module" in refusal(caller, library, library)


@pytest.mark.parametrize(
    ("space", "extent", "expected"), [("__shared__", "4", 5), ("__shared__", "", 5), ("__device__", "", 1)]
)
def test_extern_shared_memory_is_dynamic_only_if_no_module_defines_it(space, extent, expected):
    library = f"{space} int cells[4]; __device__ void put(int x) {{ cells[1] = x; }}"
    caller = f"""extern __shared__ int cells[{extent}];
    __device__ void put(int);
    KERNEL(int *out) {{ cells[1] = 1; put(5); *out = cells[1]; }}"""
    machine = Machine(to_ptx(caller, "-rdc=true"), to_ptx(library, "-rdc=true"))
    assert machine.run(1, 1, np.zeros(1, np.int32), shared_bytes=16) == [expected]


def test_the_grid_sync_of_cudadevrt_is_supplied():
    source = """KERNEL(int *data) {
        for (int round = 0; round < 3; ++round) {
            int next = data[(blockIdx.x + 1) % gridDim.x];
            cudaCGSynchronize(cudaCGGetIntrinsicHandle(cudaCGScopeGrid), 0);
            data[blockIdx.x] = next;
            cudaCGSynchronize(cudaCGGetIntrinsicHandle(cudaCGScopeGrid), 0);
        }
    }"""
    machine, data = Machine(to_ptx(source, "-rdc=true")), np.arange(300, dtype=np.int32)
    assert machine.run(300, 33, data, cooperative=True)[0].tolist() == np.roll(data, -3).tolist()
    with pytest.raises(ptx.KernelFault, match="trap"):
        machine.run(2, 1, data)


STORE = kernel("ld.param.u64 d, [out]; st.global.u32 [d], 77;")
SCRIPT = f"""import numpy, support.ptx
assert support.ptx.Machine({STORE!r}).run(1, 1, numpy.zeros(1, "i4")) == [77]"""


def test_the_cache_is_private_shared_by_processes_and_rebuilt_if_damaged(tmp_path):
    calls, compiler = tmp_path / "calls", tmp_path / "cc"
    real = " ".join(toolchain.find_compiler().command)
    compiler.write_text(f'#!/bin/sh\n[ "$1" = --version ] || echo built >> {calls}\nexec {real} "$@"\n')
    compiler.chmod(0o700)
    settings = {
        "TENON_CACHE_DIR": str(tmp_path / "cache"),
        "CC": str(compiler),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }

    def builds_after(processes):
        running = [
            subprocess.Popen([sys.executable, "-c", SCRIPT], env=os.environ | settings) for _ in range(processes)
        ]
        assert [process.wait(120) for process in running] == [0] * processes
        return len(calls.read_text().split())

    builds = builds_after(3)
    assert builds_after(1) == builds
    (entry,) = (tmp_path / "cache/kernels").iterdir()
    assert entry.parent.stat().st_mode & 0o077 == 0
    entry.write_bytes(entry.read_bytes()[:-1])
    assert builds_after(1) == builds + 1


def test_the_cache_stays_within_its_limit_and_evicted_kernels_still_run(tmp_path, monkeypatch):
    machines = [Machine(STORE.replace("77", str(n))) for n in range(4)]
    monkeypatch.setenv("TENON_CACHE_DIR", str(tmp_path))
    machines[0].program.kernels["kernel"].prepare()
    (first,) = (tmp_path / "kernels").iterdir()
    monkeypatch.setenv("TENON_CACHE_SIZE", str(first.stat().st_size * 5 // 2))
    for n in (1, 2, 3, 0):
        assert machines[n].run(1, 1, np.full(1, -1, np.int32)) == [n]
    assert len(list((tmp_path / "kernels").iterdir())) == 2
    assert not first.exists()


def test_a_missing_compiler_is_named_with_the_remedy():
    script = "from cuda.sim import ptx\ntry: ptx.AddressSpace()\nexcept ptx.PtxError as error: print(error.code, error)"
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | {"CC": "absent-cc"}, capture_output=True)
    assert done.stdout.startswith(b"CUDA_ERROR_JIT_COMPILER_NOT_FOUND") and b"correct or unset CC" in done.stdout
