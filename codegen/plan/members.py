"""What a generated Python module holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ..library import Library
from ..model import Function, Model
from .declarations import EnumClass, Kind, Number, Parameter, Reference


@dataclass(frozen=True)
class Member:
    name: str
    doc: str


@dataclass(frozen=True)
class Decision:
    """Why a pointer has its role."""

    parameter: str
    role: str
    source: str


@dataclass(frozen=True)
class FunctionPlan(Member):
    function: Function
    parameters: tuple[Parameter, ...]  # C's, then one for a result that is not a status, then those in requests
    c_result: Literal["status", "value", "amount", "nothing"]  # a negative amount is a failure
    status: EnumClass | None  # returned before the outputs
    error: Reference | None  # raised
    decisions: tuple[Decision, ...]


@dataclass(frozen=True)
class EnumMember:
    name: str
    c_name: str
    value: int
    doc: str


@dataclass(frozen=True)
class EnumPlan(Member):
    layout: Number
    members: tuple[EnumMember, ...]


@dataclass(frozen=True)
class FieldPlan:
    name: str
    doc: str
    offset: int
    kind: Kind
    read_only: bool


@dataclass(frozen=True)
class StructPlan(Member):
    size: int
    alignment: int
    fields: tuple[FieldPlan, ...]
    form: Literal["Struct", "PlainStruct", "PlainArray", "RecordArray"]
    needs: Mapping[str, str]  # by pointer field, a formula for the length that the others ask of it
    defaults: Mapping[str, object]
    setters: Mapping[str, tuple[tuple[str, ...], str]]  # methods that assign several lists, and their count


@dataclass(frozen=True)
class ClassPlan(Member):
    """A class with nothing of its own to document."""

    base: Reference | None


@dataclass(frozen=True)
class HandlePlan(ClassPlan):
    family: str
    layout: Number | None = None  # None for a pointer
    tracked: bool = False


@dataclass(frozen=True)
class TypedefPlan(ClassPlan):
    pass


@dataclass(frozen=True)
class PlaceholderPlan(ClassPlan):
    pass


@dataclass(frozen=True)
class ErrorPlan(ClassPlan):
    """The exception for one status."""


@dataclass(frozen=True)
class BaseErrorPlan(ClassPlan):
    statuses: EnumClass
    subclasses: Mapping[int, str]
    text: str
    explained_by: str  # the function that gives the library's own words for a status
    details: EnumClass | None  # of the second code in a status that is a struct


@dataclass(frozen=True)
class ValuePlan(Member):
    pass


@dataclass(frozen=True)
class ConstantPlan(ValuePlan):
    value: int | str


@dataclass(frozen=True)
class AliasPlan(ValuePlan):
    target: Reference


@dataclass(frozen=True)
class DtypePlan(ValuePlan):
    struct: Reference


@dataclass(frozen=True)
class SizeofPlan(ValuePlan):
    pass


@dataclass(frozen=True)
class CheckerPlan(ValuePlan):
    """A function that raises for a status, unless it is tolerated."""

    error: Reference
    tolerated: tuple[int, ...]
    result: int | None


@dataclass(frozen=True)
class Unbound:
    name: str
    c_name: str
    reason: str


@dataclass(frozen=True)
class ModulePlan:
    name: str  # under cuda.bindings
    library: Library
    model: Model
    members: tuple[Member, ...]
    unbound: tuple[Unbound, ...]
    notes: tuple[Unbound, ...]  # fields that nothing explains
    python_names: Mapping[str, str]  # by C name, for cross-references

    @property
    def functions(self) -> list[FunctionPlan]:
        """The bound functions."""
        return [member for member in self.members if isinstance(member, FunctionPlan)]
