"""A faulty kernel is stopped with a GPU's error code, and a message that leads to the cause."""

import mmap
import re
import threading
import time

import numpy as np
import pytest

from cuda.sim import ptx
from support.ptx import HEADER, Machine, cuda, nvrtc_compile


def ints(count):
    return np.zeros(count, np.int32)


def fault_of(machine, *arguments, **settings):
    with pytest.raises(ptx.KernelFault) as caught:
        machine.run(*arguments, **settings)
    return f"{caught.value.code}: {caught.value}"


FILL = """KERNEL(int *out, int shift) {
    int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;
    out[i + shift] = i;
}"""


@pytest.fixture(scope="module")
def fill():
    return cuda(FILL, "-lineinfo")


def test_the_message_names_kernel_block_thread_allocation_and_line(fill):
    assert re.fullmatch(
        r"CUDA_ERROR_ILLEGAL_ADDRESS: kernel kernel, block \(3, 1, 0\), thread \(63, 0, 0\): invalid write of 4 bytes "
        r"at 0x\w+, 0 bytes past the end of the device allocation of 2044 bytes at 0x\w+\n"
        r"  at .*test.cu:3 \(PTX line \d+: st.global.\w+ \[%rd\d+\], %r\d+\)",
        fault_of(fill, (4, 2), 64, ints(511), np.int32(0)),
    )


def test_a_cubin_gives_the_source_line_too():
    cubin = nvrtc_compile(FILL, "-lineinfo", output="CUBIN", architecture="sm_80")
    assert "test.cu:3 (PTX line" in fault_of(Machine(*ptx.extract_ptx(cubin)), 1, 2, ints(1), np.int32(0))


def test_a_path_keeps_its_accents():
    source = f'#line 1 "/año 1/test.cu"\n{FILL}'
    cubin = nvrtc_compile(source, "-lineinfo", output="CUBIN", architecture="sm_80")
    for machine in (cuda(source, "-lineinfo"), Machine(*ptx.extract_ptx(cubin))):
        assert "año 1/test.cu:3" in fault_of(machine, 1, 2, ints(1), np.int32(0))


def test_an_inlined_function_names_its_caller():
    machine = cuda("__device__ void put(int *p) {\n *p = 1; }\nKERNEL(int *p) {\n\n put(p); }", "-lineinfo")
    assert re.search(r"test.cu:2, inlined at .*test.cu:5", fault_of(machine, 1, 1, 0))


def test_before_null_freed_misaligned_and_straddling(fill):
    array = fill.upload(ints(8))
    address, zero = array.ctypes.data, np.int32(0)
    assert "12 bytes before the device allocation" in fault_of(fill, 1, 8, address, np.int32(-3))
    assert "Is it a host pointer?" in fault_of(fill, 1, 8, address + (1 << 40), np.int32(0))
    assert "at 0x10, through a null pointer" in fault_of(fill, 1, 1, 0, np.int32(4))
    assert re.match("CUDA_ERROR_MISALIGNED_ADDRESS.*multiple of 4", fault_of(fill, 1, 1, address + 2, zero))
    assert "running past the device allocation of 7 bytes" in fault_of(fill, 1, 2, np.zeros(7, "u1"), zero)
    assert "invalid write" in fault_of(fill, 1, 1, 1 << 63, zero)
    assert not array.any()
    fill.run(1, 8, address, zero)
    assert fill.space.unmap(address)
    assert "at offset 0 in the freed device allocation" in fault_of(fill, 1, 8, address, zero)


def test_permissions_and_adjacent_ranges(fill):
    backing = ints(64)
    address = backing.ctypes.data
    fill.space.map(address, 130, "first half", writers=0b01)
    fill.space.map(address + 130, 126, "second half", writers=0b11)
    with pytest.raises(ValueError, match="overlap"):
        fill.space.map(address + 255, 2, "neither")
    assert re.search("forbidden write.*first half", fault_of(fill, 1, 64, address, np.int32(0), access=0b10))
    fill.space.protect(address, ptx.EVERYONE, 0b10)
    fill.run(1, 64, address, np.int32(0), access=0b10)
    assert backing.tolist() == list(range(64))
    assert fill.space.unmap(address) and fill.space.unmap(address + 130) and not fill.space.unmap(address)


def entry(body, declarations=""):
    registers = ".reg .b32 r<9>; .reg .b64 d<9>; .reg .pred p; ld.param.u64 d0, [out]; mov.u32 r0, %tid.x;"
    return Machine(f"{HEADER}{declarations}\n.entry kernel(.param .u64 out) {{ {registers}\n{body} }}")


def test_checking_only_the_first_and_last_thread_misses_nothing():
    # In the second block, the index wraps from the last thread's side of the array to the first's.
    wraps = "mov.u32 r1, %ctaid.x; mad.lo.u32 r1, r1, 0x7FFFFFFE, r0; mul.wide.s32 d1, r1, 4;"
    wraps += "mov.u32 r2, %ctaid.x; mul.wide.u32 d2, r2, 0x7FFFFFFE; shl.b64 d2, d2, 2; sub.u64 d1, d1, d2;"
    store = "add.u64 d3, d0, d1; st.global.u32 [d3], 1;"
    assert "block (1, 0, 0), thread (2, 0, 0)" in fault_of(entry(wraps + store), 2, 4, ints(4), workers=1)
    # In the second block, the address is never computed.
    unset = "mov.u32 r1, %ctaid.x; setp.eq.u32 p, r1, 0; mul.wide.u32 d1, r0, 4; @p add.u64 d3, d0, d1;"
    assert "null pointer" in fault_of(entry(unset + "st.global.u32 [d3], 1;"), 2, 4, ints(4), workers=1)


def test_the_bad_one_of_neighbouring_accesses_is_named():
    loads = "ld.global.u32 r1, [d0+4];\nld.global.u32 r2, [d0+16];\nld.global.u32 r3, [d0];"
    assert "ld.global.u32 r2, [d0+16]" in fault_of(entry(loads), 1, 1, ints(4))


@pytest.mark.parametrize(("space", "base"), [("global", "d0"), ("shared", "s")])
def test_only_the_used_lanes_of_a_vector_load_must_be_in_bounds(space, base):
    def load_and_use(register):
        body = f"ld.{space}.v4.u32 {{r1, r2, r3, r4}}, [{base}+16]; st.global.u32 [d0], {register};"
        return entry(body, ".shared .align 16 .b32 s[7];")

    assert load_and_use("r3").run(1, 1, np.arange(7, dtype="i4"))[0][0] != 0
    assert "invalid read of 16 bytes" in fault_of(load_and_use("r4"), 1, 1, ints(7))


CALLEE = ".func one(.param .b32 x) { ret; }"
CALL = "shape: .callprototype _ (); call d1, shape;"


@pytest.mark.parametrize(
    ("body", "declarations", "expected"),
    [
        (
            "ld.shared.u32 r1, [s+64];",
            ".shared .b32 s[16];",
            "ILLEGAL_ADDRESS.*offset 64 of the block's shared.*has 64",
        ),
        ("st.shared.u32 [s+-4], 0;", ".shared .b32 s[16];", "ILLEGAL_ADDRESS.*write.*offset -4 of the block's shared"),
        ("ld.shared.u64 d1, [s+4];", ".shared .b64 s[16];", "MISALIGNED_ADDRESS.*multiple of 8"),
        ("st.u32 [s+64], 0;", ".shared .b32 s[16];", "ILLEGAL_ADDRESS.*offset 64 of the block's shared"),
        ("cvta.shared.u64 d1, s; st.global.u32 [d1], 0;", ".shared .b32 s;", "ILLEGAL_ADDRESS"),
        (".local .b32 a[4]; st.local.u32 [a+16], 0;", "", "ILLEGAL_ADDRESS.*offset 16 of the thread's local"),
        (".local .b32 a[4]; st.u32 [a+16], 0;", "", "ILLEGAL_ADDRESS.*offset 16 of the thread's local"),
        ("ld.const.u32 r1, [c+8];", ".const .b32 c[2];", "ILLEGAL_ADDRESS.*past the end of the c of 8 bytes"),
        ("mov.u64 d1, out; st.u64 [d1], 0;", "", "ILLEGAL_ADDRESS.*forbidden write"),
        ("ld.global.v4.u32 {r1, r2, r3, r4}, [d0+8];", "", "MISALIGNED_ADDRESS.*multiple of 16"),
        ("atom.global.add.u32 r1, [d0+64], 1;", "", "ILLEGAL_ADDRESS.*write of 4 bytes"),
        ("setp.eq.u32 p, r0, 37; @p trap;", "", r"LAUNCH_FAILED.*thread \(37, 0, 0\): trap"),
        ("t: .branchtargets a; brx.idx r0, t; a:", "", r"INVALID_PC.*thread \(1, 0, 0\).*jump table"),
        (f"mov.u64 d1, 0; {CALL}", "", "INVALID_PC.*not a device function"),
        (f"mov.u64 d1, one; {CALL}", CALLEE, "INVALID_PC.*other arguments"),
        ("call again;", ".func again() { call again; }", "ILLEGAL_ADDRESS.*stack overflow.*CU_LIMIT_STACK_SIZE"),
        ("bar.warp.sync 0xFFFF;", "", r"ILLEGAL_INSTRUCTION.*thread \(16, 0, 0\).*mask 0x0000ffff"),
        ("bar.sync 16;", "", "ILLEGAL_INSTRUCTION.*barrier 16"),
        ("bar.sync 1, 96;", "", "LAUNCH_FAILED.*deadlock"),
        (
            "setp.lt.u32 p, r0, 32; @p bar.sync 0;\n@!p bar.sync 1;",
            "",
            r"LAUNCH_FAILED.*deadlock.*line 6: @p bar.sync 0.*thread \(32, 0, 0\).*line 7: @!p bar.sync 1",
        ),
        ("setp.lt.u32 p, r0, 9; @p bar.warp.sync -1; bar.sync 0;", "", r"deadlock.*bar.warp.*thread \(9, 0, 0\)"),
        ("tex.1d.v4.u32.s32 {r1, r2, r3, r4}, [d0, {r0}];", "", "ILLEGAL_ADDRESS.*not a live texture"),
        ("call (r1), vprintf, (8, 0);", ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);", "null"),
        ("call free, (d0);", ".extern .func free(.param .b64 a);", "ILLEGAL_ADDRESS.*not a live block"),
    ],
)
def test_fault(body, declarations, expected):
    assert re.search(expected, fault_of(entry(body, declarations), 1, 64, ints(16)), re.DOTALL)


def test_assert():
    machine = cuda("KERNEL(int n) {\n assert(threadIdx.y != n); }")
    assert re.match(
        r"CUDA_ERROR_ASSERT: .*thread \(0, 2, 0\): test.cu:2: void kernel\(int\): Assertion `threadIdx.y != n` failed",
        fault_of(machine, 1, (3, 3), np.int32(2)),
    )


def test_blocks_from_malloc_are_checked():
    machine = cuda("""KERNEL(int at, int frees) {
        volatile int *p = (int *)malloc(12);
        while (frees--) free((void *)p);
        p[at] = 1;
    }""")
    assert "past the end of the block from device malloc" in fault_of(machine, 1, 1, np.int32(3), np.int32(0))
    assert "freed block from device malloc" in fault_of(machine, 1, 1, np.int32(0), np.int32(1))
    assert "not a live block" in fault_of(machine, 1, 1, np.int32(0), np.int32(2))


def test_a_larger_stack_allows_deeper_recursion():
    machine = cuda("""__device__ __noinline__ int depth(int n) { return n ? depth(n - 1) * 3 % 1000 + 1 : 0; }
    KERNEL(int *n) { *n = depth(*n); }""")
    start = np.array([5000], np.int32)
    assert "stack overflow" in fault_of(machine, 1, 1, start)
    assert machine.run(1, 1, start, stack_bytes=1 << 16) == [(3**5000 - 1) // 2 % 1000 or 1000]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("alloca.u64 d1, 1000000;", "stack overflow"),
        ("alloca.u64 d1, -1;", "stack overflow"),
        ("more: alloca.u32 r1, 8; bra more;", "stack overflow"),
        ("alloca.u64 d1, 32; st.local.u32 [d1+32], 0;", "offset 32 of the thread's local memory, which has 32 bytes"),
        (
            "stacksave.u64 d2; alloca.u64 d1, 32; st.local.u32 [d1], 0; stackrestore.u64 d2; ld.local.u32 r1, [d1];",
            "invalid read of 4 bytes at offset 0",
        ),
        ("alloca.u64 d1, 32; stackrestore.u64 48;", "stackrestore to 0x30"),
        ("alloca.u64 d1, 32; stackrestore.u64 4;", "stackrestore to 0x4"),
        (".local .b32 a; st.local.u32 [a], 0; stackrestore.u32 0;", "stackrestore to 0x0"),
    ],
)
def test_misuse_of_alloca_is_reported(body, reason):
    message = fault_of(entry(body), 1, 2, ints(1))
    assert message.startswith("CUDA_ERROR_ILLEGAL_ADDRESS")
    assert reason in message


def test_memory_from_alloca_is_fresh_each_time():
    body = "stacksave.u64 d2; alloca.u64 d1, 4; st.local.u32 [d1], 0; stackrestore.u64 d2;"
    body += "alloca.u64 d1, 4; ld.local.u32 r1, [d1]; st.global.u32 [d0], r1;"
    assert entry(body).run(1, 1, ints(1))[0].tobytes() == bytes([ptx.FRESH_BYTE]) * 4


def test_fresh_shared_and_local_memory_is_not_zero():
    body = ".local .b32 a; ld.local.u32 r1, [a]; ld.shared.u32 r2, [s]; st.global.v2.u32 [d0], {r1, r2};"
    (out,) = entry(body + "st.local.u32 [a], 0; st.shared.u32 [s], 0;", ".shared .b32 s;").run(3, 1, ints(2))
    assert out.tobytes() == bytes([ptx.FRESH_BYTE]) * 8


def test_discarded_memory_looks_fresh():
    machine = entry("applypriority.global.L2::evict_normal [d0], 128; discard.global.L2 [d0+128], 128; pmevent 1;")
    assert machine.run(1, 1, ints(96))[0].tobytes() == bytes(128) + bytes([ptx.FRESH_BYTE]) * 128 + bytes(128)
    assert "invalid write of 128 bytes" in fault_of(machine, 1, 1, ints(63))


class Running:
    """A launch on a thread of its own, which has got as far as setting its flag."""

    def __init__(self, machine, grid, flag, *values):
        self.interrupt, self.fault = ptx.Interrupt(), None
        launch = machine.configure(grid, 2, flag, *values, workers=2)
        launch.kernel.prepare()
        self.thread = threading.Thread(target=self.run, args=(launch, machine.space), daemon=True)
        self.thread.start()
        while not flag[0] and self.thread.is_alive():
            time.sleep(0.001)

    def run(self, launch, space):
        try:
            launch.run(space, self.interrupt)
        except ptx.KernelFault as fault:
            self.fault = fault

    def outcome(self):
        self.thread.join(30)
        return f"{self.fault.code}: {self.fault}"


@pytest.mark.parametrize(
    ("body", "grid"),
    [
        ("a: bra a;", 2),
        ("a: bar.sync 0; bra a;", 2),
        ("a: bar.warp.sync 3; bra a;", 2),
        ("a: ld.volatile.global.u32 r1, [d0]; setp.ne.u32 p, r1, 7; @p bra a;", 2),
        ("", (2**31 - 1, 65535, 65535)),
    ],
)
def test_an_endless_kernel_can_be_interrupted(body, grid):
    machine = entry("st.global.u32 [d0], 1;" + body)
    running = Running(machine, grid, machine.upload(ints(1)))
    running.interrupt.set()
    assert running.outcome() == "CUDA_ERROR_LAUNCH_TIMEOUT: kernel kernel: interrupted"


def test_one_fault_stops_the_other_blocks():
    machine = entry("mov.u32 r1, %ctaid.x; setp.eq.u32 p, r1, 1; @p trap; a: bra a;")
    assert "block (1, 0, 0)" in fault_of(machine, 2, 1, 0, workers=2)


def test_memory_can_be_unmapped_under_a_running_kernel():
    machine = cuda("KERNEL(int *flag, int *p) { for (int i = 0;; ++i) p[i & 255] = i, flag[p[7] & 1] = 1; }")
    memory = mmap.mmap(-1, 4096)
    address = np.frombuffer(memory, "u1").ctypes.data
    machine.space.map(address, 4096, "mapping")
    running = Running(machine, 2, machine.upload(ints(2)), address)
    machine.space.unmap(address)
    memory.close()
    assert "in the freed mapping" in running.outcome()


@pytest.mark.parametrize("shape", [(1, 1025), (1, 0), (0, 1), ((1, 65536), 1)])
def test_impossible_shapes_are_refused(fill, shape):
    with pytest.raises(ptx.PtxError, match="cannot launch kernel"):
        fill.configure(*shape, 0, np.int32(0))
