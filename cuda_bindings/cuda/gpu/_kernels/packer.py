"""Turn any argument into bytes, part by part, and note the arrays that are in it."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._execution import Device
from .._execution.core import ContextState
from .._memory import Array, ArrayPointer
from .._signature.composite import Field, FixedArray, Record, Span
from .._signature.ctype import POINTER_BYTES
from .._signature.parameter import Mismatch, Packed, Parameter, Pointer, Struct, Vector, raw_address
from ._launch import Needs

_UNKNOWN_FIELDS = (
    "The binary does not give its fields, so each must be a CUDA array, None, a NumPy scalar or a tuple of those."
)


def check_array(
    parameter: Parameter, array: Array, address: int, context: ContextState, *, is_reachable: bool, is_pointer: bool
) -> None:
    """Raise Mismatch unless a kernel in `context` may have this array, or if `is_pointer`, its ``pointer``."""
    if array.memory == "pinned":
        raise Mismatch(reason='Copy it with gpu.to_device(), or allocate it with memory="mapped".')
    parameter.check_array(array.dtype, address, array.readonly)
    if array.order is None and not is_pointer:
        raise Mismatch(ValueError, "Pass a copy(), which is contiguous, or its .pointer if the kernel has the strides.")
    if not is_reachable:
        places = f"It belongs to {array.context!r}, and the launch is in {context.public()!r}."
        # A device is not its own peer.
        is_possible = Device(context.ordinal).can_access_peer(array.device)
        remedy = ", or use enable_peer_access()" if is_possible else ""
        raise Mismatch(ValueError, f"{places} Copy it with gpu.to_device(){remedy}.")


class Packer:
    """Packs the arguments of one launch."""

    def __init__(self, context: ContextState, needs: Needs) -> None:
        self._context = context
        self._needs = needs

    def pack(self, parameter: Parameter, value: Any) -> bytes:
        """Return the bytes of a value, or raise Mismatch."""
        if type(value) in (int, float) and not isinstance(parameter, Record):
            return parameter.pack(value)
        if hasattr(type(value), "__kernel_argument__"):
            return self._self_packed(parameter, value.__kernel_argument__(parameter))
        if _is_one_value(value) and not isinstance(parameter, Pointer | FixedArray | Span):
            value = value.reshape(())[()]
        has_parts = isinstance(value, tuple | list | Mapping)
        if isinstance(parameter, Pointer) and parameter.target and isinstance(value, tuple | list):
            return self._table(parameter, value)
        if has_parts and not isinstance(parameter, Record | FixedArray | Vector) and parameter.may_be_struct:
            described = parameter.described()
            if described is parameter and isinstance(value, tuple) and not parameter.obstacle:
                return parameter.sized(self._as_in_c(value)[0])
            parameter = described
        if isinstance(parameter, FixedArray) and isinstance(value, tuple | list | np.ndarray | bytes):
            return self._elements(parameter, value)
        if isinstance(parameter, FixedArray) and not parameter.takes_whole(value):
            text = ", or text as bytes" * (parameter.element.size == 1)
            raise Mismatch(reason=f"Pass a list of {parameter.length} elements{text}.")
        if isinstance(parameter, Record) and has_parts:
            return self._fields(parameter, value)
        if isinstance(parameter, Record) and parameter.is_union and not parameter.takes_whole(value):
            return self._fields(parameter, (value,))
        if parameter.takes_arrays or isinstance(parameter, Span):
            if (array := self._array_in(value)) is not None:
                return self._array(parameter, array, is_pointer=isinstance(value, ArrayPointer))
            if _is_host_array(value):
                raise Mismatch(reason="Copy it with gpu.to_device().")
        elif isinstance(parameter, Struct) and isinstance(value, Array):
            raise Mismatch(reason="It is passed by value, from the host. Pass a tuple, or make it a pointer.")
        if isinstance(parameter, Span) and not parameter.takes_whole(value):
            if value is None and not parameter.extent:
                return bytes(parameter.size)
            raise Mismatch(reason="Pass a CUDA array.")
        return parameter.pack(value)

    def _part(self, label: str, parameter: Parameter, value: Any) -> bytes:
        try:
            return self.pack(parameter, value)
        except Mismatch as mismatch:
            raise mismatch.within(label, parameter, value) from None

    def _self_packed(self, parameter: Parameter, packed: Packed) -> bytes:
        data = parameter.sized(packed.data)
        if not all(map(self._needs.add, packed.needs)):
            raise Mismatch(ValueError, f"It belongs to another context than the launch's, {self._context.public()!r}.")
        return data

    def _array_in(self, value: Any) -> Array | None:
        return value.array if isinstance(value, ArrayPointer) else self._needs.as_array(value)

    def _array(self, parameter: Parameter, array: Array, *, is_pointer: bool) -> bytes:
        try:
            if isinstance(parameter, Span):
                return self._span(parameter, array)
            return self._address(parameter, array, is_pointer=is_pointer)
        except Mismatch as mismatch:
            # Another library's array is described as an Array.
            raise mismatch.within("", parameter, array) from None

    def _address(self, parameter: Parameter, array: Array, *, is_pointer: bool) -> bytes:
        address, is_reachable = self._needs.address_of(array), self._needs.add(array)
        check_array(parameter, array, address, self._context, is_reachable=is_reachable, is_pointer=is_pointer)
        return address.to_bytes(POINTER_BYTES, "little")

    def _span(self, span: Span, array: Array) -> bytes:
        span = _with_known_size(span, lambda each: each.pointer)
        if array.order is None:
            raise Mismatch(ValueError, "A span has no strides. Pass a copy(), which is contiguous.")
        address = self._address(span.pointer, array, is_pointer=False)
        element_size = span.pointer.ctype.size or array.itemsize
        count, left_over = divmod(array.nbytes, element_size)
        if left_over:
            raise Mismatch(ValueError, f"Its {array.nbytes} bytes are not a whole number of elements.")
        if span.extent not in (None, count):
            raise Mismatch(ValueError, f"It needs {span.extent} elements, not {count}.")
        return (address + count.to_bytes(POINTER_BYTES, "little"))[: span.size]

    def _table(self, pointer: Pointer, items: tuple[Any, ...] | list[Any]) -> bytes:
        target = _with_known_size(pointer, lambda each: each.target).target
        assert target is not None
        table = b"".join([self._part(f"[{index}]", target, item) for index, item in enumerate(items)])
        return self._needs.upload(table).to_bytes(POINTER_BYTES, "little")

    def _elements(self, array: FixedArray, values: Any) -> bytes:
        if isinstance(values, bytes):
            is_text = array.element.size == 1 and len(values) <= array.size
            return array.sized(values.ljust(array.size, b"\0") if is_text else values)
        if isinstance(values, np.ndarray) and values.ndim == 0:
            return array.pack(values[()])
        if len(values) != array.length:
            raise Mismatch(ValueError, f"It needs {array.length} elements, not {len(values)}.")
        return b"".join([self._part(f"[{index}]", array.element, item) for index, item in enumerate(values)])

    def _fields(self, record: Record, values: Any) -> bytes:
        data = bytearray(record.size)
        for field, value in _paired(record, values):
            part = self._part(f".{field.name}" if field.name else "", field.parameter, value)
            if field.width:
                bits = (int.from_bytes(part, "little") & ((1 << field.width) - 1)) << field.shift
                earlier = int.from_bytes(data[field.offset :], "little")
                part = (earlier | bits).to_bytes(record.size - field.offset, "little")
            data[field.offset : field.offset + len(part)] = part
        return bytes(data)

    def _as_in_c(self, value: Any) -> tuple[bytes, int]:
        """Return the bytes and the alignment that C would give a value whose parts tell their own types."""
        if isinstance(value, np.number | np.bool_):
            return value.tobytes(), value.dtype.alignment
        if isinstance(value, tuple):
            data, most = b"", 1
            for part, alignment in map(self._as_in_c, value):
                data, most = _padded(data, alignment) + part, max(most, alignment)
            return _padded(data, most), most
        is_address = not isinstance(value, numbers.Number) and (raw_address(value) or self._array_in(value) is not None)
        if not is_address and not hasattr(type(value), "__kernel_argument__"):
            raise Mismatch(reason=_UNKNOWN_FIELDS)
        return self.pack(Parameter(f"{POINTER_BYTES} bytes", POINTER_BYTES), value), POINTER_BYTES


def _padded(data: bytes, alignment: int) -> bytes:
    return data + bytes(-len(data) % alignment)


def _with_known_size(parameter: Any, pointer_in: Callable[[Any], Pointer | None]) -> Any:
    """A type's name does not tell the size of a struct that is pointed to from within it. The compiler does."""
    pointer = pointer_in(parameter)
    while pointer is not None and pointer.target is not None:
        pointer = pointer.target
    if pointer is None or pointer.ctype.size or pointer.ctype.element == "void":
        return parameter
    described = parameter.described()
    return described if type(described) is type(parameter) else parameter


def _paired(record: Record, values: Any) -> list[tuple[Field, Any]]:
    """Match values to fields, by position or by name. A union takes one, by default its first."""
    fields, names = record.fields, [field.name for field in record.fields]
    # A named tuple with the struct's names means those, whatever their order.
    if isinstance(values, tuple) and sorted(getattr(values, "_fields", ())) == sorted(names) and names:
        values = dict(zip(values._fields, values, strict=True))  # type: ignore[attr-defined]
    if isinstance(values, Mapping):
        is_valid = len(values) == 1 and values.keys() <= set(names) if record.is_union else values.keys() == set(names)
        if is_valid:
            return [(field, values[field.name]) for field in fields if field.name in values]
    elif len(values) == (min(1, len(fields)) if record.is_union else len(fields)):
        return list(zip(fields, values, strict=False))
    listed = ", ".join(f"{field.parameter.spelling} {field.name}".rstrip() for field in fields)
    if record.is_union:
        raise Mismatch(reason=f"Pass a value for its first member, or a dict that names one: {listed}.")
    raise Mismatch(reason=f"It has {len(fields)} field{'s' * (len(fields) != 1)} in {record.size} bytes: {listed}.")


def _is_one_value(value: object) -> bool:
    return isinstance(value, np.ndarray) and (value.ndim == 0 or (value.size == 1 and value.dtype.kind == "V"))


def _is_host_array(value: object) -> bool:
    if isinstance(value, np.generic):
        return False
    return (
        hasattr(value, "__array__") or hasattr(value, "__dlpack__") or isinstance(value, list | bytearray | memoryview)
    )
