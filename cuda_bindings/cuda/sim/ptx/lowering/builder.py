"""What instruction translators work with: modifiers, typed operands, and the blocks being built."""

from __future__ import annotations

import math
from collections.abc import Collection

from .. import limits
from ..errors import PtxError, error_at
from ..frontend.layout import real_bits, round_up
from ..frontend.symbols import Symbols, is_defined
from ..frontend.syntax import (
    OPAQUE_TYPES,
    TYPE_BITS,
    Address,
    Declaration,
    Element,
    Function,
    Group,
    Instruction,
    Label,
    Name,
    Operand,
    Real,
    show,
)
from .ir import Access, Block, End, Mask, Op, Ordering, Routine
from .special import RESERVED_OFFSETS, RESERVED_SHARED, SPECIAL_REGISTERS, UNSUPPORTED_REGISTER

_NATIVE = {"f32", "f64", "s8", "s16", "s32", "s64"}
C_TYPES = {name: name if name in _NATIVE else f"u{max(bits, 8)}" for name, bits in TYPE_BITS.items()}
_COMPONENTS = {"x": 0, "y": 1, "z": 2, "w": 3, "r": 0, "g": 1, "b": 2, "a": 3}
_SPACES = {
    **{space: space for space in ("global", "shared", "local", "const", "param")},
    "shared::cta": "shared",
    "shared::cluster": "cluster",
    "param::entry": "param",
    "param::func": "param",
}
_CHECKED_AS = {"cluster": "generic", "param": "global", "const": "global"}


def _literal(bits: int, type_: str) -> str:
    c_type = C_TYPES[type_]
    if c_type[0] != "f":
        return f"({c_type}){bits & (1 << min(64, TYPE_BITS[type_])) - 1}ull"
    number = Real(bits, TYPE_BITS[type_]).value
    return f"({c_type})({number.hex()})" if math.isfinite(number) else f"as_{c_type}({bits}ull)"


def reinterpret(value: str, source: str, target: str) -> str:
    """Return a C expression of type `source` as one of type `target`. Floats keep their bits."""
    if source == target:
        return value
    if source[0] == "f":
        value = f"{source}_bits({value})"
    return f"as_{target}({value})" if target[0] == "f" else f"({target})({value})"


class Builder:
    """Builds the routine of one function, an instruction at a time."""

    instruction: Instruction
    modifiers: list[str]

    def __init__(self, function: Function, symbols: Symbols) -> None:
        self.symbols = symbols
        self.routine = Routine(function)
        self.block = Block()
        self.routine.blocks.append(self.block)
        self.op = Op(None)
        self.offsets: dict[Declaration, int] = {}  # of what lives in the function's local frame
        self.kernel_parameters: dict[Declaration, int] = {}
        self.labels: dict[Label, Block] = {}
        self._numbers: dict[object, int] = {}

    def error(self, reason: str) -> PtxError:
        """Return an error about the current instruction. A modifier not yet understood might make it valid."""
        return self.unsupported(f"form: {reason}") if self.modifiers else self.instruction.error(reason)

    def unsupported(self, what: str) -> PtxError:
        """Return the error for what may be valid, but is not simulated."""
        return self.instruction.unsupported(what)

    # Modifiers. Each is consumed once, and any left over make the instruction unsupported.

    def flag(self, name: str) -> bool:
        """Consume a modifier, and return whether it was there."""
        if name not in self.modifiers:
            return False
        self.modifiers.remove(name)
        return True

    def option(self, names: Collection[str]) -> str | None:
        """Consume and return the first modifier that is among `names`."""
        for modifier in self.modifiers:
            if modifier in names:
                self.modifiers.remove(modifier)
                return modifier
        return None

    def choice(self, names: Collection[str]) -> str:
        """As `option`, for a modifier or type that must be there."""
        found = self.option(names)
        if found is None:
            raise self.error(f"it needs one of .{' .'.join(names)}")
        return found

    def element_count(self, widest: int) -> int:
        """Consume .v2, .v4 or .v8, up to `widest`, and return that number, or 1 if there is none."""
        return int((self.option([f"v{count}" for count in (2, 4, 8) if count <= widest]) or "v1")[1])

    def space(self, allowed: Collection[str] = ("global", "shared", "cluster", "local", "const", "param")) -> str:
        """Consume the state space, which is "generic" if none is named."""
        return _SPACES.get(self.option([name for name in _SPACES if _SPACES[name] in allowed]) or "", "generic")

    def ordering(self, order: str, scope: str) -> Ordering:
        """Consume the memory order and the scope, which have these defaults."""
        orders, scopes = ("relaxed", "acquire", "release", "acq_rel", "sc"), ("cta", "cluster", "gpu", "sys")
        return Ordering(self.option(orders) or order, self.option(scopes) or scope)

    # Operands.

    def operands(self, *counts: int) -> list[Operand]:
        """Return the operands, of which there must be one of `counts`."""
        operands = self.instruction.operands
        if len(operands) > max(counts):
            raise self.unsupported(f"form with {len(operands)} operands")
        if len(operands) not in counts:
            raise self.error(f"expected {' or '.join(map(str, counts))} operands")
        return operands

    def vector(self, operand: Operand, count: int) -> list[Operand]:
        """Return the `count` elements of an operand. A single one needs no braces."""
        items: list[Operand] = [operand]
        if isinstance(operand, Group) and operand.bracket == "{":
            items = operand.items
        elif isinstance(operand, Name) and count > 1 and self.vector_length(operand) == count:
            items = [Name(f"{operand.text}.{component}") for component in "xyzw"[:count]]
        if len(items) != count:
            raise self.error(f"expected a vector of {count}")
        return items

    def vector_length(self, operand: Operand) -> int:
        """Return the number of elements in an operand."""
        if isinstance(operand, Group):
            return len(operand.items)
        if isinstance(operand, Name) and f"{operand.text}.x" in SPECIAL_REGISTERS:
            return 4
        found = self.instruction.scope.find(operand.text) if isinstance(operand, Name) else None
        return found.vector if isinstance(found, Declaration) and found.space == "reg" else 1

    def is_predicate(self, operand: Operand) -> bool:
        """Return whether an operand is a predicate register."""
        found = self.instruction.scope.find(operand.text) if isinstance(operand, Name) else None
        return isinstance(found, Declaration) and found.type == "pred"

    def pair(self, operand: Operand) -> tuple[Operand, Operand]:
        """Split ``d|p``. An absent second half is the sink."""
        if isinstance(operand, Group) and operand.bracket == "|":
            return operand.items[0], operand.items[1]
        return operand, Name("_")

    def register(self, key: object, c_type: str) -> int:
        """Return the number of a register, adding it on first use."""
        number = self._numbers.get(key)
        if number is None:
            number = self._numbers[key] = len(self.routine.registers)
            self.routine.registers.append(c_type)
        return number

    def declared_register(self, declaration: Declaration, name: str, component: int = 0) -> int:
        """Return the number of a declared register. Only f32 and f64 are not kept as plain bits."""
        c_type = C_TYPES[declaration.type].replace("s", "u")
        return self.register((declaration, name, component), c_type)

    def _find_register(self, name: Name) -> tuple[int, str] | None:
        text, _, component = name.text.partition(".")
        found = self.instruction.scope.find(text)
        if not isinstance(found, Declaration) or found.space != "reg":
            return None
        if component[1:].isdigit():
            raise self.unsupported(f"selector .{component}")
        if bool(component) != (found.vector > 1) or (component and _COMPONENTS.get(component, 4) >= found.vector):
            raise self.error(f"{name.text} is not a scalar register")
        return self.declared_register(found, text, _COMPONENTS.get(component, 0)), found.type

    def register_of(self, operand: Operand) -> int | None:
        """Return the number of an operand that is a scalar register."""
        is_scalar = isinstance(operand, Name) and self.vector_length(operand) == 1
        found = self._find_register(operand) if isinstance(operand, Name) and is_scalar else None
        return found[0] if found else None

    def mask(self, operand: int, condition: str, decider: int) -> None:
        """Note that the result ignores one operand, by its position, while a condition on another holds."""
        first, second = (self.register_of(self.instruction.operands[index]) for index in (operand, decider))
        self.op.masks += (Mask(-1 if first is None else first, condition, -1 if second is None else second),)

    def _check_width(self, name: Name, declared: str, type_: str, wider: bool) -> None:
        have, need = TYPE_BITS[declared], TYPE_BITS[type_]
        if have != need and not (wider and have > need > 1):
            raise self.error(f"{name.text} is .{declared}, which does not suit .{type_}")

    def read(self, operand: Operand, type_: str, wider: bool = False) -> str:
        """Return a C expression for an operand. With `wider`, a larger register is cut down."""
        c_type, bits = C_TYPES[type_], TYPE_BITS[type_]
        if isinstance(operand, int) and c_type[0] != "f":
            return _literal(bool(operand) if type_ == "pred" else operand, type_)
        if isinstance(operand, Real) and bits in (32, 64):
            return _literal(real_bits(operand, bits), type_)
        if isinstance(operand, Element) and c_type[0] != "f":
            return f"({c_type})({self.symbol(operand.array)[1]} + {self._element_offset(operand)})"
        if not isinstance(operand, Name) or (operand.negated and type_ != "pred"):
            raise self.error(f"{show(operand)} is not a .{type_} value")
        if register := self._find_register(operand):
            number, declared = register
            self._check_width(operand, declared, type_, wider)
            self.op.reads.add(number)
            value = reinterpret(f"r{number}", self.routine.registers[number], c_type)
            if operand.offset:
                return f"({c_type})({value} + {self.read(operand.offset, type_)})"
            return f"(!{value})" if operand.negated else value
        if c_type[0] == "f" or (type_ == "pred") != (operand.text == "%is_explicit_cluster"):
            raise self.error(f"{operand.text} is not a declared .{type_} register")
        if operand.text in SPECIAL_REGISTERS:
            value, uniform = SPECIAL_REGISTERS[operand.text]
            self.op.uniform &= uniform
        elif operand.text in RESERVED_OFFSETS:
            self.routine.shared[RESERVED_SHARED] = None
            value = f"{self.symbols.shared_macro(RESERVED_SHARED)} + {RESERVED_OFFSETS[operand.text]}"
        else:
            space, value = self.symbol(operand.text)
            if bits < (64 if space == "global" else 32):
                raise self.unsupported(f"address of {operand.text} in .{type_}, where it does not fit")
        return f"({c_type})({value} + {_literal(operand.offset, 'u64')})" if operand.offset else f"({c_type})({value})"

    def sources(self, *types: str) -> list[str]:
        """Read the operands that follow the destination."""
        operands = self.operands(len(types) + 1)
        return [self.read(operand, type_) for operand, type_ in zip(operands[1:], types, strict=True)]

    def write(self, operand: Operand, type_: str, value: str, wider: bool = False) -> None:
        """Assign to a register. With `wider`, a larger one is filled by extension."""
        if isinstance(operand, Name) and operand.text == "_":
            return
        register = self._find_register(operand) if isinstance(operand, Name) else None
        if not isinstance(operand, Name) or register is None or operand.negated or operand.offset:
            raise self.error(f"{show(operand)} is not a declared register")
        number, declared = register
        self._check_width(operand, declared, type_, wider)
        self.op.writes.add(number)
        c_type = C_TYPES[type_]
        self.emit(f"r{number} = {reinterpret(f'({c_type})({value})', c_type, self.routine.registers[number])};")

    def result(self, type_: str, value: str) -> None:
        """Assign to the first operand."""
        self.write(self.instruction.operands[0], type_, value)

    def symbol(self, name: str) -> tuple[str, str]:
        """Return the space of a variable or function, and a C expression for its address in that space."""
        found = self.instruction.scope.find(name)
        if not isinstance(found, Declaration | Function) or (isinstance(found, Declaration) and found.space == "reg"):
            if UNSUPPORTED_REGISTER.fullmatch(name):
                raise self.unsupported(f"special register {name}")
            raise self.instruction.error(f"{name} is not declared as a variable")
        if isinstance(found, Declaration) and found.type in OPAQUE_TYPES:
            raise self.unsupported(f"use of the .{found.type} {name}. Use a texture or surface object")
        found = self.symbols.resolve(found)
        if not is_defined(found):
            self.routine.unresolved.append((self.instruction, name))
            return "global", "0"
        if isinstance(found, Function):
            self.routine.addressed[found] = None
            return "global", f"{self.symbols.function_address(found)}ull"
        if found.space == "shared":
            self.routine.shared[found] = None
            return "shared", self.symbols.shared_macro(found)
        if found in self.kernel_parameters:
            return "param", f"(u64)(parameters + {self.kernel_parameters[found]})"
        if found.space in ("local", "param"):
            self.op.uniform &= self.routine.function.is_kernel
            return "local", f"(base + {self.frame_offset(found)})"
        return found.space, f"symbols[{self.symbols.variables[found]}]"

    def frame_offset(self, variable: Declaration) -> int:
        """Return where a local variable or a call's argument lives in the function's frame."""
        routine = self.routine
        if variable not in self.offsets:
            self.offsets[variable] = round_up(routine.local_bytes, variable.alignment)
            routine.local_bytes = self.offsets[variable] + variable.size
            routine.local_alignment = max(routine.local_alignment, variable.alignment)
            if routine.local_bytes > limits.LOCAL_BYTES:
                reason = f"{routine.function.name} needs more local memory than the limit of {limits.LOCAL_BYTES} bytes"
                raise error_at(variable.line, "", reason)
        return self.offsets[variable]

    def top(self) -> str:
        """Return a C expression for the end of the function's local memory."""
        if self.routine.stack_pointer is None:
            return "top"
        self.op.reads.add(self.routine.stack_pointer)
        return f"(s64)r{self.routine.stack_pointer}"

    def generic(self, space: str, address: str) -> str:
        """Return the generic form of an address in a space."""
        if space in ("shared", "cluster"):  # the blocks of lower rank lie before this one
            return f"((u64)shared + (s32)({address}))"
        if space == "param":  # this and a constant's address are generic already, unless they were cut to 32 bits
            return f"((u64)parameters + (s32)({address} - (u64)parameters))"
        if space == "const":
            return f"tenon_constant(b, {address})"
        self.op.uniform &= space != "local"
        return f"((u64)local + (u32)({address}))" if space == "local" else address

    def _element_offset(self, element: Element) -> str:
        array = self.instruction.scope.find(element.array)
        if not isinstance(array, Declaration):
            raise self.instruction.error(f"{element.array} is not declared as an array")
        index = self._address_register(element.index, "s") if element.index else "0"
        return f"((s64){index} + {_literal(element.offset, 's64')}) * {TYPE_BITS.get(array.type, 64) // 8}"

    def _address_register(self, name: Name, kind: str) -> str:
        register = self._find_register(name)
        return self.read(name, f"{kind}{min(max(TYPE_BITS[register[1]], 8), 64) if register else 64}")

    def address(self, operand: Operand, space: str) -> tuple[str, int | None, int]:
        """Return the base of ``[base+offset]`` as a C expression, its register if it has one, and the offset.

        The base is an offset for the block's shared memory and for local memory, and otherwise generic.
        """
        if space == "cluster":
            base, number, offset = self.address(operand, "shared")
            return self.generic(space, base), number, offset
        if isinstance(operand, Element):
            base = f"({self._variable_address(operand.array, space)} + {self._element_offset(operand)})"
            return base, self.register_of(operand.index) if operand.index else None, 0
        if not isinstance(operand, Address) or operand.coordinates is not None:
            raise self.error(f"{show(operand)} is not an address")
        if operand.base is None:
            return "0", None, operand.offset
        register = self._find_register(operand.base)
        if register is None:
            return self._variable_address(operand.base.text, space), None, operand.offset
        base, narrow = self._address_register(operand.base, "u"), TYPE_BITS[register[1]] < 64
        if narrow and space in ("global", "generic"):
            raise self.unsupported(f"address of fewer than 64 bits in {operand.base.text}")
        widens = space == "param" or (space == "const" and narrow)
        return self.generic(space, base) if widens else base, register[0], operand.offset

    def _variable_address(self, name: str, space: str) -> str:
        home, base = self.symbol(name)
        if space not in ("generic", home):
            raise self.error(f"{name} is not in .{space} memory")
        return self.generic(home, base) if space == "generic" and home in ("shared", "local") else base

    def effective_address(self, operand: Operand, space: str) -> str:
        """Return ``[base+offset]`` as one C expression."""
        base, _, offset = self.address(operand, space)
        return f"((u64){base} + {_literal(offset, 'u64')})"

    def access(
        self, operand: Operand, space: str, size: int, writes: bool, ordering: Ordering | None, kind: str = "plain"
    ) -> None:
        """Make ``p`` point at checked memory in the current statement."""
        self.op.uniform = False
        limit = self.top() if space == "local" else "shared_bytes"
        place = self.address(operand, space)
        self.op.access = Access(_CHECKED_AS.get(space, space), *place, size, writes, ordering, kind, limit)

    # Statements and blocks.

    def emit(self, code: str) -> None:
        """Add C to the current statement."""
        self.op.code += code

    def take_op(self) -> Op:
        """Return the current statement, and start another for the same instruction."""
        op, self.op = self.op, Op(self.op.source)
        return op

    def flush(self) -> None:
        """Add the current statement to the current block."""
        op = self.take_op()
        if op.code or op.access or op.async_fence:
            self.block.ops.append(op)

    def target(self, name: Operand) -> Block:
        """Return the block that a label starts."""
        found = self.instruction.scope.find(name.text) if isinstance(name, Name) else None
        if not isinstance(found, Label) or found.targets is not None:
            raise self.instruction.error(f"{show(name)} is not a label")
        return self.labels.setdefault(found, Block())

    def end_block(self, end: End, targets: list[Block], following: Block | None = None) -> None:
        """End the current block, with the current statement as its control, and go on in `following`."""
        self.block.end, self.block.targets, self.block.control = end, targets, self.take_op()
        self.block = following or Block()
        self.routine.blocks.append(self.block)

    def wait(self, kind: str, operation: str = "0") -> None:
        """Suspend the thread after what has been emitted so far."""
        self.flush()
        self.block.wait = kind, operation
        following = Block()
        self.end_block(End.WAIT, [following], following)
