"""Where devices pickled by release 13.5.1.1 look for their class."""

from ._execution.device import Device

__all__ = ["Device"]
