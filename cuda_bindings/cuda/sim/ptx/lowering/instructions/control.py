"""Branches, calls and returns.

A call is a suspension like a barrier: registers that outlive it are saved in a frame, and the scheduler resumes the
thread in the callee. So recursion cannot overflow the host's stack, and a barrier inside a call is nothing special.
Results and arguments pass through the start of the callee's local memory, which begins where the caller's ends.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...frontend.layout import lay_out
from ...frontend.syntax import Declaration, Function, Group, Label, Name, Operand, Prototype
from ..builder import C_TYPES, Builder
from ..ir import Block, Call, End
from .registry import translates

_DEVICE_RUNTIME = re.compile(r"(__)?cuda[A-Z]")
# What the driver supplies: the run-time library's function, the result's type and the parameters' types.
_SERVICES = {
    "vprintf": ("tenon_printf", "b32", ("b64", "b64")),
    "malloc": ("tenon_malloc", "b64", ("b64",)),
    "__cuda_syscall_aligned_malloc": ("tenon_aligned_malloc", "b64", ("b64", "b64")),
    "free": ("tenon_free", None, ("b64",)),
    "__assertfail": ("tenon_assert", None, ("b64", "b64", "b32", "b64", "b64")),
}


def call_layout(prototype: Prototype) -> tuple[tuple[int, int], ...]:
    """Return the offset and size of each result and then each parameter."""
    items = prototype.results + prototype.parameters
    return tuple(zip(lay_out(items)[0], (item.size for item in items), strict=True))


def registers_in_frame(b: Builder, formals: list[Declaration]) -> Iterator[tuple[int, str]]:
    """Yield each register among a function's own parameters or results, and the C for where it is passed."""
    for item in formals:
        for component in range(item.vector if item.space == "reg" else 0):
            number = b.declared_register(item, item.name, component)
            yield number, f"(({b.routine.registers[number]} *)(local + base + {b.offsets[item]}))[{component}]"


def leave(b: Builder) -> None:
    """Return from the function."""
    routine = b.routine
    for number, place in registers_in_frame(b, routine.function.prototype.results):
        b.op.reads.add(number)
        b.emit(f"{place} = r{number};")
    b.flush()
    b.end_block(End.EXIT if routine.function.is_kernel else End.RETURN, [])


@translates("ret exit")
def _return(b: Builder, opcode: str) -> None:
    b.flag("uni")
    b.operands(0)
    if opcode == "ret":
        leave(b)
    else:
        b.end_block(End.EXIT, [])


@translates("trap brkpt")
def _trap(b: Builder, opcode: str) -> None:
    b.operands(0)
    b.emit('tenon_fault(b, t, SITE, "trap");')
    b.flush()
    b.end_block(End.ABORT, [])


@translates("pmevent")
def _count_event(b: Builder, opcode: str) -> None:
    """There is no profiler to tell."""
    b.flag("mask")
    b.operands(1)


@translates("bra")
def _branch(b: Builder, opcode: str) -> None:
    b.flag("uni")
    b.end_block(End.JUMP, [b.target(b.operands(1)[0])])


@translates("brx")
def _jump_table(b: Builder, opcode: str) -> None:
    b.choice(("idx",))
    b.flag("uni")
    index, name = b.operands(2)
    table = b.instruction.scope.find(name.text) if isinstance(name, Name) else None
    if not isinstance(table, Label) or not table.targets:
        raise b.error("the second operand must be a list of .branchtargets")
    b.emit(b.read(index, "u32"))
    b.end_block(End.SWITCH, [b.target(Name(target)) for target in table.targets])


def _take_list(operands: list[Operand]) -> list[Operand]:
    first = operands[0] if operands else None
    if isinstance(first, Group) and first.bracket == "(":
        del operands[0]
        return first.items
    return []


def _in_frame(b: Builder, operand: Operand, size: int) -> str | None:
    """Return a C pointer to an operand that is a .param variable of `size` bytes."""
    found = b.instruction.scope.find(operand.text) if isinstance(operand, Name) else None
    if not isinstance(found, Declaration) or found.space != "param":
        return None
    if found.size != size:
        raise b.error(f"{found.name} has {found.size} bytes, but the function needs {size}")
    if found in b.kernel_parameters:
        return f"(char *)parameters + {b.kernel_parameters[found]}"
    return f"local + base + {b.frame_offset(found)}"


def _in_registers(b: Builder, operand: Operand, formal: Declaration, offset: int) -> Iterator[tuple[Operand, str]]:
    """Yield the elements of an argument or result that is not a .param variable, and the C for where each is passed."""
    c_type = C_TYPES.get(formal.type)
    if c_type is None or formal.size * 8 != int(c_type[1:]) * formal.vector:
        raise b.error(f"{formal.name} must be passed in a .param variable")
    for index, item in enumerate(b.vector(operand, formal.vector)):
        yield item, f"(({c_type} *)(local + {b.top()} + {offset}))[{index}]"


def _call_service(b: Builder, name: str, results: list[Operand], arguments: list[Operand]) -> None:
    function, result_type, types = _SERVICES[name]
    if len(arguments) != len(types) or len(results) != bool(result_type):
        raise b.error(f"{name} takes {len(types)} arguments and gives {int(bool(result_type))} results")
    values = []
    for argument, type_ in zip(arguments, types, strict=True):
        pointer = _in_frame(b, argument, int(type_[1:]) // 8)
        values.append(f"*({C_TYPES[type_]} *)({pointer})" if pointer else b.read(argument, type_))
    call = f"{function}(b, t, SITE, {', '.join(values[:4])})"
    if result_type is None:
        b.emit(f"{call};")
    else:
        b.emit(f"u64 result = {call};")
        if pointer := _in_frame(b, results[0], int(result_type[1:]) // 8):
            b.emit(f"*({C_TYPES[result_type]} *)({pointer}) = result;")
        else:
            b.write(results[0], result_type, "result")
    if name == "__assertfail":
        b.flush()
        b.end_block(End.ABORT, [])


def _prototype_of_pointer(b: Builder, operands: list[Operand]) -> Prototype:
    scope = b.instruction.scope
    found = scope.find(operands[0].text) if len(operands) == 1 and isinstance(operands[0], Name) else None
    names = found.targets if isinstance(found, Label) else None
    if isinstance(found, Declaration):
        names = [value.text for _, value in found.initial if isinstance(value, Name)]
    if names:
        found = scope.find(names[0])
    if isinstance(found, Function):
        return found.prototype
    if not isinstance(found, Prototype):
        raise b.error("the function is not declared, or a call through a pointer has no prototype")
    return found


@translates("call")
def _call(b: Builder, opcode: str) -> None:
    b.flag("uni")
    operands = list(b.instruction.operands)
    results = _take_list(operands)
    target = operands.pop(0) if operands else None
    arguments = _take_list(operands)
    if not isinstance(target, Name):
        raise b.error("the call names no function")
    callee = b.instruction.scope.find(target.text)
    if isinstance(callee, Function) and not operands:
        callee = b.symbols.resolve(callee)
        assert isinstance(callee, Function)
        if callee.body is None and callee.name in _SERVICES:
            _call_service(b, callee.name, results, arguments)
            return
        if callee.body is None and _DEVICE_RUNTIME.match(callee.name):
            raise b.unsupported("call: NVIDIA's device runtime is not simulated. Make it from the host")
        if callee.body is None:
            b.routine.unresolved.append((b.instruction, callee.name))
            return
        if callee.is_kernel:
            raise b.error("a kernel cannot be called")
        b.routine.callees[callee] = None
        prototype, pointer = callee.prototype, ""
    else:
        b.routine.calls_pointers = True
        callee, prototype, pointer = None, _prototype_of_pointer(b, operands), b.read(target, "u64")
    if (len(results), len(arguments)) != (len(prototype.results), len(prototype.parameters)):
        raise b.error(f"the function takes {len(prototype.parameters)} arguments and gives {len(prototype.results)}")

    layout = call_layout(prototype)
    for argument, formal, (offset, size) in zip(arguments, prototype.parameters, layout[len(results) :], strict=True):
        if source := _in_frame(b, argument, size):
            b.emit(f"__builtin_memcpy(local + {b.top()} + {offset}, {source}, {size});")
        else:
            for item, place in _in_registers(b, argument, formal, offset):
                b.emit(f"{place} = {b.read(item, formal.type)};")
    b.block.call = Call(callee, pointer, b.symbols.signature(layout), b.top())
    following = Block()
    b.end_block(End.CALL, [following], following)
    for result, formal, (offset, size) in zip(results, prototype.results, layout, strict=False):
        if destination := _in_frame(b, result, size):
            b.emit(f"__builtin_memcpy({destination}, local + {b.top()} + {offset}, {size});")
        else:
            for item, place in _in_registers(b, result, formal, offset):
                b.write(item, formal.type, place)
