"""The form between PTX and C: basic blocks of C statements that say which registers they read and write.

The statements are built only from numbers and from text in this package. No name or string of the PTX enters them.
"""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import Unsupported
from ..frontend.syntax import Declaration, Function, Instruction


def flags_of(space: str, writes: bool = False) -> str:
    """Return the run-time library's flags for a weak access. The cluster's shared memory has generic addresses."""
    return f"SPACE_{'GENERIC' if space == 'cluster' else space.upper()}" + " | ACCESS_WRITE" * writes


class Ordering(NamedTuple):
    """What PTX's memory model knows of a strong access or a fence."""

    order: str  # volatile, relaxed, acquire, release, acq_rel or sc
    scope: str  # cta, cluster, gpu or sys

    @property
    def releases(self) -> bool:
        """Whether it publishes the thread's earlier accesses."""
        return self.order in ("release", "acq_rel", "sc")


@dataclass(slots=True)
class Access:
    """A checked access at ``base + offset``. The statement finds the host's pointer to it in ``p``."""

    space: str
    base: str
    register: int | None
    offset: int
    size: int
    writes: bool
    ordering: Ordering | None  # None for a weak access
    kind: str  # plain, atomic or mbarrier
    limit: str  # where shared or local memory ends
    lanes: list[int | None] = field(default_factory=list)  # the registers that a vector load fills
    padding: int = 0  # bytes at the end that nothing uses

    @property
    def extent(self) -> int:
        """How many bytes must be valid."""
        return self.size - self.padding

    @property
    def flags(self) -> str:
        """The run-time library's flags."""
        strength = " | ACCESS_STRONG" * bool(self.ordering) + " | ACCESS_MBARRIER" * (self.kind == "mbarrier")
        return flags_of(self.space, self.writes) + strength


@dataclass(slots=True)
class Linear:
    """A result of ``step * threadIdx.x``, plus registers times constants, plus the product of `factors`."""

    widens: bool
    step: int = 0
    terms: list[tuple[int, int]] = field(default_factory=list)
    factors: set[int] = field(default_factory=set)


class Mask(NamedTuple):
    """A result ignores the register `operand` while a C condition on the register `decider` holds. -1 is a constant."""

    operand: int
    condition: str
    decider: int


@dataclass(slots=True, eq=False)
class Op:
    """C statements. Register n is ``rn``, and ``SITE`` stands for the number that names `source` in a fault."""

    source: Instruction | None
    code: str = ""
    reads: set[int] = field(default_factory=set)
    writes: set[int] = field(default_factory=set)
    access: Access | None = None
    fence: Ordering | None = None
    async_fence: str = ""  # proxy or products
    masks: tuple[Mask, ...] = ()
    linear: Linear | None = None
    # For a comparison, by register: the result that cannot change again as that register counts up from zero.
    lasts: dict[int, bool] = field(default_factory=dict)
    uniform: bool = False  # cheap, harmless to run early, and the same in all threads of a block if its inputs are
    polls: bool = False  # may see what another thread does meanwhile

    @property
    def name(self) -> str:
        """The opcode of its instruction, without modifiers."""
        return self.source.opcode.partition(".")[0] if self.source else ""

    @property
    def modifiers(self) -> list[str]:
        """The rest of that opcode."""
        return self.source.opcode.split(".")[1:] if self.source else []

    @property
    def calls_runtime(self) -> bool:
        """Whether the statement calls a part of the run-time library that can fault."""
        return "SITE" in self.code


class End(enum.Enum):
    """How a basic block ends."""

    JUMP = enum.auto()
    BRANCH = enum.auto()  # to the first target if the control expression holds, else to the second
    SWITCH = enum.auto()
    WAIT = enum.auto()
    CALL = enum.auto()
    RETURN = enum.auto()
    EXIT = enum.auto()
    ABORT = enum.auto()


@dataclass(slots=True)
class Call:
    """A call of `callee`, or else of the pointer in `pointer`."""

    callee: Function | None
    pointer: str
    signature: int
    top: str  # where the callee's local memory starts


@dataclass(slots=True, eq=False)
class Block:
    """A basic block. `control` is a branch's expression, or a call's statements that pass its arguments."""

    ops: list[Op] = field(default_factory=list)
    end: End = End.JUMP
    targets: list[Block] = field(default_factory=list)
    control: Op = field(default_factory=lambda: Op(None))
    wait: tuple[str, str] = ("WAIT_STEP", "0")
    call: Call | None = None
    likely: Block | None = None

    @property
    def suspends(self) -> bool:
        """Whether the thread leaves here, to resume later at the target."""
        return self.end is End.WAIT or self.end is End.CALL

    @property
    def successors(self) -> list[Block]:
        """The blocks that follow without a suspension."""
        return [] if self.suspends else self.targets


@dataclass(slots=True, eq=False)
class Routine:
    """A translated function."""

    function: Function
    signature: int = 0
    blocks: list[Block] = field(default_factory=list)
    uniform: list[Op] = field(default_factory=list)  # hoisted out of the blocks, in order
    registers: list[str] = field(default_factory=list)  # the C type of each
    local_bytes: int = 0
    local_alignment: int = 16
    local_variable_bytes: int = 0
    stack_pointer: int | None = None  # the register where local memory ends, if the function moves that
    shared: dict[Declaration, None] = field(default_factory=dict)
    callees: dict[Function, None] = field(default_factory=dict)
    addressed: dict[Function, None] = field(default_factory=dict)
    unresolved: list[tuple[Instruction, str]] = field(default_factory=list)
    calls_pointers: bool = False
    unsupported: Unsupported | None = None  # about the first thing in it that is not simulated
    multiplies: bool = False
    meets_cluster: bool = False

    @property
    def ops(self) -> list[Op]:
        """The statements and controls of all its blocks."""
        return [op for block in self.blocks for op in (*block.ops, block.control)]

    @property
    def releases(self) -> bool:
        """Whether it has a fence or a releasing access, and so may hand data over without a barrier."""
        ops = self.ops
        orderings = [op.access.ordering for op in ops if op.access and op.access.kind != "mbarrier"]
        return any(op.fence for op in ops) or any(ordering and ordering.releases for ordering in orderings)

    @property
    def hoisted(self) -> set[int]:
        """The registers that the uniform statements write."""
        return {register for op in self.uniform for register in op.writes}
