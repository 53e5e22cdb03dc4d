# Fields that read as lists: arrays inside a struct, and pointers to items.

cdef Storage store_items(Kind item, tuple items):
    """Copy items into C memory."""
    cdef Py_ssize_t i
    cdef Storage storage = new_storage(len(items), item.size, item.alignment)
    for i in range(len(items)):
        if item.store_item_quickly(storage.pointer + i * item.size, <object>PyTuple_GET_ITEM(items, i)):
            continue
        try:
            if not item.is_item(items[i]):
                raise TypeError(f"expected {item.describe()}, not {type_name(items[i])}")
            item.assign(storage, storage.pointer + i * item.size, items[i], None)
        except Exception as error:
            name_the_place(error, f"item {i}")
            raise
    return storage


cdef list read_items(Kind item, Storage owner, char* start, Py_ssize_t count):
    return [item.read(owner, start + i * item.size) for i in range(count)]


cdef int check_items(Kind item, Storage items) except -1:
    cdef Py_ssize_t i
    if items.kept is not None and isinstance(item, StructKind):
        for i in range(items.length):
            (<StructKind>item).check(items, items.pointer + i * item.size)
    return 0


cdef list items_in(Storage items, Storage owner):
    """Return copies from a list that a field points at. The lock of the struct's storage also guards its lists."""
    with cython.critical_section(owner):
        return read_items(items.item, items, items.pointer, items.length)


cdef class ListKind(Kind):
    cdef Kind item
    cdef Field field

    cdef Kind item_kind(self):
        return self.item

    cdef Storage convert(self, tuple values):
        return store_items(self.item_kind(), values)


@cython.final
cdef class FixedArray(ListKind):
    cdef Py_ssize_t length

    def __init__(self, item, Py_ssize_t length):
        self.item = kind_of(item)
        self.length = length
        self.size = self.item.size * length
        self.alignment = self.item.alignment

    cdef Storage convert(self, tuple values):
        cdef Storage items = new_storage(len(values), self.item.size, self.alignment)
        cdef Py_ssize_t i
        for i in range(len(values)):
            self.item.assign(items, items.pointer + i * self.item.size, values[i], None)
        return items

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        values = as_items(value, f"{self.length} items")
        if len(values) != self.length:
            raise ItemCountError(f"expected exactly {self.length} items, not {len(values)}")
        cdef Storage items = self.convert(values)
        return owner.copy_in(where, items, items.pointer, self.size)

    cdef object read(self, Storage owner, char* where):
        return read_items(self.item, owner, where, self.length)

    cdef object view(self, Storage owner, char* where):
        return new_field_list(self, owner, where, None, live_items(self.item, owner, where, self.length))

    cdef bint can_own(self) except -1:
        return self.item.can_own()


@cython.final
cdef class ListPointer(ListKind):
    """A pointer to items. Assigning copies a list into memory that the struct owns."""

    cdef object declared  # a kind, or (module, name), since a struct can point at its own type
    cdef Integer count  # set only for an array that the library hands out
    cdef Py_ssize_t count_distance

    def __init__(self, item, *, count=None, Py_ssize_t count_distance=0):
        self.declared = item
        self.count = None if count is None else kind_of(count)
        self.count_distance = count_distance

    cdef Kind item_kind(self):
        with cython.critical_section(self):
            if self.item is not None:
                return self.item
        item = kind_of(getattr(*self.declared) if isinstance(self.declared, tuple) else self.declared)
        with cython.critical_section(self):
            if self.item is None:
                self.item = item
        return self.item

    cdef bint has_plain_items(self) except -1:
        """Numbers and addresses can also be given, and read, as the address of an array."""
        return type(self.item_kind()) in (Integer, Real, Address, Text)

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        # `config.attrs += more` ends by assigning the field's own list, whose items must stay live.
        if type(value) is FieldList and (<FieldList>value).where == where and (<FieldList>value).is_reusable():
            return 0
        return Kind.assign(self, owner, where, value, field)

    cdef Pointee store(self, char* where, value):
        cdef Kind item = self.item_kind()
        cdef Pointee pointee
        if self.has_plain_items() and (PyObject_CheckBuffer(value) or not hasattr(value, "__len__")):
            pointee = ADDRESS.store(where, value)
            if pointee is not None:
                pointee.length //= item.size
            return pointee
        if value is None or isinstance(value, (Struct, Handle)):
            value = () if value is None else (value,)
        return self.point_at(where, self.convert(as_items(value, item.describe())))

    cdef Storage point_at(self, char* where, Storage items):
        items.item, items.field = self.item, self.field
        if items.length == 0:
            items.pointer = NULL
        (<char**>where)[0] = items.pointer
        return items

    cdef Storage assigned(self, Storage owner, char* where):
        cdef Pointee pointee = owner.pointee_at(where)
        return pointee if isinstance(pointee, Storage) and pointee.field is self.field else None

    cdef object read(self, Storage owner, char* where):
        cdef Storage items = self.assigned(owner, where)
        cdef char* start = (<char**>where)[0]
        cdef Py_ssize_t count
        if items is not None:
            return items_in(items, owner)
        if self.count is None:
            return <uintptr_t>start if self.has_plain_items() else []
        count = max(self.count.get(where + self.count_distance), 0)
        if start == NULL:  # the library has not filled it yet
            owner = new_storage(count, self.item_kind().size)
            start = owner.pointer
        return read_items(self.item_kind(), owner, start, count)

    cdef object view(self, Storage owner, char* where):
        cdef Storage items
        self.item_kind()
        with cython.critical_section(owner):
            items = self.assigned(owner, where)
            if items is None:
                values = self.read(owner, where)
            else:
                values = live_items(self.item, items, items.pointer, items.length)
            return new_field_list(self, owner, where, items, values) if isinstance(values, list) else None

    cdef str show(self, Storage owner, char* where):
        # Printing a union shows every member, so it must not follow a pointer that may be another member's bytes.
        cdef Storage items = self.assigned(owner, where)
        return repr([] if items is None else items_in(items, owner))


cdef list live_items(Kind item, Storage owner, char* start, Py_ssize_t count):
    """Return views of structs, and copies of anything else."""
    if isinstance(item, StructKind):
        return [item.view(owner, start + i * item.size) for i in range(count)]
    return read_items(item, owner, start, count)


cdef FieldList new_field_list(ListKind kind, Storage owner, char* where, Storage items, list values):
    cdef FieldList made = FieldList(values)
    made.kind, made.owner, made.where, made.items = kind, owner, where, items
    made.field_bytes = where[:kind.size]
    return made


@cython.final
cdef class FieldList(list):
    """A field's items. Changing the list, or a struct in it, changes the field, until that is assigned another."""

    cdef ListKind kind
    cdef Storage owner
    cdef char* where
    cdef Storage items  # what a pointer field was assigned
    cdef bytes field_bytes  # as this list last saw them

    cdef bint is_current(self) except -1:
        if self.kind is None or (self.items is not None and self.items.length != len(self)):
            return False
        if isinstance(self.kind, FixedArray) and isinstance(self.kind.item, StructKind):
            return True
        return memcmp(self.where, PyBytes_AS_STRING(self.field_bytes), self.kind.size) == 0

    cdef bint is_borrowed(self) noexcept:
        """Say whether the items are copies from an array that the library hands out."""
        return self.items is None and isinstance(self.kind, ListPointer) and (<ListPointer>self.kind).count is not None

    cdef bint is_reusable(self) except -1:
        with cython.critical_section(self.owner):
            return self.is_current() and not self.is_borrowed()

    cdef int move(self, Storage owner, char* where) except -1:
        self.owner, self.where = owner, where
        if isinstance(self.kind, FixedArray):
            self.follow(owner, self.where)
        return 0

    cdef int follow(self, Storage storage, char* first) except -1:
        cdef Py_ssize_t i
        if isinstance(self.kind.item, StructKind):
            for i in range(len(self)):
                (<Struct?>self[i]).move(storage, first + i * self.kind.item.size)
        return 0

    cdef int replace(self, Py_ssize_t start, Py_ssize_t stop, list values) except -1:
        """Do ``self[start:stop] = values``. If that changes the length, `stop` must be at or past the end."""
        cdef Storage converted
        with cython.critical_section(self.owner):
            if not self.is_current():
                return PyList_SetSlice(self, start, stop, values)
            if self.is_borrowed():
                start, stop, values = 0, PY_SSIZE_T_MAX, [*self[:start], *values, *self[stop:]]
            try:
                converted = self.kind.convert(tuple(values))
                if not self.is_current():
                    raise RuntimeError(f"{self.place()} was assigned while its list was being changed")
                return self.write(min(start, len(self)), min(stop, len(self)), values, converted)
            except Exception as error:
                name_the_place(error, self.place())
                raise

    cdef str place(self):
        return f"{self.kind.field.owner_class.__name__}.{self.kind.field.name}"

    cdef int write(self, Py_ssize_t start, Py_ssize_t stop, list values, Storage converted) except -1:
        cdef Kind item = self.kind.item
        cdef Py_ssize_t i, length = len(self) - (stop - start) + len(values)
        cdef Storage storage = self.owner
        cdef char* first = self.where
        if isinstance(self.kind, FixedArray) and length != len(self):
            raise LengthError(f"it has exactly {len(self)} items. For a copy that can have more or fewer, use list().")
        cdef dict staying = self.release_views(start, stop, values)
        if isinstance(self.kind, ListPointer):
            storage = self.resize(length, converted)
            first = storage.pointer
        first += start * item.size
        if storage is not converted:
            storage.copy_in(first, converted, converted.pointer, len(values) * item.size)
        written = live_items(item, storage, first, len(values))
        for i in range(len(values)):
            if staying.pop(<uintptr_t><PyObject*>values[i], None) is not None:
                written[i] = values[i]
                (<Struct>values[i]).move(storage, first + i * item.size)
        self.field_bytes = self.where[:self.kind.size]
        return PyList_SetSlice(self, start, stop, written)

    cdef dict release_views(self, Py_ssize_t start, Py_ssize_t stop, list values):
        """Give the structs that leave the list memory of their own. Return those that stay, by id."""
        cdef Struct view, copy
        staying = {}
        if isinstance(self.kind.item, StructKind) and not self.is_borrowed():
            wanted = {<uintptr_t><PyObject*>value for value in values}
            for view in PyList_GetSlice(self, start, stop):
                if <uintptr_t><PyObject*>view in wanted:
                    staying[<uintptr_t><PyObject*>view] = view
                else:
                    copy = self.kind.item.read(view.storage, view.where)
                    copy.storage.source = view.storage  # which another thread may be reading through the view
                    view.move(copy.storage, copy.where)
        return staying

    cdef Storage resize(self, Py_ssize_t length, Storage converted):
        """Return the storage that a pointer field's items go into."""
        if self.items is None or self.items.length == 0 or length == 0:
            self.items = (<ListPointer>self.kind).point_at(self.where, converted)
            self.owner.keep(self.where, self.items)
            return converted
        self.items.resize_list(length)
        if (<char**>self.where)[0] != self.items.pointer:
            (<char**>self.where)[0] = self.items.pointer
            self.follow(self.items, self.items.pointer)
        return self.items

    cdef object change(self, str method, tuple arguments, dict keywords={}):
        with cython.critical_section(self.owner):
            changed = PyList_GetSlice(self, 0, PY_SSIZE_T_MAX)
            getattr(list, method)(changed, *arguments, **keywords)
            self.replace(0, PY_SSIZE_T_MAX, changed)

    def append(self, item):
        self.replace(PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, [item])

    def extend(self, items):
        self.replace(PY_SSIZE_T_MAX, PY_SSIZE_T_MAX, list(items))

    def pop(self, Py_ssize_t index=-1):
        with cython.critical_section(self.owner):
            item = self[index]
            index %= len(self)
            self.replace(index, PY_SSIZE_T_MAX, self[index + 1:])
        return item

    def __setitem__(self, index, value):
        if PyLong_Check(index) and -len(self) <= index < len(self):
            self.replace(index % len(self), index % len(self) + 1, [value])
        else:
            self.change("__setitem__", (index, value))

    def __delitem__(self, index):
        self.change("__delitem__", (index,))

    def __iadd__(self, items):
        self.extend(items)
        return self

    def __imul__(self, times):
        self.change("__imul__", (times,))
        return self

    def insert(self, index, item):
        self.change("insert", (index, item))

    def remove(self, item):
        self.change("remove", (item,))

    def clear(self):
        self.change("clear", ())

    def reverse(self):
        self.change("reverse", ())

    def sort(self, **keywords):
        self.change("sort", (), keywords)

    def __reduce_ex__(self, protocol):
        return list, (list(self),)


cdef object joint_setter(str name, list lists, str count):
    """Make a method that assigns several list fields and the count that they share."""

    @cython.binding(True)
    def setter(self, *positional, **keywords):
        """Assign lists of one length to the fields in this method's name, and set their count."""
        given = {**dict(zip(lists, positional)), **keywords}
        if sorted(given) != sorted(lists) or len(positional) + len(keywords) != len(lists):
            raise TypeError(f"{name}() takes the arguments {', '.join(lists)}")
        if len({len(items) for items in given.values()}) != 1:
            raise LengthError(f"{name}(): the lists must have the same length")
        type(self)(**given)  # so that a bad item changes nothing
        for field, items in given.items():
            setattr(self, field, items)
        setattr(self, count, len(given[lists[0]]))

    return setter
