# Parameters that carry several values: lists, and text or bytes that the library writes.

cdef enum:
    UNKNOWN_LENGTH = -1


cdef class InList(Retained):
    """A list or tuple of at least `needs` items. One struct or handle stands for a list of one."""

    cdef object needs  # a formula, then its RequiredSize
    cdef bint optional  # NULL is valid whatever the count
    cdef bint written  # the library updates the items
    cdef bint accepts_address
    cdef object sizes  # for a list of buffers: the name of the list of their sizes, then its parameter

    def __init__(
        self, str name, kind, str needs, *, bint optional=False, bint written=False, bint accepts_address=False,
        bint omissible=False, str kept_by=None, str sizes=None,
    ):
        self.name = name
        self.kind = kind_of(kind)
        self.needs = needs
        self.optional = optional
        self.written = self.finishes = written
        self.accepts_address = accepts_address
        self.sizes = sizes
        self.default = None if omissible else REQUIRED
        self.kept_by = kept_by
        self.needs_storage = written or kept_by is not None or sizes is not None
        self.takes = self.prepares = True

    cdef int link(self, Function function) except -1:
        self.needs = RequiredSize(self.needs, function)
        self.sizes = None if self.sizes is None else read_by_another(function.find(self.sizes))
        return Retained.link(self, function)

    cdef tuple items_of(self, value):
        if value is None:
            return ()
        if isinstance(value, (Struct, Handle)) and isinstance(self.kind, (StructKind, HandleKind)):
            return (value,)
        if isinstance(self.kind, HandleKind) and PyLong_CheckExact(value):
            return ((<HandleKind>self.kind).cls(value),)
        return as_items(value, self.kind.describe())

    cdef Py_ssize_t length_of(self, value) except -1:
        if hasattr(value, "__next__"):  # counting would use it up
            raise TypeError("expected a list or tuple, not an iterator")
        return len(self.items_of(value))

    @cython.final
    cdef inline bint pack_quickly(self, Call* call, values) noexcept:
        """Put a short list of usual items on the stack. No Python code runs, so the list cannot change meanwhile."""
        cdef Py_ssize_t i, count = PySequence_Fast_GET_SIZE(values), size = self.kind.size
        cdef char* start = claim_stack(call, count * size, self.kind.alignment)
        if start == NULL:
            return False
        for i in range(count):
            if not self.kind.store_item_quickly(start + i * size, <object>PySequence_Fast_GET_ITEM(values, i)):
                return False
        call.outputs[self.index].integer = count
        call.slots[self.index].pointer = start if count else NULL
        return True

    @cython.final
    cdef inline bint is_plain_struct(self, value) noexcept:
        if not isinstance(self.kind, StructKind) or not is_instance(value, (<StructKind>self.kind).root):
            return False
        return (<Struct>value).is_plain()

    cdef int convert(self, Call* call, value) except -1:
        if not HAS_GIL and PyList_CheckExact(value):
            value = tuple(value)  # another thread could change the list
        if PyList_CheckExact(value) or PyTuple_CheckExact(value):
            if not self.needs_storage and self.pack_quickly(call, value):
                return 0
        elif (self.written or not self.needs_storage) and self.is_plain_struct(value):
            call.outputs[self.index].integer = 1
            call.slots[self.index].pointer = (<Struct>value).where
            return 0
        if self.accepts_address and PyLong_CheckExact(value):
            call.outputs[self.index].integer = UNKNOWN_LENGTH
            POINTER_BITS.put_int(<char*>&call.slots[self.index], value)
            return require_not_low(call.slots[self.index].pointer)
        cdef tuple given = self.items_of(value)
        cdef Storage items = store_items(self.kind, given)
        items.source = given
        check_items(self.kind, items)
        hold(call, self.index, items)
        call.outputs[self.index].integer = items.length
        call.slots[self.index].pointer = items.pointer if items.length else NULL
        return 0

    cdef int prepare(self, Call* call) except -1:
        cdef Py_ssize_t length = call.outputs[self.index].integer
        if length != UNKNOWN_LENGTH and (length or not self.optional):
            (<RequiredSize>self.needs).require(call, length, False)
            if isinstance((<RequiredSize>self.needs).source, LengthOf):
                if length != (<RequiredSize>self.needs).quickly(call):
                    raise LengthError("the lists must have the same length")
        if self.sizes is not None:
            self.check_sizes(call)
        return 0

    @cython.final
    cdef tuple passed(self, Call* call):
        """Return the items that the library will read, for another parameter that depends on them."""
        cdef PyObject* reader = call.blamed
        call.blamed = <PyObject*>self
        self.prepare(call)
        call.blamed = reader
        cdef Py_ssize_t i, count = max((<RequiredSize>self.needs).of(call), 0)
        cdef char* start = <char*>call.slots[self.index].pointer
        held = pointee_of(call, self.index)
        if isinstance(held, Storage):
            return (<Storage>held).source[:count]
        return tuple([self.kind.load(start + i * self.kind.size) for i in range(count)])  # a buffer or an address

    cdef int check_sizes(self, Call* call) except -1:
        cdef Storage items = pointee_of(call, self.index)
        if items.kept is not None:
            for i, size in enumerate((<InList?>self.sizes).passed(call)):
                buffer = items.kept.get(i * sizeof(void*))
                if buffer is not None and size > (<Pointee>buffer).length:
                    length = (<Pointee>buffer).length
                    raise LengthError(f"item {i}: {size} bytes are needed, but the buffer has {length}")
        return 0

    cdef int finish(self, Call* call) except -1:
        cdef Storage items = pointee_of(call, self.index)
        cdef Struct given
        cdef Py_ssize_t i
        if self.written and items is not None:
            for i, given in enumerate(<tuple>items.source):
                given.storage.copy_in(given.where, items, items.pointer + i * self.kind.size, self.kind.size)
        return Retained.finish(self, call)


@cython.final
cdef class LengthOf(Parameter):
    """A count that is taken from a list, and so is not an argument."""

    cdef object listed  # a name, then its parameter

    def __init__(self, str name, kind, str listed):
        self.name = name
        self.kind = kind_of(kind)
        self.listed = listed

    cdef int link(self, Function function) except -1:
        self.listed = function.find(self.listed)
        return 0

    cdef int convert(self, Call* call, value) except -1:
        cdef InList listed = self.listed
        call.blamed = <PyObject*>listed  # the caller knows nothing of the count
        self.kind.store(<char*>&call.slots[self.index], listed.length_of(listed.argument(call)))
        return 0


cdef class Measured(Parameter):
    """A parameter whose length is a formula, or comes from a function that takes the same leading arguments."""

    cdef object length  # a formula, then its RequiredSize; or a function

    cdef int link(self, Function function) except -1:
        self.prepares = True
        if isinstance(self.length, str):
            self.length = RequiredSize(self.length, function)
        return 0

    @cython.final
    cdef Py_ssize_t measure(self, Call* call) except -1:
        cdef Py_ssize_t length
        if isinstance(self.length, RequiredSize):
            length = (<RequiredSize>self.length).quickly(call)
            if length < 0:
                length = (<RequiredSize>self.length).of(call)
            return max(length, 0)
        answer = self.length(*[<object>call.arguments[i] for i in range(self.position)])
        if not isinstance(answer, tuple):
            return answer
        call.status = answer[0]
        return answer[1] or 0


@cython.final
cdef class OutList(Measured):
    """An array that the library fills. A length of 0 passes NULL, which asks only for the count."""

    cdef bint trimmed  # to the count that comes back

    def __init__(self, str name, kind, length, *, bint trimmed=False):
        self.trimmed = trimmed
        self.name = name
        self.kind = kind_of(kind)
        self.length = length
        self.gives = True

    cdef int prepare(self, Call* call) except -1:
        cdef Storage items = new_storage(self.measure(call), self.kind.size, self.kind.alignment)
        hold(call, self.index, items)
        call.slots[self.index].pointer = items.pointer if items.length else NULL
        return 0

    cdef object result(self, Call* call):
        cdef Storage items = pointee_of(call, self.index)
        count = min(items.length, self.measure(call)) if self.trimmed else items.length
        return read_items(self.kind, items, items.pointer, count)


cdef class BorrowedList(Parameter):
    """A pointer to an array that the library owns, which is copied at once."""

    cdef object count  # a name, then its parameter

    def __init__(self, str name, kind, str count):
        self.name = name
        self.kind = kind_of(kind)
        self.count = count
        self.gives = True

    cdef int link(self, Function function) except -1:
        self.count = function.find(self.count)
        return 0

    cdef int convert(self, Call* call, value) except -1:
        call.outputs[self.index].pointer = NULL
        call.slots[self.index].pointer = &call.outputs[self.index]
        return 0

    cdef object result(self, Call* call):
        cdef char* start = <char*>call.outputs[self.index].pointer
        cdef Py_ssize_t i, count = (<Parameter>self.count).number(call) if start != NULL else 0
        return [self.kind.load(start + i * self.kind.size) for i in range(count)]


@cython.final
cdef class OutBytes(Measured):
    """Bytes that the library writes. `form` is "bytes" (all, over spaces), "padded" (all, over NULs), or "text" or
    "str" (up to a NUL).
    """

    cdef bint whole, decoded
    cdef char filler

    def __init__(self, str name, length, str form="bytes"):
        self.name = name
        self.length = length
        self.kind = Kind()
        self.whole, self.decoded = form in ("bytes", "padded"), form == "str"
        self.filler = ord(" ") if form == "bytes" else 0
        self.gives = True

    cdef int prepare(self, Call* call) except -1:
        cdef Py_ssize_t length = self.measure(call)
        cdef char* start = NULL if self.whole or self.needs_storage else claim_stack(call, length + 1, 1)
        if start != NULL:
            call.slots[self.index].pointer = memset(start, 0, length + 1)
            return 0
        text = PyBytes_FromStringAndSize(NULL, length)  # not yet shared, so the library can fill it
        memset(PyBytes_AS_STRING(text), self.filler, length)
        hold(call, self.index, text)
        call.slots[self.index].pointer = PyBytes_AS_STRING(text)
        return 0

    cdef bint result_can_own(self) except -1:
        return False

    cdef object result(self, Call* call):
        cdef const char* start = <char*>call.slots[self.index].pointer  # a NUL follows the room, wherever that is
        if self.whole:
            return pointee_of(call, self.index)
        return start.decode("utf-8", "replace") if self.decoded else <bytes>start


@cython.final
cdef class Filled(Measured):
    """The caller's buffer, for a result whose size only the library knows."""

    cdef bint passes_null  # the library refuses a missing buffer by itself
    cdef int null_status  # or else we do, with this status if there is one

    def __init__(self, str name, kind, length, *, bint passes_null=False, int null_status=0):
        self.name = name
        self.kind = kind_of(kind)
        self.length = length
        self.passes_null, self.null_status = passes_null, null_status
        self.takes = True

    cdef int convert(self, Call* call, value) except -1:
        cdef Storage scratch
        if PyBytes_CheckExact(value) and len(<bytes>value) == 1 and (<Address>self.kind).accepts_bytes:
            # The idiom b" " * size, for an empty log. All that it could receive is the closing NUL.
            scratch = new_storage(1, 1)
            call.slots[self.index].pointer = scratch.pointer
            hold(call, self.index, scratch)
        else:
            hold(call, self.index, self.kind.store(<char*>&call.slots[self.index], value))
        return 0

    cdef int prepare(self, Call* call) except -1:
        cdef Pointee pointee = pointee_of(call, self.index)
        if pointee is None and (call.slots[self.index].pointer != NULL or self.passes_null):
            return require_not_low(call.slots[self.index].pointer)
        needed, length = self.measure(call), 0 if pointee is None else pointee.length
        if pointee is None and self.null_status:
            call.status = self.null_status
        elif needed > length:
            error = MissingBufferError if pointee is None else LengthError
            raise error(f"{needed} bytes are needed ({self.length.__name__}), but the buffer has {length}")
        return 0
