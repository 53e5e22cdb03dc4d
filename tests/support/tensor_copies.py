"""Loads one box of a tensor, and shows what that leaves in shared memory."""

import numpy as np

from support.hopper import build, run

BYTES = 4096


def numbered(shape, dtype):
    return np.arange(1, np.prod(shape) + 1).astype(dtype).reshape(shape)


def load_box(tensor, start, size, offsets=(), mode="tile"):
    """Return the bytes of shared memory, which were 0xFF, after a copy of `size` of them."""
    coordinates = ", ".join(f"%{3 + index}" for index in range(len(start)))
    extra = f", {{{', '.join(map(str, offsets[::-1]))}}}" if offsets else ""
    function = build(f"""KERNEL(MAP map, const int *at, unsigned size, char *out) {{
        __shared__ alignas(1024) char cells[{BYTES}];
        __shared__ Barrier barrier;
        for (int i = threadIdx.x; i < {BYTES}; i += 32) cells[i] = -1;
        barrier.expect(size);
        if (!threadIdx.x)
            PTX("cp.async.bulk.tensor.{tensor.array.ndim}d.shared::cta.global.{"im2col" if offsets else mode}"
                ".mbarrier::complete_tx::bytes [%0], [%1, {{{coordinates}}}], [%2]{extra};"
                :: "r"(shared(cells)), "l"(&map), "r"(shared(&barrier)),
                   {", ".join(f'"r"(at[{index}])' for index in range(len(start)))});
        barrier.wait();
        for (int i = threadIdx.x; i < {BYTES}; i += 32) out[i] = cells[i];
    }}""")
    return run(function, 1, 32, tensor, np.array(start[::-1], "i4"), np.uint32(size), np.zeros(BYTES, "u1"))[-1]
