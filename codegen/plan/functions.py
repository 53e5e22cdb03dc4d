"""Turn a function's roles into its Python form."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..model import CType, Function, Named, Parameter, Pointer
from .conversions import ADDRESS, Conversions
from .members import Argument, Conversion, FunctionPlan
from .roles import REFERENCES, Role, Unexplained, is_named, pointee, roles_of

_ROLES = [
    "value",
    "in_place",
    "in_out",
    "out",
    "list",
    "out_list",
    "borrowed_list",
    "out_text",
    "filled",
    "address",
    "image",
    "text",
    "kernel_arguments",
    "callback",
    "user_data",
    "selected_in",
    "selected_out",
    "selected_out_list",
    "size_of",
    "option_values",
    "fixed",
]


def keywords(**options: object) -> str:
    """Write the options that are set as trailing keyword arguments."""
    return "".join(f", {name}={value!r}" for name, value in options.items() if value not in (None, False, {}))


def plan_function(function: Function, conversions: Conversions) -> FunctionPlan:
    """Plan one function, or raise Unexplained."""
    return _Planner(function, conversions).plan()


class _Planner:
    def __init__(self, function: Function, conversions: Conversions) -> None:
        self.function, self.types = function, conversions
        self.model, self.style = conversions.model, conversions.style
        self.roles = roles_of(function, self.model, conversions.library)
        self.names = {
            role.parameter.name: role.options.get("name") or self.style.parameter_name(role.parameter.name)
            for role in self.roles
        }

    def plan(self) -> FunctionPlan:
        arguments = [self._argument(role) for role in self.roles]
        result = self.function.signature.result
        status = self.types.of(Named(self.types.library.status))
        has_value = result != Named(self.types.library.status) or self.function.name in self.style.status_is_value
        has_value = has_value and not is_named(result, "void")
        if has_value:
            out = self._out("result", Role(Parameter("result", Pointer(result)), "out", {}))
            if self.style.raises and is_named(pointee(result), "char"):
                out = Argument("result", "", "Out('result', Text(decoded=True))", gives="str")
            arguments.append(out)
        outputs = [argument.gives for argument in arguments if argument.gives]
        if self.style.raises or self.function.inline:
            outcome = f"raises=this.{self.style.error}" if self.style.raises else ""
            returns = f"tuple[{', '.join(outputs)}]" if len(outputs) > 1 else "".join(outputs) or "None"
        else:
            outcome = f"status={status.code}"
            # On failure the outputs are None. Any says so without making every caller test for it.
            returns = f"tuple[{', '.join([status.gives, *(o if 'Any' in o else f'{o} | Any' for o in outputs)])}]"
        code = "new.function(\n" + "".join(f"    {part},\n" for part in (*(a.code for a in arguments), outcome) if part)
        name = self.style.function_name(self.function.name, self.function.symbol)
        return FunctionPlan(name, self.function.doc, code + ")", self.function, tuple(arguments), returns, has_value)

    def _argument(self, role: Role) -> Argument:
        if role.name not in _ROLES:
            raise Unexplained(f"its annotation gives `{role.parameter.name}` the unknown role `{role.name}`")
        options = dict(role.options)
        for key in REFERENCES:
            if isinstance(options.get(key), str):
                options[key] = self.types.formula(options[key], self.names)
        try:
            argument: Argument = getattr(self, f"_{role.name}")(
                self.names[role.parameter.name], replace(role, options=options)
            )
        except KeyError as missing:
            raise Unexplained(f"the annotation of `{role.parameter.name}` lacks {missing}") from None
        argument = replace(argument, c_name=role.parameter.name)
        return replace(argument, code=f"Destroyed({argument.code})") if options.get("destroyed") else argument

    def _target(self, role: Role) -> CType:
        target = pointee(role.parameter.type)
        if target is None:
            raise Unexplained(f"`{role.parameter.name}` is annotated as a pointer, and is not one")
        return target

    def _item(self, role: Role) -> Conversion:
        target = self._target(role)
        return ADDRESS if is_named(target, "void") else self.types.of(target)

    def _sibling(self, c_name: str) -> str:
        return f"this.{self.style.function_name(c_name, self.model.functions[c_name].symbol)}"

    def _value(self, name: str, role: Role) -> Argument:
        kind = self.types.of(Named(role.options["c_type"]) if "c_type" in role.options else role.parameter.type)
        counted = [r for r in self.roles if r.name == "list" and r.options["needs"] == role.parameter.name]
        if self.style.implicit_sizes and counted:
            return Argument(name, "", f"LengthOf({name!r}, {kind.code}, {self.names[counted[0].parameter.name]!r})")
        extra = keywords(field=role.options.get("field"), needs=role.options.get("needs"))
        converter = "ByValue" if self.model.record(role.parameter.type) else "In"
        return Argument(name, "", f"{converter}({name!r}, {kind.code}{extra})", kind.accepts)

    def _fixed(self, name: str, role: Role) -> Argument:
        return Argument(
            name, "", f"Fixed({name!r}, {self.types.of(role.parameter.type).code}, {role.options['value']})"
        )

    def _pointed_at(self, role: Role) -> Conversion:
        return self.types.of(Named(role.options["c_type"])) if "c_type" in role.options else self._item(role)

    def _in_place(self, name: str, role: Role) -> Argument:
        kind = self._item(role)
        accepts = kind.accepts if kind.accepts.endswith("None") else f"{kind.accepts} | None"
        return Argument(name, "", f"InPlace({name!r}, {kind.code})", accepts)

    def _in_out(self, name: str, role: Role) -> Argument:
        kind, default = self._item(role), role.options.get("default")
        code = f"InOut({name!r}, {kind.code}{'' if default is None else f', default={default}'})"
        return Argument(name, "", code, kind.accepts, kind.gives, None if default is None else str(default))

    def _out(self, name: str, role: Role) -> Argument:
        kind, options = self._pointed_at(role), role.options
        on_failure = keywords(on_failure=options.get("on_failure"))
        record = self.model.record(self._target(role))
        if not record:
            code = "Text(when_null=b'')" if self.style.raises and kind.code == "Text()" else kind.code
            return Argument(name, "", f"Out({name!r}, {code}{on_failure})", gives=kind.gives)
        fields = {field.name: self.types.of(field.type) for field in record.fields if field.name in options.values()}
        presets = {field: self.types.constants[constant] for field, constant in options.get("presets", {}).items()}
        takes, returns = options.get("takes"), options.get("returns")
        extra = keywords(presets=presets, takes=takes and self.style.field_name(takes), returns=returns)
        return Argument(
            name,
            "",
            f"OutStruct({name!r}, {kind.code}{on_failure}{extra})",
            fields[takes].accepts if takes else None,
            fields[returns].gives if returns else kind.gives,
        )

    def _list(self, name: str, role: Role) -> Argument:
        kind, options, target = self._item(role), role.options, self._target(role)
        if options.get("destinations"):
            kind = replace(kind, code="Address(written=True)")
        optional = isinstance(target, Named) and self.types.facts(target.name).get("optional")
        extra = keywords(
            optional=optional,
            written=options.get("written"),
            kept_by=options.get("kept_by"),
            sizes=options.get("sizes"),
            accepts_address=self.style.raises and not self.style.implicit_sizes,
        )
        item = kind.accepts if kind.gives in ("int", "float", "bytes") else kind.accepts.split(" | int")[0]
        if self.model.scalar(target) and not self.model.enum(target) and kind.gives not in ("int", "float"):
            item += " | int"
        single = f" | {kind.gives}" if kind.code.startswith("this.") and not self.model.enum(target) else ""
        default = "None" if self.style.implicit_sizes else None
        code = f"InList({name!r}, {kind.code}, {options['needs']!r}{extra}{', default=None' if default else ''})"
        return Argument(name, "", code, f"Sequence[{item}]{single} | None", default=default)

    def _length(self, role: Role) -> str:
        if "size_function" in role.options:
            return self._sibling(role.options["size_function"])
        return repr(role.options["length"])

    def _out_list(self, name: str, role: Role) -> Argument:
        kind, trimmed = self._item(role), keywords(trimmed=role.options.get("trimmed"))
        return Argument(
            name, "", f"OutList({name!r}, {kind.code}, {self._length(role)}{trimmed})", gives=f"list[{kind.gives}]"
        )

    def _borrowed_list(self, name: str, role: Role) -> Argument:
        kind = self.types.of(pointee(self._target(role)) or self._target(role))
        code = f"BorrowedList({name!r}, {kind.code}, {role.options['count']!r})"
        return Argument(name, "", code, gives=f"list[{kind.gives}]")

    def _out_text(self, name: str, role: Role) -> Argument:
        form = "str" if self.style.raises else role.options.get("form", "bytes")
        code = f"OutBytes({name!r}, {self._length(role)}, {form!r})"
        return Argument(name, "", code, gives="str" if form == "str" else "bytes")

    def _filled(self, name: str, role: Role) -> Argument:
        if self.style.implicit_sizes:
            return Argument(name, "", f"OutBytes({name!r}, {self._length(role)})", gives="bytes")
        kind = f"Address(written=True{', accepts_bytes=False' if self.style.raises else ''})"
        return Argument(name, "", f"Filled({name!r}, {kind}, {self._length(role)})", "_Address")

    def _address(self, name: str, role: Role) -> Argument:
        options = role.options
        kind = f"Address({keywords(written=options.get('written'), accepts_structs=options.get('struct'))[2:]})"
        if options.get("field"):
            code = f"Embedded({name!r}, {kind}, {options['field']!r})"
        elif options.get("needs"):
            code = f"Sized({name!r}, {kind}, {options['needs']!r})"
        else:
            code = f"In({name!r}, {kind})"
        return Argument(name, "", code, "_Address | _Struct" if options.get("struct") else "_Address")

    def _image(self, name: str, role: Role) -> Argument:
        return Argument(name, "", f"ImageIn({name!r}{keywords(kept_by=role.options.get('kept_by'))})", "_Address")

    def _text(self, name: str, role: Role) -> Argument:
        return Argument(name, "", f"In({name!r}, Text())", "_Text")

    def _kernel_arguments(self, name: str, role: Role) -> Argument:
        return Argument(name, "", f"In({name!r}, KernelArguments())", "_KernelArguments")

    def _callback(self, name: str, role: Role) -> Argument:
        kind, options = self.types.callback(role.parameter.type), role.options
        lifetime = "kept" if options.get("kept_by") else options["lifetime"]
        if options["user_data"] is None and lifetime != "call":
            raise Unexplained(
                f"its callback `{role.parameter.name}` has no user data, and no annotation of its lifetime"
            )
        capturing = f", is_capturing={self._sibling(options['is_capturing'])}" if "is_capturing" in options else ""
        extra = keywords(kept_by=options.get("kept_by")) + capturing
        code = f"CallbackIn({name!r}, {kind.code}, {options['user_data']!r}, {lifetime!r}{extra})"
        return Argument(name, "", code, kind.accepts)

    def _user_data(self, name: str, role: Role) -> Argument:
        return Argument(name, "", f"UserData({name!r})", "object")

    def _selected(self, converter: str, name: str, role: Role, **extra: Any) -> str:
        selector = role.options["selector"]
        ctype = next(r.parameter.type for r in self.roles if self.names[r.parameter.name] == selector)
        kinds, sized_by = self.types.selected(ctype)
        sizes = f", {sized_by}" if converter == "OptionValues" else ""
        return f"{converter}({name!r}, {selector!r}, {kinds}{sizes}{keywords(**extra)})"

    def _selected_in(self, name: str, role: Role) -> Argument:
        return Argument(name, "", self._selected("SelectedIn", name, role), "object")

    def _selected_out(self, name: str, role: Role) -> Argument:
        return Argument(name, "", self._selected("SelectedOut", name, role, size=role.options.get("size")), gives="Any")

    def _selected_out_list(self, name: str, role: Role) -> Argument:
        code = self._selected("SelectedOutList", name, role, size=role.options.get("size"))
        return Argument(name, "", code, gives="list[Any]")

    def _size_of(self, name: str, role: Role) -> Argument:
        return Argument(name, "", f"SizeOf({name!r}, {self._item(role).code}, {role.options['value']!r})")

    def _option_values(self, name: str, role: Role) -> Argument:
        code = self._selected("OptionValues", name, role, kept_by=role.options.get("kept_by"))
        return Argument(name, "", code, "Sequence[object] | None")
