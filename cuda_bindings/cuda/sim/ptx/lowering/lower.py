"""Translates one function from PTX instructions to basic blocks of C statements."""

from __future__ import annotations

from .. import limits
from ..errors import Unsupported, error_at
from ..frontend.layout import lay_out
from ..frontend.symbols import Symbols
from ..frontend.syntax import OPAQUE_TYPES, Function, Instruction, Label
from .builder import Builder
from .instructions import translate
from .instructions.control import call_layout, leave, registers_in_frame
from .instructions.stack import start_stack
from .ir import Block, End, Op, Routine


def lower(function: Function, symbols: Symbols) -> Routine:
    """Return the routine of a defined function, or raise `PtxError` for its first invalid instruction."""
    builder = Builder(function, symbols)
    start_stack(builder)
    _receive_parameters(builder)
    for statement in function.body or ():
        if isinstance(statement, Label):
            block = builder.labels.setdefault(statement, Block())
            builder.end_block(End.JUMP, [block], block)
        else:
            try:
                _lower_instruction(builder, statement)
            except Unsupported as error:
                builder.routine.unsupported = builder.routine.unsupported or error.with_traceback(None)
    leave(builder)
    routine = builder.routine
    for variable, offset in builder.offsets.items():
        if variable.space == "local":
            routine.local_variable_bytes += variable.size
            fill = f"__builtin_memset(local + base + {offset}, FRESH_BYTE, {variable.size});"
            routine.blocks[0].ops.append(Op(None, fill))
    return routine


def _receive_parameters(builder: Builder) -> None:
    routine = builder.routine
    function = routine.function
    parameters = function.prototype.parameters
    if function.is_kernel:
        offsets, end = lay_out(parameters)
        if end > limits.PARAMETER_BYTES or any(item.space != "param" for item in parameters):
            reason = (
                f"the parameters of {function.name} must be .param, within the limit of {limits.PARAMETER_BYTES} bytes"
            )
            raise error_at(function.line, "", reason)
        builder.kernel_parameters = dict(zip(parameters, offsets, strict=True))
    else:
        routine.signature = builder.symbols.signature(call_layout(function.prototype))
        for item in function.prototype.results + parameters:
            builder.frame_offset(item)
        for number, place in registers_in_frame(builder, parameters):
            builder.op.writes.add(number)
            builder.emit(f"r{number} = {place};")
    for item in parameters:
        if item.type in OPAQUE_TYPES:
            routine.unsupported = Unsupported(str(error_at(item.line, "", f"unsupported parameter of .{item.type}")))
    # The entry block is kept apart, so that nothing jumps back to it.
    builder.flush()
    body = Block()
    builder.end_block(End.JUMP, [body], body)


def _lower_instruction(builder: Builder, instruction: Instruction) -> None:
    builder.instruction = instruction
    builder.op = Op(instruction)
    name, *modifiers = instruction.opcode.split(".")
    builder.modifiers = []
    guard = builder.read(instruction.guard, "pred") if instruction.guard else None
    builder.modifiers = modifiers
    if guard is None:
        translate(builder, name)
    else:
        guarded, after = Block(), Block()
        builder.emit(guard)
        builder.end_block(End.BRANCH, [guarded, after], guarded)
        translate(builder, name)
        builder.flush()
        builder.end_block(End.JUMP, [after], after)
    if builder.modifiers:
        raise builder.unsupported(f"modifier .{builder.modifiers[0]}")
    builder.flush()
