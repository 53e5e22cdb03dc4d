"""A CUDA driver for machines without a GPU. Turn it on with ``CUDA_SIM=1`` or ``python -m cuda.sim``.

PYTEST_DONT_REWRITE: that command imports this package before pytest, which would warn that it cannot rewrite it.
"""

from .failures import Failure, fail
from .leaks import LiveAllocation, clear_faults, live_allocations, take_warnings
from .libraries import preload, resolver
from .settings import SettingError, enable, enabled

__all__ = [
    "Failure",
    "LiveAllocation",
    "SettingError",
    "clear_faults",
    "enable",
    "enabled",
    "fail",
    "live_allocations",
    "preload",
    "resolver",
    "take_warnings",
]
