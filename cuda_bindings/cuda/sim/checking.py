"""The optional checks that can be asked for, and the places that can be excused from them."""

from __future__ import annotations

import enum
import fnmatch
from typing import NamedTuple


class Check(enum.Flag):
    """The values are those of ptx/native/runtime.h."""

    NONE = 0
    RACE = 1
    INIT = 2
    BOUNDS = 4
    SYNC = 8
    ASYNC = 16
    STREAMS = 32
    SHARED_RACE = 64  # races in shared memory alone, with no regard to scopes, values or waits
    OF_ORDER = RACE | ASYNC | SHARED_RACE
    OF_GLOBAL = RACE | ASYNC | INIT | STREAMS
    ALL = OF_GLOBAL | BOUNDS | SYNC


class Suppression(NamedTuple):
    """A source line at which nothing is reported, in the kernels that match a pattern."""

    kernel: str
    line: int

    def covers(self, *names: str) -> bool:
        """Return whether it is about the kernel that has these names."""
        return any(name == self.kernel or fnmatch.fnmatchcase(name, self.kernel) for name in names)
