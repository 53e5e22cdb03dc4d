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
        if isinstance(self.kind, ListKind):
            (<ListKind>self.kind).field = self
        make_immortal(self)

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
        cdef char* where
        with cython.critical_section(parent):  # a struct moves when its list changes
            storage, where, views = parent.storage, parent.where + self.offset, parent.views
        if views is not None:
            view = views.get(self.name)
            if view is not None and (type(view) is not FieldList or (<FieldList>view).is_reusable()):
                return view
        view = self.kind.view(storage, where)
        if view is None:
            return self.kind.read(storage, where)
        with cython.critical_section(parent):
            if parent.views is None:
                parent.views = {}
            cached = parent.views.setdefault(self.name, view)
            if type(cached) is FieldList and not (<FieldList>cached).is_reusable():
                parent.views[self.name] = cached = view
        return cached

    def __set__(self, instance, value):
        cdef long long bits
        if (
            convert_quickly(&self.kind.quick, <PyObject*>value, &bits)
            and is_instance(instance, self.owner_class)
            and (<Struct>instance).is_plain()
            and not self.read_only
        ):
            store_bits((<Struct>instance).where + self.offset, bits, self.kind.quick.size)
            return
        if self.read_only:
            raise AttributeError(f"{type_name(instance)}.{self.name} is read-only. Pass it to the constructor.")
        self.write(self.struct_of(instance), value)

    def __delete__(self, instance):
        raise AttributeError(f"the field {self.name} cannot be deleted")

    cdef int write(self, Struct parent, value) except -1:
        try:
            with cython.critical_section(parent.storage):
                return self.kind.assign(parent.storage, parent.where + self.offset, value, self)
        except Exception as error:
            name_the_place(error, f"{type_name(parent)}.{self.name}")
            raise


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


cdef int as_byte(value) except -1:
    number = as_integer(value)
    if not -128 <= number <= 255:  # C's char is often signed, so both forms of a high byte are in use
        raise RangeError(f"{number} is out of range: it must be from -128 to 255")
    return number & 255


cdef inline object text_within(const char* start, Py_ssize_t size, bint decoded):
    """Return what comes before a NUL, or all if there is none."""
    cdef const char* end = <const char*>memchr(start, 0, size)
    if end != NULL:
        size = end - start
    return start[:size].decode("utf-8", "replace") if decoded else start[:size]


@cython.final
cdef class FixedBytes(Kind):
    """A ``char`` array. `form` is "bytes", "hex" (bytes that print as digits), or "text" or "str" (up to a NUL)."""

    cdef bint is_text, decoded, is_hex

    def __init__(self, Py_ssize_t size, str form="bytes"):
        self.size = size
        self.alignment = 1
        self.is_text, self.decoded, self.is_hex = form in ("text", "str"), form == "str", form == "hex"

    cdef Pointee store(self, char* where, value):
        cdef Pointee pointee
        cdef const char* text = plain_text(<PyObject*>value) if self.is_text else NULL
        if text != NULL and strlen(text) <= <size_t>self.size:
            strncpy(where, text, self.size)
            return None
        if self.is_text and isinstance(value, (str, bytes, bytearray, PathLike)):
            pointee = hold_text(value)
            data = text_within(pointee.pointer, pointee.length, False)
            if len(data) > self.size:
                raise ItemCountError(f"the text has {len(data)} bytes, and at most {self.size} fit")
            data = data.ljust(self.size, b"\0")
        elif PyObject_CheckBuffer(value) and memoryview(value).nbytes == self.size:
            data = memoryview(value).tobytes()
        else:
            items = as_items(value, "bytes")
            if len(items) != self.size:
                raise ItemCountError(f"expected exactly {self.size} bytes, not {len(items)}")
            data = bytes([as_byte(item) for item in items])
        memcpy(where, PyBytes_AS_STRING(data), self.size)
        return None

    cdef object load(self, const char* where):
        return text_within(where, self.size, self.decoded) if self.is_text else where[:self.size]

    cdef bint can_own(self) except -1:
        return False

    cdef str show(self, Storage owner, char* where):
        return self.load(where).hex() if self.is_hex else repr(self.load(where))
