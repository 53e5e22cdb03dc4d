"""Links PTX modules into a program of kernels and variables, and gives instances of it their memory."""

from __future__ import annotations

import ctypes
import functools
import math
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from . import limits
from .emit import Plan, emit
from .errors import PtxError, error_at
from .frontend.initial import Initialiser, initialiser_of
from .frontend.layout import lay_out, round_up
from .frontend.library import supplied_functions
from .frontend.parse import parse
from .frontend.symbols import Symbols
from .frontend.syntax import Declaration, Function, Instruction, Unit, show
from .lowering.ir import Block, Routine
from .lowering.lower import lower
from .lowering.special import CLUSTER_REGISTER, RESERVED_SHARED
from .native.build import NativeKernel
from .passes import flow

T = TypeVar("T")


class Parameter(NamedTuple):
    """Where a kernel's parameter lies among the packed parameters."""

    offset: int
    size: int


@dataclass(frozen=True, eq=False)
class Variable:
    """A ``__device__``, ``__constant__`` or ``__managed__`` variable."""

    name: str
    size: int
    alignment: int
    space: str
    managed: bool


class Kernel:
    """An entry point of a program, with the attributes that a driver reports."""

    def __init__(self, plan: Plan, shared_bytes: int, const_bytes: int) -> None:
        routine = plan.routines[0]
        function = routine.function
        offsets, self.parameter_bytes = lay_out(function.prototype.parameters)
        sizes = (item.size for item in function.prototype.parameters)
        self.name = function.name
        self.parameters = tuple(map(Parameter, offsets, sizes))
        self.shared_bytes, self.const_bytes = shared_bytes, const_bytes
        self.local_bytes = sum(item.local_variable_bytes for item in plan.routines)
        estimate = min(64, 8 + len(routine.registers) // 4, *function.directives.get("maxnreg", ())[:1])
        self.registers = function.unit.register_counts.get(function.name, estimate)
        required = function.directives.get("reqntid")
        bound = required or function.directives.get("maxntid")
        self.required_block = (*required, 1, 1)[:3] if required else None
        self.max_threads = math.prod(bound) if bound else None
        self.max_cluster_blocks = function.directives.get("maxclusterrank", (None,))[0]
        self.target, self.ptx_version = function.unit.target, function.unit.version
        self._plan = plan
        self._native: dict[bool, NativeKernel] = {}
        self._lock = threading.RLock()

    @functools.cached_property
    def cluster_registers(self) -> frozenset[str]:
        """The special registers about clusters that it, or a function that it calls, reads."""
        body = (item for routine in self._plan.routines for item in routine.function.body or ())
        operands = (show(operand) for item in body if isinstance(item, Instruction) for operand in item.operands)
        return frozenset(CLUSTER_REGISTER.findall(" ".join(operands)))

    def prepare(self, race_check: bool = False) -> NativeKernel:
        """Build the kernel's native code, or fetch it from the cache."""
        with self._lock:
            if race_check not in self._native:
                self._native[race_check] = NativeKernel(emit(self._plan, race_check))
            return self._native[race_check]


class Module:
    """A program whose variables have memory."""

    def __init__(self, program: Program, variables: Sequence[Variable], addresses: Sequence[int]) -> None:
        placed = dict(zip(variables, addresses, strict=True))
        self.program = program
        self.addresses: Mapping[str, int] = {name: placed[variable] for name, variable in program.variables.items()}
        self.symbols = (ctypes.c_uint64 * len(addresses))(*addresses)
        bounds = [n for item, at in placed.items() if item.space == "const" and item.size for n in (at, item.size)]
        self.constants = (ctypes.c_uint64 * (len(bounds) + 1))(*bounds)


class Program:
    """Linked and translated modules. It holds no memory, so contexts can share it."""

    def __init__(self, units: Sequence[Unit]) -> None:
        self._symbols = symbols = Symbols(units)
        self._initialisers: dict[Variable, Initialiser] = {}
        for item in symbols.variables:
            variable = Variable(item.name, item.size, item.alignment, item.space, item.managed)
            self._initialisers[variable] = initialiser_of(item, symbols)
        self._const_bytes = sum(item.size for item in symbols.variables if item.space == "const")
        if self._const_bytes > limits.CONST_BYTES:
            raise PtxError(f"{self._const_bytes} bytes of constant memory exceed the limit of {limits.CONST_BYTES}")
        self._routines = {function: lower(function, symbols) for function in symbols.functions}
        addressed = [function for routine in self._routines.values() for function in routine.addressed]
        addressed += (function for item in self._initialisers.values() for function in item.functions)
        self._addressed = [self._routines[item] for item in dict.fromkeys(addressed) if not item.is_kernel]
        self._run_passes()
        # Modules may each have a private symbol of the same name. An exported one wins, and otherwise the first.
        variables = sorted(
            zip(symbols.variables, self._initialisers, strict=True), key=lambda pair: not pair[0].linkage
        )
        self.variables: Mapping[str, Variable] = _by_first_name((item.name, variable) for item, variable in variables)
        entries = sorted((item for item in symbols.functions if item.is_kernel), key=lambda item: not item.linkage)
        self.kernels: Mapping[str, Kernel] = _by_first_name((item.name, self._kernel(item)) for item in entries)

    def _callees(self, routine: Routine) -> list[Routine]:
        return [self._routines[function] for function in routine.callees] + self._addressed * routine.calls_pointers

    def _run_passes(self) -> None:
        callers: dict[Routine, list[Routine]] = {routine: [] for routine in self._routines.values()}
        for routine in callers:
            flow.simplify(routine)
            flow.find_padding(routine)
            for callee in self._callees(routine):
                callers[callee].append(routine)
        polling = flow.reachable(filter(flow.has_polls, callers), callers.__getitem__)

        def call_polls(block: Block) -> bool:
            callee = block.call.callee if block.call else None
            return callee is None or self._routines[callee] in polling

        for routine in callers:
            if routine in polling:
                flow.yield_in_polling_loops(routine, call_polls)
            flow.predict_branches(routine)
            flow.hoist_uniform(routine)

    def _kernel(self, function: Function) -> Kernel:
        routines = list(flow.reachable([self._routines[function]], self._callees))
        for instruction, name in (item for routine in routines for item in routine.unresolved):
            raise instruction.error(f"unresolved symbol {name}. {_remedy(name)}")
        shared = sorted({item: None for routine in routines for item in routine.shared}, key=lambda item: item.line)
        static = [item for item in shared if not _is_dynamic(item)]
        offsets, end = lay_out(static)
        if end > limits.SHARED_BYTES:
            reason = f"{function.name} needs more shared memory than the limit of {limits.SHARED_BYTES} bytes"
            raise error_at(function.line, "", reason)
        dynamic = round_up(end, max((item.alignment for item in shared if _is_dynamic(item)), default=1))
        placed = dict(zip(static, offsets, strict=True))
        plan = Plan(
            routines,
            addresses={routine: self._symbols.function_address(routine.function) for routine in routines},
            shared_offsets={self._symbols.shared_macro(item): placed.get(item, dynamic) for item in shared},
            dynamic_shared_offset=dynamic,
            reserved_shared_bytes=RESERVED_SHARED.size * (RESERVED_SHARED in placed),  # its line puts it first
            recursive=bool(flow.back_edges(routines[:1], self._callees)),
        )
        return Kernel(plan, end - plan.reserved_shared_bytes, self._const_bytes)

    def instantiate(self, allocate: Callable[[Variable], int]) -> Module:
        """Return an instance whose variables are initialised in the memory that `allocate` gives for each."""
        addresses = [allocate(variable) for variable in self._initialisers]
        for (variable, initialiser), address in zip(self._initialisers.items(), addresses, strict=True):
            ctypes.memset(address, 0, variable.size)
            for offset, data in initialiser.pieces(addresses):
                ctypes.memmove(address + offset, data, len(data))
        return Module(self, list(self._initialisers), addresses)


def _remedy(unresolved: str) -> str:
    if re.match(r"(__)?cuda[A-Z]", unresolved):
        return "NVIDIA's device runtime is not simulated. Launch kernels and call the runtime from the host"
    return "Link the module that defines it; a cubin among the inputs must have been built with -lineinfo"


def _is_dynamic(variable: Declaration) -> bool:
    return variable.linkage == "extern" and not variable.size


def _by_first_name(items: Iterable[tuple[str, T]]) -> dict[str, T]:
    found: dict[str, T] = {}
    for name, item in items:
        found.setdefault(name, item)
    return found


def link(sources: Sequence[str], capability: int = 80) -> Program:
    """Parse, link and translate PTX modules for a device, or raise `PtxError`. No C compiler runs yet."""
    units = [parse(source) for source in sources]
    for unit in units:
        if unit.target > capability:
            raise PtxError(
                f"the PTX targets sm_{unit.target}, but the simulated device is sm_{capability}. "
                "Compile for the device, or set CUDA_SIM_CAPABILITY.",
                "CUDA_ERROR_NO_BINARY_FOR_GPU",
            )
    return Program(units + supplied_functions(units))
