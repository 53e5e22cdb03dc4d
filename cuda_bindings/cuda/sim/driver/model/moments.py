"""The order that CUDA promises between tasks, whatever order they happened to run in. The streams check asks it.

One task precedes another if a path of dependencies leads from it to the other, or if the host had seen it finish before
it queued the other. All host threads count as one.
"""

from __future__ import annotations

import collections
import itertools
import math
import sys
from collections.abc import Iterable
from typing import ClassVar

from ... import callers

_times = itertools.count()


class _Chain:
    """Moments of which each follows the one before. A clock has an entry for each chain, not for each moment."""

    def __init__(self) -> None:
        self.length = self.seen = 0
        self.unseen: collections.deque[Moment] = collections.deque()


class Moment:
    """The place of one task in that order."""

    _excused_before: ClassVar[int] = -1

    def __init__(self, after: Iterable[Moment] = ()) -> None:
        self.origin = caller_line()
        self.queued_at = next(_times)
        self.started_at = self.seen_at = math.inf
        self._clock: dict[_Chain, int] = {}
        for earlier in after:
            for chain, position in earlier._clock.copy().items():
                if position > max(chain.seen, self._clock.get(chain, 0)):
                    self._clock[chain] = position
        self._chain = next((chain for chain, at in self._clock.items() if at == chain.length), None) or _Chain()
        self._chain.length = self._position = self._clock[self._chain] = self._chain.length + 1
        self._chain.unseen.append(self)

    @property
    def is_seen(self) -> bool:
        return self.seen_at < math.inf

    def start(self) -> None:
        self.started_at = next(_times)

    def see(self) -> None:
        """Note that the host knows it to be over, and so all that precedes it."""
        for chain, position in self._clock.copy().items():
            while chain.seen < position:
                chain.seen += 1
                chain.unseen.popleft().seen_at = next(_times)

    @classmethod
    def excuse_started(cls) -> None:
        """After a wait for a value or a semaphore, which anything that has started may have ended."""
        cls._excused_before = next(_times)

    def precedes(self, later: Moment) -> bool:
        by_path = later._clock.get(self._chain, 0) >= self._position
        return by_path or self.seen_at < later.queued_at or self.started_at < self._excused_before


def caller_line() -> str:
    """Return the ``file:line`` of the nearest caller outside the ``cuda`` and ``numba`` packages.

    Where no Python made the call, return ``file+offset``, as addr2line takes them.
    """
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("cuda.", "numba.", "numba_cuda.")):
        frame = frame.f_back
    if frame.f_globals.get("__name__") == "cuda.sim.dispatch" and (place := callers.native_caller()):
        return f"{place.file}+{place.offset - 1:#x}"  # in the call, not after it
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
