"""Logic, shifts, bit fields and moves."""

from __future__ import annotations

from ...frontend.syntax import TYPE_BITS
from ..builder import Builder
from .registry import BITS, INTEGERS, translates

_WIDE_BITS = ("b32", "b64")
_WIDE_INTEGERS = ("u32", "u64", "s32", "s64")
# The selectors that each mode of prmt stands for, by the low two bits of its third operand.
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


@translates("mov", uniform=True)
def _move(b: Builder, opcode: str) -> None:
    count = b.element_count(4)
    type_ = b.choice((*BITS, *INTEGERS, "pred", "f32", "f64", "b128"))
    target, source = b.operands(2)
    if count > 1:
        for index, item in enumerate(b.vector(source, count)):
            b.emit(f"__auto_type v{index} = {b.read(item, type_)};")
        for index, item in enumerate(b.vector(target, count)):
            b.write(item, type_, f"v{index}")
        return
    unpacked, packed = b.vector_length(target), b.vector_length(source)
    parts, whole = max(unpacked, packed), TYPE_BITS[type_]
    if parts == 1:
        (source,) = b.vector(source, 1)
        b.write(b.vector(target, 1)[0], type_, b.read(source, type_))
        return
    if parts not in (2, 4) or type_[0] != "b" or whole // parts < 8:
        raise b.error("only two or four parts of a bit type can be packed")
    bits = whole // parts
    if packed > 1:
        values = (b.read(item, f"b{bits}") for item in b.vector(source, parts))
        b.result(type_, " | ".join(f"(u{whole}){value} << {bits * i}" for i, value in enumerate(values)))
    else:
        b.emit(f"u{whole} whole = {b.read(source, type_)};")
        for index, item in enumerate(b.vector(target, parts)):
            b.write(item, f"b{bits}", f"whole >> {bits * index}")


@translates("and or xor", uniform=True)
def _logic(b: Builder, opcode: str) -> None:
    type_ = b.choice((*BITS, "pred"))
    sources = b.sources(type_, type_)
    if type_ == "pred" and opcode != "xor":
        for decider, source in enumerate(sources, 1):
            b.mask(3 - decider, "!" * (opcode == "and") + source, decider)
    b.result(type_, {"and": " & ", "or": " | ", "xor": " ^ "}[opcode].join(sources))


@translates("not cnot", uniform=True)
def _invert(b: Builder, opcode: str) -> None:
    type_ = b.choice((*BITS, "pred"))
    b.result(type_, ("!" if opcode == "cnot" or type_ == "pred" else "~") + b.sources(type_)[0])


@translates("lop3")
def _truth_table(b: Builder, opcode: str) -> None:
    combine = b.option(("and", "or"))
    sources = b.sources(b.choice(("b32",)), "b32", "b32", "b32", *["pred"] * bool(combine))
    inputs = sources[:3]
    table = b.instruction.operands[4]
    if not isinstance(table, int):
        raise b.error("the truth table must be a constant")
    rows = (row for row in range(8) if table >> row & 1)
    terms = (" & ".join("~" * (~row >> 2 - i & 1) + x for i, x in enumerate(inputs)) for row in rows)
    value, test = b.pair(b.instruction.operands[0])
    b.emit(f"u32 value = {' | '.join(f'({term})' for term in terms) or 0};")
    b.write(value, "b32", "value")
    b.write(test, "pred", f"value {'&&' if combine == 'and' else '||'} {sources[-1]}")


@translates("shl shr", uniform=True)
def _shift(b: Builder, opcode: str) -> None:
    type_ = b.choice(BITS if opcode == "shl" else BITS + INTEGERS)
    x, count = b.sources(type_, "u32")
    last = TYPE_BITS[type_] - 1
    beyond = f"{x} >> {last}" if type_[0] == "s" else "0"
    b.result(type_, f"{count} > {last} ? {beyond} : {x} {'<<' if opcode == 'shl' else '>>'} ({count} & {last})")


def _limited(value: str, mode: str) -> str:
    return f"({value} & 31)" if mode == "wrap" else f"({value} > 32 ? 32 : {value})"


def shift_count(b: Builder, value: str) -> str:
    """Return a number of bits, limited as .clamp or .wrap asks."""
    return _limited(value, b.choice(("clamp", "wrap")))


@translates("shf")
def _funnel_shift(b: Builder, opcode: str) -> None:
    low, high, count = b.sources(b.choice(("b32",)), "b32", "u32")
    both, count = f"((u64){high} << 32 | {low})", shift_count(b, count)
    b.result("b32", f"{both} << {count} >> 32" if b.choice(("l", "r")) == "l" else f"{both} >> {count}")


@translates("popc clz brev")
def _count(b: Builder, opcode: str) -> None:
    type_ = b.choice(_WIDE_BITS)
    (x,), unused = b.sources(type_), 64 - TYPE_BITS[type_]
    if opcode == "brev":
        b.result(type_, f"tenon_brev({x}) >> {unused}")
    else:
        b.result(
            "u32", f"__builtin_popcountll({x})" if opcode == "popc" else f"({x} ? __builtin_clzll({x}) : 64) - {unused}"
        )


@translates("bfind")
def _find_bit(b: Builder, opcode: str) -> None:
    type_ = b.choice(_WIDE_INTEGERS)
    (x,), bits = b.sources(type_), TYPE_BITS[type_]
    b.emit(f"u64 x = {x} < 0 ? ~{x} : {x};")
    b.result(
        "u32", "!x ? -1 : " + (f"__builtin_clzll(x) - {64 - bits}" if b.flag("shiftamt") else "63 - __builtin_clzll(x)")
    )


@translates("fns")
def _find_nth_bit(b: Builder, opcode: str) -> None:
    b.result("b32", f"tenon_fns({', '.join(b.sources(b.choice(('b32',)), 'u32', 's32'))})")


@translates("bfe")
def _extract(b: Builder, opcode: str) -> None:
    type_ = b.choice(_WIDE_INTEGERS)
    b.result(
        type_, f"tenon_bfe({', '.join(b.sources(type_, 'u32', 'u32'))}, {TYPE_BITS[type_]}, {int(type_[0] == 's')})"
    )


@translates("bfi")
def _insert(b: Builder, opcode: str) -> None:
    type_ = b.choice(_WIDE_BITS)
    b.result(type_, f"tenon_bfi({', '.join(b.sources(type_, type_, 'u32', 'u32'))}, {TYPE_BITS[type_]})")


@translates("bmsk")
def _mask(b: Builder, opcode: str) -> None:
    start, length = b.sources(b.choice(("b32",)), "b32")
    mode = b.choice(("clamp", "wrap"))
    b.result("b32", f"((1ull << {_limited(length, mode)}) - 1) << {_limited(start, mode)}")


@translates("szext")
def _extend(b: Builder, opcode: str) -> None:
    type_ = b.choice(("u32", "s32"))
    x, length = b.sources(type_, "u32")
    b.emit(f"u32 length = {shift_count(b, length)};")
    b.result(type_, f"length ? {x} << (32 - length) >> (32 - length) : 0")


@translates("prmt")
def _permute(b: Builder, opcode: str) -> None:
    x, y, selectors = b.sources(b.choice(("b32",)), "b32", "b32")
    if mode := b.option(_PERMUTATIONS):
        table = sum(entry << 16 * index for index, entry in enumerate(_PERMUTATIONS[mode]))
        selectors = f"{table}ull >> 16 * ({selectors} & 3)"
    b.result("b32", f"tenon_prmt({x}, {y}, {selectors})")
