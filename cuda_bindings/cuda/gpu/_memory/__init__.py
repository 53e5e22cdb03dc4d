"""Arrays, their memory, copies, and exchange with other libraries."""

from .core import Array, ArrayPointer, alloc, as_array, from_device, from_pointer, to_device

__all__ = ["Array", "ArrayPointer", "alloc", "as_array", "from_device", "from_pointer", "to_device"]
