"""Copies between any two layouts, by a small kernel. It is PTX, so it needs no compiler but the driver's."""

from __future__ import annotations

import ctypes
import math

from cuda.bindings import driver

from .._execution.context import Context
from .._execution.stream_state import Queue
from ..errors import call
from .layout import Layout, merge_axes

_BLOCK = 256
_MOST_BLOCKS = 1 << 16
_WIDEST_WORD = 8


def copy_kernel_ptx(axes: int, word_bytes: int) -> str:
    """Return a kernel that takes a count and two addresses, then a length and two strides per axis, fastest first."""
    names = ["count", "target", "source"]
    for axis in range(axes):
        names += [f"length{axis}", f"target_step{axis}", f"source_step{axis}"]
    parameters = ", ".join(f".param .u64 in_{name}" for name in names)
    loads = "".join(f".reg .u64 %{name}; ld.param.u64 %{name}, [in_{name}];\n" for name in names)
    steps = "".join(
        f"""
        div.u64 %outer, %rest, %length{axis};
        mul.lo.u64 %place, %outer, %length{axis};
        sub.u64 %place, %rest, %place;
        mad.lo.u64 %to, %place, %target_step{axis}, %to;
        mad.lo.u64 %from, %place, %source_step{axis}, %from;
        mov.u64 %rest, %outer;"""
        for axis in range(axes - 1)
    )
    return f"""
    .version 7.0
    .target sm_50
    .address_size 64
    .visible .entry strided_copy({parameters}) {{
        .reg .u32 %thread, %threads, %block, %blocks;
        .reg .u64 %index, %stride, %rest, %outer, %place, %to, %from, %word;
        .reg .pred %finished;
        {loads}
        mov.u32 %thread, %tid.x;
        mov.u32 %threads, %ntid.x;
        mov.u32 %block, %ctaid.x;
        mov.u32 %blocks, %nctaid.x;
        mad.lo.u32 %thread, %block, %threads, %thread;
        cvt.u64.u32 %index, %thread;
        mul.wide.u32 %stride, %blocks, %threads;
    NEXT:
        setp.ge.u64 %finished, %index, %count;
        @%finished bra DONE;
        mov.u64 %rest, %index;
        mov.u64 %to, %target;
        mov.u64 %from, %source;{steps}
        mad.lo.u64 %to, %rest, %target_step{axes - 1}, %to;
        mad.lo.u64 %from, %rest, %source_step{axes - 1}, %from;
        ld.u{8 * word_bytes} %word, [%from];
        st.u{8 * word_bytes} [%to], %word;
        add.u64 %index, %index, %stride;
        bra NEXT;
    DONE:
        ret;
    }}
    """


def _kernel(context: Context, axes: int, word_bytes: int) -> int:
    key = (axes, word_bytes)
    if key not in context._copy_kernels:
        module = call(driver.cuModuleLoadData, copy_kernel_ptx(*key).encode() + b"\0")
        context._copy_kernels[key] = int(call(driver.cuModuleGetFunction, module, b"strided_copy"))
    return context._copy_kernels[key]


def copy_strided(target: Layout, source: Layout, queue: Queue) -> None:
    """Queue a copy between layouts of one shape and item size, which the queue's context can both address."""
    item = target.dtype.itemsize
    word = math.gcd(_WIDEST_WORD, item, target.address, source.address, *target.strides, *source.strides)
    # Neighbouring threads write neighbouring words.
    order = sorted(range(len(target.shape)), key=lambda axis: -abs(target.strides[axis]))
    target, source = target.transpose(order), source.transpose(order)
    axes = merge_axes((*target.shape, item // word), (*target.strides, word), (*source.strides, word))
    axes = axes or [(1, (word, word))]

    count = target.nbytes // word
    numbers = [count, target.address, source.address]
    for length, steps in reversed(axes):
        numbers += [length, *steps]
    values = (ctypes.c_int64 * len(numbers))(*numbers)
    first = ctypes.addressof(values)
    pointers = (ctypes.c_void_p * len(numbers))(*range(first, first + ctypes.sizeof(values), 8))
    blocks = min(-(-count // _BLOCK), _MOST_BLOCKS)
    with queue.context._current():
        kernel = _kernel(queue.context, len(axes), word)
        call(driver.cuLaunchKernel, kernel, blocks, 1, 1, _BLOCK, 1, 1, 0, queue.handle, ctypes.addressof(pointers), 0)
