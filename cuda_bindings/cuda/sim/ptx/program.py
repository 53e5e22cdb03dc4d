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

from ..checking import Check
from . import limits
from .emit import Plan, emit
from .errors import PtxError, Unsupported, error_at
from .frontend.initial import Initialiser, initialiser_of
from .frontend.layout import lay_out, round_up
from .frontend.library import supplied_functions
from .frontend.parse import parse
from .frontend.symbols import Symbols
from .frontend.syntax import TILE_DATA, TILE_LANGUAGE, Declaration, Function, Instruction, Unit, show
from .images.image import target_suits
from .lowering.ir import Block, End, Routine
from .lowering.lower import lower
from .lowering.special import RESERVED_SHARED
from .native.build import NativeKernel
from .passes import flow
from .passes.pieces import cut_into_pieces

T = TypeVar("T")
_CLUSTER_REGISTER = re.compile(r"%(?:n?clusterid|cluster_n?cta(?:id|rank)|is_explicit_cluster)\b")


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
        self.plan, self.shared_bytes = plan, shared_bytes
        self._describe(plan.routines[0], const_bytes)

    def _describe(self, routine: Routine, const_bytes: int) -> None:
        function = routine.function
        offsets, self.parameter_bytes = lay_out(function.prototype.parameters)
        sizes = (item.size for item in function.prototype.parameters)
        self.name = function.name
        self.parameters = tuple(map(Parameter, offsets, sizes))
        self.const_bytes = const_bytes
        estimate = min(64, 8 + len(routine.registers) // 4, *function.directives.get("maxnreg", ())[:1])
        self.registers = function.unit.register_counts.get(function.name, estimate)
        required = function.directives.get("reqntid")
        bound = required or function.directives.get("maxntid")
        x, y, z, *_ = (*(required or ()), 1, 1, 1)
        self.required_block = (x, y, z) if required else None
        self.max_threads = math.prod(bound) if bound else None
        self.max_cluster_blocks = function.directives.get("maxclusterrank", (None,))[0]
        cluster = function.directives.get("reqnctapercluster")
        self.required_cluster = (*cluster, 1, 1)[:3] if cluster else None
        self.needs_cluster = "explicitcluster" in function.directives
        # A launch of a tile kernel counts tile blocks, and leaves their threads and clusters to the kernel.
        self.is_tiled = (
            function.directives.get("language") == (TILE_LANGUAGE,) or TILE_DATA in function.unit.scope.names
        )
        self.grid_counts_clusters = "blocksareclusters" in function.directives or self.is_tiled
        self.target, self.ptx_version = function.unit.target, function.unit.version
        self._native: dict[Check, NativeKernel] = {}
        self._lock = threading.RLock()

    @functools.cached_property
    def cluster_registers(self) -> frozenset[str]:
        """The special registers about clusters that it, or a function that it calls, reads."""
        return frozenset(_CLUSTER_REGISTER.findall(self._operands()))

    def _operands(self) -> str:
        body = (item for routine in self.plan.routines for item in routine.function.body or ())
        return " ".join(show(operand) for item in body if isinstance(item, Instruction) for operand in item.operands)

    @functools.cached_property
    def local_bytes(self) -> int:
        """The size of a thread's local variables."""
        return sum(item.local_variable_bytes for item in self.plan.routines)

    def prepare(self, race_check: bool = False, *, checks: Check = Check.NONE) -> NativeKernel:
        """Build the kernel's native code, or fetch it from the cache. Raise `PtxError` if it cannot be simulated."""
        checks |= Check.SHARED_RACE if race_check else Check.NONE
        with self._lock:
            if checks not in self._native:
                for error in (routine.unsupported for routine in self.plan.routines if routine.unsupported):
                    raise Unsupported(f"kernel {self.name} cannot be simulated: {error}")
                if self.is_tiled and TILE_DATA in self._operands():
                    raise Unsupported(f"kernel {self.name} reads {TILE_DATA}, which only NVIDIA's driver can fill in")
                _check_shared(self.plan.routines[0].function, self.shared_bytes)
                self._native[checks] = NativeKernel(emit(self.plan, checks))
            return self._native[checks]


class _KernelPlannedOnUse(Kernel):
    """Kernels may share most of what they call, so planning each one at load would be quadratic."""

    def __init__(self, routine: Routine, make_plan: Callable[[], Plan], const_bytes: int) -> None:
        self._make_plan = make_plan
        self._describe(routine, const_bytes)

    @functools.cached_property
    def plan(self) -> Plan:  # type: ignore[override]
        return self._make_plan()

    @functools.cached_property
    def shared_bytes(self) -> int:  # type: ignore[override]
        return self.plan.static_shared_bytes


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
        for routine in self._reachable(self._routines[item] for item in entries):
            for instruction, name in routine.unresolved:
                remedy = "Link the module that defines it; a cubin among the inputs must have been built with -lineinfo"
                raise instruction.error(f"unresolved symbol {name}. {remedy}")
        self.kernels: Mapping[str, Kernel] = _by_first_name((item.name, self._kernel(item)) for item in entries)

    def _callees(self, routine: Routine | None) -> Sequence[Routine | None]:
        """None stands between the routines that call pointers and those that may be called so."""
        if routine is None:
            return self._addressed
        return [*(self._routines[function] for function in routine.callees), *[None] * routine.calls_pointers]

    def _reachable(self, starts: Iterable[Routine | None]) -> list[Routine]:
        return [routine for routine in flow.reachable(starts, self._callees) if routine]

    def _run_passes(self) -> None:
        routines = self._routines.values()
        for routine in routines:
            if routine.unsupported:  # what is left of it has gaps
                routine.blocks = [Block(end=End.ABORT)]
            flow.simplify(routine)
            flow.find_padding(routine)
        callers: dict[Routine | None, list[Routine | None]] = {caller: [] for caller in (None, *routines)}
        for caller in callers:
            for callee in self._callees(caller):
                callers[callee].append(caller)
        polls: list[Routine | None] = [routine for routine in routines if flow.has_polls(routine)]
        polling = flow.reachable(polls, callers.__getitem__)

        def call_polls(block: Block) -> bool:
            callee = block.call.callee if block.call else None
            return callee is None or self._routines[callee] in polling

        for routine in routines:
            if routine in polling:
                flow.yield_in_polling_loops(routine, call_polls)
            flow.predict_branches(routine)
            flow.hoist_uniform(routine)
            cut_into_pieces(routine)

    def _kernel(self, function: Function) -> Kernel:
        routine = self._routines[function]
        _check_shared(function, sum(item.size for item in routine.shared))
        return _KernelPlannedOnUse(routine, functools.partial(self._plan, routine), self._const_bytes)

    def _plan(self, kernel: Routine) -> Plan:
        start: list[Routine | None] = [kernel]
        routines = self._reachable(start)
        shared = sorted({item: None for routine in routines for item in routine.shared}, key=lambda item: item.line)
        static = [item for item in shared if not _is_dynamic(item)]
        offsets, end = lay_out(static)
        dynamic = round_up(end, max((item.alignment for item in shared if _is_dynamic(item)), default=1))
        placed = dict(zip(static, offsets, strict=True))
        reserved = RESERVED_SHARED.size * (RESERVED_SHARED in placed)  # its line puts it first
        return Plan(
            routines,
            addresses={routine: self._symbols.function_address(routine.function) for routine in routines},
            shared_offsets={self._symbols.shared_macro(item): placed.get(item, dynamic) for item in shared},
            shared_variables={self._symbols.shared_macro(item): item for item in shared},
            static_shared_bytes=end - reserved,
            dynamic_shared_offset=dynamic,
            reserved_shared_bytes=reserved,
            recursive=bool(flow.back_edges(start, self._callees)),
        )

    def instantiate(self, allocate: Callable[[Variable], int]) -> Module:
        """Return an instance whose variables are initialised in the memory that `allocate` gives for each."""
        addresses = [allocate(variable) for variable in self._initialisers]
        for (variable, initialiser), address in zip(self._initialisers.items(), addresses, strict=True):
            ctypes.memset(address, 0, variable.size)
            for offset, data in initialiser.pieces(addresses):
                ctypes.memmove(address + offset, data, len(data))
        return Module(self, list(self._initialisers), addresses)


def _check_shared(kernel: Function, size: int) -> None:
    if size > limits.SHARED_BYTES:
        reason = f"{kernel.name} needs more shared memory than the limit of {limits.SHARED_BYTES} bytes"
        raise error_at(kernel.line, "", reason)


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
        if not target_suits(unit.target, unit.target_suffix, capability):
            raise PtxError(
                f"the PTX targets sm_{unit.target}{unit.target_suffix}, but the simulated device is sm_{capability}. "
                "Compile for the device, or set CUDA_SIM_CAPABILITY.",
                "CUDA_ERROR_NO_BINARY_FOR_GPU",
            )
    return Program(units + supplied_functions(units))
