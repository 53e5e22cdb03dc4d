"""Instructions on texture and surface objects. native/texture.c does the sampling."""

from __future__ import annotations

from collections.abc import Collection

from ...frontend.syntax import TYPE_BITS, Address, Group, Operand
from ..builder import C_TYPES, Builder
from .floating import narrow, pack
from .registry import translates

# How many coordinates each geometry uses, the layer included.
_COORDINATES = {"1d": 1, "2d": 2, "3d": 3, "a1d": 2, "a2d": 3, "cube": 3, "acube": 4}
_SURFACES = ("1d", "2d", "3d", "a1d", "a2d")


def _locate(b: Builder, operand: Operand, geometries: Collection[str]) -> str:
    """Return the run-time library's arguments for ``[object, coordinates]``."""
    geometry = b.choice(geometries)
    if not isinstance(operand, Address) or operand.base is None or operand.coordinates is None:
        raise b.error("expected [object, coordinates]")
    if isinstance(operand.coordinates, Group) and operand.coordinates.bracket == "(":
        raise b.unsupported("separate sampler")
    count = _COORDINATES[geometry]
    items = b.vector(operand.coordinates, max(count, b.vector_length(operand.coordinates)))
    coordinates = ", ".join(b.read(item, "b32") for item in items[:count])
    return f"{b.read(operand.base, 'u64')}, SHAPE_{geometry.upper()}, (u32[]){{{coordinates}}}"


def _gradient(b: Builder, operand: Operand) -> str:
    """Return three numbers, whatever the geometry."""
    given = [b.read(item, "f32") for item in b.vector(operand, b.vector_length(operand))[:3]]
    return ", ".join([*given, "0", "0", "0"][:3])


@translates("tex tld4")
def _sample(b: Builder, opcode: str) -> None:
    channel = "rgba".index(b.choice(("r", "g", "b", "a"))) if opcode == "tld4" else -1
    mode = b.option(("base", "level", "grad")) or "base"
    destination, address, *detail = b.operands({"base": 2, "level": 3, "grad": 4}[mode])
    place = _locate(b, address, ("2d", "a2d", "cube", "acube") if opcode == "tld4" else _COORDINATES)
    count = int(b.choice(("v4", "v2"))[1])
    type_ = b.choice(("u32", "s32", "f32", "f16") if count == 4 else ("f16x2",))
    integer = b.choice(("s32", "f32")) == "s32"
    level = b.read(detail[0], "s32" if integer else "f32") if mode == "level" else "0"
    gradients = f"(f32[]){{{', '.join(_gradient(b, each) for each in detail)}}}" if mode == "grad" else "0"
    b.emit(f"u32 texel[4]; tenon_sample(b, t, SITE, texel, {place}, {integer:d}, {channel}, {level}, {gradients});")
    values = [f"texel[{index}]" for index in range(4)]
    if type_.startswith("f16"):
        values = [narrow(f"as_f32({value})", "f16") for value in values]
    if count == 2:
        values = [pack(values[:2], type_), pack(values[2:], type_)]
    channels, resident = b.pair(destination)
    for item, value in zip(b.vector(channels, count), values, strict=True):
        b.write(item, f"b{TYPE_BITS[type_]}", value)
    b.write(resident, "pred", "1")


@translates("suld sust")
def _surface(b: Builder, opcode: str) -> None:
    b.choice(("b",))
    b.option(("ca", "cg", "cs", "cv", "wb", "wt"))
    stores, count = opcode == "sust", b.element_count(4)
    type_, outside = b.choice(("b8", "b16", "b32", "b64")), b.option(("trap", "clamp", "zero")) or "trap"
    address, value = b.operands(2)[:: 1 if stores else -1]
    items = b.vector(value, count)
    initial = ", ".join(b.read(item, type_, wider=True) for item in items) if stores else "0"
    b.emit(f"{C_TYPES[type_]} data[{count}] = {{{initial}}};")
    place, flags = _locate(b, address, _SURFACES), "ACCESS_WRITE" if stores else "0"
    b.emit(f"tenon_surface(b, t, SITE, data, sizeof data, {place}, OUTSIDE_{outside.upper()}, {flags});")
    for index, item in enumerate(() if stores else items):
        b.write(item, type_, f"data[{index}]", wider=True)


@translates("txq suq")
def _query(b: Builder, opcode: str) -> None:
    of_level = opcode == "txq" and b.option(("level",))
    what = b.choice(("width", "height", "depth", "array_size", "num_mipmap_levels"))
    _, address, *detail = b.operands(3 if of_level else 2)
    handle, level = b.effective_address(address, "global"), b.read(detail[0], "u32") if of_level else "0"
    b.result(b.choice(("b32",)), f"tenon_query(b, t, SITE, {handle}, QUERY_{what.upper()}, {level})")
