"""Turn a function's roles into its Python form."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from ..annotations import function_annotation
from ..library import Table
from ..model import CType, Function, Named, Parameter, Pointer, is_named, pointee
from . import declarations as d
from .conversions import Conversions
from .members import Decision, FunctionPlan
from .requests import RequestPlanner
from .roles import REFERENCES, Role, Unexplained, roles_of

_MOST_PARAMETERS = 32  # the core has room for no more


def plan_function(
    function: Function, conversions: Conversions, name: str, variant: Table | None = None
) -> FunctionPlan:
    """Plan one function, or raise Unexplained. A `variant` is one more annotation, for a second form of it."""
    return _Planner(function, conversions, variant).plan(name)


def _given(options: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: options[key] for key in keys if options.get(key)}


class _Planner:
    def __init__(self, function: Function, conversions: Conversions, variant: Table | None) -> None:
        self.function, self.types = function, conversions
        self.model, self.style, self.library = conversions.model, conversions.style, conversions.library
        self.own = [*self.style.annotations, *([variant] if variant else [])]
        self.roles = roles_of(function, self.model, self.library, self.own)
        self.names = {
            role.parameter.name: role.options.get("name") or self.style.parameter_name(role.parameter.name)
            for role in self.roles
        }
        self.has_arrays = self.style.lists == "arrays"
        self.in_requests: list[d.Parameter] = []

    def plan(self, name: str) -> FunctionPlan:
        parameters = [self._parameter(role) for role in self.roles]
        c_result = self._c_result()
        if c_result in ("value", "amount"):
            result = Parameter("result", Pointer(self.function.signature.result))
            is_text = is_named(pointee(self.function.signature.result), "char") and self.style.text == "str"
            parameters.append(self._out("result", Role(result, "out", "", {"form": "str"} if is_text else {})))
        if len(parameters) + len(self.in_requests) > _MOST_PARAMETERS:
            raise Unexplained(f"it has more than {_MOST_PARAMETERS} parameters")
        raises = self.style.errors == "raised"
        return FunctionPlan(
            name,
            self.function.doc,
            self.function,
            (*parameters, *self.in_requests),
            c_result,
            status=None if raises or (self.function.inline and c_result != "status") else self.types.status_enums()[0],
            error=d.Reference(self.style.error) if raises else None,
            decisions=tuple(
                Decision(role.parameter.name, role.name, role.source)
                for role in self.roles
                if pointee(role.parameter.type) or role.name == "callback"
            ),
        )

    def _c_result(self) -> Literal["status", "value", "amount", "nothing"]:
        function, result = self.function, self.function.signature.result
        if function_annotation(self.library, function, "result") == "amount":
            return "amount"
        if is_named(result, "void"):
            return "nothing"
        is_status = result == Named(self.library.status) and function.name not in self.style.status_is_value
        return "status" if is_status else "value"

    def _parameter(self, role: Role) -> d.Parameter:
        if role.name not in _ROLES:
            raise Unexplained(f"its annotation gives `{role.parameter.name}` the unknown role `{role.name}`")
        options = dict(role.options)
        for key in REFERENCES:
            if isinstance(options.get(key), str):
                options[key] = self.types.formula(options[key], self.names)
        try:
            parameter = _ROLES[role.name](self, self.names[role.parameter.name], replace(role, options=options))
        except KeyError as missing:
            raise Unexplained(f"the annotation of `{role.parameter.name}` lacks {missing}") from None
        return replace(parameter, c_name=role.parameter.name, destroyed=bool(options.get("destroyed")))

    def _target(self, role: Role) -> CType:
        target = pointee(role.parameter.type)
        if target is None:
            raise Unexplained(f"`{role.parameter.name}` is annotated as a pointer, and is not one")
        return target

    def _item(self, role: Role) -> d.Kind:
        target = self._target(role)
        return d.Address() if is_named(target, "void") else self.types.of(target)

    def _aliased_item(self, role: Role) -> d.Kind:
        return self.types.of(Named(role.options["c_type"])) if "c_type" in role.options else self._item(role)

    def _array_item(self, role: Role) -> d.Kind:
        """In an array, a handle is the number that NumPy would hold."""
        item = self.types.of(Named(role.options["c_item"])) if "c_item" in role.options else self._item(role)
        return d.Number(8, True) if isinstance(item, d.PlainHandle) else item

    def _sibling(self, c_name: str) -> d.Reference:
        if c_name not in self.model.functions:
            raise Unexplained(f"its annotation mentions `{c_name}`, which the headers lack")
        return d.Reference(self.style.function_name(c_name, self.model.functions[c_name].symbol))

    def _length(self, role: Role) -> d.Length:
        options = role.options
        return self._sibling(options["size_function"]) if "size_function" in options else str(options["length"])

    # One method for each role

    def _value(self, name: str, role: Role) -> d.Parameter:
        kind = self.types.of(Named(role.options["c_type"]) if "c_type" in role.options else role.parameter.type)
        if self.style.implicit_sizes or role.options.get("implicit"):
            for other in self.roles:
                if other.name in ("list", "updated_list") and other.options.get("needs") == role.parameter.name:
                    return d.LengthOf(name, kind, self.names[other.parameter.name])
        if not isinstance(kind, d.StructClass):
            return d.In(name, kind, default=role.options.get("default"))
        if self.has_arrays:
            return d.StructIn(name, kind, by_value=True)
        return d.ByValue(name, kind, **_given(role.options, "field", "needs"))

    def _fixed(self, name: str, role: Role) -> d.Parameter:
        kind = self.types.of(role.parameter.type)
        if "size_function" in role.options:
            return d.LengthFrom(name, kind, self._sibling(role.options["size_function"]))
        return d.Fixed(name, kind, self.types.constant(role.options["value"]))

    def _in_place(self, name: str, role: Role) -> d.Parameter:
        kind = self._item(role)
        if not (self.has_arrays and isinstance(kind, d.StructClass)):
            return d.InPlace(name, kind)
        return d.StructIn(
            name, kind, version=self.types.version_of(self._target(role)), **_given(role.options, "written")
        )

    def _in_out(self, name: str, role: Role) -> d.Parameter:
        if role.options.get("optional"):
            return d.OptionalInOut(name, self._item(role))
        return d.InOut(name, self._item(role), default=role.options.get("default"))

    def _out(self, name: str, role: Role) -> d.Parameter:
        kind, options = self._aliased_item(role), role.options
        if isinstance(kind, d.StructClass):
            if self.types.version_of(self._target(role)):
                return self._request(name, role)
            return d.OutStruct(name, kind, **_given(options, "on_failure"))
        if isinstance(kind, d.Text) and self.style.errors == "raised":
            kind = d.Text(decoded=True) if options.get("form") == "str" else d.Text(when_null=b"")
        return d.Out(name, kind, **_given(options, "on_failure", "hidden"))

    def _request(self, name: str, role: Role) -> d.Parameter:
        request, *inside = RequestPlanner(name, self._target(role), role.options, self.types).plan()
        self.in_requests += inside
        return request

    def _list(self, name: str, role: Role) -> d.Parameter:
        options, target = role.options, self._target(role)
        kind = d.Address(written=True) if options.get("destinations") else self._item(role)
        extra = _given(options, "written", "kept_by", "sizes", "optional")
        if isinstance(target, Named) and self.types.facts(target.name).get("optional"):
            extra["optional"] = True
        if self.has_arrays and not isinstance(kind, d.Text):
            return d.InArray(name, self._array_item(role), options["needs"], **extra)
        implicit = self.style.implicit_sizes
        accepts_address = self.style.handles == "integers" and not implicit
        kind = d.Text(accepts_address=accepts_address) if isinstance(kind, d.Text) else kind
        return d.InList(name, kind, options["needs"], accepts_address=accepts_address, omissible=implicit, **extra)

    def _updated_list(self, name: str, role: Role) -> d.Parameter:
        options, field_name = role.options, self.style.field_name
        presets = {field_name(field): self.types.constant(value) for field, value in options.get("presets", {}).items()}
        return d.UpdatedArray(
            name,
            self._item(role),
            options["needs"],
            shorthand=tuple(map(field_name, options.get("shorthand", ()))),
            returned=bool(options.get("returned")),
            presets=presets or None,
        )

    def _out_list(self, name: str, role: Role) -> d.Parameter:
        if not self.has_arrays or role.options.get("form") == "list":
            return d.OutList(name, self._item(role), self._length(role), **_given(role.options, "trimmed"))
        return d.OutArray(name, self._array_item(role), self._length(role), **_given(role.options, "form"))

    def _queried_list(self, name: str, role: Role) -> d.Parameter:
        options = role.options
        form = options.get("form") or ("array" if self.has_arrays else "list")
        if is_named(self._target(role), "char"):
            return d.OutArray(name, d.Number(1, False), None, count=options["count"], form="str")
        kind = self._array_item(role) if self.has_arrays else self._item(role)
        return d.OutArray(name, kind, None, count=options["count"], form=form)

    def _list_count(self, name: str, role: Role) -> d.Parameter:
        listed = next(other for other in self.roles if other.options.get("count") == role.parameter.name)
        options, record = listed.options, self.model.record(self._target(listed))
        room: int | d.Reference = record.size if record and options.get("form") == "struct" else 0
        if "size_function" in options:
            room = self._sibling(options["size_function"])
        elif "room" in options:
            room = self.types.constant(options["room"])
        return d.ItemCount(
            name, self._item(role), room=room, too_small=self.types.constants.get(self.style.too_small, 0)
        )

    def _borrowed_list(self, name: str, role: Role) -> d.Parameter:
        target = pointee(self._target(role)) or self._target(role)
        kind = d.Number(1, False) if is_named(target, "void") else self.types.of(target)
        if "form" not in role.options:
            return d.BorrowedList(name, kind, role.options["count"])
        kind = d.Number(8, True) if isinstance(kind, d.PlainHandle) else kind
        return d.BorrowedArray(name, kind, role.options["count"], role.options["form"])

    def _out_text(self, name: str, role: Role) -> d.Parameter:
        default = "padded" if self.has_arrays and self.style.text == "bytes" else self.style.text
        return d.OutBytes(name, self._length(role), role.options.get("form", default))

    def _filled(self, name: str, role: Role) -> d.Parameter:
        if self.style.implicit_sizes:
            return d.OutBytes(name, self._length(role))
        kind, since = d.Address(written=True, accepts_bytes=self.style.naming == "c"), self.library.passes_null_since
        passes_null = since is not None and self.model.version >= since
        null_status = self.types.constant(role.options.get("null_status", "0"))
        return d.Filled(name, kind, self._length(role), passes_null=passes_null, null_status=null_status)

    def _address(self, name: str, role: Role) -> d.Parameter:
        options = role.options
        written = bool(options.get("written"))
        is_source = self.has_arrays and bool(options.get("needs")) and not written
        kind = d.Address(written=written, accepts_structs=bool(options.get("struct")), scalars_are_data=is_source)
        if options.get("field"):
            return d.Embedded(name, kind, options["field"])
        if options.get("needs"):
            return d.Sized(name, kind, options["needs"])
        return d.Returned(name, kind) if options.get("returned") else d.In(name, kind)

    def _out_address(self, name: str, role: Role) -> d.Parameter:
        return d.Out(name, d.Address())

    def _count_address(self, name: str, role: Role) -> d.Parameter:
        return d.CountAddress(name, self._item(role))

    def _image(self, name: str, role: Role) -> d.Parameter:
        return d.ImageIn(name, kept_by=role.options.get("kept_by"))

    def _text(self, name: str, role: Role) -> d.Parameter:
        return d.In(name, d.TextOrAddress() if self.has_arrays else d.Text(**_given(role.options, "optional")))

    def _kernel_arguments(self, name: str, role: Role) -> d.Parameter:
        return d.In(name, d.KernelArguments())

    def _callback(self, name: str, role: Role) -> d.Parameter:
        signature, options = self.types.callback(role.parameter.type), role.options
        lifetime = "kept" if options.get("kept_by") else options["lifetime"]
        if options["user_data"] is None and lifetime != "call":
            raise Unexplained(
                f"its callback `{role.parameter.name}` has no user data, and no annotation of its lifetime"
            )
        is_capturing = self._sibling(options["is_capturing"]) if "is_capturing" in options else None
        return d.CallbackIn(
            name, signature, options["user_data"], lifetime, kept_by=options.get("kept_by"), is_capturing=is_capturing
        )

    def _user_data(self, name: str, role: Role) -> d.Parameter:
        return d.UserData(name)

    def _selected(self, role: Role) -> tuple[dict[int, d.Kind], dict[int, int]]:
        by_name = {self.names[other.parameter.name]: other.parameter.type for other in self.roles}
        return self.types.selected(by_name[role.options["selector"]])

    def _selected_in(self, name: str, role: Role) -> d.Parameter:
        return d.SelectedIn(name, role.options["selector"], self._selected(role)[0])

    def _selected_out(self, name: str, role: Role) -> d.Parameter:
        return d.SelectedOut(name, role.options["selector"], self._selected(role)[0], size=role.options.get("size"))

    def _selected_out_list(self, name: str, role: Role) -> d.Parameter:
        return d.SelectedOutList(name, role.options["selector"], self._selected(role)[0], size=role.options.get("size"))

    def _size_of(self, name: str, role: Role) -> d.Parameter:
        return d.SizeOf(name, self._item(role), role.options["value"])

    def _option_values(self, name: str, role: Role) -> d.Parameter:
        selector, kept_by = role.options["selector"], role.options.get("kept_by")
        if not self.has_arrays:
            return d.OptionValues(name, selector, *self._selected(role), kept_by=kept_by)
        needs = next(other.options["needs"] for other in self.roles if self.names[other.parameter.name] == selector)
        return d.InArray(name, d.Address(), self.types.formula(needs, self.names), kept_by=kept_by)

    def _count_or_items(self, name: str, role: Role) -> d.Parameter:
        options, constants = role.options, self.types.constants
        counted_by = {constants[items]: constants[count] for items, count in options["counted_by"].items()}
        count, item = (self.types.of(Named(options[key])) for key in ("count_type", "item_type"))
        return d.CountOrItems(name, options["selector"], count, item, counted_by)


_ROLES: dict[str, Callable[[_Planner, str, Role], d.Parameter]] = {
    role: getattr(_Planner, f"_{role}")
    for role in (
        *("value", "fixed", "text", "in_place", "in_out", "out", "out_address", "count_address", "request"),
        *("list", "updated_list", "out_list", "queried_list", "list_count", "borrowed_list", "out_text", "filled"),
        *("address", "image", "kernel_arguments", "callback", "user_data"),
        *("selected_in", "selected_out", "selected_out_list", "size_of", "option_values", "count_or_items"),
    )
}
