"""The special registers: for each, a C expression and whether all threads of a block see the same value."""

import re

from ..frontend.syntax import Declaration

UNSUPPORTED_REGISTER = re.compile(r"%pm[0-7](_64)?|%perctamemory(offset|size)")

# The shared memory that a driver sets aside in each block, which cooperative groups use for tiles wider than a warp.
RESERVED_SHARED = Declaration("reserved shared memory", 0, "shared", "b8", alignment=16, size=1024)
RESERVED_OFFSETS = {
    f"%reserved_smem_offset_{name}": offset
    for name, offset in {"begin": 0, "0": 0, "1": 0, "end": 1024, "cap": 1024}.items()
}


def _by_axis(name: str, expression: str, uniform: bool = True) -> dict[str, tuple[str, bool]]:
    values = [*((expression.format(index), uniform) for index in range(3)), ("0", True)]
    return {f"%{name}.{axis}": value for axis, value in zip("xyzwrgba", 2 * values, strict=True)}


SPECIAL_REGISTERS: dict[str, tuple[str, bool]] = {
    **_by_axis("tid", "tid{}[t]", uniform=False),
    **_by_axis("ntid", "b->ntid[{}]"),
    **_by_axis("ctaid", "b->ctaid[{}]"),
    **_by_axis("nctaid", "b->nctaid[{}]"),
    **_by_axis("clusterid", "b->ctaid[{0}] / b->cluster_shape[{0}]"),
    **_by_axis("nclusterid", "b->nctaid[{0}] / b->cluster_shape[{0}]"),
    **_by_axis("cluster_ctaid", "b->ctaid[{0}] % b->cluster_shape[{0}]"),
    **_by_axis("cluster_nctaid", "b->cluster_shape[{}]"),
    "%cluster_ctarank": ("b->rank", True),
    "%cluster_nctarank": ("b->cluster_blocks", True),
    "%is_explicit_cluster": ("b->is_explicit_cluster", True),
    "%current_graph_exec": ("0", True),  # no graph is launched from the device
    "%laneid": ("t % 32", False),
    "%warpid": ("t / 32", False),
    "%nwarpid": ("64", True),
    "%smid": ("b->smid", True),
    "%nsmid": ("b->nsmid", True),
    "%gridid": ("b->gridid", True),
    "%lanemask_eq": ("(1u << t % 32)", False),
    "%lanemask_lt": ("((1u << t % 32) - 1)", False),
    "%lanemask_le": ("((2u << t % 32) - 1)", False),
    "%lanemask_ge": ("(~0u << t % 32)", False),
    "%lanemask_gt": ("(~1u << t % 32)", False),
    "%dynamic_smem_size": ("b->dynamic_shared_bytes", True),
    **dict.fromkeys(("%total_smem_size", "%aggr_smem_size"), ("shared_bytes", True)),
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), ("tenon_clock()", False)),
    **dict.fromkeys(("%clock_hi", "%globaltimer_hi"), ("(tenon_clock() >> 32)", False)),
    **{f"%envreg{number}": ("0", True) for number in range(32)},
    "%envreg1": ("(b->workspace >> 32)", True),
    "%envreg2": ("(u32)b->workspace", True),
}
