# The parameters of the lower-case modules: structs and arrays that can also be addresses, and arrays as results.

cdef enum:
    NOTHING_TO_DO = -1  # a status that cancels a call, and is then taken back
    MOST_ATTEMPTS = 16  # at a list that keeps growing


cdef inline int resume(Call* call) noexcept:
    if call.status == NOTHING_TO_DO:
        call.status = 0
    return 0


cdef inline int require_not_low(void* address) except -1:
    if 0 < <uintptr_t>address < LOWEST_ADDRESS:
        raise ValueError(f"{<uintptr_t>address} is too small for an address")
    return 0


cdef inline bint is_only_an_address(value) except -1:
    """Say whether a value that could also be a struct or a collection stands for the address of one."""
    if PyLong_Check(value):
        return True
    if has_length(value) or isinstance(value, Struct):
        return False
    # A NumPy float has __int__, but means its memory, whose length must then be checked.
    return is_address(value) and (PyIndex_Check(value) or not PyObject_CheckBuffer(value))


@cython.final
cdef class Returned(In):
    """An argument that is given back."""

    def __cinit__(self):
        self.gives = True

    cdef object result(self, Call* call):
        return self.kind.load(<char*>&call.slots[self.index])


@cython.final
cdef class OptionalInOut(InPlace):
    """A number that is both an argument and a result. None is NULL, and gives 0."""

    def __cinit__(self):
        self.gives = True

    cdef object result(self, Call* call):
        return self.number(call)


@cython.final
cdef class CountAddress(InPlace):
    """The address of the caller's own count, which formulas read as the count itself."""

    cdef int convert(self, Call* call, value) except -1:
        cdef Pointee pointee = DESTINATION.store(<char*>&call.slots[self.index], value)
        hold(call, self.index, pointee)
        if call.slots[self.index].pointer == NULL or (pointee is not None and pointee.length < self.kind.size):
            raise LengthError(f"expected the address or buffer of a count of {self.kind.size} bytes")
        require_not_low(call.slots[self.index].pointer)
        memcpy(&call.outputs[self.index], call.slots[self.index].pointer, self.kind.size)
        return 0


@cython.final
cdef class StructIn(In):
    """The caller's struct, or its address. If it has a `version` and the caller left that 0, it is set."""

    cdef bint by_value, written
    cdef uint32_t version

    def __init__(self, str name, kind, *, bint by_value=False, bint written=False, uint32_t version=0):
        In.__init__(self, name, kind)
        self.by_value, self.written, self.version = by_value, written, version

    cdef int convert(self, Call* call, value) except -1:
        cdef StructKind kind = <StructKind>self.kind
        cdef PlainStruct given = None
        cdef uint32_t** slot = <uint32_t**>&call.slots[self.index]
        if value is None or is_only_an_address(value):
            ADDRESS.store(<char*>slot, value)
            if self.by_value and slot[0] == NULL:
                raise TypeError(f"expected {kind.describe()} or its address, not {value}")
            require_not_low(slot[0])
        else:
            given = <PlainStruct>kind.require(value)
            kind.check(given.storage, given.where)
            slot[0] = <uint32_t*>given.where
        cdef bint sets_version = self.version and slot[0] != NULL and slot[0][0] == 0
        if given is not None and (self.written or sets_version):
            given.require_writable()
        if sets_version:
            slot[0][0] = self.version
        return 0


cdef class InArray(InList):
    """A list, and also an array class, a buffer or an address."""

    cdef Py_ssize_t length_of(self, value) except -1:
        if PyList_CheckExact(value):
            return len(<list>value)
        if isinstance(value, PlainStruct):
            return (<PlainStruct>value).count()
        if is_only_an_address(value):
            if as_integer(value):
                raise TypeError("an address does not say how many items there are: pass a list or an array")
            return 0
        if PyObject_CheckBuffer(value):
            return hold_items(self.kind, value).length
        return InList.length_of(self, value or None)

    cdef int convert(self, Call* call, value) except -1:
        cdef Buffer held
        if PyList_CheckExact(value) and not self.written:
            return InList.convert(self, call, value)
        if is_only_an_address(value):
            if not convert_quickly(&ADDRESS.quick, <PyObject*>value, &call.slots[self.index].integer):
                ADDRESS.store(<char*>&call.slots[self.index], value)
            call.outputs[self.index].integer = UNKNOWN_LENGTH if call.slots[self.index].pointer != NULL else 0
            return require_not_low(call.slots[self.index].pointer)
        if isinstance(value, PlainStruct) and isinstance(self.kind, StructKind):
            return self.take_structs(call, <PlainStruct>(<StructKind>self.kind).require(value))
        if not PyObject_CheckBuffer(value):
            if self.written and value is not None and not isinstance(self.kind, StructKind):
                raise TypeError(f"expected a writable buffer or its address, not {type_name(value)}")
            return InList.convert(self, call, value)
        # NumPy is slow to give the format of records, and only small items can be numbers or objects.
        held = hold_items(self.kind, value, PyBUF_FORMAT if self.kind.size <= 8 else 0)
        cdef const char* layout = held.view.format
        require_no_objects(layout)
        if layout != NULL and layout[0] in b"efd" and not (self.written or isinstance(self.kind, Real)):
            raise WrongTypeError(f"the items must each be {self.kind.describe()}, but the buffer holds floats")
        if self.written and held.view.readonly:
            raise ReadOnlyError(f"the destination is a read-only {type_name(value)}: pass a bytearray or an array")
        hold(call, self.index, held)
        call.slots[self.index].pointer, call.outputs[self.index].integer = held.pointer, held.length
        return 0

    @cython.final
    cdef int take_structs(self, Call* call, PlainStruct given) except -1:
        cdef Py_ssize_t i
        if self.written:
            given.require_writable()
        for i in range(0 if given.is_plain() else given.count()):
            (<StructKind>self.kind).check(given.storage, given.where + i * self.kind.size)
        hold(call, self.index, given)
        call.slots[self.index].pointer, call.outputs[self.index].integer = given.where, given.count()
        return 0

    cdef int finish(self, Call* call) except -1:
        is_copy = isinstance(pointee_of(call, self.index), Storage)
        return InList.finish(self, call) if is_copy else Retained.finish(self, call)


@cython.final
cdef class UpdatedArray(InArray):
    """Structs that are both question and answer. In a list, an item is the values of the fields in `shorthand`."""

    cdef list shorthand, presets

    def __init__(self, str name, kind, str needs, *, tuple shorthand=(), bint returned=False, dict presets=None):
        InList.__init__(self, name, kind, needs, written=True)
        fields = {field.name: field for field in (<StructKind?>self.kind).fields}
        self.shorthand = [fields[field] for field in shorthand]
        self.presets = [(fields[field], value) for field, value in (presets or {}).items()]
        self.gives = returned

    cdef Py_ssize_t length_of(self, value) except -1:
        return len(value)

    cdef PlainStruct from_shorthand(self, tuple rows):
        cdef Storage items = new_storage(len(rows), self.kind.size, self.kind.alignment)
        cdef Field field
        cdef Py_ssize_t i
        for i, row in enumerate(rows):
            row = row if isinstance(row, (tuple, list)) else (row,)
            if len(row) not in (1, len(self.shorthand)):
                names = [field.name for field in self.shorthand]
                raise ValueError(f"an item must be {names[0]}, or ({', '.join(names)})")
            for field, number in zip(self.shorthand, row):
                if not PyIndex_Check(number) or has_length(number):
                    raise WrongTypeError(f"item {i}: expected an integer as {field.name}, not {type_name(number)}")
                field.kind.store(items.pointer + i * self.kind.size + field.offset, number)
        return plain_at(<StructKind>self.kind, items, items.pointer, items.length, False)

    cdef int convert(self, Call* call, value) except -1:
        cdef StructKind kind = <StructKind>self.kind
        cdef PlainStruct given
        cdef Field field
        cdef Py_ssize_t i
        if isinstance(value, PlainStruct):
            given = <PlainStruct>kind.require(value)
        else:
            given = self.from_shorthand(as_items(value, kind.describe()))
        self.take_structs(call, given)
        for field, preset in self.presets:
            for i in range(given.count()):
                field.kind.store(given.where + i * kind.size + field.offset, preset)
        if given.count() == 0:
            call.status = NOTHING_TO_DO
        return 0

    cdef int finish(self, Call* call) except -1:
        return resume(call)

    cdef object result(self, Call* call):
        return pointee_of(call, self.index)


cdef Py_ssize_t ask_length(function, Call* call, int arguments) except -1:
    """Call a function that takes the same arguments, and gives a number or a list."""
    answer = function(*[<object>call.arguments[i] for i in range(arguments)])
    return answer if PyLong_Check(answer) else len(answer)


@cython.final
cdef class LengthFrom(Parameter):
    """A count that another function gives, and so is not an argument."""

    cdef object function
    cdef int arguments

    def __init__(self, str name, kind, function):
        self.name, self.kind, self.function = name, kind_of(kind), function
        self.finishes = True

    cdef int link(self, Function function) except -1:
        self.arguments = function.taking.count
        return 0

    cdef int convert(self, Call* call, value) except -1:
        cdef Py_ssize_t length = ask_length(self.function, call, self.arguments)
        self.kind.store(<char*>&call.slots[self.index], length)
        if length == 0:
            call.status = NOTHING_TO_DO
        return 0

    cdef int finish(self, Call* call) except -1:
        return resume(call)


cdef enum Form:
    ARRAY_FORM  # an array class, or a memory view of numbers
    NDARRAY_FORM
    LIST_FORM
    BYTES_FORM
    STR_FORM
    NUMBER_FORM  # the number alone, if there is one
    STRUCT_FORM  # one struct, whose size is counted in bytes


cdef tuple FORMS = ("array", "ndarray", "list", "bytes", "str", "number", "struct")


cdef object items_as(Form form, Kind kind, Storage items, Py_ssize_t count):
    if form == BYTES_FORM:
        return items.pointer[:count]
    if form == STR_FORM:
        return text_within(items.pointer, items.length, True)
    if form == LIST_FORM:
        return read_items(kind, items, items.pointer, count)
    if form == NDARRAY_FORM:
        return numpy_array(kind, items, items.pointer, count, False)
    if isinstance(kind, StructKind):
        return plain_at(<StructKind>kind, items, items.pointer, 1 if form == STRUCT_FORM else count, False)
    if form == NUMBER_FORM and count == 1:
        return kind.load(items.pointer)
    return memory_view(kind, items, items.pointer, count)


@cython.final
cdef class OutArray(Measured):
    """An array that the library fills. Without a `length`, the ItemCount called `count` makes room for it."""

    cdef object count  # None, or a name and then its parameter
    cdef Form form
    cdef Inside inside

    def __init__(self, str name, kind, length, *, str count=None, str form="array", inside=None, bint hidden=False):
        self.name, self.kind, self.length, self.count = name, kind_of(kind), length, count
        self.form = <Form><int>FORMS.index(form)
        self.inside = None if inside is None else Inside(*inside)
        self.gives = not hidden

    cdef int link(self, Function function) except -1:
        if self.inside is not None:
            self.inside.link(function, needs_struct=True)
        if self.count is not None:
            self.count = function.find(self.count)
            (<ItemCount?>self.count).arrays.append(self)
        return 0 if self.length is None else Measured.link(self, function)

    cdef int prepare(self, Call* call) except -1:
        return self.make_room(call, self.measure(call))

    cdef int make_room(self, Call* call, Py_ssize_t count) except -1:
        cdef Py_ssize_t size = self.kind.size
        if self.form == STRUCT_FORM:
            count, size = max(count, size), 1
        cdef Storage items = new_storage(count, size, self.kind.alignment)
        hold(call, self.index, items)
        if self.inside is None:
            call.slots[self.index].pointer = items.pointer
            return 0
        items.field = self.inside.field
        (<char**>self.inside.place(call))[0] = items.pointer
        return self.inside.struct_in(call).storage.keep(self.inside.place(call), items)

    cdef object result(self, Call* call):
        cdef Storage items = pointee_of(call, self.index)
        if items is None:
            items = new_storage(0, 1)
        cdef Py_ssize_t count = items.length if self.count is None else (<ItemCount>self.count).current(call)
        return items_as(self.form, self.kind, items, max(0, min(count, items.length)))


@cython.final
cdef class ItemCount(Parameter):
    """A count that is the arrays' room going in, and the number of items coming out.

    The first call has `room`, usually none. While there are more items than that, the call is made again with enough.
    """

    cdef list arrays
    cdef object room  # a number, a function that gives one, or None if the caller made the room
    cdef int too_small  # the library's status for too little room, or 0
    cdef Inside inside
    cdef Thunk thunk
    cdef int arguments
    cdef Parameter guard  # in tests, of the outputs of the repeated calls

    def __init__(self, str name, kind, *, room=0, int too_small=0, inside=None):
        self.name, self.kind, self.room, self.too_small = name, kind_of(kind), room, too_small
        self.inside = None if inside is None else Inside(*inside)
        self.arrays = []
        self.prepares = self.finishes = room is not None

    cdef int link(self, Function function) except -1:
        self.thunk, self.arguments = function.thunk, function.taking.count
        return 0 if self.inside is None else self.inside.link(function, needs_struct=True)

    cdef inline char* place(self, Call* call) noexcept:
        return <char*>&call.outputs[self.index] if self.inside is None else self.inside.place(call)

    cdef inline Py_ssize_t current(self, Call* call) noexcept:
        return (<Integer>self.kind).get(self.place(call))

    cdef int make_room(self, Call* call, Py_ssize_t count) except -1:
        if <unsigned long long>count > (<Integer>self.kind).highest:
            raise OverflowError(f"{count} items are more than `{self.name}` can count")
        (<Integer>self.kind).put(self.place(call), count)
        if count:
            for array in self.arrays:
                (<OutArray>array).make_room(call, count)
        return 0

    cdef int prepare(self, Call* call) except -1:
        call.slots[self.index].pointer = self.place(call)
        if PyLong_Check(self.room):
            return self.make_room(call, self.room)
        return self.make_room(call, ask_length(self.room, call, self.arguments))

    cdef int finish(self, Call* call) except -1:
        cdef Storage first = pointee_of(call, (<Parameter>self.arrays[0]).index)
        cdef Py_ssize_t room = 0 if first is None else first.length
        cdef Thunk thunk = self.thunk
        for _ in range(MOST_ATTEMPTS):
            if call.status != self.too_small and call.status != 0:
                return 0
            if call.status == 0 and self.current(call) <= room:
                return 0
            room = self.current(call) if self.current(call) > room else 2 * room + 1
            self.make_room(call, room)
            if self.guard is not None:
                self.guard.prepare(call)
            with nogil:
                call.status = thunk(call.slots)
            if self.guard is not None:
                self.guard.finish(call)
        if call.status == 0 and self.current(call) > room:
            raise RuntimeError(f"the list of `{self.name}` grew at each of {MOST_ATTEMPTS} attempts: try again")
        return 0


@cython.final
cdef class BorrowedArray(BorrowedList):
    cdef Form form

    def __init__(self, str name, kind, str count, str form):
        BorrowedList.__init__(self, name, kind, count)
        self.form = <Form><int>FORMS.index(form)

    cdef object result(self, Call* call):
        cdef char* start = <char*>call.outputs[self.index].pointer
        cdef Storage items = new_storage((<Parameter>self.count).number(call) if start != NULL else 0, self.kind.size)
        memcpy(items.pointer, start, items.length * self.kind.size)
        return items_as(self.form, self.kind, items, items.length)


@cython.final
cdef class CountOrItems(Parameter):
    """A union that gives a count, or points at room for as many items as the selector in `counted_by` gives."""

    cdef object selector  # a name, then its parameter
    cdef Kind item
    cdef dict counted_by
    cdef Thunk thunk

    def __init__(self, str name, str selector, count, item, dict counted_by):
        self.name, self.selector, self.counted_by = name, selector, counted_by
        self.kind, self.item = kind_of(count), kind_of(item)
        self.gives = self.prepares = self.by_pointer = True

    cdef int link(self, Function function) except -1:
        self.selector, self.thunk = function.find(self.selector), function.thunk
        return 0

    cdef int prepare(self, Call* call) except -1:
        cdef Slot* selector = &call.slots[(<Parameter>self.selector).index]
        cdef long long asked = (<Parameter>self.selector).number(call)
        cdef Thunk thunk = self.thunk
        cdef Storage items
        call.outputs[self.index].integer = 0
        call.slots[self.index].pointer = &call.outputs[self.index]
        if asked not in self.counted_by:
            if asked not in self.counted_by.values():
                call.blamed = <PyObject*>self.selector
                raise ValueError(f"no type is known for the attribute {asked}")
            return 0
        selector.integer = self.counted_by[asked]
        with nogil:
            call.status = thunk(call.slots)
        selector.integer = asked
        items = new_storage(self.number(call), self.item.size, self.item.alignment)
        hold(call, self.index, items)
        call.outputs[self.index].pointer = items.pointer
        return 0

    cdef object result(self, Call* call):
        cdef Storage items = pointee_of(call, self.index)
        return self.number(call) if items is None else read_items(self.item, items, items.pointer, items.length)
