# Struct fields, and the kinds that only fields have.

@cython.final
cdef class Field:
    """The descriptor of one field."""

    cdef readonly str name
    cdef readonly Py_ssize_t offset
    cdef Kind kind
    cdef str doc
    cdef bint read_only  # as an attribute; a keyword of the constructor can still set it
    cdef object owner_class

    def __init__(self, str name, Py_ssize_t offset, kind, str doc="", *, bint read_only=False):
        self.name = name
        self.offset = offset
        self.kind = kind_of(kind)
        self.doc = doc
        self.read_only = read_only

    @property
    def __doc__(self):
        return self.doc

    cdef inline Struct struct_of(self, instance):
        if not is_instance(instance, self.owner_class):
            raise TypeError(f"{self.name} is not a field of {type_name(instance)}")
        return (<Struct>instance).ready()

    def __get__(self, instance, owner):
        if instance is None:
            return self
        cdef Struct parent = self.struct_of(instance)
        if parent.views is not None:
            view = parent.views.get(self.name)
            if view is not None:
                return view
        view = self.kind.view(parent.storage, parent.where + self.offset)
        if view is None:
            return self.kind.read(parent.storage, parent.where + self.offset)
        if parent.views is None:
            parent.views = {}
        parent.views[self.name] = view
        return view

    def __set__(self, instance, value):
        cdef long long bits
        cdef char* where
        if (
            convert_quickly(&self.kind.quick, <PyObject*>value, &bits)
            and is_instance(instance, self.owner_class)
            and (<Struct>instance).is_plain()
            and not self.read_only
        ):
            where = (<Struct>instance).where + self.offset
            if self.kind.quick.size == 8:
                (<int64_t*>where)[0] = bits
            else:
                (<int32_t*>where)[0] = <int32_t>bits
            return
        if self.read_only:
            raise AttributeError(f"{type_name(instance)}.{self.name} is read-only. Pass it to the constructor.")
        self.write(self.struct_of(instance), value)

    def __delete__(self, instance):
        raise AttributeError(f"the field {self.name} cannot be deleted")

    cdef int write(self, Struct parent, value) except -1:
        try:
            return self.kind.assign(parent.storage, parent.where + self.offset, value, self)
        except Exception as error:
            name_the_place(error, f"{type_name(parent)}.{self.name}")
            raise


cdef int name_the_place(error, str place) except -1:
    """Say in a conversion error which argument or field it is about."""
    if type(error) in (TypeError, ValueError, OverflowError, BufferError, MemoryError, LengthError, ReadOnlyError):
        error.args = (f"{place}: {error}",)
    return 0


@cython.final
cdef class LengthRule:
    """What a struct's other fields require of the buffer or list assigned to one of its pointers."""

    cdef StructKind holder  # the struct whose fields the formula names
    cdef Py_ssize_t base  # of the holder, within the struct that is being checked
    cdef Field field
    cdef Py_ssize_t offset  # of the pointer, within the holder
    cdef Formula needs
    cdef Field count
    cdef bint written

    cdef LengthRule moved_by(self, Py_ssize_t distance):
        cdef LengthRule moved = LengthRule.__new__(LengthRule)
        moved.holder, moved.base = self.holder, self.base + distance
        moved.field, moved.offset, moved.needs, moved.count = self.field, self.offset, self.needs, self.count
        moved.written = self.written
        return moved

    cdef int check(self, Storage owner, char* where) except -1:
        cdef char* holder = where + self.base
        cdef Pointee pointee = owner.pointee_at(holder + self.offset)
        # In a union, another member's pointer can lie at the same place.
        if pointee is None or pointee.field is not self.field:
            return 0
        if self.written and isinstance(pointee, Buffer):
            DESTINATION.require_writable(<Buffer>pointee)
        if isinstance(self.field.kind, ListPointer) and isinstance(pointee, Storage):
            check_items((<ListPointer>self.field.kind).item_kind(), <Storage>pointee)
        if self.needs is None:
            return 0
        if self.count is not None:
            needed = (<Integer>self.count.kind).number(holder + self.count.offset)
        else:
            parent = self.holder.at(owner, holder)
            values = [getattr(parent, name) for name in self.needs.names]
            needed = self.needs.evaluate(tuple([int(item) if isinstance(item, Handle) else item for item in values]))
        if needed > pointee.length:
            error = self.needs.shortfall(needed, pointee.length, not isinstance(self.field.kind, ListPointer))
            name_the_place(error, f"{self.holder.describe()}.{self.field.name}")
            raise error
        return 0


cdef list length_rules_of(StructKind kind, dict needs):
    """Collect the checks of a struct. `needs` maps a pointer field, or a dotted path to one, to a formula."""
    cdef Field field, inner
    cdef LengthRule rule
    cdef list length_rules = []
    cdef dict by_name = {field.name: field for field in kind.fields}
    needs = dict(needs)
    for field in kind.fields:
        if isinstance(field.kind, StructKind):
            length_rules += [rule.moved_by(field.offset) for rule in (<StructKind>field.kind).length_rules]
        elif isinstance(field.kind, ListPointer):
            needs.setdefault(field.name, None)
    for path, formula in needs.items():
        rule = LengthRule.__new__(LengthRule)
        rule.holder = kind
        first, *rest = path.split(".")
        rule.written = first.startswith("dst") and bool(rest)  # a direct field was checked when it was assigned
        rule.field = by_name[first]
        rule.offset = rule.field.offset
        for name in rest:
            inner = getattr((<StructKind?>rule.field.kind).cls, name)
            rule.field, rule.offset = inner, rule.offset + inner.offset
        if formula is not None:
            rule.needs = Formula(formula, by_name)
            rule.count = by_name.get(formula)
        length_rules.append(rule)
    return length_rules


cdef Storage store_items(Kind item, tuple items):
    """Copy items into C memory. They come as a tuple, since converting one can run code that changes a list."""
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


@cython.final
cdef class FixedArray(Kind):
    cdef Kind item
    cdef Py_ssize_t length

    def __init__(self, item, Py_ssize_t length):
        self.item = kind_of(item)
        self.length = length
        self.size = self.item.size * length
        self.alignment = self.item.alignment

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        if isinstance(value, (str, bytes)) or not has_length(value):
            raise TypeError(f"expected a list of {self.length} items, not {type_name(value)}")
        values = list(value)
        if len(values) != self.length:
            raise LengthError(f"expected exactly {self.length} items, not {len(values)}")
        cdef Storage items = new_storage(self.length, self.item.size, self.alignment)
        cdef Py_ssize_t i
        for i in range(self.length):
            self.item.assign(items, items.pointer + i * self.item.size, values[i], None)
        return owner.copy_in(where, items, items.pointer, self.size)

    cdef object read(self, Storage owner, char* where):
        return read_items(self.item, owner, where, self.length)

    cdef bint can_own(self) except -1:
        return self.item.can_own()


@cython.final
cdef class FixedBytes(Kind):
    """A ``char`` array. `form` is "bytes", "hex" (bytes that print as digits), or "text" or "str" (up to a NUL)."""

    cdef str form

    def __init__(self, Py_ssize_t size, str form="bytes"):
        self.size = size
        self.alignment = 1
        self.form = form

    cdef Pointee store(self, char* where, value):
        cdef Pointee pointee
        if self.form in ("text", "str"):
            pointee = hold_text(value)
            data = pointee.pointer[:pointee.length].partition(b"\0")[0]
            if len(data) >= self.size:
                raise LengthError(f"the text has {len(data)} bytes, and at most {self.size - 1} fit")
            data = data.ljust(self.size, b"\0")
        elif isinstance(value, (list, tuple)):  # C's char is signed, so both forms of a high byte are in use
            data = bytes([byte + 256 if -128 <= byte < 0 else byte for byte in value])
        else:
            data = memoryview(value).tobytes()
        if len(data) != self.size:
            raise LengthError(f"expected exactly {self.size} bytes, not {len(data)}")
        memcpy(where, PyBytes_AS_STRING(data), self.size)
        return None

    cdef object load(self, const char* where):
        cdef bytes data = where[:self.size]
        if self.form in ("text", "str"):
            data = data.partition(b"\0")[0]
        return data.decode("utf-8", "replace") if self.form == "str" else data

    cdef bint can_own(self) except -1:
        return False

    cdef str show(self, Storage owner, char* where):
        return self.load(where).hex() if self.form == "hex" else repr(self.load(where))


@cython.final
cdef class ListPointer(Kind):
    """A pointer to items. Assigning copies a list into memory that the struct owns; reading copies it back."""

    cdef object item  # a kind, or (module, name) until first use, since a struct can point at its own type
    cdef Integer count  # set only for an array that the library hands out
    cdef Py_ssize_t count_distance

    def __init__(self, item, *, count=None, Py_ssize_t count_distance=0):
        self.item = item
        self.count = None if count is None else kind_of(count)
        self.count_distance = count_distance

    cdef Kind item_kind(self):
        if isinstance(self.item, tuple):
            self.item = getattr(self.item[0], self.item[1])
        return kind_of(self.item)

    cdef bint has_plain_items(self) except -1:
        """Numbers and addresses can also be given, and read, as the address of an array."""
        return type(self.item_kind()) in (Integer, Real, Address, Text)

    cdef Pointee store(self, char* where, value):
        cdef Kind item = self.item_kind()
        cdef Pointee pointee
        if isinstance(value, (Struct, Handle)):
            value = [value]
        elif value is None:
            value = []
        elif not isinstance(value, (list, tuple)):
            if self.has_plain_items():
                pointee = ADDRESS.store(where, value)
                if pointee is not None:
                    pointee.length //= item.size
                return pointee
            raise TypeError(f"expected a list of {item.describe()}, not {type_name(value)}")
        cdef Storage items = store_items(item, tuple(value))
        if items.length == 0:
            items.pointer = NULL
        (<char**>where)[0] = items.pointer
        return items

    cdef list assigned(self, Storage owner, char* where):
        cdef Pointee pointee = owner.pointee_at(where)
        if not isinstance(pointee, Storage) or pointee.field is None or (<Field>pointee.field).kind is not self:
            return None
        return read_items(self.item_kind(), <Storage>pointee, pointee.pointer, pointee.length)

    cdef object read(self, Storage owner, char* where):
        cdef char* start = (<char**>where)[0]
        items = self.assigned(owner, where)
        if items is None and self.count is not None and start != NULL:
            return read_items(self.item_kind(), owner, start, self.count.get(where + self.count_distance))
        return <uintptr_t>start if items is None and self.has_plain_items() else items or []

    cdef str show(self, Storage owner, char* where):
        # Printing a union shows every member, so it must not follow a pointer that may be another member's bytes.
        return repr(self.assigned(owner, where) or [])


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
