# Objects that keep C memory valid. Reference counting releases them on every path, errors included.

cdef enum:
    INLINE_BYTES = 112
    # No process maps memory this low, so a smaller "address" is some other number given by mistake.
    LOWEST_ADDRESS = 65536


@cython.no_gc
cdef class Pointee:
    """What a C pointer points at."""

    cdef char* pointer
    cdef Py_ssize_t length  # in bytes for a buffer, in items for a list
    cdef object field  # the struct field that it was assigned to


@cython.final
@cython.no_gc
cdef class Buffer(Pointee):
    """A Python buffer, which cannot be resized or freed while this exists."""

    cdef Py_buffer view

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef Buffer hold_buffer(value, int flags=0):
    cdef Buffer pointee = Buffer.__new__(Buffer)
    if try_get_buffer(value, &pointee.view, PyBUF_ANY_CONTIGUOUS | flags) < 0:
        PyErr_Clear()
        try:  # again without the format, which NumPy has none of for datetime64
            PyObject_GetBuffer(value, &pointee.view, PyBUF_ANY_CONTIGUOUS)
        except (BufferError, ValueError) as error:
            raise type(error)(f"{error}: pass a contiguous copy, as numpy.ascontiguousarray makes") from None
    pointee.pointer = <char*>pointee.view.buf
    pointee.length = pointee.view.len
    return pointee


@cython.final
cdef class Allocation:
    """Apart from Storage, since a destructor would slow down the many that fit inline."""

    cdef void* start

    def __dealloc__(self):
        PyMem_Free(self.start)


@cython.final
@cython.no_gc
cdef class Storage(Pointee):
    """Zeroed memory for a struct or a list, and whatever the pointers in it point at.

    Views refer to this and not to their parent struct, so they outlive it safely and form no cycle with it.
    """

    cdef Allocation allocation
    cdef dict kept  # by offset. None until it is needed, and never replaced, since other threads may be reading it
    cdef object source  # anything else that the memory depends on
    cdef Kind item  # set if this is the list that a field points at
    cdef Py_ssize_t capacity  # in items, once that list has grown
    cdef char inline_bytes[INLINE_BYTES]

    cdef inline int keep(self, const char* where, pointee) except -1:
        """Whoever writes a pointer into shared storage holds its lock until this has been called."""
        if pointee is not None:
            if self.kept is None:
                self.kept = {}
            self.kept[where - self.pointer] = pointee
        elif self.kept is not None:
            self.kept.pop(where - self.pointer, None)
        return 0

    cdef Pointee pointee_at(self, const char* where):
        """Return what was assigned to the pointer at `where`, unless the pointer has since been overwritten."""
        cdef Pointee pointee = None if self.kept is None else self.kept.get(where - self.pointer)
        return pointee if pointee is not None and pointee.pointer == (<char**>where)[0] else None

    cdef dict pointees_in(self, const char* start, Py_ssize_t size):
        """Return what the pointers in a range keep alive, by their distance from its start."""
        cdef Py_ssize_t distance
        found = {}
        if self.kept:
            for distance in range(-<uintptr_t>start % sizeof(void*), size, sizeof(void*)):
                pointee = self.pointee_at(start + distance)
                if pointee is not None:
                    found[distance] = pointee
        return found

    cdef int copy_in(self, char* where, Storage source, const char* start, Py_ssize_t size) except -1:
        """Copy bytes from another storage, with the lists that they point at, and keep their buffers alive."""
        cdef Py_ssize_t distance
        if self.kept is None and source.kept is None:
            memmove(where, start, size)
            return 0
        with cython.critical_section(self, source):
            pointees = source.pointees_in(start, size)
            replaced = self.pointees_in(where, size)  # held until the end, since freeing one can run any code
            memmove(where, start, size)
            for distance in replaced:
                self.keep(where + distance, None)
            for distance, pointee in pointees.items():
                if isinstance(pointee, Storage) and (<Storage>pointee).item is not None:
                    pointee = (<Storage>pointee).copy_of_list()
                (<char**>(where + distance))[0] = (<Pointee>pointee).pointer
                self.keep(where + distance, pointee)
        return 0

    cdef Storage copy_of_list(self):
        if self.length == 0:
            return self  # it is replaced, not changed, when it gets an item
        cdef Storage copy = new_storage(self.length, self.item.size, self.item.alignment)
        copy.item, copy.field = self.item, self.field
        copy.copy_in(copy.pointer, self, self.pointer, copy.length * self.item.size)
        return copy

    cdef int resize_list(self, Py_ssize_t length) except -1:
        """Earlier memory stays valid, since a call on another thread may be using it."""
        cdef Storage larger
        if length > max(self.length, self.capacity):
            larger = new_storage(2 * length, self.item.size, self.item.alignment)
            memcpy(larger.pointer, self.pointer, self.length * self.item.size)
            self.source, self.pointer, self.capacity = (self.source, larger), larger.pointer, larger.length
        self.length = length
        return 0


recycle(Allocation)
recycle(Buffer)
recycle(Storage)


cdef inline char* aligned(char* start, size_t alignment) noexcept:
    return <char*>((<uintptr_t>start + alignment - 1) & ~(alignment - 1))


cdef inline Storage new_storage(size_t count, size_t item_size, size_t alignment=16):
    cdef Storage storage = Storage.__new__(Storage)
    cdef char* start = storage.inline_bytes
    if count >> 47 or item_size >> 47 or <double>count * item_size > 2.0 ** 47:
        raise MemoryError(f"cannot allocate {count} items of {item_size} bytes")
    if aligned(start, alignment) - start + count * item_size > INLINE_BYTES:
        storage.allocation = Allocation.__new__(Allocation)
        storage.allocation.start = start = <char*>PyMem_Calloc(count * item_size + alignment, 1)
        if start == NULL:
            raise MemoryError(f"cannot allocate {count} items of {item_size} bytes")
    storage.pointer = aligned(start, alignment)
    storage.length = count
    return storage


cdef char* foreign_address(address) except NULL:
    """Check an address that the user wants a view of."""
    cdef uintptr_t number = PyNumber_Long(address) if has_int(address) else PyNumber_Index(address)
    if number < LOWEST_ADDRESS:
        raise ValueError(f"{number} is too small for an address. To set fields or values, pass them by keyword.")
    return <char*>number
