"""PTX that NVRTC does not write, but that people and other compilers do."""

import numpy as np

from support.ptx import HEADER
from support.ptx_device import ints, run_ptx


def results(body, count, threads=1, before="", header=HEADER):
    """Return the registers r0 and on of each thread."""
    stores = "".join(f"st.global.u32 [out+{4 * index}], r{index};" for index in range(count))
    text = f"""{header}{before}
    .visible .entry kernel(.param .u64 result, .param .u32 seven) {{
        .reg .b32 r<{count}>, t, u; .reg .b64 out, d; .reg .pred p;
        ld.param.u64 out, [result]; mov.u32 t, %tid.x; mad.wide.u32 out, t, {4 * count}, out;
        {body} {stores} ret;
    }}"""
    return run_ptx(text, 1, threads, ints(threads, count), np.uint32(7))[0].tolist()


def test_an_index_counts_elements():
    body = """.shared .u16 cells[8]; mov.u32 r0, cells[3]; mov.u32 u, cells; sub.u32 r0, r0, u;
        ld.global.u32 r1, table[t + 1]; ld.global.u32 r2, table[WARP_SZ / 16]; st.shared.u16 cells[t], t;
        bar.sync 0; ld.shared.u16 r3, cells[1];"""
    assert results(body, 4, 2, ".global .u32 table[] = {10, 20, 30};") == [[6, 20, 30, 1], [6, 30, 30, 1]]


def test_addresses_of_constants_and_parameters_fit_in_32_bits():
    body = """mov.u32 u, table; ld.const.u32 r0, [u+4]; cvt.u64.u32 d, u; cvta.const.u64 d, d; ld.u32 r1, [d+8];
        mov.u32 u, seven; ld.param.u32 r2, [u];"""
    assert results(body, 3, before=".const .u32 table[] = {10, 20, 30};") == [[20, 30, 7]]


def test_vectors_pass_in_registers():
    turn = ".func (.reg .v2 .u32 after) turn(.reg .v4 .u32 before) { mov.v2.u32 after, {before.w, before.x}; ret; }"
    body = """.reg .v4 .u32 four; .reg .v2 .u32 two; mov.v4.u32 four, %ntid; mov.u32 four.w, 9;
        call (two), turn, (four); mov.v2.u32 {r0, r1}, two;"""
    assert results(body, 2, 3, turn) == [[9, 3]] * 3


def test_warp_instructions_without_sync_take_the_lanes_that_are_there():
    body = """shfl.idx.b32 r0, t, 3, 31; mov.u32 r1, 0; setp.ge.u32 p, t, 6; @p bra done;
        setp.ne.u32 p, t, 2; vote.ballot.b32 r1, p; done:"""
    old = ".version 6.0\n.target sm_61\n.address_size 64\n"
    assert results(body, 2, 8, header=old) == [[3, 0b111011]] * 6 + [[3, 0]] * 2


def test_a_texture_reference_that_nothing_uses_is_harmless():
    assert results("mov.u32 r0, 1;", 1, before=".global .texref image;") == [[1]]
