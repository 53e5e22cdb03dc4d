"""Where wgmma, stmatrix and tensor copies put each element. The answers do not depend on what we expect them to be."""

import hashlib
from functools import partial

import numpy as np

from probe import Question
from support.hopper import Tensor, require_capability
from support.products import SHARED_BYTES, execute, wgmma
from support.tensor_copies import load_box, numbered

SWIZZLE_MODES = {0: 0, 128: 1, 64: 2, 32: 3}


def rows(matrix):
    return [" ".join(map(str, row)) for row in matrix.astype(int)]


def small_integers(count, salt):
    """The same on every machine and with every NumPy."""
    return np.frombuffer(hashlib.shake_128(salt).digest(count), "u1") % 9 - 4.0


def product(swizzle, transposed, from_registers):
    """All of shared memory holds small numbers, so each sum is exact, and differs if any factor is another."""
    require_capability(90, 90)
    memory = small_integers(SHARED_BYTES // 2, b"shared").astype("f2").view("u1")
    strides = (2048 >> 4) << 16 | (1024 >> 4) << 32 | SWIZZLE_MODES[swizzle] << 62
    descriptors, addend = (strides, 16384 >> 4 | strides), np.zeros((128, 8), "f4")
    form = "sync.aligned.m64n16k16.f32.f16.f16"
    if not from_registers:
        return rows(wgmma(form, f"left, right, 0, 1, 1, {transposed}, {transposed}", addend, memory, descriptors))
    held = small_integers(128 * 8, b"registers").astype("f2").reshape(128, 8)
    return rows(wgmma(form, f"{{a}}, right, 0, 1, 1, {transposed}", addend, memory, descriptors, a=held))


def stmatrix(transposed):
    statements = f""".reg .b32 row; mad.lo.u32 row, thread, 16, base;
        stmatrix.sync.aligned.m8n8.x4{transposed}.shared.b16 [row], {{a}}; bar.sync 0; ld.shared.v4.b32 {{d}}, [row];"""
    return rows(execute(statements, np.zeros((32, 8), "u2"), a=numbered((32, 8), "u2")))


def box(swizzle, start):
    tensor = Tensor(numbered((24, 96), "u2"), (16, (swizzle or 32) // 2), swizzle)
    size = 32 * tensor.box[1]
    return rows(load_box(tensor, start, size)[:size].view("u2").reshape(-1, 8)[:, :1].reshape(16, -1))


def im2col():
    tensor = Tensor(numbered((3, 5, 6, 8), "u2"), (24, 8), steps=(1, 2, 2, 1), corners=((-1, -1), (-1, -1)))
    return rows(load_box(tensor, (1, 1, 3, 0), 24 * 16, offsets=(1, 2)).view("u2").reshape(-1, 8)[:24, :1].T)


QUESTIONS = [
    *(
        Question(
            f"wgmma/swizzle {swizzle}{', transposed' * transposed}{', A in registers' * from_registers}",
            partial(product, swizzle, transposed, from_registers),
        )
        for swizzle in SWIZZLE_MODES
        for transposed in (0, 1)
        for from_registers in (False, True)
    ),
    *(Question(f"stmatrix.x4{transposed}", partial(stmatrix, transposed)) for transposed in ("", ".trans")),
    *(
        Question(f"tensor copy/swizzle {swizzle} at {start}", partial(box, swizzle, start))
        for swizzle in SWIZZLE_MODES
        for start in ((3, 8), (-2, 88))
    ),
    Question("tensor copy/im2col", im2col),
]
