"""Finding the PTX in cubins and fatbins, and at a bare address."""

import ctypes
import mmap
import shutil
import struct
import subprocess

import numpy as np
import pytest

from cuda.bindings import nvjitlink
from cuda.sim import ptx
from cuda.toolchain import elf
from support.ptx import Machine, nvrtc_compile
from support.ptx_images import CODECS, CUBIN, LTO_IR, PTX, fatbin

SOURCE = "KERNEL(int *out) { __shared__ volatile int s[8000]; s[*out] = __CUDA_ARCH__; *out = s[0]; }"


def cubin(architecture="sm_80"):
    return nvrtc_compile(SOURCE, "-lineinfo", output="CUBIN", architecture=architecture)


def result_of(image, capability=80):
    machine = Machine(*ptx.extract_ptx(image, capability), capability=capability)
    return machine.run(1, 1, np.zeros(1, np.int32))[0][0]


def refusal(function, *arguments):
    with pytest.raises(ptx.PtxError) as caught:
        function(*arguments)
    return f"{caught.value.code}: {caught.value}"


def read_before_a_hole(data):
    """Read an image whose last byte is the last that can be read."""
    size = -(-len(data) // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = mmap.mmap(-1, size + mmap.PAGESIZE)
    memory[size - len(data) : size] = data
    end = np.frombuffer(memory, "u1").ctypes.data + size
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return ptx.read_image(end - len(data))


@pytest.mark.parametrize("capability", [80, 90, 120])
def test_cubins_from_nvrtc(capability):
    assert result_of(read_before_a_hole(cubin(f"sm_{capability}")), capability) == 10 * capability


def linked(parts, kind="PTX"):
    options = ["-arch=sm_80", "-lineinfo", *["-lto"] * (kind == "LTOIR")]
    linker = nvjitlink.create(len(options), options)
    for part in parts:
        data = part
        if isinstance(part, str):
            data = nvrtc_compile(part, "-rdc=true", *["-dlto"] * (kind == "LTOIR"), output=kind)
        nvjitlink.add_data(linker, getattr(nvjitlink.InputType, kind), data, len(data), "part")
    nvjitlink.complete(linker)
    image = bytearray(nvjitlink.get_linked_cubin_size(linker))
    nvjitlink.get_linked_cubin(linker, image)
    nvjitlink.destroy(linker)
    return bytes(image)


CALLER = "__device__ int other(); KERNEL(int *out) { *out = other(); }"


@pytest.mark.parametrize("kind", ["PTX", "LTOIR"])
def test_cubins_from_nvjitlink(kind):
    assert result_of(read_before_a_hole(linked([CALLER, "__device__ int other() { return 12; }"], kind))) == 12


def test_an_input_may_be_linked_twice():
    # NVRTC 12 ignores __attribute__((weak)).
    weak = nvrtc_compile("__device__ int other() { return 13; }", "-rdc=true").replace(b".visible", b".weak")
    image = linked([CALLER, weak, weak])
    assert len(ptx.extract_ptx(image)) == 3
    assert result_of(image) == 13


def test_a_cubin_gives_the_assemblers_register_count():
    source = """KERNEL(double *p) {
        double v[40];
        for (int i = 0; i < 40; ++i) v[i] = ((volatile double *)p)[i];
        for (int i = 0; i < 40; ++i) ((volatile double *)p)[i] = v[39 - i];
    }"""
    free, limited = (
        ptx.link(ptx.extract_ptx(nvrtc_compile(source, "-lineinfo", *options, output="CUBIN", architecture="sm_80")))
        for options in ((), ("--maxrregcount=40",))
    )
    assert limited.kernels["kernel"].registers <= 40 < 80 <= free.kernels["kernel"].registers


def test_cubins_that_cannot_run_are_refused_with_the_remedy():
    bare = cubin().replace(b"debug_ptx_txt", b"something_new")
    assert "NO_BINARY_FOR_GPU: the cubin holds no PTX" in refusal(ptx.extract_ptx, bare)
    assert "-lineinfo" in refusal(ptx.extract_ptx, bare)
    assert "is for sm_90, but the simulated device is sm_80" in refusal(ptx.extract_ptx, cubin("sm_90"))


@pytest.mark.parametrize("codec", CODECS)
def test_a_fatbin_gives_its_newest_ptx_that_the_device_runs(codec):
    entries = [(PTX, n, nvrtc_compile(SOURCE, architecture=f"compute_{n}")) for n in (75, 90, 80)]
    image = read_before_a_hole(fatbin((LTO_IR, 80, b"unreadable"), *entries, codec=codec))
    assert [result_of(image, capability) for capability in (75, 86, 120)] == [750, 800, 900]
    assert "code=compute_70" in refusal(ptx.extract_ptx, image, 70)
    assert result_of(fatbin((CUBIN, 80, cubin()), codec=codec)) == 800


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize("options", ["-fatbin", "-fatbin --compress-mode=speed", "-fatbin --no-compress", "-c"])
def test_what_nvcc_writes(tmp_path, options):
    (tmp_path / "k.cu").write_text('extern "C" __global__ void kernel(int *out) { *out = 800; }')
    subprocess.run(["nvcc", "-arch=sm_80", *options.split(), "k.cu", "-o", "image"], cwd=tmp_path, check=True)
    assert result_of(read_before_a_hole((tmp_path / "image").read_bytes())) == 800


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_object_that_was_linked_from_several(tmp_path):
    (tmp_path / "a.cu").write_text("__device__ int value() { return 800; }")
    (tmp_path / "b.cu").write_text(
        '__device__ int value(); extern "C" __global__ void kernel(int *x) { *x = value(); }'
    )
    subprocess.run("nvcc -arch=sm_80 -dc a.cu b.cu && ld -r a.o b.o -o both.o", shell=True, cwd=tmp_path, check=True)
    assert result_of((tmp_path / "both.o").read_bytes()) == 800


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-arch=sm_90a", {90: 902, 100: 900}),
        ("-gencode=arch=compute_90a,code=compute_90a -gencode=arch=compute_80,code=compute_80", {90: 902, 120: 800}),
        (
            " ".join(f"-gencode=arch=compute_{name},code=compute_{name}" for name in ("100", "100f", "100a")),
            {100: 1002, 103: 1001, 120: 1000},
        ),
        (
            "-lineinfo -gencode=arch=compute_100,code=sm_100 -gencode=arch=compute_100a,code=sm_100a",
            {100: 1002, 103: 1000},
        ),
        (
            "-lineinfo -gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_80,code=compute_80",
            {90: 902, 89: 800},
        ),
        ("-gencode=arch=compute_90a,code=sm_90a -gencode=arch=compute_80,code=compute_80", {90: 800}),
    ],
)
def test_a_fatbin_gives_its_most_specific_code_that_the_device_runs(tmp_path, options, expected):
    (tmp_path / "k.cu").write_text("""extern "C" __global__ void kernel(int *out) {
        *out = __CUDA_ARCH__;
        #if defined(__CUDA_ARCH_SPECIFIC__)
        *out += 2;
        #elif defined(__CUDA_ARCH_FAMILY_SPECIFIC__)
        *out += 1;
        #endif
    }""")
    subprocess.run(["nvcc", "-fatbin", *options.split(), "k.cu", "-o", "image"], cwd=tmp_path, check=True)
    image = (tmp_path / "image").read_bytes()
    assert {capability: result_of(image, capability) for capability in expected} == expected


def test_the_wrapper_of_a_fatbin_is_followed():
    inner = np.frombuffer(fatbin((PTX, 80, nvrtc_compile(SOURCE))), "u1")
    assert read_before_a_hole(struct.pack("<IIQQ", 0x466243B1, 1, inner.ctypes.data, 0)) == inner.tobytes()


def test_bad_addresses_and_images_cut_short_are_refused():
    text = nvrtc_compile(SOURCE)
    assert read_before_a_hole(text) == text[:-1]
    for image in (text, cubin(), fatbin((PTX, 80, text))):
        assert "INVALID_IMAGE" in refusal(read_before_a_hole, image[:-1])
    for address in (0, 1, 1 << 62, (1 << 64) - 1):
        assert "INVALID_IMAGE" in refusal(ptx.read_image, address)
    for junk in (b"", b"\x01\x02\xff junk", elf.MAGIC, struct.pack("<I", 0xBA55ED50)):
        assert "INVALID_IMAGE" in refusal(ptx.extract_ptx, junk)


def test_a_claimed_size_beyond_the_limit_is_refused():
    image = bytearray(fatbin((PTX, 80, b"tiny"), codec="zstd"))
    struct.pack_into("<Q", image, 16 + 56, 1 << 40)
    assert "limit of" in refusal(ptx.extract_ptx, bytes(image))
    struct.pack_into("<Q", image, 8, 1 << 40)
    assert "limit of" in refusal(read_before_a_hole, bytes(image))
