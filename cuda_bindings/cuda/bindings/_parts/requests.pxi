# Structs that a call makes for itself, and the arguments and results that travel in their fields.
# Those have no C argument of their own, so they follow the parameters that do.

@cython.final
cdef class Request(Parameter):
    """A pointer to a new struct, whose first field is `version` if that is given."""

    cdef uint32_t version

    def __init__(self, str name, kind, *, uint32_t version=0, bint hidden=False):
        self.name, self.kind, self.version = name, kind_of(kind), version
        self.gives = self.needs_storage = not hidden

    cdef int convert(self, Call* call, value) except -1:
        cdef char* start = NULL if self.needs_storage else claim_stack(call, self.kind.size, self.kind.alignment)
        if start == NULL:
            made = (<StructKind>self.kind).new()
            hold(call, self.index, made)
            start = (<Struct>made).where
        else:
            memset(start, 0, self.kind.size)
        if self.version:
            (<uint32_t*>start)[0] = self.version
        call.slots[self.index].pointer = start
        return 0

    cdef object result(self, Call* call):
        return pointee_of(call, self.index)


@cython.final
cdef class Inside:
    """Where in a request a value is."""

    cdef str request, path
    cdef int index
    cdef Field field
    cdef Py_ssize_t offset

    def __init__(self, str request, str path):
        self.request, self.path = request, path
        make_immortal(self)

    cdef int link(self, Function function, bint needs_struct) except -1:
        """`needs_struct` rules out the stack. So does a field that is more than a number or text."""
        cdef Parameter request = function.find(self.request)
        cdef Kind kind = request.kind
        for name in self.path.split("."):
            self.field = {field.name: field for field in (<StructKind?>kind).fields}[name]
            self.offset, kind = self.offset + self.field.offset, self.field.kind
        self.index = request.index
        request.needs_storage |= needs_struct or not isinstance(kind, (Integer, Real, FixedBytes))
        return 0

    cdef inline char* place(self, Call* call) noexcept:
        return <char*>call.slots[self.index].pointer + self.offset

    cdef inline Struct struct_in(self, Call* call):
        """Return the request, or None if it is on the stack."""
        return <Struct>pointee_of(call, self.index)


cdef class FieldParameter(Parameter):
    cdef Inside inside

    def __init__(self, str name, str request, str path):
        self.name, self.inside = name, Inside(request, path)

    cdef int link(self, Function function) except -1:
        self.inside.link(function, needs_struct=False)
        self.kind = self.inside.field.kind
        return 0


@cython.final
cdef class FieldIn(FieldParameter):
    def __cinit__(self):
        self.takes = True

    cdef int convert(self, Call* call, value) except -1:
        cdef Struct request = self.inside.struct_in(call)
        cdef char* place = self.inside.place(call)
        if request is None:
            self.kind.store(place, value)
        else:
            self.kind.assign(request.storage, place, value, self.inside.field)
        if self.kind.size <= <Py_ssize_t>sizeof(Slot):  # for the formulas that name it
            memcpy(&call.slots[self.index], place, self.kind.size)
        return 0


@cython.final
cdef class FieldOut(FieldParameter):
    def __cinit__(self):
        self.gives = True

    cdef object result(self, Call* call):
        cdef Struct request = self.inside.struct_in(call)
        cdef char* place = self.inside.place(call)
        return self.kind.load(place) if request is None else self.kind.read(request.storage, place)
