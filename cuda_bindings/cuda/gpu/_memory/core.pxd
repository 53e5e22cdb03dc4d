# What launches and textures need of arrays. Each section is implemented by the file that it names.

cimport cython
from libc.stdint cimport int64_t, uint64_t

from cuda.gpu._execution.core cimport Context, ContextState, Milestone, Resource, StreamState
from cuda.gpu._memory.layout cimport Layout


# allocation.pxi

cdef enum Kind:
    DEVICE
    PINNED
    MAPPED
    MANAGED


cdef class Memory(Resource):
    cdef Context keeper
    cdef Kind kind
    cdef uint64_t address  # of what `free` gives back
    cdef object source  # the user's pool or allocator, if it is from one
    cdef int64_t host_offset  # from the device's address for a byte to the host's
    # Until this point on `ready_on`, the memory may still hold another array, or not yet its first contents.
    cdef Milestone ready
    cdef StreamState ready_on

    cdef int ready_after(self, StreamState stream) except -1
    cdef StreamState producer(self)
    cdef int gather_on(self, StreamState stream) except -1
    cdef int synchronize(self) except -1
    cdef bint is_reachable_from(self, ContextState context) except -1


cdef int place(Memory memory, ContextState context, Kind kind) except -1
cdef int reclaim(ContextState context) except -1


# transfer.pxi

cdef int require_alike(tuple target_shape, target_dtype, tuple source_shape, source_dtype) except -1
cdef int copy(Array target, Array source, StreamState stream) except -1


# array.pxi

cdef class Array:
    cdef Memory block  # None once it is closed
    cdef Memory exported
    cdef Layout layout
    cdef Context keeper
    cdef Kind kind
    cdef bint is_readonly
    cdef object __weakref__

    cdef Memory open_memory(self)
    cdef int require_writable(self) except -1
    cdef Array view_as(self, Layout layout)


@cython.final
cdef class ArrayPointer:
    cdef readonly Array array


cdef Array new_array(Layout layout, Kind kind, source, StreamState stream)
cdef Array initialised(Array array, StreamState stream)
cdef object host_array(value, dtype)


# importing.pxi

cdef Array cuda_array(value, StreamState stream)


# tables.pxi

cdef Memory uploaded_table(bytes data, StreamState stream)
