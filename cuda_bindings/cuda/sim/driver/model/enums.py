"""The members of the driver's enums, which differ between toolkits."""

from __future__ import annotations

import functools

from ..._generated import driver as cu


@functools.cache
def members(prefix: str) -> dict[str, int]:
    """Return the constants whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): value for name, value in vars(cu).items() if name.startswith(prefix)}
