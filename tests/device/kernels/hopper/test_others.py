"""The smaller additions of sm_90 and later."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import ptx_float_forms
from support.device import capability
from support.hopper import build, require_capability, run
from support.ptx import HEADER
from support.ptx_device import run_in_current_context
from support.ptx_forms import Form, check_forms

pytestmark = pytest.mark.usefixtures("context")


def test_atomics_of_128_bits():
    function = build("""struct alignas(16) Wide { unsigned long long low, high; };
    KERNEL(Wide *counter, Wide *swapped) {
        __shared__ Wide own;
        for (Wide seen = {}, old;; seen = old) {
            old = atomicCAS(counter, seen, Wide{seen.low + 1, seen.high + 3});
            if (old.low == seen.low && old.high == seen.high) break;
        }
        if (threadIdx.x) return;
        own = {blockIdx.x, 7};
        swapped[192 + blockIdx.x] = atomicExch(swapped + blockIdx.x, atomicExch(&own, Wide{}));
        PTX("{ .reg .b128 q; mov.b128 q, {%1, %1}; atom.global.exch.b128 q, [%0], q;"
            "ld.relaxed.gpu.global.b128 q, [%0]; st.relaxed.gpu.global.b128 [%0+1024], q; }"
            :: "l"(swapped + 64 + blockIdx.x), "l"(blockIdx.x + 1ull << 40));
    }""")
    before = np.arange(512, dtype="u8").reshape(4, 64, 2)
    counter, after = run(function, 64, 64, np.zeros(2, "u8"), before)
    assert counter.tolist() == [4096, 3 * 4096]
    from_shared, from_ptx = [(block, 7) for block in range(64)], np.arange(1, 65).repeat(2).reshape(64, 2) << 40
    assert_array_equal(after, [from_shared, from_ptx, from_ptx, before[0]])


def test_warpgroups_trade_registers():
    function = build("""extern "C" __global__ void __maxnreg__(168) kernel(int *out) {
        if (threadIdx.x < 128) PTX("setmaxnreg.dec.sync.aligned.u32 40;" ::);
        else PTX("setmaxnreg.inc.sync.aligned.u32 232;" ::);
        out[threadIdx.x] = threadIdx.x;
    }""")
    assert_array_equal(run(function, 1, 384, np.zeros(384, "i4"))[0], np.arange(384))


def run_for_this_device(text, *arguments):
    header = HEADER.replace("8.5", "8.8").replace("sm_80", f"sm_{capability()}a")
    return run_in_current_context(header + text.partition(".address_size 64")[2], *arguments)


def test_forms_with_a_second_result_or_a_filled_operand():
    require_capability(90)

    either = ".reg .b32 r; lop3.or.b32 r|d, a, b, 0, 0xC0, c;"
    filled = "{ .reg .b16 x, two; mov.b16 two, 0x4000; selp.b16 x, 0x7FF7, two, a; fma.rn.oob.f16 d, x, two, two; }"
    forms = [
        Form(either, "pred", ("u32", "u32", "pred"), lambda a, b, c: bool(a & b or c)),
        Form(filled, "f16", ("pred",), lambda a: 0.0 if a else 6.0),
    ]
    check_forms(forms, run_for_this_device)


def test_blackwell_has_pairs_of_floats_mixed_precision_and_narrow_formats():
    require_capability(100)
    check_forms(ptx_float_forms.blackwell(), run_for_this_device)


def test_blackwell_reduces_floats_across_a_warp():
    require_capability(100, 103)
    forms = ("min", "max", "min.abs", "max.NaN")
    asks = (f'asm("redux.sync.{form}.f32 %0, %1, -1;" : "=f"(out[{n}]) : "f"(x));' for n, form in enumerate(forms))
    function = build(f"KERNEL(const float *in, float *out) {{ float x = in[threadIdx.x]; {''.join(asks)} }}")
    values = np.arange(-20.5, 11, dtype="f4")
    for first in (-20.5, np.nan):
        values[0] = first
        expected = np.nanmin(values), np.nanmax(values), 0.5, values.max()
        assert_array_equal(run(function, 1, 32, values, np.zeros(4, "f4"))[1], expected)


def test_blackwell_clears_shared_memory():
    require_capability(100)
    function = build("""KERNEL(int *out) {
        __shared__ alignas(8) int cells[8];
        for (int i = 0; i < 8; ++i) cells[i] = 1;
        PTX("st.bulk.weak.shared::cta [%0], 16, 0;" :: "r"(shared(cells + 2)));
        for (int i = 0; i < 8; ++i) out[i] = cells[i];
    }""")
    assert run(function, 1, 1, np.zeros(8, "i4"))[0].tolist() == [1, 1, 0, 0, 0, 0, 1, 1]
