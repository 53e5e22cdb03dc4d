"""Finds addresses that step evenly from thread to thread, as ``x[blockIdx.x * blockDim.x + threadIdx.x]`` does.

If the first and last thread's addresses pass a check, and lie exactly the expected distance apart, all between them
pass too. The distance shows that a 32-bit index did not wrap on the way, provided that it is widened only once.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..lowering.ir import Op, Routine

_MAX_STEP = 1 << 20  # over 1,024 threads, a 32-bit index then wraps at most once
_MAX_OPS = 16


class Stride(NamedTuple):
    """A register's step per thread of a one-dimensional block, and the statements that compute it, in order."""

    step: int
    widenings: int
    ops: tuple[Op, ...]


def find_strides(routine: Routine, unset: int) -> dict[int, Stride]:
    """Return the stride of each register that has one. Those in the mask `unset` may hold anything."""
    ops = [op for block in routine.blocks for op in block.ops]
    definitions = Counter(register for op in ops for register in op.writes)
    uniform = routine.hoisted
    strides: dict[int, Stride] = {}
    for op in ops:
        if op.linear is None or any(definitions[register] != 1 or unset >> register & 1 for register in op.writes):
            continue
        terms = [(factor, register) for factor, register in op.linear.terms if register not in uniform]
        if not op.linear.factors <= uniform or any(register not in strides for _, register in terms):
            continue
        inputs = [strides[register] for _, register in terms]
        stride = Stride(
            op.linear.step + sum(factor * strides[register].step for factor, register in terms),
            sum(item.widenings for item in inputs) + op.linear.widens,
            (*dict.fromkeys(earlier for item in inputs for earlier in item.ops), op),
        )
        if abs(stride.step) <= _MAX_STEP and stride.widenings <= 1 and len(stride.ops) <= _MAX_OPS:
            strides |= dict.fromkeys(op.writes, stride)
    return strides
