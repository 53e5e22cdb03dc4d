"""NVRTC, nvJitLink and NVVM, on NVIDIA's real libraries."""

import pickle
import sys

import numpy as np
import pytest

from cuda.bindings import driver, nvjitlink, nvrtc, nvvm, utils
from cuda.bindings._v2 import nvrtc as v2

CALLER = 'extern __device__ int twice(int); extern "C" __global__ void k(int *p) { *p = twice(*p); }'
CALLEE = "__device__ int twice(int x) { return 2 * x; }"


def lto_ir(source):
    program = v2.create_program(source, "unit.cu")
    v2.compile_program(program, ["-arch=compute_80", "-dlto", "-rdc=true"])
    code = v2.get_ltoir(program)
    v2.destroy_program(program)
    return code


def linker(*sources):
    handle = nvjitlink.create(2, ["-arch=sm_80", "-lto"])
    for code in map(lto_ir, sources):
        nvjitlink.add_data(handle, nvjitlink.InputType.LTOIR, code, len(code), "unit")
    return handle


def test_nvrtc_with_str_headers_and_name_expressions():
    header = "e.h" if sys.platform == "win32" else "é.h"  # NVRTC for Windows finds no header of such a name
    source = f'#include "{header}"\ntemplate <class T> __global__ void k(T *p) {{ *p = N; }}'
    _, program = nvrtc.nvrtcCreateProgram(source, "k.cu", 1, ["#define N 3"], [header])
    assert nvrtc.nvrtcAddNameExpression(program, "k<int>") == (0,)
    assert nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=sm_80"]) == (0,)
    assert nvrtc.nvrtcGetLoweredName(program, "k<int>") == (0, b"_Z1kIiEvPT_")
    cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    assert nvrtc.nvrtcGetCUBIN(program, cubin) == (0,)
    assert cubin.startswith(b"\x7fELF")
    for short in (b" ", bytearray(len(cubin) - 1), None):
        with pytest.raises(ValueError, match=f"{len(cubin)} bytes are needed"):
            nvrtc.nvrtcGetCUBIN(program, short)
    assert nvrtc.nvrtcDestroyProgram(program) == (0,)
    assert int(program) == 0
    assert nvrtc.nvrtcGetCUBIN(program, cubin) == (nvrtc.nvrtcResult.NVRTC_ERROR_INVALID_PROGRAM,)
    assert 80 in nvrtc.nvrtcGetSupportedArchs()[1]


def test_a_python_flow_callback_cancels_compilation():
    _, program = nvrtc.nvrtcCreateProgram(CALLEE, "k.cu", 0, None, None)
    nvrtc.nvrtcSetFlowCallback(program, lambda payload, _: payload, 1)
    assert nvrtc.nvrtcCompileProgram(program, 1, ["--no-cache"]) == (nvrtc.nvrtcResult.NVRTC_ERROR_CANCELLED,)
    nvrtc.nvrtcDestroyProgram(program)


def test_v2_raises_a_class_for_each_status():
    program = v2.create_program(b"nonsense", b"bad.cu")
    with pytest.raises(v2.CompilationError) as caught:
        v2.compile_program(program)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), v2.NvrtcError)
    assert caught.value.status == v2.Result.ERROR_COMPILATION
    assert b"bad.cu(1)" in v2.get_program_log(program)
    assert (v2.get_error_string(1), v2.version()[0]) == ("NVRTC_ERROR_OUT_OF_MEMORY", driver.CUDA_VERSION // 1000)
    v2.destroy_program(program)


@pytest.mark.skipif(not hasattr(v2, "BundledHeadersInfo"), reason="this toolkit's NVRTC has no bundled headers")
def test_v2_structs_share_memory_with_numpy():
    assert v2.get_bundled_headers_info()[0].cuda_version_major == v2.version()[0]
    array = np.zeros(1, v2.bundled_headers_info_dtype)
    info = v2.BundledHeadersInfo.from_data(array)
    info.num_files = 5
    assert (array["num_files"][0], info.ptr) == (5, array.ctypes.data)
    with pytest.raises(ValueError, match="has 40 bytes"):
        v2.BundledHeadersInfo.from_buffer(bytearray(39))


def test_link_lto_ir_to_a_cubin():
    handle = linker(CALLER, CALLEE)
    nvjitlink.complete(handle)
    size = nvjitlink.get_linked_cubin_size(handle)
    with pytest.raises(BufferError, match="read-only"):
        nvjitlink.get_linked_cubin(handle, bytes(size))
    with pytest.raises(ValueError, match="bytes are needed"):
        nvjitlink.get_linked_cubin(handle, bytearray(size - 1))
    by_buffer, by_address = bytearray(size), np.zeros(size, "u1")
    nvjitlink.get_linked_cubin(handle, by_buffer)
    nvjitlink.get_linked_cubin(handle, by_address.ctypes.data)
    assert by_buffer.startswith(b"\x7fELF") and by_buffer == by_address.tobytes()
    nvjitlink.destroy(handle)


def test_the_log_of_a_failed_link():
    handle = linker(CALLER)
    with pytest.raises(nvjitlink.nvJitLinkError, match=r"^ERROR_\w+ \(\d+\)$") as caught:
        nvjitlink.complete(handle)
    assert pickle.loads(pickle.dumps(caught.value)).status == caught.value.status != 0
    log = bytearray(nvjitlink.get_error_log_size(handle))
    nvjitlink.get_error_log(handle, log)
    assert b"twice" in log
    nvjitlink.destroy(handle)


def test_nvvm():
    assert utils.check_nvvm_compiler_options(["-arch=compute_80"])
    assert not utils.check_nvvm_compiler_options(["-no-such-option"])
    program = nvvm.create_program()
    with pytest.raises(ValueError, match="9 bytes are needed"):
        nvvm.add_module_to_program(program, b"nonsense", 9, "bad.ll")
    nvvm.add_module_to_program(program, b"nonsense", 8, "bad.ll")
    with pytest.raises(nvvm.nvvmError):
        nvvm.compile_program(program, 0, [])
    log = bytearray(nvvm.get_program_log_size(program))
    nvvm.get_program_log(program, log)
    assert b"bad.ll" in log
    nvvm.destroy_program(program)


def test_the_libraries_answer_for_a_missing_buffer():
    program, handle = nvvm.create_program(), linker(CALLER, CALLEE)
    nvjitlink.complete(handle)
    refusals = (
        pytest.raises(nvvm.nvvmError, match="INVALID_INPUT"),
        pytest.raises(nvjitlink.nvJitLinkError, match="NULL_INPUT"),
    )
    if v2.version() < (13, 0):
        refusals = refusals[0], pytest.raises(ValueError, match="bytes are needed")
    with refusals[0]:
        nvvm.get_program_log(program, None)
    with refusals[1]:
        nvjitlink.get_linked_cubin(handle, None)
    with pytest.raises(ValueError, match=r"'cubin': \d+ is too small for an address"):
        nvjitlink.get_linked_cubin(handle, nvjitlink.get_linked_cubin_size(handle))
    nvvm.destroy_program(program)
    nvjitlink.destroy(handle)


def test_ptx_versions_match_what_nvrtc_emits():
    program = v2.create_program(CALLEE, "k.cu")
    v2.compile_program(program)
    major, minor = v2.version()
    version = utils.get_ptx_ver(v2.get_ptx(program).decode())
    assert utils.get_minimal_required_cuda_ver_from_ptx_ver(version) == 1000 * major + 10 * minor
    for function in (utils.get_ptx_ver, utils.get_minimal_required_cuda_ver_from_ptx_ver):
        with pytest.raises(ValueError):
            function("99.9")
    v2.destroy_program(program)


@pytest.mark.parametrize(("text", "value"), [("", None), ("0", False), ("Off", False), ("0x1", True), ("yes", True)])
def test_envvar_bool(monkeypatch, text, value):
    monkeypatch.setenv("A_SWITCH", text)
    assert utils.envvar_bool("A_SWITCH", None) is value
