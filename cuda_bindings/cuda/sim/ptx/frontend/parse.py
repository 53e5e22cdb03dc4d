"""Parses the directives, declarations and statements of a PTX module."""

from __future__ import annotations

import dataclasses
import math
import re

from .. import limits
from ..errors import PtxError, Unsupported, too_much_ptx
from ..images import cubin, source_lines
from .operands import Operands
from .syntax import (
    OPAQUE_TYPES,
    TYPE_BITS,
    UNSUPPORTED_OPCODES,
    AddressByte,
    Declaration,
    Function,
    InitialValue,
    Instruction,
    Label,
    Location,
    Name,
    Prototype,
    Scope,
    Unit,
)
from .tokens import is_name

_LINKAGES = (".visible", ".extern", ".weak", ".common")
_SPACES = (".reg", ".param", ".local", ".shared", ".global", ".const")
_TUNING = {".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".maxnreg", ".local_maxnreg", ".minperctamemory"}
_TUNING |= {".maxclusterrank", ".reqnctapercluster", ".explicitcluster", ".blocksareclusters", ".language"}
_ABI_HINTS = (".noreturn", ".abi_preserve", ".abi_preserve_control")
_TARGET = re.compile(r"(?:sm|compute)_(\d{2,3})([af]?)")
_HIDDEN_PARAMETERS = (
    "Only NVIDIA's driver can fill it in. Tile kernels have them for tensor copies: "
    "turn those off (allow_tma=False in cuda-tile), or set CUDA_SIM_CAPABILITY below 9.0."
)


def parse(text: str) -> Unit:
    """Return the module that `text` holds, or raise `PtxError`."""
    if len(text) > limits.PTX_BYTES:
        raise too_much_ptx()
    return _Parser(text).module()


class _Parser(Operands):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.unit = Unit()
        self.location: Location | None = None
        self.spelled_out = 0
        self.call_sites: dict[tuple[int, int, int], Location] = {}

    def module(self) -> Unit:
        self.header()
        while self.token:
            if self.common_directive():
                continue
            if self.accept(".alias"):
                alias = self.name()
                self.expect(",")
                self.unit.aliases[alias] = self.name()
                self.expect(";")
                continue
            linkage = self.advance()[1:] if self.token in _LINKAGES else ""
            if self.token in (".entry", ".func"):
                self.function(linkage)
            elif self.token in (".global", ".const", ".shared", ".align"):
                self.variables(self.unit.scope, linkage)
            else:
                raise self.error(f"unexpected {self.advance()[:40]!r} outside a function")
        return self.unit

    def header(self) -> None:
        if self.advance() != ".version":
            raise self.error("PTX must start with .version. If this is CUDA C++, compile it first")
        version = re.fullmatch(r"(\d{1,3})\.(\d{1,3})", self.advance())
        if not version:
            raise self.error("malformed version")
        self.unit.version = int(version[1]), int(version[2])
        if self.unit.version[0] > limits.NEWEST_PTX_MAJOR:
            reason = self.error(f"PTX is supported up to version {limits.NEWEST_PTX_MAJOR}.x. Use an older compiler")
            raise PtxError(str(reason), "CUDA_ERROR_UNSUPPORTED_PTX_VERSION")
        self.expect(".target")
        target = _TARGET.fullmatch(self.name())
        if not target:
            raise self.error("malformed target")
        self.unit.target, self.unit.target_suffix = int(target[1]), target[2]
        while self.accept(","):
            if self.name() not in ("debug", "texmode_unified", "texmode_independent"):
                raise self.error("unsupported target option")
        if self.accept(".address_size") and self.count() != 64:
            raise self.error("only 64-bit PTX is supported. Declare .address_size 64")

    def common_directive(self) -> bool:
        """Read a directive that may stand anywhere, if one is next."""
        if self.accept(".pragma"):
            for pragma in self.separated(self.string, ";"):
                self.pragma(pragma)
        elif self.accept(".file"):
            index = self.count()
            self.unit.files[index] = source_lines.unescaped(self.string())
            while self.accept(","):
                self.count()
        elif self.accept(".loc"):
            self.source_location()
        elif self.accept(".loc_intermediate"):
            for _ in range(3):
                self.count()
        elif self.token in (".section", ".nv_intermediate_source_section"):
            while self.token not in ("{", ""):
                self.advance()
            self.skip_group("{", "}")
        else:
            return False
        return True

    def pragma(self, text: str) -> None:
        """Take in the pragmas that were added to a cubin's PTX. Others are advice to an optimiser."""
        if text.startswith(source_lines.PRAGMA):
            numbers = map(int, re.findall(r"[0-9]{1,20}", text))
            for line, file, source_line in zip(numbers, numbers, numbers, strict=False):
                self.unit.locations[line] = Location(file, source_line, self.unit.locations.get(line))
        elif counted := re.fullmatch(cubin.REGISTERS_PRAGMA + r" (\S+) ([0-9]{1,3})", text):
            self.unit.register_counts[counted[1]] = int(counted[2])

    def string(self) -> str:
        if len(self.token) < 2 or self.token[0] != '"' or self.token[-1] != '"':
            raise self.unexpected("a string")
        return self.advance()[1:-1]

    def source_location(self) -> None:
        position = self.count(), self.count(), self.count()
        inlined_at = None
        while self.accept(","):
            if self.name() == "inlined_at":
                caller = self.count(), self.count(), self.count()
                inlined_at = Location(caller[0], caller[1], self.call_sites.get(caller))
            else:
                self.name()
                self.offset()
        if inlined_at:
            self.call_sites[position] = inlined_at
        else:
            self.call_sites.pop(position, None)
        self.location = Location(position[0], position[1], inlined_at)

    def declare(self, scope: Scope, name: str, item: Declaration | Label | Prototype | Function) -> None:
        earlier = scope.names.get(name)
        if earlier is not None and (type(earlier) is not type(item) or (_defines(earlier) and _defines(item))):
            raise self.error(f"{name} is defined twice")
        if earlier is None or _defines(item):
            scope.names[name] = item

    def qualifiers(self) -> Declaration:
        """Read a state space and what follows it, up to the name."""
        item = Declaration("", 0, "", "", 0)
        is_pointer = False  # after .ptr, the space and alignment are those of what is pointed to
        while self.token.startswith("."):
            word = self.advance()[1:]
            if f".{word}" in _SPACES and not item.space:
                item.space = word
            elif word == "align":
                alignment = self.count()
                if alignment.bit_count() != 1 or (alignment > limits.ALIGNMENT and not is_pointer):
                    raise self.error(f"the alignment must be a power of two, within the limit of {limits.ALIGNMENT}")
                item.alignment = item.alignment if is_pointer else alignment
            elif word == "hidden":
                raise Unsupported(f"{self.error('a hidden parameter')}. {_HIDDEN_PARAMETERS}")
            elif word == "attribute":
                item.managed = self.attributes()
            elif word in ("v2", "v4"):
                item.vector = int(word[1])
            elif (word in TYPE_BITS or word in OPAQUE_TYPES) and not item.type:
                item.type = word
            elif word == "ptr" or (is_pointer and f".{word}" in _SPACES):
                is_pointer = True
            else:
                raise self.error(f"unknown qualifier .{word[:40]}")
        if not item.space:
            raise self.error("the declaration needs a state space")
        if (
            not item.type
            or (item.type == "pred" and item.space != "reg")
            or (item.type in OPAQUE_TYPES and item.space == "reg")
        ):
            raise self.error("the declaration needs a type")
        item.size = max(1, TYPE_BITS.get(item.type, 64) // 8) * item.vector
        item.alignment = max(item.alignment, item.size)
        return item

    def attributes(self) -> bool:
        """Read the list after .attribute, and return whether it has .managed."""

        def attribute() -> str:
            if not self.accept(".unified"):
                self.expect(".managed")
                return "managed"
            self.skip_group("(", ")")
            return "unified"

        self.expect("(")
        return "managed" in self.separated(attribute, ")")

    def numbered(self, stem: str, count: int) -> list[str]:
        """Return the names that ``stem<count>`` stands for."""
        self.spelled_out += count
        if self.spelled_out > limits.NUMBERED_NAMES:
            raise self.error(f"more numbered variables and labels than the limit of {limits.NUMBERED_NAMES}")
        return [f"{stem}{number}" for number in range(count)]

    def family_size(self) -> int:
        """Read the ``<count>`` that may follow a name."""
        if not self.accept("<"):
            return 0
        count = self.count()
        self.expect(">")
        return count

    def declarator(self, like: Declaration, linkage: str = "") -> Declaration:
        """Read a name with its dimensions and initialiser."""
        name = self.name()
        item = Declaration(name, self.line, like.space, like.type, like.alignment, vector=like.vector)
        item.linkage, item.managed = linkage, like.managed
        item.count = self.family_size()
        shape: list[int] = []
        while like.space != "reg" and self.accept("["):
            shape.append(0 if self.token == "]" and not shape else self.count())
            self.expect("]")
            if len(shape) > limits.NESTING:
                raise self.error(f"more dimensions than the limit of {limits.NESTING}")
        if like.type in OPAQUE_TYPES and self.accept("="):
            self.skip_group("{", "}")
        elif like.space in ("global", "const") and self.accept("="):
            rows = self.initialiser(item, shape + [like.vector] * (like.vector > 1), 0)
            if shape and not shape[0]:
                shape[0] = rows
        item.size = like.size * math.prod(shape)
        if item.size > limits.VARIABLE_BYTES:
            raise self.error(f"{name} is larger than the limit of {limits.VARIABLE_BYTES >> 40} TiB")
        if any((index + 1) * like.size > item.size * like.vector for index, _ in item.initial[-1:]):
            raise self.error(f"too many initial values for {name}")
        return item

    def initialiser(self, item: Declaration, shape: list[int], start: int) -> int:
        """Read the values of a variable, or of one row of it, and return how many rows there were."""
        if not shape:
            item.initial.append((start, self.initial_value()))
            return 1
        self.expect("{")
        rows, stride, inner = 0, math.prod(shape[1:]), shape[1:]
        while self.token != "}":
            if rows:
                self.expect(",")
            self.initialiser(item, inner, start + rows * stride)
            rows += 1
        self.advance()
        if shape[0] and rows > shape[0]:
            raise self.error(f"too many initial values for {item.name}")
        return rows

    def initial_value(self) -> InitialValue:
        if self.at_variable:
            name = self.advance()
            if name == "generic" and self.accept("("):
                name = self.name()
                self.expect(")")
            return Name(name, self.offset())
        value = self.constant()
        if not self.accept("("):
            return value
        inner = self.nested(self.initial_value)
        self.expect(")")
        shift = value.bit_length() - 8 if isinstance(value, int) else -1
        if shift < 0 or shift % 8 or value != 0xFF << shift or not isinstance(inner, int | Name):
            raise self.error("malformed byte mask")
        return inner >> shift & 0xFF if isinstance(inner, int) else AddressByte(inner, shift)

    def variables(self, scope: Scope, linkage: str = "") -> None:
        like = self.qualifiers()
        for item in self.separated(lambda: self.declarator(like, linkage), ";"):
            if item.count and item.space == "reg":
                scope.families[item.name] = item
                continue
            for name in self.numbered(item.name, item.count) or [item.name]:
                member = dataclasses.replace(item, name=name, count=0) if item.count else item
                self.declare(scope, name, member)
                if scope.parent and item.space in ("global", "const"):
                    self.unit.inner_variables.append((member, scope))

    def parameters(self) -> list[Declaration]:
        items = self.separated(lambda: self.declarator(self.qualifiers()), ")") if self.accept("(") else []
        if any(item.space not in ("param", "reg") or item.count for item in items):
            raise self.error("a parameter must be a single .param or .reg")
        return items

    def function(self, linkage: str) -> None:
        is_kernel = self.advance() == ".entry"
        if self.accept(".attribute"):
            self.attributes()
        results = [] if is_kernel else self.parameters()
        name = self.name()
        function = Function(name, self.line, self.unit, is_kernel, linkage, Prototype(results, self.parameters()))
        while self.token in _TUNING or self.token in _ABI_HINTS or self.token == ".pragma":
            if not self.common_directive():
                self.directive(function)
        if self.accept(";") or self.token.startswith("."):  # ptxas needs no semicolon before a directive
            self.declare(self.unit.scope, name, function)
            return
        function.body = []
        self.declare(self.unit.scope, name, function)
        scope = Scope(self.unit.scope)
        for item in results + function.prototype.parameters:
            self.declare(scope, item.name, item)
        self.location = None
        self.block(function.body, scope)

    def directive(self, function: Function) -> None:
        name, values = self.advance()[1:], []
        takes_values = name not in ("noreturn", "explicitcluster", "blocksareclusters")
        while takes_values:
            if name == "language" and self.token.startswith('"'):
                self.string()
            else:
                values.append(self.count())
            takes_values = self.accept(",")
        function.directives[name] = tuple(values[:3])

    def block(self, body: list[Instruction | Label], outer: Scope) -> None:
        self.expect("{")
        scope = Scope(outer)
        while not self.accept("}"):
            if self.token == "@" or is_name(self.token):
                self.statement(body, scope)
            elif self.token == "{":
                self.nested(lambda: self.block(body, scope))
            elif self.token in _SPACES or self.token == ".align":
                self.variables(scope)
            elif self.token in _LINKAGES:
                self.inner_declaration(self.advance()[1:], scope)
            elif self.token == ".func":
                self.inner_declaration("", scope)
            elif not self.token:
                raise self.unexpected("'}'")
            elif not self.accept(";") and not self.common_directive():
                raise self.error(f"unexpected {self.advance()[:40]!r}")

    def inner_declaration(self, linkage: str, scope: Scope) -> None:
        if self.token == ".func":
            self.nested(lambda: self.function(linkage))
        else:
            self.variables(scope, linkage)

    def statement(self, body: list[Instruction | Label], scope: Scope) -> None:
        guard = None
        if self.accept("@"):
            negated = self.accept("!")
            guard = Name(self.name(), negated=negated)
        opcode = self.name()
        line = self.line
        if len(body) >= limits.INSTRUCTIONS_PER_FUNCTION:
            raise self.error(f"the function is longer than the limit of {limits.INSTRUCTIONS_PER_FUNCTION} statements")
        if guard is None and self.accept(":"):
            self.labelled(opcode, body, scope)
            return
        words = [opcode]
        while self.token[:1] == "." and (is_name(self.token[1:]) or self.token[2:3] == "d"):
            words.append(self.advance())
        family = opcode.partition(".")[0]
        while family in UNSUPPORTED_OPCODES and self.token not in (";", ""):
            self.advance()
        operands = self.separated(lambda: self.operand(family == "call"), ";")
        body.append(Instruction("".join(words), operands, guard, scope, self.unit, line, self.location))

    def labelled(self, name: str, body: list[Instruction | Label], scope: Scope) -> None:
        if self.accept(".callprototype"):
            results = self.parameters()
            self.name()
            self.declare(scope, name, Prototype(results, self.parameters()))
            while self.token in _ABI_HINTS:
                if self.advance() != ".noreturn":
                    self.count()
            self.expect(";")
        elif self.accept(".branchtargets") or self.accept(".calltargets"):
            self.declare(scope, name, Label([each for some in self.separated(self.targets, ";") for each in some]))
        else:
            label = Label()
            self.declare(scope, name, label)
            body.append(label)

    def targets(self) -> list[str]:
        name = self.name()
        return self.numbered(name, self.family_size()) or [name]


def _defines(item: object) -> bool:
    if isinstance(item, Function):
        return item.body is not None
    return not (isinstance(item, Declaration) and item.linkage == "extern")
