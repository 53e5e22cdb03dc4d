"""The nodes that a plan is made of. Each stands for the class of the same name in the Cython core.

A kind converts values of one C type, and a parameter says how one C argument is filled. Fields are the core's
arguments, except those with ``repr=False``, which only the stubs and the documentation read.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field


@dataclass(frozen=True)
class Node:
    pass


@dataclass(frozen=True)
class Reference(Node):
    """A member of this module, or of one that it imports."""

    name: str
    module: str = ""


@dataclass(frozen=True)
class Kind(Node):
    pass


@dataclass(frozen=True)
class Number(Kind):
    size: int
    signed: bool
    floating: bool = False


@dataclass(frozen=True)
class EnumClass(Reference, Kind):
    pass


@dataclass(frozen=True)
class StructClass(Reference, Kind):
    is_array: bool = field(default=False, kw_only=True, repr=False)


@dataclass(frozen=True)
class HandleClass(Reference, Kind):
    is_pointer: bool = field(default=True, kw_only=True, repr=False)
    is_shared: bool = field(default=False, kw_only=True, repr=False)  # handles of other classes can stand for it
    base: Reference | None = field(default=None, kw_only=True, repr=False)


@dataclass(frozen=True)
class Later(Kind):
    """A class that is only looked up on first use, since a struct can point at its own type."""

    target: EnumClass | StructClass | HandleClass


@dataclass(frozen=True)
class PlainHandle(Kind):
    family: str


@dataclass(frozen=True)
class TrackedHandle(PlainHandle):
    pass


@dataclass(frozen=True)
class Flag(Kind):
    size: int
    signed: bool


@dataclass(frozen=True)
class OptionNumber(Kind):
    size: int
    signed: bool


@dataclass(frozen=True)
class BitField(Kind):
    first: int
    width: int
    signed: bool


@dataclass(frozen=True, kw_only=True)
class Address(Kind):
    written: bool = False
    accepts_bytes: bool = True
    accepts_structs: bool = False
    scalars_are_data: bool = False


@dataclass(frozen=True, kw_only=True)
class Text(Kind):
    decoded: bool = False
    when_null: bytes | str | None = None
    optional: bool = False
    accepts_address: bool = False


@dataclass(frozen=True)
class TextOrAddress(Kind):
    pass


@dataclass(frozen=True)
class KernelArguments(Kind):
    pass


@dataclass(frozen=True)
class FixedBytes(Kind):
    size: int
    form: str = "bytes"


@dataclass(frozen=True)
class FixedArray(Kind):
    item: Kind
    length: int


@dataclass(frozen=True)
class RestOfBuffer(Kind):
    item: Kind


@dataclass(frozen=True)
class ListPointer(Kind):
    item: Kind
    _: KW_ONLY
    count: Kind | None = None
    count_distance: int = 0


@dataclass(frozen=True)
class Items(Kind):
    """An array in a struct, or with no `length` one that a field points at."""

    item: Kind
    length: int | None
    _: KW_ONLY
    count: Kind | None = None
    count_distance: int = 0
    as_bytes: bool = False


@dataclass(frozen=True)
class Signature(Kind):
    kinds: tuple[Kind, ...]
    user_data: int
    result: Kind | None
    pointer: Kind | None


@dataclass(frozen=True)
class CallbackField(Kind):
    signature: Signature
    data_distance: int


@dataclass(frozen=True)
class UserDataField(Kind):
    callback_distance: int


Length = str | Reference  # a formula over the other parameters, or the function that answers


@dataclass(frozen=True)
class Parameter(Node):
    name: str
    c_name: str = field(default="", kw_only=True, repr=False)
    destroyed: bool = field(default=False, kw_only=True, repr=False)


@dataclass(frozen=True)
class Typed(Parameter):
    kind: Kind


@dataclass(frozen=True, kw_only=True)
class In(Typed):
    default: int | None = None


@dataclass(frozen=True)
class Returned(Typed):
    pass


@dataclass(frozen=True)
class Sized(Typed):
    needs: str


@dataclass(frozen=True)
class Embedded(Typed):
    field: str


@dataclass(frozen=True, kw_only=True)
class ImageIn(Parameter):
    kept_by: str | None = None


@dataclass(frozen=True, kw_only=True)
class ByValue(Typed):
    field: str | None = None
    needs: str | None = None


@dataclass(frozen=True)
class InPlace(Typed):
    pass


@dataclass(frozen=True, kw_only=True)
class StructIn(Typed):
    by_value: bool = False
    written: bool = False
    version: int = 0


@dataclass(frozen=True, kw_only=True)
class InOut(Typed):
    default: int | None = None


@dataclass(frozen=True)
class CountAddress(Typed):
    pass


@dataclass(frozen=True)
class OptionalInOut(Typed):
    pass


@dataclass(frozen=True, kw_only=True)
class Out(Typed):
    on_failure: bool = False
    hidden: bool = False


@dataclass(frozen=True, kw_only=True)
class OutStruct(Typed):
    on_failure: bool = False


@dataclass(frozen=True, kw_only=True)
class Request(Typed):
    version: int = 0
    hidden: bool = False


@dataclass(frozen=True)
class FieldIn(Parameter):
    request: str
    path: str
    kind: Kind = field(default=Kind(), kw_only=True, repr=False)


@dataclass(frozen=True)
class FieldOut(Parameter):
    request: str
    path: str
    kind: Kind = field(default=Kind(), kw_only=True, repr=False)


@dataclass(frozen=True)
class Fixed(Typed):
    value: int


@dataclass(frozen=True)
class LengthOf(Typed):
    listed: str


@dataclass(frozen=True)
class LengthFrom(Typed):
    function: Reference


@dataclass(frozen=True)
class InList(Typed):
    needs: str
    _: KW_ONLY
    optional: bool = False
    written: bool = False
    kept_by: str | None = None
    sizes: str | None = None
    accepts_address: bool = False
    omissible: bool = False


@dataclass(frozen=True, kw_only=True)
class InArray(InList):
    pass


@dataclass(frozen=True)
class UpdatedArray(InArray):
    """An array of structs that is both question and answer. An item can be just the values of `shorthand`."""

    shorthand: tuple[str, ...] = field(default=(), kw_only=True)
    returned: bool = field(default=False, kw_only=True)
    presets: Mapping[str, int] | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class OutList(Typed):
    length: Length
    trimmed: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class OutArray(Typed):
    length: Length | None  # None if an ItemCount finds it out
    _: KW_ONLY
    count: str | None = None
    form: str = "array"
    inside: tuple[str, str] | None = None  # a request, and its field
    hidden: bool = False


@dataclass(frozen=True, kw_only=True)
class ItemCount(Typed):
    room: int | Reference | None = 0  # None if the count only comes out
    too_small: int = 0
    inside: tuple[str, str] | None = None


@dataclass(frozen=True)
class BorrowedList(Typed):
    count: str


@dataclass(frozen=True)
class BorrowedArray(BorrowedList):
    form: str


@dataclass(frozen=True)
class OutBytes(Parameter):
    length: Length
    form: str = "bytes"


@dataclass(frozen=True)
class Filled(Typed):
    length: Length
    passes_null: bool = field(default=False, kw_only=True)
    null_status: int = field(default=0, kw_only=True)


@dataclass(frozen=True)
class CallbackIn(Parameter):
    signature: Signature
    user_data: str | None
    lifetime: str
    _: KW_ONLY
    kept_by: str | None = None
    is_capturing: Reference | None = None


@dataclass(frozen=True)
class UserData(Parameter):
    pass


@dataclass(frozen=True)
class Selected(Parameter):
    selector: str
    kinds: Mapping[int, Kind]


@dataclass(frozen=True)
class SelectedIn(Selected):
    pass


@dataclass(frozen=True, kw_only=True)
class SelectedOut(Selected):
    size: str | None = None


@dataclass(frozen=True, kw_only=True)
class SelectedOutList(Selected):
    size: str | None = None


@dataclass(frozen=True)
class OptionValues(Selected):
    sized_by: Mapping[int, int]
    kept_by: str | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class SizeOf(Typed):
    value: str


@dataclass(frozen=True)
class CountOrItems(Parameter):
    """A union that gives a count, or is given room for as many items as the selector in `counted_by` says."""

    selector: str
    count: Kind
    item: Kind
    counted_by: Mapping[int, int]
