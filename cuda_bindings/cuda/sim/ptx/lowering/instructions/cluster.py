"""Instructions about clusters, and about the launches around this one. native/cluster.c explains the addresses."""

from __future__ import annotations

from ...frontend.syntax import Name, Operand
from ..builder import Builder
from .asynchronous import COMPLETES_BYTES, issue, store_value
from .registry import translates


@translates("barrier.cluster")
def _barrier(b: Builder, opcode: str) -> None:
    arrives = b.choice(("arrive", "wait")) == "arrive"
    b.flag("aligned")
    ordering = b.ordering("release" if arrives else "acquire", "cluster")
    b.operands(0)
    b.routine.meets_cluster = True
    b.emit(f"tenon_cluster_arrive(b, t, {ordering.releases:d});" * arrives)
    b.wait("WAIT_STEP" if arrives else "WAIT_CLUSTER")


def _generic(b: Builder, operand: Operand, space: str, type_: str) -> str:
    """Read an address, or a shared variable's name, as a generic address."""
    is_variable = isinstance(operand, Name) and b.register_of(operand) is None
    return b.generic("shared" if is_variable else space, b.read(operand, type_))


@translates("mapa", uniform=True)
def _map_address(b: Builder, opcode: str) -> None:
    space = b.space(("cluster",))
    type_ = b.choice(("u64",) if space == "generic" else ("u32", "u64"))
    _, address, rank = b.operands(3)
    mapped = f"IN_BLOCK({_generic(b, address, space, type_)}, {b.read(rank, 'u32')})"
    b.result(type_, mapped if space == "generic" else f"{mapped} - (u64)shared")


@translates("getctarank", uniform=True)
def _rank_of(b: Builder, opcode: str) -> None:
    address = _generic(b, b.operands(2)[1], b.space(("cluster",)), b.choice(("u32", "u64")))
    b.result("u32", f"b->rank + ((s64)({address} - (u64)shared) >> RANK_SHIFT)")


@translates("clusterlaunchcontrol.try_cancel")
def _cancel(b: Builder, opcode: str) -> None:
    for modifier in ("async", COMPLETES_BYTES, "b128"):
        b.choice((modifier,))
    space = "generic" if b.space(("shared",)) == "generic" else "cluster"
    ranks = "(1u << b->cluster_blocks) - 1" if b.flag("multicast::cluster::all") else None
    address, barrier = b.operands(2)
    b.emit("u32 value[4]; tenon_cancel_cluster(b, value);")
    issue(b, "STORE", store_value(b, address, barrier, space, 16), ranks)


@translates("clusterlaunchcontrol")
def _read_response(b: Builder, opcode: str) -> None:
    b.choice(("query_cancel",))
    destination, response = b.operands(2)
    b.emit(f"u128 response = {b.read(response, b.choice(('b128',)))};")
    if b.flag("is_canceled"):
        b.result(b.choice(("pred",)), "response >> 96 != 0")
        return
    query = b.choice(["get_first_ctaid", *(f"get_first_ctaid::{axis}" for axis in "xyz")])
    type_, first = b.choice(("b32",)), max("xyz".find(query[-1]), 0)
    for axis, item in enumerate(b.vector(destination, b.element_count(4)), first):
        b.write(item, type_, f"response >> {32 * axis}")


@translates("griddepcontrol")
def _depend(b: Builder, opcode: str) -> None:
    """A kernel starts only when those before it have finished, which is as late as a programmatic launch allows."""
    b.choice(("launch_dependents", "wait"))
    b.operands(0)
