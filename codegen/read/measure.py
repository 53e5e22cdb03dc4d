"""Have the C compiler supply a model's values and layout, then assert the whole model."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from cuda.toolchain import BuildError

from ..errors import GeneratorError
from ..library import Library
from ..model import Array, Constant, CType, Field, Model, Named, Pointer, Record, Scalar, Signature, names_in
from .parse import Parsed
from .preprocess import LITERAL, Macro, include_lines
from .toolkit import Headers

_TYPE_WORDS = {"sizeof", "void", "char", "short", "int", "long", "signed", "unsigned", "const", "struct", "enum"}
_ARITHMETIC = (
    *("_Bool", "char", "signed char", "unsigned char", "float", "double"),
    *(f"{sign}{name}" for name in ("short", "int", "long", "long long") for sign in ("", "unsigned ")),
)
_LITERALS = re.compile(rf"[-+( ]*(?:(?:\.?\d[\w.+-]*+|{LITERAL.pattern})[) ]*)+")
# The assembler's data directives, on x86 and on Arm.
_WIDTHS = {"byte": 1, "value": 2, "short": 2, "hword": 2, "long": 4, "word": 4, "quad": 8, "xword": 8}


class Refused(GeneratorError):
    """The compiler's errors. `names` are the declarations and macros that they are about."""

    def __init__(self, message: str, names: set[str]) -> None:
        super().__init__(message)
        self.names = names


def measure(parsed: Parsed, macros: Mapping[str, Macro], headers: Headers, library: Library) -> Model:
    """Return the model with every number filled in."""
    # The same walk runs twice: once to collect the C expressions, and once with their values.
    questions: dict[str, int] = {}
    _fill(parsed, macros, lambda expression: questions.setdefault(expression, 0))
    listed = "\n".join(f"(long long)({expression})," for expression in questions)
    source = f"{include_lines(library)}const long long tenon_values[] = {{\n{listed}\n1}};\n"
    # C has no expression for the place of a bit-field, but a struct with only that field set shows it.
    bit_fields = [(r, f.name) for r in parsed.model.records.values() for f in r.fields if f.bits is not None]
    for index, (record, name) in enumerate(bit_fields):
        source += f"const {record.spelling} tenon_bits_{index} = {{.{name} = -1}};\n"
    about = {f"(long long)({name}),": name for name in macros}
    assembly = _compile(headers, library, ["-S", "-fno-lto", "-g0", "-o", "-"], source, "cannot evaluate", about)
    values = (value for (value,) in struct.iter_unpack("<q", _data(assembly, "tenon_values")))
    model = _fill(parsed, macros, dict(zip(questions, values, strict=False)).__getitem__)
    masks = {
        (record.tag, name): int.from_bytes(_data(assembly, f"tenon_bits_{index}"), "little")
        for index, (record, name) in enumerate(bit_fields)
    }
    records = {
        tag: replace(record, fields=tuple(_placed(field, masks.get((tag, field.name))) for field in record.fields))
        for tag, record in model.records.items()
    }
    literals = [name for name, macro in macros.items() if _LITERALS.fullmatch(macro.expansion)]
    unread = {name: "its value is not an integer or plain text" for name in literals if name not in model.constants}
    return replace(model, records=records, unread={**model.unread, **unread})


def _data(assembly: str, label: str) -> bytes:
    """Return the bytes of a variable."""
    body = re.split(r"\n\s*\.(?:globl|global|size|ident|section)\b", assembly.partition(f"{label}:")[2])[0]
    data = bytearray()
    for directive, number in re.findall(rf"\.(zero|space|{'|'.join(_WIDTHS)})\s+(-?\w+)", body):
        width = _WIDTHS.get(directive)
        data += (int(number, 0) % 256**width).to_bytes(width, "little") if width else bytes(int(number))
    return bytes(data)


def _placed(field: Field, mask: int | None) -> Field:
    if mask is None:
        return field
    offset, first = divmod((mask & -mask).bit_length() - 1, 8)
    bits = range(first, first + mask.bit_count())
    return replace(field, offset=offset, size=(bits.stop + 7) // 8, bits=bits)


def _compile(
    headers: Headers, library: Library, options: list[str], source: str, failure: str, about: Mapping[str, str]
) -> str:
    """`about` gives the name that a line of the source is about."""
    try:
        return headers.run(options, source)
    except BuildError as error:
        errors = [line for line in error.output.splitlines() if "error" in line][:8]
        lines = dict(enumerate(source.splitlines(), 1))
        blamed = (lines.get(int(number), "") for number in re.findall(r"<stdin>:(\d+):", error.output))
        raise Refused(
            "\n".join([f"the compiler {failure} the {library.name} declarations:", *errors])
            + "\nIf the headers are intact and from one toolkit, the generator must be taught this form.",
            {about[line] for line in blamed if line in about},
        ) from None


def _fill(parsed: Parsed, macros: Mapping[str, Macro], value_of: Callable[[str], int]) -> Model:
    model = parsed.model

    def bounded(ctype: CType) -> CType:
        match ctype:
            case Array(element, length):
                known = length is None or length >= 0
                return Array(bounded(element), length if known else value_of(parsed.bounds[-2 - (length or 0)]))
            case Pointer(target, const):
                return Pointer(bounded(target), const)
            case Signature(result, parameters):
                return Signature(bounded(result), tuple(replace(p, type=bounded(p.type)) for p in parameters))
        return ctype

    def scalar(spelling: str) -> Scalar:
        """The size is 0 for a type that is not arithmetic, such as a struct from the C library."""
        traits = ("sizeof({0})", "({0})-1 < 0", "({0})0.5 == 0.5")
        choices = (", ".join(f"{name} *: {trait.format(name)}" for name in _ARITHMETIC) for trait in traits)
        size, signed, floating = (value_of(f"_Generic(({spelling} *)0, {listed}, default: 0)") for listed in choices)
        return Scalar(size, bool(signed), bool(floating))

    def measured(field: Field, record: Record) -> Field:
        if field.bits is not None:
            return field
        offset = value_of(f"__builtin_offsetof({record.spelling}, {field.name})")
        size = 0 if _is_flexible(field.type) else value_of(f"sizeof((({record.spelling} *)0)->{field.name})")
        return replace(field, type=bounded(field.type), offset=offset, size=size)

    scalars = {name: scalar(name) for name in _other_names(model)}
    scalars |= {tag: scalar(enum.spelling) for tag, enum in model.enums.items()}
    records = {}
    for tag, record in model.records.items():
        fields = tuple(measured(field, record) for field in record.fields)
        size, alignment = value_of(f"sizeof({record.spelling})"), value_of(f"_Alignof({record.spelling})")
        records[tag] = replace(record, fields=fields, size=size, alignment=alignment)
    return replace(
        model,
        records=records,
        typedefs={name: replace(item, type=bounded(item.type)) for name, item in model.typedefs.items()},
        functions={name: replace(f, signature=bounded(f.signature)) for name, f in model.functions.items()},  # type: ignore[arg-type]
        enums={
            tag: replace(enum, members=tuple(replace(member, value=value_of(member.name)) for member in enum.members))
            for tag, enum in model.enums.items()
        },
        constants={constant.name: constant for constant in _constants(model, macros, value_of)},
        scalars={name: layout for name, layout in scalars.items() if layout.size},
    )


def _is_flexible(ctype: CType) -> bool:
    return isinstance(ctype, Array) and ctype.length is None


def _other_names(model: Model) -> list[str]:
    """Return the names of the types that come from C itself or from the system."""
    types: list[CType] = [Named("int"), Named("unsigned int")]
    types += [typedef.type for typedef in model.typedefs.values()]
    types += [function.signature for function in model.functions.values()]
    types += [field.type for record in model.records.values() for field in record.fields]
    names = {name for ctype in types for name in names_in(ctype)} - model.typedefs.keys() - {"void"}
    return sorted(name for name in names if not name.startswith(("struct ", "union ", "enum ")))


def _constants(model: Model, macros: Mapping[str, Macro], value_of: Callable[[str], int]) -> Iterator[Constant]:
    enumerators = {member.name for enum in model.enums.values() for member in enum.members}
    known = _TYPE_WORDS | enumerators | model.typedefs.keys() | set(_other_names(model))
    for name, macro in macros.items():
        if text := re.fullmatch(r'"([^"\\]*)"', macro.expansion):
            yield Constant(name, text[1], macro.header, macro.doc)
            continue
        words = re.findall(r"\w+", macro.expansion)
        has_value = any(word[0].isdigit() or word in enumerators or word == "sizeof" for word in words)
        is_integral = all(word[0].isdigit() or word in known for word in words) and "." not in macro.expansion
        if has_value and is_integral and not set("{,:") & set(macro.expansion):
            value = value_of(name)
            if value_of(f"_Generic({name}, unsigned long: 1, unsigned long long: 1, default: 0)"):
                value %= 2**64
            if not value_of(f"_Generic({name}, float: 1, double: 1, long double: 1, default: 0)"):
                yield Constant(name, value, macro.header, macro.doc)


def assertions(model: Model) -> Iterator[tuple[str, str]]:
    """Yield every fact in the model as a C condition, with the name that it is about."""

    def same(expression: str, ctype: CType) -> str:
        return f"__builtin_types_compatible_p(__typeof__({expression}) *, {model.spell(Pointer(ctype))})"

    for function in model.functions.values():
        yield same(function.name, function.signature), function.name
    for typedef in model.typedefs.values():
        yield same(typedef.name, typedef.type), typedef.name
    for enum in model.enums.values():
        for member in enum.members:
            yield f"{member.name} == {member.value}LL", member.name
    for record in model.records.values():
        yield f"sizeof({record.spelling}) == {record.size}", record.tag
        yield f"_Alignof({record.spelling}) == {record.alignment}", record.tag
        for field in (field for field in record.fields if field.bits is None):
            about = f"{record.tag}.{field.name}"
            yield f"__builtin_offsetof({record.spelling}, {field.name}) == {field.offset}", about
            yield same(f"(({record.spelling} *)0)->{field.name}", field.type), about


def verify(model: Model, headers: Headers, library: Library) -> None:
    """Fail unless the compiler agrees with every prototype, enumerator, size, offset and alignment."""
    checks = {f'_Static_assert({check}, "{about}");': about.partition(".")[0] for check, about in assertions(model)}
    source = include_lines(library) + "".join(f"{line}\n" for line in checks)
    # The model has no volatile, which changes neither a layout nor a call.
    _compile(headers, library, ["-fsyntax-only", "-Dvolatile="], source, "disagrees with", checks)
