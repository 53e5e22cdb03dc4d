# Parameters that carry one value.

# What the library still points at after a call returned, by the handle whose destruction ends that.
cdef dict retained = {}


@cython.final
cdef class RequiredSize:
    """A formula over a function's other parameters."""

    cdef Formula formula
    cdef list named
    # Nearly every formula is a constant, a parameter, or a parameter less a constant. Those need no Python.
    cdef bint is_simple
    cdef Parameter source
    cdef int constant

    def __init__(self, str text, Function function):
        self.formula = Formula(text, [parameter.name for parameter in function.parameters])
        self.named = [function.find(name) for name in self.formula.names]
        name, minus, less = text.partition(" - ")
        if text.isdigit():
            self.is_simple, self.constant = True, int(text)
        elif name.isidentifier() and (less.isdigit() or not minus):
            self.is_simple, self.source, self.constant = True, function.find(name), -int(less or 0)
        make_immortal(self)

    cdef inline int64_t quickly(self, Call* call) noexcept:
        """Return the amount, or a negative number if only `of` can tell."""
        if self.source is None:
            return self.constant if self.is_simple else -1
        cdef int64_t number = (<Integer>self.source.kind).get(self.source.value_at(call))
        return number + self.constant if number >= 0 else -1

    cdef object of(self, Call* call):
        cdef int64_t quick = self.quickly(call)
        cdef Parameter parameter
        cdef Py_ssize_t i
        if quick >= 0:
            return quick
        values = PyTuple_New(len(self.named))
        for i, parameter in enumerate(self.named):
            value = parameter.number(call) if isinstance(parameter.kind, Integer) else parameter.argument(call)
            Py_INCREF(value)
            PyTuple_SET_ITEM(values, i, value)
        return self.formula.evaluate(values)

    cdef inline int require(self, Call* call, Py_ssize_t length, bint in_bytes) except -1:
        return 0 if 0 <= self.quickly(call) <= length else self.require_slowly(call, length, in_bytes)

    cdef int require_slowly(self, Call* call, Py_ssize_t length, bint in_bytes) except -1:
        needed = self.of(call)
        if needed > length:
            raise self.formula.shortfall(needed, length, in_bytes)
        return 0


cdef class Retained(Parameter):
    """A parameter whose memory the library may keep using, until the handle called `kept_by` is destroyed."""

    cdef object kept_by  # a name, then its parameter

    cdef int link(self, Function function) except -1:
        if self.kept_by is not None:
            self.kept_by = function.find(self.kept_by)
            self.finishes = True
        return 0

    cdef int finish(self, Call* call) except -1:
        pointee = pointee_of(call, self.index)
        if call.status == 0 and pointee is not None and self.kept_by is not None:
            retained.setdefault(retention_key(self.kept_by, call), []).append(pointee)
        return 0


cdef tuple retention_key(Parameter handle, Call* call):
    return (<HandleKind?>handle.kind).family, handle.number(call)


cdef class In(Retained):
    """A number, enum, handle or pointer, passed by value."""

    def __init__(self, str name, kind, *, default=REQUIRED):
        self.name = name
        self.kind = kind_of(kind)
        self.default = default
        self.takes = True

    cdef int convert(self, Call* call, value) except -1:
        hold(call, self.index, self.kind.store(<char*>&call.slots[self.index], value))
        return 0


@cython.final
cdef class Sized(In):
    """A pointer to as many bytes as the formula `needs` says. Only a buffer's length can be checked."""

    cdef object needs  # a formula, then its RequiredSize

    def __init__(self, str name, kind, str needs):
        In.__init__(self, name, kind)
        self.needs = needs
        self.prepares = True

    cdef int link(self, Function function) except -1:
        self.needs = RequiredSize(self.needs, function)
        return 0

    cdef int prepare(self, Call* call) except -1:
        if call.viewed == self.index:
            (<RequiredSize>self.needs).require(call, call.view.len, True)
        elif call.holding >> self.index & 1:
            (<RequiredSize>self.needs).require(call, (<Pointee>call.pointees[self.index]).length, True)
        return 0


@cython.final
cdef class ImageIn(In):
    """A module image. If it had to be copied to end in a NUL, the copy lives as long as the handle `kept_by`."""

    def __init__(self, str name, *, str kept_by=None):
        In.__init__(self, name, Image())
        self.kept_by = kept_by

    cdef int finish(self, Call* call) except -1:
        cdef Buffer pointee = pointee_of(call, self.index)
        if pointee is not None and <PyObject*>pointee.view.obj != call.arguments[self.position]:
            Retained.finish(self, call)
        return 0


@cython.final
cdef class Embedded(In):
    """A pointer that ends up in a field of the returned struct, which must then keep its buffer alive."""

    cdef str field
    cdef int result_index

    def __init__(self, str name, kind, str field):
        In.__init__(self, name, kind)
        self.field = field
        self.finishes = True

    cdef int link(self, Function function) except -1:
        self.result_index = function.every.count - 1
        return 0

    cdef int finish(self, Call* call) except -1:
        setattr(pointee_of(call, self.result_index), self.field, self.argument(call))
        return 0


@cython.final
cdef class ByValue(In):
    """A struct passed by value. A buffer in its `field` is a destination for as many bytes as `needs` says."""

    cdef Field field
    cdef object needs  # a formula, then its RequiredSize

    def __init__(self, str name, kind, *, str field=None, str needs=None):
        In.__init__(self, name, kind)
        self.prepares = field is not None
        self.field = getattr(kind, field) if self.prepares else None
        self.needs = needs

    cdef int link(self, Function function) except -1:
        self.needs = RequiredSize(self.needs, function) if self.prepares else None
        return 0

    cdef int prepare(self, Call* call) except -1:
        cdef Struct given = self.argument(call)
        cdef Pointee pointee = given.storage.pointee_at(given.where + self.field.offset)
        if isinstance(pointee, Buffer):
            (<RequiredSize>self.needs).require(call, DESTINATION.require_writable(<Buffer>pointee).length, True)
        return 0

    cdef int convert(self, Call* call, value) except -1:
        cdef Struct given = (<StructKind>self.kind).require(value)
        (<StructKind>self.kind).check(given.storage, given.where)
        call.slots[self.index].pointer = given.where
        return 0


cdef class InPlace(In):
    """A pointer to the caller's own struct or handle, so that the library's writes are seen. None is NULL."""

    def __cinit__(self):
        self.by_pointer = True

    cdef int convert(self, Call* call, value) except -1:
        cdef Struct given
        cdef char* copy = <char*>&call.outputs[self.index]
        call.outputs[self.index].integer = 0
        if isinstance(self.kind, HandleKind) and not self.gives:
            value = (<HandleKind>self.kind).behind_pointer(value)
        if value is None:
            return 0
        if isinstance(self.kind, StructKind):
            given = (<StructKind>self.kind).require(value)
            (<StructKind>self.kind).check(given.storage, given.where)
            call.slots[self.index].pointer = given.where
            return 0
        self.kind.store(copy, value)
        if isinstance(value, Handle) and (<Handle>value).kind().size == self.kind.size:
            call.slots[self.index].pointer = (<Handle>value).where
        else:
            call.slots[self.index].pointer = copy
        return 0


@cython.final
cdef class InOut(InPlace):
    """A value that is both an argument and a result."""

    def __cinit__(self):
        self.gives = True

    cdef int convert(self, Call* call, value) except -1:
        if value is None and not isinstance(self.kind, HandleKind):
            raise TypeError(f"expected {self.kind.describe()}, not None")
        return InPlace.convert(self, call, value)

    cdef bint result_can_own(self) except -1:
        return self.kind.can_own()

    cdef object result(self, Call* call):
        cdef char* where = <char*>call.slots[self.index].pointer
        return None if where == NULL else self.kind.load(where)


@cython.final
cdef class Destroyed(Parameter):
    """Wraps the handle that a call destroys, and lets go of what was retained for it."""

    cdef Parameter handle

    def __init__(self, Parameter handle):
        self.handle = handle
        self.name, self.kind = handle.name, handle.kind
        self.takes = self.finishes = True

    cdef int link(self, Function function) except -1:
        self.handle.index, self.handle.position = self.index, self.position
        return 0

    cdef int convert(self, Call* call, value) except -1:
        self.handle.convert(call, value)
        if not retained and not isinstance(self.kind, TrackedHandle):
            return 0
        # Taken before the call: once the handle is gone, another thread may be given the same value.
        key = retention_key(self.handle, call)
        (<HandleKind>self.kind).retire(key[1])
        hold(call, self.index, (key, retained.pop(key, [])))
        return 0

    cdef int finish(self, Call* call) except -1:
        if call.status != 0 and isinstance(pointee_of(call, self.index), tuple):
            key, pointee = pointee_of(call, self.index)
            (<HandleKind>self.kind).reinstate(key[1])
            if pointee:
                retained.setdefault(key, []).extend(pointee)
        return 0


@cython.final
cdef class Out(Parameter):
    """A pointer to one value that the library writes."""

    def __init__(self, str name, kind, *, bint on_failure=False, bint hidden=False):
        self.name = name
        self.kind = kind_of(kind)
        self.gives, self.by_pointer = not hidden, True
        self.gives_on_failure = on_failure

    cdef bint result_can_own(self) except -1:
        return False  # a pointer comes back as a number, or as a copy of its text

    cdef object result(self, Call* call):
        return self.kind.load(<char*>&call.outputs[self.index])


@cython.final
cdef class OutStruct(Parameter):
    """A pointer to a new struct."""

    def __init__(self, str name, kind, *, bint on_failure=False):
        self.name = name
        self.kind = kind_of(kind)
        self.gives = True
        self.gives_on_failure = on_failure

    cdef int convert(self, Call* call, value) except -1:
        cdef Struct made = (<StructKind>self.kind).new()
        hold(call, self.index, made)
        call.slots[self.index].pointer = made.where
        return 0

    cdef bint result_can_own(self) except -1:
        return self.kind.can_own()

    cdef object result(self, Call* call):
        return pointee_of(call, self.index)


@cython.final
cdef class Fixed(Parameter):
    """A number that is always the same, and so not an argument."""

    cdef long long value

    def __init__(self, str name, kind, long long value):
        self.name = name
        self.kind = kind_of(kind)
        self.value = value

    cdef int convert(self, Call* call, value) except -1:
        call.slots[self.index].integer = self.value
        return 0
