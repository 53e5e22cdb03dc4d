# void* parameters whose type depends on another argument: an attribute, a handle type or an option.

cdef class Selected(Retained):
    cdef object selector  # a name, then its parameter
    cdef dict kinds  # by the selector's value
    cdef object last_member
    cdef Kind last_kind

    cdef int link(self, Function function) except -1:
        self.selector = read_by_another(function.find(self.selector))
        self.prepares = True
        return Retained.link(self, function)

    @cython.final
    cdef Kind kind_for(self, Call* call, member):
        if member is self.last_member and self.last_kind is not None:
            return self.last_kind
        cdef Kind selector = (<Parameter>self.selector).kind
        cdef bint is_member = selector.is_item(member) or is_member_of_any_enum(member)
        declared = self.kinds.get(member) if is_member else None
        if declared is None:
            call.blamed = <PyObject*>self.selector
            if not is_member:
                raise TypeError(f"expected {selector.describe()}, not {type_name(member)}")
            raise TypeError(f"no type is known for the value of {member!r}")
        cdef Kind kind = kind_of(declared)
        if HAS_GIL:
            self.last_member, self.last_kind = member, kind
        return kind


@cython.final
cdef class RestOfBuffer(Kind):
    """As many items as the buffer that the caller asked for holds."""

    cdef Kind item

    def __init__(self, item):
        self.item = kind_of(item)
        self.size = 0

    cdef object read(self, Storage owner, char* where):
        return read_items(self.item, owner, where, owner.length // self.item.size)


cdef enum:
    SMALLEST_VALUE_BYTES = 8  # since the headers are vague about whether a flag is one byte or four


cdef Storage value_storage(Kind kind, Py_ssize_t size):
    cdef Storage storage = new_storage(max(kind.size, size, <Py_ssize_t>SMALLEST_VALUE_BYTES), 1)
    storage.length = size
    storage.source = kind
    return storage


cdef object read_value(Storage storage):
    return (<Kind>storage.source).read(storage, storage.pointer)


@cython.final
cdef class SelectedOut(Selected):
    cdef object size  # None, or a name and then its parameter

    def __init__(self, str name, str selector, dict kinds, *, str size=None):
        self.name = name
        self.selector = selector
        self.kinds = kinds
        self.size = size
        self.kind = Kind()
        self.gives = True

    cdef int link(self, Function function) except -1:
        self.size = None if self.size is None else function.find(self.size)
        return Selected.link(self, function)

    cdef bint result_can_own(self) except -1:
        return any([kind_of(declared).can_own() for declared in self.kinds.values()])

    cdef int prepare(self, Call* call) except -1:
        cdef Kind kind = self.kind_for(call, (<Parameter>self.selector).argument(call))
        cdef Py_ssize_t size = kind.size
        if self.size is not None:
            size = (<Parameter>self.size).number(call)
        elif not self.needs_storage and self.use_stack(call, kind):
            return 0
        cdef Storage storage = value_storage(kind, size)
        hold(call, self.index, storage)
        call.slots[self.index].pointer = storage.pointer
        return 0

    cdef inline bint use_stack(self, Call* call, Kind kind) noexcept:
        cdef Py_ssize_t size = max(kind.size, <Py_ssize_t>SMALLEST_VALUE_BYTES)
        cdef char* start = claim_stack(call, size, 16) if isinstance(kind, (Integer, StructKind)) else NULL
        if start == NULL:
            return False
        call.slots[self.index].pointer = memset(start, 0, size)
        hold(call, self.index, kind)
        return True

    cdef object result(self, Call* call):
        pointee = pointee_of(call, self.index)
        if type(pointee) is Storage:
            return read_value(pointee)
        return (<Kind>pointee).load(<char*>call.slots[self.index].pointer)


@cython.final
cdef class SelectedIn(Selected):
    def __init__(self, str name, str selector, dict kinds):
        self.name = name
        self.selector = selector
        self.kinds = kinds
        self.takes = True

    cdef int prepare(self, Call* call) except -1:
        cdef Kind kind = self.kind_for(call, (<Parameter>self.selector).argument(call))
        cdef Storage storage = value_storage(kind, kind.size)
        kind.assign(storage, storage.pointer, self.argument(call), None)
        if isinstance(kind, FixedBytes):
            storage.length = len(read_value(storage))
        hold(call, self.index, storage)
        call.slots[self.index].pointer = storage.pointer
        return 0


@cython.final
cdef class SizeOf(Parameter):
    """A pointer to the size of an earlier selected value."""

    cdef object value  # a name, then its parameter

    def __init__(self, str name, kind, str value):
        self.name = name
        self.kind = kind_of(kind)
        self.value = value
        self.prepares = True

    cdef int link(self, Function function) except -1:
        self.value = read_by_another(function.find(self.value))
        return 0

    cdef int prepare(self, Call* call) except -1:
        call.outputs[self.index].integer = (<Pointee>pointee_of(call, (<Parameter>self.value).index)).length
        call.slots[self.index].pointer = &call.outputs[self.index]
        return 0


@cython.final
cdef class SelectedOutList(Selected):
    """An array of pointers, each to the value of one selector in a list."""

    cdef object sizes  # None, or a name and then its parameter

    def __init__(self, str name, str selector, dict kinds, *, str size=None):
        self.name = name
        self.selector = selector
        self.kinds = kinds
        self.sizes = size
        self.gives = True

    cdef int link(self, Function function) except -1:
        self.sizes = None if self.sizes is None else read_by_another(function.find(self.sizes))
        return Selected.link(self, function)

    cdef int prepare(self, Call* call) except -1:
        cdef tuple members = (<InList?>self.selector).passed(call)
        cdef Storage storage, pointers = new_storage(len(members), sizeof(void*))
        cdef Kind kind
        sizes = None if self.sizes is None else (<InList?>self.sizes).passed(call)
        pointers.source = []
        for i, member in enumerate(members):
            kind = self.kind_for(call, member)
            storage = value_storage(kind, kind.size if sizes is None else int(sizes[i]))
            (<char**>pointers.pointer)[i] = storage.pointer
            pointers.source.append(storage)
        hold(call, self.index, pointers)
        call.slots[self.index].pointer = pointers.pointer
        return 0

    cdef object result(self, Call* call):
        return [read_value(storage) for storage in (<Storage>pointee_of(call, self.index)).source]


@cython.final
cdef class OptionValues(Selected):
    """The values of JIT or library options, one in each pointer slot.

    `sized_by` maps an option whose value is a buffer or list to the option that gives its length.
    """

    cdef dict sized_by

    def __init__(self, str name, str selector, dict kinds, dict sized_by, *, str kept_by=None):
        self.name = name
        self.selector = selector
        self.kinds = kinds
        self.sized_by = sized_by
        self.kept_by = kept_by
        self.takes = True

    cdef int prepare(self, Call* call) except -1:
        cdef tuple options = (<InList?>self.selector).passed(call)
        cdef Pointee pointee
        cdef Py_ssize_t i
        values = self.argument(call)
        values = () if values is None else as_items(values, "values")
        (<RequiredSize>(<InList>self.selector).needs).require(call, len(values), False)
        cdef Storage slots = new_storage(len(options), sizeof(void*))
        cdef uintptr_t* words = <uintptr_t*>slots.pointer
        for i in range(len(options)):
            try:
                self.kind_for(call, options[i]).assign(slots, <char*>&words[i], values[i], None)
            except Exception as error:
                name_the_place(error, f"the value of {options[i].name}")
                raise
        for i in range(len(options)):
            pointee = slots.pointee_at(<char*>&words[i])
            size_option = self.sized_by.get(options[i])
            if pointee is not None and size_option in options:
                size = words[<Py_ssize_t>options.index(size_option)]
                if size > pointee.length:
                    name = options[i].name
                    raise LengthError(f"{name} has a length of {pointee.length}, but its size is given as {size}")
        hold(call, self.index, slots)
        call.slots[self.index].pointer = slots.pointer if options else NULL
        return 0


@cython.final
cdef class OptionNumber(Integer):
    """An option's number, which goes in the slot itself. Options that need no value take None."""

    cdef Pointee store(self, char* where, value):
        return Integer.store(self, where, 0 if value is None else getattr(value, "value", value))
