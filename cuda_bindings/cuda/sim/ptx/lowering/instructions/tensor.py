"""Copies of a box of a tensor, and changes to the tensor maps that describe them. native/tensor.c has the layouts."""

from __future__ import annotations

from ...frontend.syntax import Address, Operand
from ..builder import Builder
from .asynchronous import REDUCTIONS, Fields, direction, issue, place, signalling
from .memory import checked_pointer, hinted_operands
from .registry import translates
from .sync import meet_warp

_MODES = {"tile": "TILE", "im2col": "IM2COL", "im2col_no_offs": "IM2COL"}
_MODES |= {"tile::gather4": "ROWS", "tile::scatter4": "ROWS"}
# The fields that have a value for each axis, with how many axes, and then the others.
_ARRAYS = {"box_dim": 5, "global_dim": 5, "global_stride": 4, "element_stride": 5}
_SCALARS = ("global_address", "rank", "elemtype", "interleave_layout", "swizzle_mode", "swizzle_atomicity", "fill_mode")


def _tensor_map(b: Builder, operand: Operand, space: str, writes: bool = False) -> str:
    return f"(*(TensorMap *){checked_pointer(b, operand, space, 128, 64, writes)})"


def _box(b: Builder, operand: Operand, rank: int, mode: str, offsets: list[Operand]) -> Fields:
    if not isinstance(operand, Address) or operand.coordinates is None:
        raise b.error("expected [tensor map, coordinates]")
    if rank not in {"ROWS": (2,), "IM2COL": (3, 4, 5)}.get(mode, (rank,)):
        raise b.error(f"this mode does not suit {rank} dimensions")
    start = ", ".join(b.read(item, "s32") for item in b.vector(operand.coordinates, 5 if mode == "ROWS" else rank))
    shifts = ", ".join(b.read(item, "u16") for vector in offsets for item in b.vector(vector, rank - 2))
    tensor_map = _tensor_map(b, Address(operand.base, operand.offset), "generic")
    b.emit(f"Box box = {{{tensor_map}, {{{start}}}, {{{shifts}}}, {rank}, BOX_{mode}}};")
    return {"details": "&box", "details_size": "sizeof box"}


@translates("cp.tensor")
def _copy(b: Builder, opcode: str) -> None:
    b.choice(("async",))
    b.choice(("bulk",))
    b.flag("cta_group::1")
    rank, mode = int(b.choice([f"{rank}d" for rank in range(1, 6)])[0]), b.option(_MODES) or "tile"
    if b.flag("prefetch"):
        b.choice(("L2",))
        b.choice(("global",))
        hinted_operands(b, 1 + (mode == "im2col"))
        return
    to, from_ = direction(b)
    if to == "global":
        reduction = b.choice(REDUCTIONS) if b.flag("reduce") else "none"
        tensor, source = hinted_operands(b, 2)
        fields: Fields = {"queue": "QUEUE_BULK", "reduction": f"REDUCE_{reduction.upper()}"}
        issue(b, "TENSOR_STORE", fields | place(b, "from", source, from_) | _box(b, tensor, rank, _MODES[mode], []))
        return
    multicast = b.flag("multicast::cluster")
    target, tensor, barrier, *rest = hinted_operands(b, 3 + (mode == "im2col") + multicast)
    ranks = b.read(rest.pop(), "b16") if multicast else None
    fields = place(b, "to", target, to) | signalling(b, barrier, to) | _box(b, tensor, rank, _MODES[mode], rest)
    issue(b, "TENSOR_LOAD", fields, ranks)


@translates("tensormap")
def _replace(b: Builder, opcode: str) -> None:
    for modifier in ("replace", "tile", "b1024"):
        b.choice((modifier,))
    name, space, type_ = b.choice((*_ARRAYS, *_SCALARS)), b.space(("global", "shared")), b.choice(("b32", "b64"))
    address, *axis, new = b.operands(2 + (name in _ARRAYS))
    field, value = name.replace("global_address", "address"), b.read(new, type_)
    if axis:
        if not isinstance(axis[0], int) or not 0 <= axis[0] < _ARRAYS[name]:
            raise b.unsupported(f"axis: .{name} has {_ARRAYS[name]}")
        field += f"[{axis[0]}]"
    if name == "global_stride" and b.instruction.unit.version < (8, 5):  # it then counted 16 bytes, as CUTLASS knows
        value += " * 16"
    b.emit(f"{_tensor_map(b, address, space, writes=True)}.{field} = {value};")


@translates("tensormap.cp_fenceproxy")
def _publish(b: Builder, opcode: str) -> None:
    """The lanes make one copy between them."""
    for modifier in ("global", "shared::cta", "tensormap::generic", "sync", "aligned"):
        b.choice((modifier,))
    b.ordering("release", "gpu")
    target, source, _ = b.operands(3)
    meet_warp(b, "sync", None)
    b.emit("if (t % 32 == __builtin_ctz(threads[t].mask)) ")
    b.emit(f"{_tensor_map(b, target, 'global', writes=True)} = {_tensor_map(b, source, 'shared')};")
    b.wait("WAIT_WARP", "WARP_SYNC")
