"""What a memory pool reports."""

from typing import NamedTuple


class PoolStatistics(NamedTuple):
    """A pool's memory, in bytes."""

    used: int
    """The size of its arrays."""
    peak_used: int
    """The most that `used` has been."""
    reserved: int
    """What it has from the driver, which hands out larger pieces."""
    peak_reserved: int
    """The most that `reserved` has been."""
