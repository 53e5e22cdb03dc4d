"""Arrays, their memory, copies, and exchange with other libraries."""

from .core import Array, ArrayPointer, MemoryPool, alloc, as_array, from_device, from_pointer, set_allocator, to_device

__all__ = [
    "Array",
    "ArrayPointer",
    "MemoryPool",
    "alloc",
    "as_array",
    "from_device",
    "from_pointer",
    "set_allocator",
    "to_device",
]
