"""Matrix products, by a warp or a warpgroup. native/matrix.c holds the layouts and the arithmetic."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import asdict, dataclass

from ...frontend.syntax import Group, Operand
from ..builder import Builder
from .asynchronous import group_operation
from .registry import translates
from .sync import meet_warp

BITS = {"f16": 16, "bf16": 16, "tf32": 32, "f32": 32, "f64": 64, "s32": 32}
BITS |= {"s8": 8, "u8": 8, "e4m3": 8, "e5m2": 8, "e3m2": 8, "e2m3": 8, "e2m1": 8, "s4": 4, "u4": 4, "b1": 1}
SUMS = ("f16", "f32", "f64", "s32")
WMMA_SHAPES = ("m16n16k16", "m8n32k16", "m32n8k16", "m16n16k8", "m8n8k4", "m8n8k32", "m8n8k128")
_MMA_SHAPES = (*(f"m16n8k{k}" for k in (4, 8, 16, 32, 64, 128, 256)), *(f"m8n8k{k}" for k in (4, 16, 32, 128)))
_WGMMA_SHAPES = frozenset(f"m64n{n}k{k}" for n in range(8, 257, 8) for k in (8, 16, 32, 64, 256))
# By kind: the width of an element, and how many scales a row has unless the instruction says.
_KINDS = {"kind::f8f6f4": (8, 0), "kind::mxf8f6f4": (8, 1), "kind::mxf4": (4, 2), "kind::mxf4nvf4": (4, 2)}
_OWN = "b->fragments[t]"
_CAPACITY = {"a": 16, "b": 8, "c": 128}  # the words of Fragments in kernel.h


@dataclass
class _Product:
    """Product in kernel.h."""

    m: int
    n: int
    k: int
    a: str = "f16"
    b: str = "f16"
    c: str = "f32"
    d: str = "f32"
    bits: int = 16
    layout: str = "mma"
    saturate: bool = False
    differs: bool = False
    negate: bool = False
    a_transposed: bool = False
    b_transposed: bool = False
    a_in_memory: bool = False
    sparse: bool = False
    selector: int = 0
    scale_format: str = "ue8m0"
    scale_count: int = 0

    def read_factor_types(self, b: Builder) -> None:
        self.a, self.b = b.choice(BITS), b.choice(BITS)
        self.bits = BITS[self.a]
        self.differs = self.a == "b1" and b.flag("popc") and b.choice(("and", "xor")) == "xor"
        if BITS[self.b] != self.bits:
            raise b.error(f".{self.a} cannot be multiplied by .{self.b}")

    def initialiser(self) -> str:
        def constant(name: str, value: str | int) -> str:
            prefix = "LAYOUT" if name == "layout" else "FORMAT"
            return f"{prefix}_{value.upper()}" if isinstance(value, str) else f"{value:d}"

        return ", ".join(f".{name} = {constant(name, value)}" for name, value in asdict(self).items() if value)


def read_shape(b: Builder, shapes: Collection[str]) -> tuple[int, int, int]:
    """Consume a shape, with the modifiers that always go with it."""
    b.choice(("sync",))
    b.flag("aligned")
    shape = b.option(shapes)
    if shape is None:
        raise b.unsupported("shape")
    m, n, k = map(int, re.findall(r"\d+", shape))
    return m, n, k


def registers_of(b: Builder, operand: Operand, bits: int, type_: str, capacity: int) -> tuple[list[Operand], str]:
    """Return the registers of a lane's share of the `bits` that a warp holds, and their type."""
    words, remainder = divmod(bits, 32 * 32)
    if remainder or not 0 < words <= capacity or (type_ == "f64" and words % 2):
        raise b.unsupported(f"shape for .{type_}")
    return (b.vector(operand, words // 2), "b64") if type_ == "f64" else (b.vector(operand, words), "b32")


def put(b: Builder, array: str, registers: list[Operand], type_: str) -> None:
    """Copy registers to an array of words."""
    for index, register in enumerate(registers):
        b.emit(f"((u{type_[1:]} *){array})[{index}] = {b.read(register, type_)};")


def get(b: Builder, array: str, registers: list[Operand], type_: str) -> None:
    """Fill registers from an array of words."""
    for index, register in enumerate(registers):
        b.write(register, type_, f"((u{type_[1:]} *){array})[{index}]")


def wmma_elements(elements: int, type_: str) -> int:
    """Return how many elements a warp holds of a factor of wmma, whose f16 fragments have a fixed size."""
    return 512 if type_ == "f16" else elements


def _fragment(b: Builder, product: _Product, name: str, operand: Operand) -> tuple[list[Operand], str]:
    """Return the registers of matrix a, b, c or d."""
    rows, type_ = 16 if product.m == 64 else product.m, getattr(product, name)
    elements = {"a": rows * product.k >> product.sparse, "b": product.n * product.k}.get(name, rows * product.n)
    if product.layout == "wmma" and name in "ab":
        elements = wmma_elements(elements, type_)
    bits = elements * (product.bits if name in "ab" else BITS[type_]) * (4 if product.layout == "quads" else 1)
    return registers_of(b, operand, bits, type_, _CAPACITY.get(name, _CAPACITY["c"]))


def _immediate(b: Builder, operand: Operand, allowed: Collection[int]) -> int:
    if not isinstance(operand, int) or operand not in allowed:
        raise b.error(f"expected one of the constants {', '.join(map(str, allowed))}")
    return operand


def _read_sparsity(b: Builder, product: _Product, operands: list[Operand]) -> None:
    """Take the metadata and the selector from the start of `operands`."""
    b.emit(f"own->metadata = {b.read(operands.pop(0), 'b32')};")
    product.selector = _immediate(b, operands.pop(0), range(4))


def _read_scales(b: Builder, operands: list[Operand]) -> None:
    for index, (data, selectors) in enumerate((operands[:2], operands[2:])):
        byte, thread = (b.read(item, "u16") for item in b.vector(selectors, 2))
        scale = f"own->scales[{index}]"
        b.emit(f"{scale}.data = {b.read(data, 'b32')}; {scale}.byte = {byte}; {scale}.thread = {thread};")


def _begin(b: Builder) -> None:
    b.routine.multiplies = True
    b.emit(f"Fragments *own = &{_OWN};")


def _multiply(
    b: Builder, product: _Product, destination: Operand, factors: dict[str, Operand], adds: str = "1"
) -> None:
    """Hand over the matrices that are in registers, wait for the other threads, and take the result."""
    product.saturate = b.flag("satfinite")
    for name, operand in factors.items():
        put(b, f"own->{name}", *_fragment(b, product, name, operand))
    b.emit(f"own->accumulates = {adds}; own->product = (Product){{{product.initialiser()}}};")
    if product.m == 64:
        b.wait("WAIT_GROUP")
    else:
        meet_warp(b, "multiply", -1)
    b.emit(f"const u32 *result = {_OWN}.c;")
    get(b, "result", *_fragment(b, product, "d", destination))


@translates("wmma.mma")
def _wmma(b: Builder, opcode: str) -> None:
    product = _Product(*read_shape(b, WMMA_SHAPES), layout="wmma")
    for choices in (("row", "col"), ("row", "col")):
        b.choice(choices)
    b.flag("rn")
    product.d = b.choice(SUMS)
    if sum(modifier in BITS for modifier in b.modifiers) > 1:
        product.read_factor_types(b)
    product.c = b.choice(SUMS)
    destination, *factors = b.operands(4)
    _begin(b)
    _multiply(b, product, destination, dict(zip("abc", factors, strict=True)))


@translates("mma")
def _mma(b: Builder, opcode: str) -> None:
    product = _Product(*read_shape(b, _MMA_SHAPES), sparse=bool(b.option(("sp", "sp::ordered_metadata"))))
    product.a_transposed, product.b_transposed = b.choice(("row", "col")) == "col", b.choice(("row", "col")) == "row"
    b.flag("rn")
    product.d = b.choice(SUMS)
    product.read_factor_types(b)
    product.c = b.choice(SUMS)
    if kind := b.option(_KINDS):
        product.bits, product.scale_count = _KINDS[kind]
    if product.scale_count:
        b.choice(("block_scale",))
        product.scale_format = b.choice(("ue8m0", "ue4m3")).replace("ue4m3", "e4m3")
        if count := b.option([f"scale_vec::{count}X" for count in (1, 2, 4)]):
            product.scale_count = int(count[-2])
    if (product.m, product.k, product.a) == (8, 4, "f16"):
        product.layout = "quads"
    elif (
        product.a_transposed or product.b_transposed or (product.sparse and (product.m == 8 or product.bits in (1, 64)))
    ):
        raise b.unsupported("layout for this shape and type")
    destination, *operands = b.operands(4 + 2 * product.sparse + 4 * bool(product.scale_count))
    factors, rest = dict(zip("abc", operands, strict=False)), operands[3:]
    _begin(b)
    if product.sparse:
        _read_sparsity(b, product, rest)
    if product.scale_count:
        _read_scales(b, rest)
    _multiply(b, product, destination, factors)


@translates("wgmma.mma_async")
def _wgmma(b: Builder, opcode: str) -> None:
    product = _Product(*read_shape(b, _WGMMA_SHAPES), sparse=b.flag("sp"))
    product.c = product.d = b.choice(("f16", "f32", "s32"))
    product.read_factor_types(b)
    if (
        product.k * product.bits != 256 << product.sparse
        or product.bits in (4, 64)
        or product.bits < 8 * product.sparse
    ):
        raise b.unsupported(f"shape for .{product.a}")
    least = 4 + 2 * product.sparse
    destination, left, right, *rest = b.operands(*range(least, least + 5))
    product.a_in_memory = not isinstance(left, Group) and b.vector_length(left) == 1
    _begin(b)
    put(b, "own->b", [right], "b64")
    put(b, "own->a", [left] * product.a_in_memory, "b64")
    if product.sparse:
        _read_sparsity(b, product, rest)
    adds, *rest = rest
    product.negate = [_immediate(b, sign, (1, -1)) for sign in rest[:2]].count(-1) == 1
    transposed = [bool(_immediate(b, flag, (0, 1))) for flag in rest[2:]]
    product.a_transposed, product.b_transposed = [False, False, *transposed][-2:]
    if any(transposed) and product.bits != 16:
        raise b.error("only factors of 16 bits can be transposed")
    factors = {"c": destination} | ({} if product.a_in_memory else {"a": left})
    _multiply(b, product, destination, factors, b.read(adds, "pred"))


@translates("wgmma")
def _wgmma_order(b: Builder, opcode: str) -> None:
    """A product's registers are read and written when it is issued, so only the async check heeds its fence."""
    action = b.choice(("fence", "commit_group", "wait_group"))
    b.choice(("sync",))
    b.flag("aligned")
    if action == "fence":
        b.operands(0)
        b.op.async_fence = "products"
    else:
        group_operation(b, action, "PRODUCTS")
