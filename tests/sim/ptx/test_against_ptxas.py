"""NVIDIA's assembler is the judge: what it accepts must load, and constants must have the values that it gives them."""

import ctypes
import random
import re

import numpy as np
import pytest

from cuda.sim import ptx
from support.ptx import Machine
from support.ptxas import assemble

HEADER = ".version 8.8\n.target sm_90\n.address_size 64\n"
ROUNDS = [pytest.param(0, 1, id="short"), pytest.param(1, 20, id="long", marks=pytest.mark.slow)]
DECLARATIONS = """
.global .texref image = { width = 5, filter_mode = nearest }; .extern .global .surfref canvas;
.global .align 8 .u32 numbered<3>, table[][2] = {{1, WARP_SZ}, {3}};
.const .u32 fixed[4]; .global .u32 narrow = fixed; .weak .global .u64 wide = generic(fixed) + 4;
.common .global .attribute(.managed) .v2 .f32 pair;
.func (.reg .v2 .u32 turned) turn(.reg .v4 .b32 given, .reg .b16 flag) { mov.b32 turned.x, given.w; ret; }
.func first .noreturn { trap; } .func second(.param .align 8 .b8 rest[]) { ret; }
.func real() { ret; } .func other(); .alias other, real;
.entry opaque(.param .texref a, .param .u64 .ptr .global .align 16 b) .maxntid WARP_SZ, 1 .minnctapersm 1 { ret; }
.entry clustered .explicitcluster .reqnctapercluster 2, 1 .pragma "nounroll"; { ret; }
.file 1 "a.cu" .file 2 "b.cu", 1, 2 .visible .shared .b128 cells;
.section .debug_str { name: .b8 1, 2 }
#line 3 "a.cu"
""".strip().splitlines()
STATEMENTS = """
mov.u32 r0, WARP_SZ * 2; add.u32 r0, r1, -WARP_SZ; bar.sync WARP_SZ / 32;
mov.u32 r0, 1 < 2 && !0 ? 7 % 3 : (.s64) 0b11; mov.f32 f, 1.0 + 2.5e1 / .5;
mov.u32 r0, s[2]; mov.u64 d0, s[r1 + 1]; cvta.shared.u64 d0, s[1];
ld.shared.u32 r0, s[d1]; st.shared.v2.u32 s[2], {r0, 1}; ld.shared.u8 h, [h + WARP_SZ];
ld.global.u32 r0, [d0].unified; ld.param.u32 r0, [out + 4]; mov.u32 r1, out; ld.param.u64 d0, [r1];
mov.v4.u32 v, %tid; mov.u32 r0, %ntid.g; mov.u32 r0, v .x; mov.u16 h, %ctaid.y; mov.u32 r0, %pm1;
vadd.u32.u32.u32 r0, r1.b0, r2.h1; vmad.s32.s32.s32 r0, -r1, r2, r3; vmin2.u32.s32.u32 r0.h0, r1, r2, r3;
jumps: .branchtargets to<2>; brx.idx r0, jumps; to0: to1: @!p ret;
.local .u32 own<3>; .align 4 .local .b8 bytes[WARP_SZ]; st.local.u32 [own1], 1; ld.u8 r0, [bytes + 1];
.const .u32 five = 5; mov.u32 r0, five; ld.const.u32 r1, [r0];
.reg .v2 .b32 w<3>; mov.b32 w1.y, 1; mov.b64 d0, w1; mov.b64 {r0, _}, d0; mov.b32 r0, {h, 1};
{ .param .b64 a; .param .b32 n; st.param.b64 [a], d0; .extern .func free(.param .b64 at); call.uni free, (a); }
tex.2d.v4.f32.f32 {f, f, f, f}, [d0, {f, f}], {r0, r1}; istypep.texref p, d0; sured.b.add.1d.u32.trap [d0, {r0}], r1;
setp.lt.and.f32 _|p, f, 0f3F800000, !p; selp.f64 g, 1.5, g, p; set.eq.u32.s16 r0, h, -1; lop3.b32 r0, r1, 2, r3, 0xF0;
cvt.rzi.s16.f64 r0, g; cvt.u64.u8 d0, h; cvt.rn.f16x2.f32 r0, f, 2.0; cvt.sat.u8.s32 h, r1;
atom.relaxed.gpu.global.cas.b64 d0, [d1], d2, 0; red.shared.add.u32 [s + 4], 1; fence.acq_rel.cluster; membar.gl;
shfl.sync.bfly.b32 f|p, f, 1, 31, -1; vote.sync.any.pred p, !p, r0; redux.sync.add.s32 r0, r1, 0xFF;
mapa.shared::cluster.u32 r0, s, 1; getctarank.u64 r0, d0; mbarrier.arrive.shared::cta.b64 _, [s], 2;
cp.async.cg.shared.global.L2::128B [s], [d0], 16, r0; cp.async.wait_all; prefetch.global.L2 [d0 + -8];
mad.wide.s32 d0, r0, 3, d1; shl.b64 d0, d1, r0; mul.hi.u16 h, h, 3; popc.b64 r0, d0; fma.rn.ftz.f32 f, f, 1.0, f;
""".strip().splitlines()
PIECES = re.compile(r"[\w$%]+|\.[\w:]+|\s+|.")


def module(declaration="", statement=""):
    return f"""{HEADER}{declaration}
    .visible .entry kernel(.param .u64 out) {{
        .reg .b32 r<4>; .reg .b64 d<3>; .reg .f32 f; .reg .f64 g; .reg .pred p; .reg .b16 h; .reg .v4 .u32 v;
        .shared .align 16 .u32 s[16];
        {statement}
    }}"""


def mutated(generator, text, vocabulary):
    pieces = PIECES.findall(text)
    at = generator.choice([index for index, piece in enumerate(pieces) if piece.strip()])
    alike = [
        piece
        for piece in vocabulary
        if (piece[0] == ".", piece[0].isalnum()) == (pieces[at][0] == ".", pieces[at][0].isalnum())
    ]
    other = generator.choice(alike)
    pieces[at] = generator.choice((other, other, other, "", f" {pieces[at]}\n", f"{pieces[at]} {other}"))
    return "".join(pieces)


def refusal(text):
    try:
        ptx.link([text], 90)
    except ptx.PtxError as error:
        return "" if "unresolved symbol" in str(error) else str(error)  # that is for the linker to judge
    return ""


def test_uncommon_ptx_loads():
    texts = [*map(module, DECLARATIONS), *(module(statement=line) for line in STATEMENTS)]
    texts += [module('.file 1 "a\n.cu" .extern .func absent()'), module(statement=".func free(.param .b64 at);")]
    texts += [module(statement="tex .2d.v4.f32.f32 {f, f, f, f}, [d0, {f, f}];")]
    texts += [HEADER.replace("90", "90, texmode_independent"), module().replace(".address_size 64", "")]
    assert [text for text, cubin in zip(texts, assemble(texts), strict=True) if not cubin] == []
    assert list(filter(None, map(refusal, texts))) == []


@pytest.mark.parametrize(("seed", "scale"), ROUNDS)
def test_what_we_refuse_ptxas_refuses(seed, scale):
    generator = random.Random(seed)
    vocabulary = sorted(
        {piece for line in DECLARATIONS + STATEMENTS for piece in PIECES.findall(line) if piece.strip()}
    )
    texts = [
        module(**{part: mutated(generator, generator.choice(lines), vocabulary)})
        for part, lines in [("declaration", DECLARATIONS), *[("statement", STATEMENTS)] * 2] * (100 * scale)
    ]
    # ptxas takes these words for components of a vector, which the manual gives no meaning.
    texts = [text for text in texts if not re.search(r"(%\w+|\bv|\bw1) ?\.(tex|surf)ref", text)]
    refused = {text: reason for text in texts if (reason := refusal(text))}
    assert len(texts) / 4 < len(refused) < len(texts) * 0.9
    assert [reason for reason, cubin in zip(refused.values(), assemble(list(refused)), strict=True) if cubin] == []


def expression(generator, depth):
    def term():
        return expression(generator, depth - 1)

    if not depth:
        return generator.choice(
            ["0", "1", "7", "63", "3U", "017", "0b101", "WARP_SZ", "0x8000000000000001", "(.5 < 2.)"]
        )
    sign = generator.choice(["||", "&&", "|", "^", "&", "==", "!=", "<", ">", "<=", ">=", "+", "-", "*"])
    forms = (
        lambda: f"{term()} {sign} {term()}",
        lambda: f"({term()} {sign} {term()})",
        lambda: f"({term()} {generator.choice('/%')} (({term()}) | 2))",
        lambda: f"({term()} {generator.choice(('<<', '>>'))} {generator.randrange(64)})",
        lambda: f"{generator.choice(('-', '~', '!', '(.s64)', '(.u64)'))} {term()}",
        lambda: f"({term()} ? {term()} : {term()})",
    )
    return generator.choice(forms)()


@pytest.mark.parametrize(("seed", "scale"), ROUNDS)
def test_constant_expressions(seed, scale):
    generator, marker = random.Random(seed), 0x1122334455667788
    expressions = [expression(generator, generator.randrange(1, 5)) for _ in range(1000 * scale)]
    text = f"{HEADER}.visible .global .u64 values[] = {{{marker}, {', '.join(expressions)}}};"
    (cubin,), machine = assemble([text]), Machine(text)
    theirs = np.frombuffer(cubin, "u8", len(expressions), cubin.index(marker.to_bytes(8, "little")) + 8)
    ours = (ctypes.c_uint64 * len(expressions)).from_address(machine.module.addresses["values"] + 8)
    assert (
        sorted(
            (each for each in zip(expressions, ours, theirs, strict=True) if each[1] != each[2]),
            key=lambda each: len(each[0]),
        )
        == []
    )
