"""Loads, stores, atomics, fences and conversions of addresses.

A generic address is the host's own. A shared or local address is an offset into the block's or the thread's memory.
"""

from __future__ import annotations

from ...frontend.syntax import TYPE_BITS, Address, Declaration, Element, Operand
from ..builder import C_TYPES, Builder
from ..ir import Ordering, flags_of
from .floating import elements, narrow, pack, scalar_of, widen
from .registry import BITS, FLOATS, INTEGERS, translates

_STORED = ("b8", "u8", "s8", *BITS, *INTEGERS, "f32", "f64", "b128")
_HINTS = {
    *("ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "weak", "mmio", "L2::64B", "L2::128B", "L2::256B"),
    *(f"L{level}::evict_{kind}" for level in (1, 2) for kind in ("normal", "unchanged", "first", "last")),
    "L1::no_allocate",
}
_RESTRICTIONS = ("sync_restrict::shared::cta", "sync_restrict::shared::cluster")
_UPDATES = {
    "add": "old + x",
    "and": "old & x",
    "or": "old | x",
    "xor": "old ^ x",
    "min": "old < x ? old : x",
    "max": "old > x ? old : x",
    "inc": "old >= x ? 0 : old + 1",
    "dec": "old == 0 || old > x ? x : old - 1",
    "exch": "x",
    "cas": "old == x ? y : old",
}


def checked_pointer(
    b: Builder, operand: Operand, space: str, size: int | str, alignment: int, writes: bool = False
) -> str:
    """Return a C pointer to memory that the run-time library checks, for what `Builder.access` cannot describe."""
    address = b.effective_address(operand, space)
    return f"tenon_access(b, t, SITE, {address}, {size}, {alignment}, {flags_of(space, writes)})"


def hinted_operands(b: Builder, *counts: int) -> list[Operand]:
    """Consume the hints for caches, which change nothing here, and return the other operands."""
    while b.option(_HINTS):
        pass
    if b.flag("L2::cache_hint"):
        return b.operands(*(count + 1 for count in counts))[:-1]
    return b.operands(*counts)


def _point_at(b: Builder, operand: Operand, space: str, size: int, writes: bool, ordering: Ordering | None) -> None:
    """Make ``p`` point at the memory of a load or store."""
    if space == "const" and writes:
        raise b.error("constant memory cannot be written")
    name = operand.base.text if isinstance(operand, Address) and operand.base else ""
    named = b.instruction.scope.find(operand.array if isinstance(operand, Element) else name)
    if space == "param" and isinstance(named, Declaration) and named.space == "param":
        of_kernel = named in b.kernel_parameters
        if of_kernel and writes:
            raise b.error("a kernel's parameters cannot be written")
        if isinstance(operand, Address) and 0 <= operand.offset <= named.size - size:
            b.op.uniform = of_kernel
            if of_kernel:
                b.emit(f"const char *p = parameters + {b.kernel_parameters[named] + operand.offset};")
            else:
                b.emit(f"char *p = local + base + {b.frame_offset(named) + operand.offset};")
            return
        space = "param" if of_kernel else "local"
    elif space == "param" and not b.routine.function.is_kernel:
        space = "local"
    b.access(operand, space, size, writes, ordering)


def _load(type_: str, index: int, strong: bool) -> str:
    return f"({C_TYPES[type_]}){_place(type_, index, strong)}" if type_ == "b128" else _place(type_, index, strong)


def _store(type_: str, index: int, strong: bool, value: str) -> str:
    return f"{_place(type_, index, strong)} = {'(Untorn128)' * (type_ == 'b128' and strong)}{value};"


def _place(type_: str, index: int, strong: bool) -> str:
    # Parameters are checked only for their bounds, so a weak access may not assume that 128 bits are aligned.
    c_type = C_TYPES[type_] if type_ != "b128" else "Untorn128" if strong else "Unaligned128"
    return f"(({'volatile ' * strong}{c_type} *)p)[{index}]"


@translates("ld ldu st")
def _load_or_store(b: Builder, opcode: str) -> None:
    count = b.element_count(8)
    type_, space, stores = b.choice(_STORED), b.space(), opcode == "st"
    ordering = b.ordering(b.option(("volatile",)) or ("relaxed" if "cv" in b.modifiers else "weak"), "sys")
    order, strong = ordering.order, ordering.order != "weak"
    address, value = hinted_operands(b, 2)[:: 1 if stores else -1]
    size = count * TYPE_BITS[type_] // 8
    if size > 32:
        raise b.error("the vector is wider than 256 bits")
    # Code from before independent thread scheduling relies on a warp making its volatile stores in step.
    in_step = stores and order == "volatile" and space in ("shared", "generic")
    if in_step:
        b.wait("WAIT_STEP")
    _point_at(b, address, space, size, stores, ordering if strong else None)
    b.op.polls = strong and not stores and space != "local"
    b.emit("__atomic_thread_fence(__ATOMIC_RELEASE);" * (order == "release"))
    for index, item in enumerate(b.vector(value, count)):
        if stores:
            b.emit(_store(type_, index, strong, b.read(item, type_, wider=True)))
        else:
            b.write(item, type_, _load(type_, index, strong), wider=True)
    if b.op.access and count > 1 and not stores:
        b.op.access.lanes = [b.register_of(item) for item in b.vector(value, count)]
    b.emit("__atomic_thread_fence(__ATOMIC_ACQUIRE);" * (order == "acquire"))
    if in_step:
        b.wait("WAIT_STEP")


def _float_update(b: Builder, operation: str, type_: str, space: str) -> str:
    """Return the new bits of a floating-point atomic, from the bits ``old`` and ``x``."""
    if operation not in ("add", "min", "max"):
        raise b.error(f"there is no atomic {operation} of .{type_}")
    template = "{} + {}" if operation == "add" else f"__builtin_f{operation}({{}}, {{}})"
    if type_ in ("f32", "f64"):
        plain = f"{type_}_bits({template.format(f'as_{type_}(old)', f'as_{type_}(x)')})"
        flushed = f"f32_bits(ftz_f32({template.format('ftz_f32(as_f32(old))', 'ftz_f32(as_f32(x))')}))"
        if type_ == "f64" or space in ("shared", "cluster"):  # only global memory flushes subnormal numbers
            return plain
        return flushed if space == "global" else f"tenon_is_cluster_shared(b, (u64)p) ? {plain} : {flushed}"
    b.flag("noftz")
    scalar = scalar_of(type_)
    template = "tenon_fma_odd({}, 1, {})" if operation == "add" else template
    pairs = zip(elements("old", type_), elements("x", type_), strict=True)
    return pack([narrow(template.format(widen(old, scalar), widen(x, scalar)), scalar) for old, x in pairs], type_)


@translates("atom red")
def _atomic(b: Builder, opcode: str) -> None:
    ordering, count = b.ordering("relaxed", "gpu"), b.element_count(8)
    space, operation = b.space(("global", "shared", "cluster")), b.choice(_UPDATES)
    type_ = b.choice((*BITS, *INTEGERS, *FLOATS, *["b128"] * (operation in ("exch", "cas"))))
    returns = opcode == "atom"
    operands = hinted_operands(b, 2 + returns + (operation == "cas"))
    address, *inputs = operands[returns:]
    bits = TYPE_BITS[type_]
    word = f"b{bits}" if type_ in FLOATS else type_
    c_type = C_TYPES[word]
    update = _float_update(b, operation, type_, space) if type_ in FLOATS else _UPDATES[operation]
    b.access(address, space, count * bits // 8, True, ordering, "atomic")
    b.op.polls = returns
    for index, values in enumerate(zip(*(b.vector(item, count) for item in inputs), strict=True)):
        names = ", ".join(f"{name} = {b.read(value, word)}" for name, value in zip("xy", values, strict=False))
        b.emit(f"{c_type} old{index}; {{{c_type} *place = ({c_type} *)p + {index}, old, {names};")
        if space in ("shared", "cluster"):  # only one host thread runs a cluster
            b.emit(f"old = *place; *place = {update};")
        elif bits == 128:  # the __atomic functions of this width would need libatomic
            b.emit("do old = (u128)*(volatile Untorn128 *)place; ")
            b.emit(f"while (!__sync_bool_compare_and_swap(place, old, {update}));")
        elif type_ not in FLOATS and operation in ("add", "and", "or", "xor"):
            b.emit(f"old = __atomic_fetch_{operation}(place, x, __ATOMIC_SEQ_CST);")
        else:
            b.emit("old = __atomic_load_n(place, __ATOMIC_RELAXED);")
            b.emit(
                f"while (!__atomic_compare_exchange_n(place, &old, {update}, 1, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));"
            )
        b.emit(f"old{index} = old;}}")
    for index, item in enumerate(b.vector(operands[0], count) if returns else ()):
        b.write(item, word, f"old{index}")


@translates("membar fence")
def _fence(b: Builder, opcode: str) -> None:
    b.operands(0)
    b.option(("mbarrier_init", *_RESTRICTIONS))
    b.flag("gl")
    b.op.fence = b.ordering("sc" if opcode == "membar" else "acq_rel", "gpu")
    b.op.polls = True  # older code spins on a plain load beside a fence
    b.emit(f"__atomic_{'signal' if b.op.fence.scope in ('cta', 'cluster') else 'thread'}_fence(__ATOMIC_SEQ_CST);")


@translates("membar.proxy fence.proxy")
def _proxy_fence(b: Builder, opcode: str) -> None:
    """Every way to memory is the same one here, so only the async check heeds it."""
    proxy = b.choice(("async", "alias", "async::generic", "tensormap::generic"))
    if b.space(("global", "shared", "cluster")) != "global" and proxy.startswith("async"):
        b.op.async_fence = "proxy"
    b.option(_RESTRICTIONS)
    names_map = b.ordering("acq_rel", "gpu").order == "acquire" and proxy == "tensormap::generic"
    b.operands(2 * names_map)


@translates("cvta", uniform=True)
def _convert_address(b: Builder, opcode: str) -> None:
    from_generic, space, type_ = b.flag("to"), b.space(), b.choice(("u64",))
    if space == "generic":
        raise b.error("a state space is needed")
    if space == "param" and not b.routine.function.is_kernel:
        space = "local"
    (address,) = b.sources(type_)
    if not from_generic:
        address = b.generic(space, address)
    elif space in ("shared", "cluster", "local"):
        b.op.uniform &= space != "local"
        address = f"{address} - (u64){'local' if space == 'local' else 'shared'}"
    b.result(type_, address)


@translates("isspacep")
def _test_space(b: Builder, opcode: str) -> None:
    space = b.space()
    (address,) = b.sources("u64")
    inside = {
        "shared": f"({address} - (u64)shared < (u64)shared_bytes)",
        "cluster": f"tenon_is_cluster_shared(b, {address})",
        "local": f"({address} - (u64)local < b->local_stride)",
        "param": f"({address} - (u64)parameters < b->parameter_bytes)",
        "const": f"tenon_is_constant(b, {address})",
    }
    if space == "generic":
        raise b.error("a state space is needed")
    b.result("pred", inside.get(space) or f"!({inside['cluster']} || {inside['local']} || {inside['const']})")


@translates("prefetch prefetchu applypriority")
def _prefetch(b: Builder, opcode: str) -> None:
    space = b.space(("global", "local", "const", "param"))
    b.choice(("L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"))
    b.address(b.operands(2 if opcode == "applypriority" else 1)[0], space)


@translates("st.bulk")
def _clear(b: Builder, opcode: str) -> None:
    b.flag("weak")
    space = b.space(("shared",))
    address, size, value = b.operands(3)
    if value != 0:
        raise b.error("the value must be 0")
    b.emit(f"u32 length = {b.read(size, 'u32', wider=True)};")
    b.emit(f"if (length) __builtin_memset({checked_pointer(b, address, space, 'length', 8, writes=True)}, 0, length);")


@translates("discard")
def _discard(b: Builder, opcode: str) -> None:
    """What is discarded is undefined, so it looks like fresh memory."""
    b.choice(("L2",))
    address, size = b.operands(2)
    if size != 128:
        raise b.error("the size must be 128")
    line = checked_pointer(b, address, b.space(("global",)), 128, 128, writes=True)
    b.emit(f"__builtin_memset({line}, FRESH_BYTE, 128);")


@translates("createpolicy")
def _create_policy(b: Builder, opcode: str) -> None:
    b.choice(("fractional", "range", "cvt"))
    b.option(("global", "L2"))
    hinted_operands(b, 1, 2, 4)
    b.result(b.choice(("b64",)), "0")
