"""Parse preprocessed declarations with pyclibrary. Values and layout are left to the compiler."""

from __future__ import annotations

import contextlib
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyparsing
from pyclibrary import c_parser

from ..model import (
    Array,
    CType,
    Enum,
    Enumerator,
    Field,
    Function,
    Model,
    Named,
    Parameter,
    Pointer,
    Record,
    Signature,
    Typedef,
    base_name,
    is_const,
    pointee,
)
from .preprocess import COMMENT, LITERAL, Declaration, Source, declared_name, member_docs, without_attributes

# pyclibrary turns packrat caching on for the whole process, which doubles its time on short inputs.
pyparsing.ParserElement.disable_memoization()

_ANONYMOUS = re.compile(r"\w+ anon_(struct|union|enum)\d+")
_UNPARSED_WORDS = re.compile(r"\b(extern|static|register|(__)?(inline|restrict)(__)?|__extension__|_Noreturn)\b")
# Marks the functions whose names start with "__", which are not bound.
_PRIVATE_PREFIX = "private_name_"
_BIT_FIELD_PREFIX = "bit_field_"
_UNNAMED_BIT_FIELD = re.compile(
    r"(?<=[{;])\s*(?:(?:(?:un)?signed|char|short|int|long)\s*)+:[^,;]+;|(?<=[{;])\s*\w+\s*:[^,;]+;|,\s*:[^,;]+"
)


@dataclass(frozen=True)
class Parsed:
    """A model without numbers. An array length of -2 - n stands for the C expression ``bounds[n]``."""

    model: Model
    bounds: tuple[str, ...]


def _use_plain_tokens() -> None:
    """Replace the tokens that pyclibrary builds its grammar from with quicker ones.

    Its own skip strings and take `near`, `far` and any `__name` for a qualifier. We give it none of those.
    """
    keywords = "|".join(["struct|union|enum|const|volatile|short|long|signed|unsigned", *c_parser.base_types])
    c_parser.ident = pyparsing.Regex(rf"(?!(?:{keywords})\b)[A-Za-z_]\w*")
    c_parser.type_qualifier = pyparsing.ZeroOrMore(pyparsing.Regex(r"(?:const|volatile)\b"))
    c_parser.call_conv = c_parser.storage_class_spec = pyparsing.Empty()
    marks = ("comma", "colon", "semi", "lbrace", "rbrace", "lbrack", "rbrack", "lparen", "rparen")
    for name, mark in zip(marks, ",:;{}[]()", strict=True):
        setattr(c_parser, name, pyparsing.Suppress(mark))


class _Parser(c_parser.CParser):  # type: ignore[misc]
    """pyclibrary's parser, fed one declaration at a time and noting what each defines."""

    def __init__(self) -> None:
        super().__init__(process_all=False)
        self.current_file = "declaration"
        self.pack_list = {self.current_file: [(0, None)]}
        self.defined: dict[tuple[str, str], Any] = {}
        _use_plain_tokens()
        self.build_parser()
        self.grammar = self.type_decl | self.variable_decl

    def add_def(self, kind: str, name: str, value: Any) -> None:
        super().add_def(kind, name, value)
        self.defined[kind, name] = value

    def eval_expr(self, tokens: Any) -> int | None:
        # Only plain array bounds are left, so nothing from a header reaches Python's eval.
        return int(tokens.replace(" ", "")) if isinstance(tokens, str) and tokens else None


class _RaiseOnError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        raise ValueError(record.getMessage()[:200])


@contextlib.contextmanager
def _errors_are_fatal() -> Iterator[None]:
    """pyclibrary's callbacks log their exceptions and carry on, which would drop a declaration."""
    handler = _RaiseOnError(logging.ERROR)
    c_parser.logger.addHandler(handler)
    try:
        yield
    finally:
        c_parser.logger.removeHandler(handler)


def parse(source: Source, library: str, version: int) -> Parsed:
    """Parse every declaration. Those that cannot be read are listed in the model, and stop nothing else."""
    builder = _Builder()
    unread = {}
    with _errors_are_fatal():
        for declaration in source.declarations:
            try:
                builder.add(declaration)
            except (pyparsing.ParseBaseException, ValueError) as error:
                reason = str(error) if isinstance(error, ValueError) else "the parser does not know its form"
                name = declared_name(COMMENT.sub(" ", declaration.text))
                unread[name] = f"its declaration in {declaration.header} cannot be read: {reason}"
    records, enums = builder.name_anonymous_types()
    model = Model(library, version, builder.typedefs, records, enums, builder.functions)
    functions = {name: _with_plain_arrays(function, model) for name, function in model.functions.items()}
    return Parsed(replace(model, functions=functions, borrowed=source.borrowed, unread=unread), tuple(builder.bounds))


def _with_plain_arrays(function: Function, model: Model) -> Function:
    """Write out each parameter that is an array behind a typedef. It looks like a value, but C passes a pointer."""
    parameters = []
    for parameter in function.signature.parameters:
        ctype = model.resolve(parameter.type)
        if isinstance(ctype, Array) and is_const(parameter.type) and isinstance(ctype.element, Named | Pointer):
            ctype = replace(ctype, element=replace(ctype.element, const=True))
        parameters.append(replace(parameter, type=ctype) if isinstance(ctype, Array) else parameter)
    return replace(function, signature=replace(function.signature, parameters=tuple(parameters)))


def _without_parentheses(text: str) -> str:
    while (shorter := re.sub(r"\([^()]*\)", "", text)) != text:
        text = shorter
    return text


class _Builder:
    def __init__(self) -> None:
        self.parser = _Parser()
        self.bounds: list[str] = []
        self.typedefs: dict[str, Typedef] = {}
        self.records: dict[str, Record] = {}
        self.enums: dict[str, Enum] = {}
        self.functions: dict[str, Function] = {}

    def add(self, declaration: Declaration) -> None:
        self.parser.defined.clear()
        self.parser.grammar.parse_string(self._simplified(declaration.text), parse_all=True)
        docs: dict[str, list[str]] = defaultdict(list)
        for name, doc in member_docs(without_attributes(declaration.text)):
            docs[name].append(doc)
        header, doc = declaration.header, declaration.doc
        if not doc and "{" not in declaration.text:
            doc = next((found for listed in docs.values() for found in listed if found), "")
        for (kind, name), value in self.parser.defined.items():
            tag = f"{kind[:-1]} {name}"
            if kind == "types" and " " not in name:
                self.typedefs.setdefault(name, Typedef(name, _convert(value), header, doc))
            elif kind in ("structs", "unions") and value.members:
                self.records[tag] = Record(tag, tag, tuple(self._fields(value.members, docs)), header, doc)
            elif kind == "enums" and value:
                members = tuple(Enumerator(member, doc="".join(docs[member][:1])) for member in value)
                self.enums[tag] = Enum(tag, tag, members, header, doc)
            elif kind == "functions" and not name.startswith(_PRIVATE_PREFIX):
                signature = _convert(value)
                if not isinstance(signature, Signature) or isinstance(pointee(signature.result), Array | Signature):
                    raise ValueError("it is not a plain prototype")
                if f"struct {name}" in self.records:
                    raise ValueError("a struct has the same name")
                self.functions.setdefault(name, Function(name, name, name, signature, header, doc, declaration.inline))
            elif kind == "variables":
                raise ValueError("it is a global variable")

    def _simplified(self, text: str) -> str:
        """Take out what pyclibrary gets wrong: attributes, enum initialisers, bit widths and computed array bounds."""
        text = _UNPARSED_WORDS.sub(" ", without_attributes(LITERAL.sub("0", COMMENT.sub(" ", text))))
        text = re.sub(r"\b__(?=\w+\s*\()", _PRIVATE_PREFIX, text)
        if "..." in text:
            raise ValueError("it takes a variable number of arguments")
        text = re.sub(r"\benum\b[\w\s]*\{[^}]*", lambda body: _without_parentheses(body[0]), text)
        text = re.sub(r"=[^,}]*|(?<=[{;])\s*;", "", text)
        text = _UNNAMED_BIT_FIELD.sub("", text)
        text = re.sub(r"(\w+)\s*:[^,;]+", rf"{_BIT_FIELD_PREFIX}\1", text)
        return " ".join(re.sub(r"\[([^\]]+)\]", self._bound, text).split())

    def _bound(self, match: re.Match[str]) -> str:
        # The length of an array parameter can be left open, or be another parameter.
        parameters = set(re.findall(r"[\w*]\s*\b(\w+)\s*[,)]", re.sub(r"\[[^\]]*\]", "", match.string)))
        words = set(re.findall(r"\w+", match[1])) - {"const"}
        if not words or ("{" not in match.string and words & parameters):
            return "[]"
        if re.fullmatch(r"\s*[1-9]\d*\s*", match[1]):
            return match[0]
        self.bounds.append(match[1])
        return f"[{-1 - len(self.bounds)}]"

    def _fields(self, members: list[tuple[Any, ...]], docs: Mapping[str, list[str]]) -> Iterator[Field]:
        for declared, raw_type, _default in members:
            ctype = _convert(raw_type)
            if declared is not None:
                name = declared.removeprefix(_BIT_FIELD_PREFIX)
                bits = None if name == declared else range(0)
                yield Field(name, ctype, doc=docs[name].pop(0) if docs[name] else "", bits=bits)
            elif _ANONYMOUS.fullmatch(base_name(ctype)) and base_name(ctype) in self.records:
                yield from self.records.pop(base_name(ctype)).fields

    def name_anonymous_types(self) -> tuple[dict[str, Record], dict[str, Enum]]:
        """Give each tagless type a spelling: its typedef, or the type of the field that has it."""
        spellings: dict[str, str] = {}
        for typedef in self.typedefs.values():
            if isinstance(typedef.type, Named) and _ANONYMOUS.fullmatch(typedef.type.name):
                spellings.setdefault(typedef.type.name, typedef.name)
        nested = set()
        for record in reversed(self.records.values()):  # a parent is completed after its members
            for field in record.fields:
                tag = base_name(field.type)
                if _ANONYMOUS.fullmatch(tag) and tag not in spellings:
                    item, inner = "", field.type
                    while target := pointee(inner):
                        item, inner = f"{item}[0]", target
                    parent = spellings.get(record.tag, record.tag)
                    spellings[tag] = f"__typeof__((({parent} *)0)->{field.name}{item})"
                    nested.add(tag)
        records = {
            tag: replace(record, spelling=spellings.get(tag, tag), doc="" if tag in nested else record.doc)
            for tag, record in self.records.items()
            if tag in spellings or not _ANONYMOUS.fullmatch(tag)
        }
        # An enum that nothing names only declares constants, which C gives the type int.
        enums = {
            tag: replace(enum, spelling=spellings.get(tag, "int" if _ANONYMOUS.fullmatch(tag) else tag))
            for tag, enum in self.enums.items()
        }
        return records, enums


def _convert(raw: Any) -> CType:
    """Turn pyclibrary's (base, declarator...) tuple into a type tree."""
    ctype: CType
    if isinstance(raw.type_spec, str):
        ctype = Named(_plain_name(raw.type_spec), "const" in raw.type_quals[0])
    else:
        ctype = _convert(raw.type_spec)
    lengths: list[int] = []
    for declarator, qualifiers in zip((*raw.declarators, None), (*raw.type_quals[1:], ()), strict=True):
        if isinstance(declarator, list):
            lengths.append(declarator[0])
            continue
        while lengths:  # in a[2][3] the last bound is the innermost
            length = lengths.pop()
            ctype = Array(ctype, None if length == -1 else length)
        if declarator == "*":
            ctype = Pointer(ctype, "const" in qualifiers)
        elif isinstance(declarator, tuple):
            listed = tuple(Parameter(name or "", _convert(raw_type)) for name, raw_type, _default in declarator)
            ctype = Signature(ctype, () if [item.type for item in listed] == [Named("void")] else listed)
        elif declarator is not None:
            raise ValueError(f"the declarator {declarator!r} is not C")
    return ctype


def _plain_name(name: str) -> str:
    """Give each built-in type one spelling."""
    words = name.split()
    if len(words) > 1 and words[-1] == "int" and {"long", "short"} & set(words):
        words.pop()
    return {"unsigned": "unsigned int", "signed": "int"}.get(" ".join(words), " ".join(words))
