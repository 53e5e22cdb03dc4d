"""Seeded mutation of valid input. The readers may only accept it or raise PtxError, and what they accept must build
and run without harm to the process."""

import contextlib
import random
import re
import threading

import numpy as np
import pytest

from cuda.sim import ptx
from cuda.sim.ptx.errors import Unsupported
from support import ptx_float_forms, ptx_integer_forms
from support.ptx import HEADER, Machine, corpus_case, nvrtc_compile, to_ptx
from support.ptx_forms import kernel_for
from support.ptx_images import CODECS, CUBIN, PTX, fatbin

ROUNDS = [pytest.param(0, 1, id="short"), pytest.param(1, 25, id="long", marks=pytest.mark.slow)]
NAMES = ("atomics_mixed", "barrier_in_call", "device_calls", "half_math", "initialised_tables", "reduce_shared")
RARE = f"""{HEADER}.file 1 "a.cu", 1, 2
.extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values);
.func (.reg .u32 y) f(.reg .u32 x) {{ mov.u32 y, x; ret; }}
.func (.reg .u32 y) g(.reg .u32 x);
.alias g, f;
.global .u64 table[] = {{f, g}};
.global .align 4 .u8 bytes[2][2] = {{{{0xFF(generic(table)+8), 0xFF00(table)}}, {{37, 0}}}};
.global .attribute(.managed) .v2 .f32 pair = {{1.5, -0f3F800000}};
.entry kernel(.param .u64 .ptr .global .align 8 out) .reqntid 32 .maxnreg 32 {{
    .reg .b32 r<9>; .reg .b64 d<3>; .reg .pred p; .reg .v2 .b32 v; .shared .align 16 .b8 s[512]; .reg .b128 q;
    .loc 1 2 3, function_name name+4, inlined_at 1 1 1
    ld.param.u64 d0, [out]; ld.global.v2.b32 v, [d0]; mov.b64 d1, v; mov.v2.b32 {{r0, r1}}, v; ld.b128 q, [d0];
    ld.global.u64 d1, [table]; shape: .callprototype (.reg .u32 _) _ (.reg .u32 _); call (r0), d1, (r1), shape;
    call (r0), d1, (v.x), table; call (r1), vprintf, (bytes, d0);
    bar.red.popc.u32 r0, 0, 32, !p; shfl.sync.up.b32 r0|p, r1, 1, 0, -1; match.all.sync.b64 r0|p, d0, -1;
    activemask.b32 r2; redux.sync.min.s32 r0, r1, r2; vote.sync.ballot.b32 r0, p, r2; nanosleep.u32 1;
    mbarrier.init.shared.b64 [s], 32; mbarrier.arrive.shared.b64 d2, [s]; mbarrier.test_wait.shared.b64 p, [s], d2;
    cp.async.ca.shared.global [s+16], [d0], 8, p; cp.async.wait_group 0; isspacep.shared p, d0; fence.sc.gpu;
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {{r0, r1}}, [s]; red.global.add.noftz.f16x2 [d0], r0;
    mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 {{r0, r1}}, {{r2, r3}}, {{r4}}, {{r5, r6}};
    wmma.load.a.sync.aligned.row.m8n8k32.shared.s4 {{r0}}, [s], 32;
    wmma.store.d.sync.aligned.col.m8n8k32.s32 [d0], {{r0, r1}};
    jumps: .branchtargets one, two; brx.idx r8, jumps;
    one: tex.level.a1d.v4.f32.f32 {{r0, r1, r2, r3}}|p, [d0, {{r4, r5}}], r6; txq.width.b32 r0, [d0];
    two: sust.b.2d.v2.b32.zero [d0, {{r0, r1}}], {{r2, r3}};
}}
.section .debug_str {{ name: .b8 1, 2 }}"""
PIECES = re.compile(r"[\w$%]+|\.\w+|\s+|.", re.DOTALL)
NUMBERS = ["0", "1", "-1", "3", "33", "4096", "2147483648", "18446744073709551615", "0f7FC00000", "1e999", "9" * 5000]


def forms_by_chance(generator):
    families = ptx_integer_forms.FAMILIES + ptx_float_forms.FAMILIES
    forms = [form for family in families for form in family()]
    return [kernel_for(generator.sample(forms, 3)) for _ in range(40)]


def mutate_text(generator, text, vocabulary):
    pieces = PIECES.findall(text)
    for _ in range(generator.choice((1, 1, 1, 2, 4))):
        at = generator.choice([index for index, piece in enumerate(pieces) if piece.strip()])
        alike = [piece for piece in vocabulary if piece[0] == pieces[at][0]] or vocabulary
        choices = ([""], [pieces[at] * 2], NUMBERS, vocabulary, alike, alike, [chr(generator.randrange(300))])
        pieces[at] = generator.choice(generator.choice(choices))
    return "".join(pieces)


def run_harmlessly(source):
    program = ptx.link([source], 120)
    if "kernel" not in program.kernels or any(item.size > 1 << 20 for item in program.variables.values()):
        return
    machine, interrupt = Machine(source), ptx.Interrupt()
    kernel, memory = machine.program.kernels["kernel"], machine.upload(np.zeros(1 << 14, np.int32))
    parameters = np.full(kernel.parameter_bytes // 8 + 1, memory.ctypes.data, np.uint64).tobytes()
    try:
        kernel.prepare()
    except Unsupported:
        return
    timer = threading.Timer(0.05, interrupt.set)
    timer.start()
    with contextlib.suppress(ptx.KernelFault):
        ptx.Launch(machine.module, kernel, (2, 3, 1), (32, 1, 1), parameters, 1024).run(machine.space, interrupt)
    timer.cancel()


@pytest.mark.parametrize(("seed", "scale"), ROUNDS)
def test_ptx(seed, scale):
    generator = random.Random(seed)
    corpus = [re.sub("//.*", "", to_ptx(corpus_case(name)["SOURCE"])) for name in NAMES]
    pools = [corpus, [RARE], [RARE], forms_by_chance(generator)]
    texts = [text for pool in pools for text in pool]
    vocabulary = sorted({piece for text in texts for piece in PIECES.findall(text) if piece.strip()})
    run_harmlessly(RARE)
    accepted = []
    for _ in range(1200 * scale):
        source = mutate_text(generator, generator.choice(generator.choice(pools)), vocabulary)
        with contextlib.suppress(ptx.PtxError):
            ptx.link([source], 120)
            accepted.append(source)
    assert 30 * scale < len(accepted) < 600 * scale
    for source in accepted[: 30 * scale]:
        run_harmlessly(source)


def mutate_bytes(generator, image):
    data = bytearray(image)
    for _ in range(generator.choice((1, 2, 8))):
        # Headers are at the start, and an ELF file's tables at the end.
        at = generator.choice((generator.randrange(96), generator.randrange(len(data)), -generator.randrange(8, 999)))
        size = generator.choice((1, 1, 2, 4, 8))
        at %= len(data) - size
        data[at : at + size] = generator.choice((generator.randbytes(size), bytes(size), b"\xff" * size))
    return bytes(data[: generator.randrange(len(data))] if generator.random() < 0.1 else data)


@pytest.mark.parametrize(("seed", "scale"), ROUNDS)
def test_cubins_and_fatbins(seed, scale):
    generator, source = random.Random(seed), corpus_case("saxpy")["SOURCE"]
    cubin = nvrtc_compile(source, "-lineinfo", output="CUBIN", architecture="sm_80")
    images = [fatbin((PTX, 80, nvrtc_compile(source)), codec=codec) for codec in CODECS]
    images += [fatbin((CUBIN, 80, cubin), codec="lz4"), cubin, cubin, cubin]
    loaded = 0
    for _ in range(2000 * scale):
        image = mutate_bytes(generator, generator.choice(images))
        in_memory = np.frombuffer(image + b"\0", "u1")
        with contextlib.suppress(ptx.PtxError):
            ptx.read_image(in_memory.ctypes.data)
        with contextlib.suppress(ptx.PtxError):
            ptx.link(ptx.extract_ptx(image))
            loaded += 1
    assert 200 * scale < loaded < 1800 * scale
