"""Kernels in Triton, and a launcher for the PTX that it makes of them. Importing this needs Triton, but not PyTorch."""

import numpy as np
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from support import hopper
from support.device import capability


@triton.jit
def product(a, b, c, m, n, k, tile_m: tl.constexpr, tile_n: tl.constexpr, tile_k: tl.constexpr, order: tl.constexpr):
    """`order` has a 1 in bit 0 if A is stored transposed, and in bit 1 if B is."""
    i = tl.program_id(0) * tile_m + tl.arange(0, tile_m)[:, None]
    j = tl.program_id(1) * tile_n + tl.arange(0, tile_n)[None, :]
    total = tl.zeros((tile_m, tile_n), c.dtype.element_ty)
    for start in range(0, k, tile_k):
        steps = start + tl.arange(0, tile_k)
        across, down = steps[None, :], steps[:, None]
        left = tl.load(a + (across * m + i if order & 1 else i * k + across), (i < m) & (across < k), 0.0)
        right = tl.load(b + (j * k + down if order & 2 else down * n + j), (j < n) & (down < k), 0.0)
        total = tl.dot(left, right, total, out_dtype=c.dtype.element_ty)
    tl.store(c + i * n + j, total, (i < m) & (j < n))


@triton.jit
def described_product(a, b, c, k, specialised: tl.constexpr, adds: tl.constexpr):
    i, j = tl.program_id(0) * c.block_shape[0], tl.program_id(1) * c.block_shape[1]
    total = tl.zeros(c.block_shape, tl.float32)
    for start in tl.range(0, k, a.block_shape[1], warp_specialize=specialised):
        total = tl.dot(a.load([i, start]), b.load([start, j]), total)
    if adds:
        c.atomic_add([i, j], total.to(c.dtype))
    else:
        c.store([i, j], total.to(c.dtype))


@triton.jit
def scaled_product(a, a_scales, b, b_scales, c, kind: tl.constexpr, row_bytes: tl.constexpr, scales: tl.constexpr):
    """Both factors have 128 rows, each of `row_bytes` and with `scales` scales."""
    rows, inner, blocks = tl.arange(0, 128), tl.arange(0, row_bytes), tl.arange(0, scales)
    left = tl.load(a + rows[:, None] * row_bytes + inner[None, :])
    right = tl.load(b + rows[None, :] * row_bytes + inner[:, None])
    each = rows[:, None] * scales + blocks[None, :]
    total = tl.dot_scaled(left, tl.load(a_scales + each), kind, right, tl.load(b_scales + each), kind)
    tl.store(c + rows[:, None] * 128 + rows[None, :], total)


@triton.jit
def _rows(base, start, length, count: tl.constexpr, width: tl.constexpr, described: tl.constexpr):
    if described:
        return tl.make_tensor_descriptor(base, [length, width], [width, 1], [count, width]).load([start, 0])
    rows = start + tl.arange(0, count)[:, None]
    return tl.load(base + rows * width + tl.arange(0, width)[None, :], rows < length, 0.0)


@triton.jit
def attention(q, k, v, out, length, width: tl.constexpr, tile: tl.constexpr, described: tl.constexpr):
    """Causal attention, with a running maximum. Tensor descriptors, if asked for, are made on the device."""
    first = tl.program_id(0) * tile
    rows = first + tl.arange(0, tile)[:, None]
    queries = _rows(q, first, length, tile, width, described)
    peak, weight = tl.full((tile,), -1e30, tl.float32), tl.zeros((tile,), tl.float32)
    total = tl.zeros((tile, width), tl.float32)
    for start in range(0, first + tile, tile):
        scores = tl.dot(queries, _rows(k, start, length, tile, width, described).T) * width**-0.5
        scores = tl.where(start + tl.arange(0, tile)[None, :] <= rows, scores, -1e30)
        higher = tl.maximum(peak, tl.max(scores, 1))
        shares, decay = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
        values = _rows(v, start, length, tile, width, described)
        total = tl.dot(shares.to(tl.float16), values, total * decay[:, None])
        peak, weight = higher, weight * decay + tl.sum(shares, 1)
    result = (total / weight[:, None]).to(tl.float16)
    if described:
        tl.make_tensor_descriptor(out, [length, width], [width, 1], [tile, width]).store([first, 0], result)
    else:
        tl.store(out + rows * width + tl.arange(0, width)[None, :], result, rows < length)


TYPES = {"f2": "fp16", "f4": "fp32", "f8": "fp64", "i1": "i8", "u1": "u8", "i4": "i32"}


def _type_of(value, element=None):
    if isinstance(value, hopper.Tensor):
        return f"tensordesc<{TYPES[value.array.dtype.str[1:]]}{list(value.box)}>"
    return f"*{element or TYPES[value.dtype.str[1:]]}" if isinstance(value, np.ndarray) else "i32"


def _arguments(value, descriptions):
    """Return what Triton's own launcher passes for a value. Without tensor maps, a descriptor is a pointer."""
    if not isinstance(value, hopper.Tensor):
        return [value if isinstance(value, np.ndarray) else np.int32(value)]
    shape, strides = value.array.shape, [np.int64(stride // value.array.itemsize) for stride in value.array.strides]
    if description := next(descriptions, None):
        swizzle = 16 << description["swizzle"] if description["swizzle"] else 0
        start = [hopper.Tensor(value.array, tuple(description["block_size"]), swizzle)]
    else:
        start = [value.array, *map(np.int64, shape), *strides, np.uint8(0), np.uint8(0)]
    return [*start, *map(np.int32, shape), *strides]


def launch(kernel, grid, *values, elements=(), options=None, **constants):
    """Return the PTX, and the arrays as the kernel left them. `elements` names the types of the first arrays."""
    signature = {
        name: _type_of(value, elements[index] if index < len(elements) else None)
        for index, (name, value) in enumerate(zip(kernel.arg_names, values, strict=False))
    }
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, value in enumerate(values)
        if isinstance(value, np.ndarray) or (isinstance(value, int) and value % 16 == 0)
    }
    source = triton.compiler.ASTSource(kernel, signature | dict.fromkeys(constants, "constexpr"), constants, aligned)
    compiled = triton.compile(
        source, GPUTarget("cuda", capability(), 32), {"enable_fp_fusion": True, **(options or {})}
    )
    facts, text = compiled.metadata, compiled.asm["ptx"]
    descriptions = iter(facts.tensordesc_meta or ())
    arguments = [argument for value in values for argument in _arguments(value, descriptions)]
    grid = (grid[0] * facts.num_ctas, *grid[1:])
    scratch = np.zeros(np.prod(grid) * facts.global_scratch_size + 1, np.uint8)
    settings = {"shared": facts.shared, "cluster": facts.num_ctas if facts.num_ctas > 1 else None}
    arrays = hopper.run(hopper.load(text, facts.name), grid, 32 * facts.num_warps, *arguments, scratch, 0, **settings)
    return text, arrays[:-1]
