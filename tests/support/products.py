"""Runs one matrix instruction on given registers, and lays matrices out as the PTX manual says."""

import numpy as np

from support import hopper
from support.device import capability
from support.ptx_forms import decode

STORAGE = {"f16": "f2", "f32": "f4", "tf32": "f4", "f64": "f8", "s8": "i1", "u8": "u1", "s32": "i4"}
SHARED_BYTES = 32768


def encode(values, type_):
    """Return numbers in a format. One of 8 bits or fewer must hold them exactly."""
    if type_ == "bf16":
        return (values.astype("f4").view("u4") >> 16).astype("u2")
    if type_ in STORAGE:
        return values.astype(STORAGE[type_])
    codes = {decode(bits, type_): bits for bits in reversed(range(1 << 1 + int(type_[1]) + int(type_[3])))}
    return np.vectorize(codes.get)(values).astype("u1")


def fragments(matrix, run=None):
    """Deal out A, C, or B transposed: a row for each thread. Each warp has 16 rows, or the 8 of B.

    A thread with ``group, member = divmod(lane, 4)`` has `run` neighbours in row `group`, then the same in row
    ``group + 8``, and so on along the rows. The run is one register, except in C, where it is two elements.
    """
    run = run or max(1, 4 // matrix.itemsize)
    halves = min(2, len(matrix) // 8)
    split = matrix.reshape(-1, halves, 8, matrix.shape[1] // (4 * run), 4, run)
    return split.transpose(0, 2, 4, 3, 1, 5).reshape(32 * len(split), -1)


def execute(statements, result_like, shared=None, **registers):
    """Run statements, in which ``{a}`` stands for the registers that each thread has in row ``a[thread]``.

    Return ``{d}`` in the shape and type of `result_like`. The address of `shared` is in ``base``.
    """
    hopper.require_capability(90)
    arrays = {"d": result_like} | {name: np.ascontiguousarray(rows) for name, rows in registers.items()}
    lines, vectors = [], {}
    for name, rows in arrays.items():
        size = max(4, rows.itemsize)
        names = [f"{name}{index}" for index in range(rows[0].nbytes // size)]
        vectors[name] = f"{{{', '.join(names)}}}"
        lines.append(f".reg .b{8 * size} {name}<{len(names)}>; ld.param.u64 at, [{name}_in];")
        lines.append(f"mad.wide.u32 at, thread, {rows[0].nbytes}, at; {'mov.b64 out, at;' * (name == 'd')}")
        lines += (f"ld.global.b{8 * size} {each}, [at+{size * index}];" for index, each in enumerate(names))
        if name == "d":
            stores = "".join(f"st.global.b{8 * size} [out+{size * index}], {each};" for index, each in enumerate(names))
    text = f""".version 8.8\n.target sm_{capability()}a\n.address_size 64
    .entry kernel({"".join(f".param .u64 {name}_in, " for name in arrays)} .param .u64 memory) {{
        .reg .b64 at, out, whole; .reg .b32 thread, base, cell, word; .reg .pred more;
        .shared .align 1024 .b8 cells[{SHARED_BYTES}];
        mov.u32 thread, %tid.x; mov.u32 base, cells; ld.param.u64 whole, [memory]; shl.b32 cell, thread, 2;
        {{ .reg .b32 to; fill:
            mad.wide.u32 at, cell, 1, whole; ld.global.b32 word, [at]; add.u32 to, base, cell; st.shared.b32 [to], word;
            add.u32 cell, cell, {4 * len(result_like)}; setp.lt.u32 more, cell, {SHARED_BYTES}; @more bra fill; }}
        fence.proxy.async; bar.sync 0;
        {"".join(lines)} {statements.format(**vectors)} {stores} ret;
    }}"""
    memory = np.zeros(SHARED_BYTES, "u1") if shared is None else shared
    return hopper.run(hopper.load(text), 1, len(result_like), *arrays.values(), memory)[0]


def place_in_shared(memory, matrix, start, swizzle, transposed):
    """Store A, or B transposed, in one of the manual's canonical layouts, and return its descriptor.

    A layout is a shape with strides for the rows, and the same for k. They count elements; the first is fastest.
    """
    t, width = 16 // matrix.itemsize, max(swizzle // 16, 1)
    (rows, k), lbo, sbo = matrix.shape, 2048 // matrix.itemsize, 1024 // matrix.itemsize
    if not transposed:
        sbo, lbo = (sbo, lbo) if swizzle else (sbo // 2, sbo // 8)
        layout = ((8, rows), (width * t, sbo)), ((t, k), (1, t if swizzle else lbo))
    elif swizzle:
        layout = ((t, width, rows), (1, t, 2 * lbo)), ((8, k), (width * t, sbo))
        lbo *= 2
    else:
        lbo //= 16
        layout = ((t, 1, rows), (1, t, sbo)), ((8, k), (t, lbo))
    down, across = (
        np.dot(strides, np.unravel_index(np.arange(count), shape, order="F"))
        for count, (shape, strides) in zip(matrix.shape, layout, strict=True)
    )
    address = start + (down[:, None] + across) * matrix.itemsize
    address ^= (address >> 7 & width - 1) << 4
    memory.view(matrix.dtype)[address // matrix.itemsize] = matrix
    mode = {0: 0, 128: 1, 64: 2, 32: 3}[swizzle]
    return start >> 4 | lbo * matrix.itemsize >> 4 << 16 | sbo * matrix.itemsize >> 4 << 32 | mode << 62


def wgmma(form, operands, addend, memory, descriptors, **registers):
    """Return D. In `operands`, ``left`` and ``right`` are the descriptors."""
    statements = f""".reg .b64 left, right, origin; cvt.u64.u32 origin, base; shr.u64 origin, origin, 4;
        add.u64 left, origin, {descriptors[0]}; add.u64 right, origin, {descriptors[1]};
        wgmma.fence.sync.aligned; wgmma.mma_async.{form} {{d}}, {operands};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"""
    return execute(statements, addend, memory, **registers)


def sparse_factor(generator, rows, k, type_):
    """Return a matrix with half its elements zero, the stored half, and four bits for each group of a row."""
    group = 2 if type_ == "tf32" else 4
    kept = np.sort(generator.random((rows, k // group, group)).argsort()[..., : group // 2])
    stored, dense = generator.integers(1, 5, kept.shape), np.zeros((rows, k // group, group), int)
    np.put_along_axis(dense, kept, stored, 2)
    nibbles = np.where(kept[..., 0], 0b1110, 0b0100) if type_ == "tf32" else kept[..., 0] | kept[..., 1] << 2
    return dense.reshape(rows, k), stored.reshape(rows, -1), nibbles


def metadata(nibbles, narrow, selector):
    """Give the nibbles to the selected threads of each quad. A thread has one row of a narrow type, or else two."""
    split = nibbles.reshape(-1, 2, 8, nibbles.shape[1] // (8 if narrow else 4), 8 if narrow else 4)
    words = split.transpose(0, 2, 3, 1, 4).reshape(8 * len(split), -1, 8) @ 16 ** np.arange(8)
    quads = np.full((len(words), 4), 0x44444444, "u4")
    quads[:, selector * words.shape[1] :][:, : words.shape[1]] = words
    return quads.reshape(-1, 1)
