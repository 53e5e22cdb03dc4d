"""Timing a launch with events."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._execution import Event

if TYPE_CHECKING:
    from ._launch import Launch

# Runs that are queued before any is waited for. Each needs two events.
_BATCH = 64


@dataclass(frozen=True, repr=False)
class Timing:
    """What `Launch.time` measured. Every figure is in seconds, and `samples` has one for each run."""

    samples: tuple[float, ...]

    @property
    def median(self) -> float:
        """The typical time."""
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """The width of the middle half of the samples, which a few slow runs do not move."""
        if len(self.samples) == 1:
            return 0.0
        low, _, high = statistics.quantiles(self.samples, method="inclusive")
        return high - low

    @property
    def min(self) -> float:
        """The shortest time."""
        return min(self.samples)

    @property
    def max(self) -> float:
        """The longest time."""
        return max(self.samples)

    @property
    def mean(self) -> float:
        """The average time."""
        return statistics.fmean(self.samples)

    @property
    def std(self) -> float:
        """The standard deviation."""
        return statistics.pstdev(self.samples)

    def __repr__(self) -> str:
        scale, unit = (1, "s") if self.median >= 1 else (1e3, "ms") if self.median >= 1e-3 else (1e6, "us")
        median, spread, least, most = (f"{scale * each:.4g}" for each in (self.median, self.spread, self.min, self.max))
        return f"<Timing of {len(self.samples)} runs: median {median} {unit}, spread {spread}, from {least} to {most}>"


def time_launches(launch: Launch, arguments: Sequence[object], repeat: int, warmup: int) -> Timing:
    for _ in range(warmup):
        launch(*arguments)
    pairs = [(Event(), Event()) for _ in range(min(repeat, _BATCH))]
    samples: list[float] = []
    while batch := pairs[: repeat - len(samples)]:
        for start, end in batch:
            start.record(launch.stream)
            launch(*arguments)
            end.record(launch.stream)
        samples += [end.elapsed_ms(start) / 1000 for start, end in batch]
    return Timing(tuple(samples))
