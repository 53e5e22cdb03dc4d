"""Writes what the optional checks add to a kernel: calls that show them each access and fence, and facts on sites."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...checking import Check
from ..frontend.syntax import Instruction
from ..lowering.ir import Access, Block, Op, Ordering, Routine
from .loads import Fields, Loads
from .products import Products
from .taints import Taints

_SCOPES = {"cta": " | ACCESS_CTA", "cluster": " | ACCESS_CLUSTER"}
_OF_SHARED = Check.OF_ORDER | Check.INIT | Check.BOUNDS
_CHECKS_OF = {"shared": _OF_SHARED, "global": Check.OF_GLOBAL, "generic": _OF_SHARED | Check.OF_GLOBAL}


def _ordering_flags(ordering: Ordering) -> str:
    acquires = ordering.order in ("acquire", "acq_rel", "sc")
    return " | ACCESS_ACQUIRE" * acquires + " | ACCESS_RELEASE" * ordering.releases + _SCOPES.get(ordering.scope, "")


class Observers:
    """The additions to the statements of one kernel."""

    def __init__(self, routines: Sequence[Routine], checks: Check, new_site: Callable[[Instruction | None], int]):
        self._checks = checks
        self._has_fences = bool(checks) and any(routine.releases for routine in routines)
        self._fields: dict[Op, Fields] = {}
        self._guesses: set[Op] = set()
        self._blind_exchanges: set[Op] = set()
        self.reads_flags = False
        self.taints, self.products = Taints(new_site), Products()
        for routine in routines if checks else ():
            loads = Loads(routine)
            self._fields |= loads.fields
            self._guesses |= loads.guesses
            self._blind_exchanges |= loads.blind_exchanges
            self.reads_flags |= loads.reads_flags
            if Check.INIT in checks:
                self.taints.follow(routine)
            if Check.ASYNC in checks:
                self.products.follow(routine)

    def site_fields(self, op: Op) -> str:
        """Return the end of the initialiser of the site of an access or a suspension."""
        fields = self._fields.get(op, {}) | self.taints.fields.get(id(op.source), {})
        if op.name == "bar" or (op.name == "barrier" and "aligned" in op.modifiers):
            fields["role"] = "ROLE_ALIGNED_BARRIER"
        return "".join(f", .{name} = {value}" for name, value in fields.items() if value)

    def access(self, op: Op, access: Access, site: int) -> str:
        """Return the C that comes before an access at ``p``."""
        if not self._checks & _CHECKS_OF.get(access.space, Check.NONE):
            return ""
        if access.size == 4 and access.space != "generic" and not access.ordering and op not in self._guesses:
            return f"tenon_{'write' if access.writes else 'read'}_{access.space}(b, t, {site}, p); "
        return f"tenon_observe(b, t, {site}, p, {access.extent}, {self._flags(op, access)}); "

    def _flags(self, op: Op, access: Access) -> str:
        if access.kind == "mbarrier" and "init" in op.modifiers:  # it must be ordered before every use
            return access.flags.replace(" | ACCESS_STRONG", "")
        if not access.ordering:
            return access.flags + " | ACCESS_STRONG" * (op in self._guesses and Check.RACE in self._checks)
        flags = access.flags + _ordering_flags(access.ordering)
        if access.kind != "plain":
            flags += " | ACCESS_ATOMIC" + " | ACCESS_UPDATE" * (op not in self._blind_exchanges)
        # Only the race check follows which thread has made a fence.
        return flags + " | ACCESS_RELEASE" * (self._has_fences and Check.RACE not in self._checks)

    def before(self, op: Op) -> str:
        """Return any other C that comes before a statement. It may name ``SITE``."""
        if op.fence and Check.RACE in self._checks:
            return f"tenon_fence(b, t, ACCESS_STRONG{_ordering_flags(op.fence)}); "
        if op.async_fence and Check.ASYNC in self._checks:
            return f"tenon_fence_{op.async_fence}(b, t); "
        return self.taints.before.get(op, "") + self.products.before.get(op, "")

    def at_end(self, block: Block) -> str:
        """Return the C that comes after a block's statements."""
        return self.taints.at_end.get(block, "")
