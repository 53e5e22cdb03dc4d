# Arrays as the lower-case modules give them: NumPy arrays, memory views and array classes, over C memory.

@cython.final
@cython.no_gc
cdef class Window:
    """A buffer of part of a storage's memory, which it keeps valid."""

    cdef object owner
    cdef char* start
    cdef Py_ssize_t count, item_size
    cdef const char* format
    cdef bint readonly

    def __getbuffer__(self, Py_buffer* view, int flags):
        if self.readonly and flags & PyBUF_WRITABLE:
            raise BufferError("the memory is read-only")
        view.obj, view.buf, view.readonly = self, self.start, self.readonly
        view.len, view.itemsize, view.format = self.count * self.item_size, self.item_size, <char*>self.format
        view.ndim, view.shape, view.strides = 1, &self.count, &self.item_size
        view.suboffsets = view.internal = NULL


cdef Window window_on(owner, char* start, Py_ssize_t size, bint readonly):
    cdef Window window = Window.__new__(Window)
    window.owner, window.start, window.readonly = owner, start, readonly
    window.count, window.item_size, window.format = size, 1, b"b"
    return window


cdef const char* buffer_format(Kind kind) noexcept:
    if isinstance(kind, Real):
        return b"f" if kind.size == 4 else b"d"
    if (<Integer>kind).is_signed:
        return b"q" if kind.size == 8 else b"i" if kind.size == 4 else b"h" if kind.size == 2 else b"b"
    return b"Q" if kind.size == 8 else b"I" if kind.size == 4 else b"H" if kind.size == 2 else b"B"


cdef object memory_view(Kind item, Storage owner, char* start, Py_ssize_t count):
    cdef Window window = window_on(owner, start, count, False)
    window.item_size, window.format = item.size, buffer_format(item)
    return PyMemoryView_FromObject(window)


cdef dict item_dtypes = {}  # by kind
cdef dict numpy_names = {}  # since an import statement costs more than making the array


cdef object numpy_array(Kind item, Storage owner, char* start, Py_ssize_t count, bint readonly):
    dtype = item_dtypes.get(item)
    if dtype is None:
        import numpy

        numpy_names["frombuffer"] = numpy.frombuffer
        dtype = item_dtypes.setdefault(item, numpy.dtype(layout_of(item)))
    return numpy_names["frombuffer"](window_on(owner, start, count * item.size, readonly), dtype)


cdef bint is_array_class(Kind kind) except -1:
    return isinstance(kind, StructKind) and issubclass((<StructKind>kind).cls, PlainArray)


cdef Buffer hold_items(Kind item, value, int flags=0):
    """Hold a buffer whose items have the right size, or that is raw bytes. Its length is then in items."""
    cdef Buffer held = hold_buffer(value, flags)
    if held.view.itemsize not in (1, item.size):
        raise TypeError(f"expected items of {item.size} bytes, but the buffer's have {held.view.itemsize}")
    held.length //= item.size
    return held


cdef Storage storage_of(Pointee pointee):
    return (<Struct>(<Reference>pointee).target).storage if isinstance(pointee, Reference) else <Storage?>pointee


@cython.final
cdef class Items(Kind):
    """An array in a struct or, without a `length`, one that a field points at. Another field may count the items."""

    cdef Kind item
    cdef Py_ssize_t length  # -1 for a pointer
    cdef Integer count
    cdef Py_ssize_t count_distance
    cdef bint as_bytes

    def __init__(self, item, length, *, count=None, Py_ssize_t count_distance=0, bint as_bytes=False):
        self.item = kind_of(item)
        self.length = -1 if length is None else length
        self.count = None if count is None else kind_of(count)
        self.count_distance = count_distance
        self.as_bytes = as_bytes
        if length is not None:
            self.size, self.alignment = self.item.size * length, self.item.alignment

    cdef object items(self, Storage owner, char* where, bint readonly):
        cdef Py_ssize_t i, size, count = self.length
        cdef char* start = where
        cdef Pointee pointee
        if self.length < 0:
            start, pointee = (<char**>where)[0], owner.pointee_at(where)
            if start == NULL:
                return []
            count = PY_SSIZE_T_MAX if pointee is None else pointee.length
            owner = owner if pointee is None else storage_of(pointee)
        if self.count is not None:
            count = max(0, min(count, self.count.get(where + self.count_distance)))
        if self.as_bytes:
            return start[:count]
        if is_array_class(self.item):
            return plain_at(<StructKind>self.item, owner, start, count, readonly)
        if isinstance(self.item, StructKind):
            size = self.item.size
            return [plain_at(<StructKind>self.item, owner, start + i * size, 1, readonly) for i in range(count)]
        return numpy_array(self.item, owner, start, count, readonly)

    cdef object read(self, Storage owner, char* where):
        return self.items(owner, where, False)

    cdef Pointee memory_of(self, value):
        """Structs stay where they are, so that a pointer to them shows the library's writes. The rest is copied."""
        cdef Pointee items
        if isinstance(value, PlainStruct) and isinstance(self.item, StructKind):
            items = (<StructKind>self.item).require(value).hold()
            items.length = (<PlainStruct>value).count()
            if self.length < 0:
                (<PlainStruct>value).require_writable()
        elif self.item.size == 1 and isinstance(value, (bytes, bytearray)):
            items = new_storage(len(value), 1)
            memcpy(items.pointer, hold_buffer(value).pointer, items.length)
        else:
            try:
                given = as_items(value, self.item.describe())
                if type(self.item) is Integer:
                    given = tuple([as_integer(each) for each in given])
                items = store_items(self.item, given)
            except (TypeError, NotImplementedError) as error:
                raise WrongTypeError(f"the items must each be {self.item.describe()} ({error})") from None
        return items

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        cdef Pointee items = self.memory_of(value)
        cdef Py_ssize_t used
        cdef bint may_be_short = self.count is not None or self.as_bytes
        if self.length >= 0 and (items.length > self.length or (items.length < self.length and not may_be_short)):
            raise ItemCountError(f"expected {'at most ' * may_be_short}{self.length} items, not {items.length}")
        if self.count is not None:
            self.count.store(where + self.count_distance, items.length)
        if self.length >= 0:
            used = items.length * self.item.size
            owner.copy_in(where, storage_of(items), items.pointer, used)
            memset(where + used, 0, self.size - used)
            return 0
        items.field = field
        (<char**>where)[0] = items.pointer
        return owner.keep(where, items)

    cdef bint can_own(self) except -1:
        return self.length < 0 or self.item.can_own()

    cdef str show(self, Storage owner, char* where):
        return hex(Kind.load(self, where)) if self.length < 0 else f"<{self.length} items>"


@cython.final
cdef class BitField(Kind):
    """An integer of `width` bits, which start at bit `first` of a byte."""

    cdef object first, width, lowest

    def __init__(self, first, width, bint is_signed):
        self.first, self.width = first, width
        self.lowest = -(1 << width - 1) if is_signed else 0
        self.size, self.alignment = (first + width + 7) // 8, 1

    cdef Pointee store(self, char* where, value):
        number, mask = as_integer(value), (1 << self.width) - 1
        if not 0 <= number - self.lowest <= mask:
            raise OverflowError(f"{number} is out of range: it must be from {self.lowest} to {self.lowest + mask}")
        others = int.from_bytes(where[:self.size], "little") & ~(mask << self.first)
        cdef bytes merged = (others | (number & mask) << self.first).to_bytes(self.size, "little")
        memcpy(where, PyBytes_AS_STRING(merged), self.size)
        return None

    cdef object load(self, const char* where):
        bits = int.from_bytes(where[:self.size], "little") >> self.first
        return ((bits - self.lowest) & (1 << self.width) - 1) + self.lowest

    cdef bint can_own(self) except -1:
        return False


@cython.final
cdef class TextOrAddress(Kind):
    """A ``const char *`` that can also be given as its address, or in any buffer."""

    cdef Pointee store(self, char* where, value):
        if value is None or PyLong_Check(value):
            ADDRESS.store(where, value)
            require_not_low((<void**>where)[0])
            return None
        cdef Pointee pointee
        if PyObject_CheckBuffer(value) and not isinstance(value, (str, bytes, bytearray)):
            pointee = hold_buffer(value)
            value = text_within(pointee.pointer, pointee.length, False)
        elif not isinstance(value, (str, bytes, bytearray, PathLike)):
            raise WrongTypeError(f"expected str, a buffer or an address, not {type_name(value)}")
        pointee = hold_text(value)
        (<char**>where)[0] = pointee.pointer
        return pointee
