"""Device functions that NVIDIA ships only as machine code (libcudadevrt), written here in PTX."""

from __future__ import annotations

from collections.abc import Sequence

from .parse import parse
from .syntax import Unit

_HEADER = ".version 7.0\n.target sm_50\n.address_size 64\n"
_ONE_GRID = b"only one grid can synchronise: multi-grid groups are not simulated\0"
_FUNCTIONS = {
    # The handle of the grid is the address of its workspace, which is null unless the launch is cooperative.
    "cudaCGGetIntrinsicHandle": f"""
        .extern .func __assertfail(.reg .b64 text, .reg .b64 file, .reg .b32 line, .reg .b64 name, .reg .b64 width);
        .weak .func (.reg .b64 handle) cudaCGGetIntrinsicHandle(.reg .b32 scope) {{
            .global .b8 one_grid[{len(_ONE_GRID)}] = {{{", ".join(map(str, _ONE_GRID))}}};
            .reg .pred p;
            .reg .b32 low, high;
            .reg .b64 text, nothing;
            setp.eq.u32 p, scope, 1;
            @p bra grid;
            cvta.global.u64 text, one_grid;
            add.u64 nothing, text, {len(_ONE_GRID) - 1};
            call __assertfail, (text, nothing, 0, nothing, 1);
        grid:
            mov.b32 low, %envreg2;
            mov.b32 high, %envreg1;
            mov.b64 handle, {{low, high}};
        }}""",
    # Each block takes a ticket, and waits until the count reaches the next multiple of the number of blocks.
    "cudaCGSynchronize": """
        .weak .func (.reg .b32 status) cudaCGSynchronize(.reg .b64 handle, .reg .b32 flags) {
            .reg .pred p;
            .reg .b32 x;
            .reg .b64 blocks, goal, n;
            setp.eq.u64 p, handle, 0;
            @p trap;
            bar.sync 0;
            or.b32 x, %tid.x, %tid.y;
            or.b32 x, x, %tid.z;
            setp.ne.u32 p, x, 0;
            @p bra done;
            mul.lo.u32 x, %nctaid.y, %nctaid.z;
            mul.wide.u32 blocks, x, %nctaid.x;
            atom.release.gpu.global.add.u64 goal, [handle+8], 1;
            div.u64 goal, goal, blocks;
            mad.lo.u64 goal, goal, blocks, blocks;
        poll:
            ld.acquire.gpu.global.u64 n, [handle+8];
            setp.lt.u64 p, n, goal;
            @p bra poll;
        done:
            bar.sync 0;
            mov.b32 status, 0;
        }""",
}


def supplied_functions(units: Sequence[Unit]) -> list[Unit]:
    """Return weak definitions of those functions that the modules name."""
    wanted = [text for name, text in _FUNCTIONS.items() if any(name in unit.scope.names for unit in units)]
    return [parse(_HEADER + "".join(wanted))] if wanted else []
