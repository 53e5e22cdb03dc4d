# The struct classes of the lower-case modules. They are buffers, they have NumPy dtypes, and some are arrays.

@cython.final
cdef class PlainField:
    """The descriptor of a field in a PlainStruct, which can be read-only, or an array of any length."""

    cdef Field field
    cdef bint is_number, is_items

    def __init__(self, Field field):
        self.field = field
        self.is_number = isinstance(field.kind, (Integer, Real))
        self.is_items = isinstance(field.kind, Items)
        make_immortal(self)

    @property
    def __doc__(self):
        return self.field.doc

    def __get__(self, instance, owner):
        if instance is None:
            return self
        cdef PlainStruct parent = <PlainStruct>self.field.struct_of(instance)
        cdef Py_ssize_t i, size
        if parent.more == 0 and self.is_number:
            return self.field.kind.load(parent.where + self.field.offset)
        if self.is_column(parent):
            return parent._data[self.field.name]
        if parent.more == 0:
            return self.value_in(parent, parent.where)
        size = kind_for(type(parent)).size
        return tuple([self.value_in(parent, parent.where + i * size) for i in range(parent.count())])

    cdef bint is_column(self, PlainStruct parent) except -1:
        """Say whether the field is given as a NumPy array, with a row for each struct."""
        cdef Kind kind = self.field.kind
        if not isinstance(parent, PlainArray) or (self.is_items and (<Items>kind).count is not None):
            return False
        if isinstance(kind, StructKind):
            return isinstance(parent, RecordArray)
        return parent.more != 0 or self.is_items or isinstance(kind, FixedBytes)

    cdef object value_in(self, PlainStruct parent, char* start):
        cdef Kind kind = self.field.kind
        if self.is_items:
            return (<Items>kind).items(parent.storage, start + self.field.offset, parent.readonly)
        if not isinstance(kind, StructKind):
            return kind.read(parent.storage, start + self.field.offset)
        return plain_at(<StructKind>kind, parent.storage, start + self.field.offset, 1, parent.readonly)

    def __set__(self, instance, value):
        cdef PlainStruct parent = <PlainStruct>self.field.struct_of(instance)
        cdef long long bits
        parent.require_writable()
        if parent.more == 0 and parent.is_plain() and convert_quickly(&self.field.kind.quick, <PyObject*>value, &bits):
            store_bits(parent.where + self.field.offset, bits, self.field.kind.quick.size)
        elif parent.more == 0 and not self.is_for_numpy(parent, value):
            self.field.write(parent, value)
        else:
            parent._data[self.field.name] = as_records(value)

    cdef bint is_for_numpy(self, PlainStruct parent, value) except -1:
        """Say whether NumPy stores a value in a lone struct, as it does in any array class of NVIDIA's package."""
        is_checked_number = PyFloat_Check(value) or (PyIndex_Check(value) and not has_length(value))
        if self.is_number:
            return isinstance(parent, PlainArray) and not is_checked_number
        if isinstance(self.field.kind, Address):  # an array is then one of addresses, whatever its length
            is_memory = value is None or isinstance(value, (Struct, bytes, bytearray, memoryview))
            return isinstance(parent, PlainArray) and not (is_checked_number or is_memory)
        return self.is_column(parent) and not isinstance(value, (Struct, str, bytes))

    def __delete__(self, instance):
        raise AttributeError(f"the field {self.field.name} cannot be deleted")


cdef object as_records(value):
    """Give NumPy the content of structs, and not their addresses."""
    if isinstance(value, (list, tuple)) and value and isinstance(value[0], PlainStruct):
        if not all([isinstance(item, PlainStruct) and (<PlainStruct>item).more == 0 for item in value]):
            raise WrongTypeError("the items must each be one struct")
        return [item._data[0] for item in value]
    return value._data if isinstance(value, PlainStruct) else value


cdef inline PlainStruct plain_at(StructKind kind, Storage storage, char* where, Py_ssize_t count, bint readonly):
    # An empty array still has a struct's worth of memory, so that nothing can read past its end.
    cdef PlainStruct made = <PlainStruct>(kind.at(storage, where) if count else kind.new())
    made.more, made.readonly = count - 1, readonly
    return made


cdef PlainStruct plain_view(cls, char* address, Py_ssize_t count, bint readonly, owner):
    cdef PlainStruct made = <PlainStruct>allocate(cls)
    if count:
        made.point_at(address)
        made.storage.source = owner
    made.more, made.readonly = count - 1, readonly
    return <PlainStruct>made.ready()


cdef PlainStruct view_of_buffer(cls, Buffer held):
    cdef Py_ssize_t size = kind_for(cls).size
    if held.length % size or (held.length != size and not issubclass(cls, PlainArray)):
        raise LengthError(f"a {cls.__name__} has {size} bytes, but the buffer has {held.length}")
    return plain_view(cls, held.pointer, held.length // size, held.view.readonly, held)


@cython.no_gc
cdef class PlainStruct(Struct):
    """A C struct or union that is also a buffer of its bytes."""

    cdef Py_ssize_t more  # how many structs follow the first: -1 in an empty array
    cdef bint readonly

    @cython.final
    cdef inline Py_ssize_t count(self) noexcept:
        return self.more + 1

    @cython.final
    cdef inline int require_writable(self) except -1:
        if self.readonly:
            raise ReadOnlyError(f"this {type_name(self)} instance is read-only")
        return 0

    @cython.final
    cdef Window window(self):
        self.ready()
        return window_on(self.storage, self.where, self.count() * kind_for(type(self)).size, self.readonly)

    @property
    def ptr(self):
        """The struct's address."""
        return <uintptr_t>self.ready().where

    @property
    def _data(self):
        import numpy

        return numpy.frombuffer(self.window(), dtype_of(type(self))).view(numpy.recarray)

    def __int__(self):
        return <uintptr_t>self.ready().where

    def __getbuffer__(self, Py_buffer* view, int flags):
        exporter = self._data if isinstance(self, PlainArray) and flags & PyBUF_FORMAT else self.window()
        Py_XDECREF(<PyObject*>view.obj)
        memset(view, 0, sizeof(Py_buffer))
        PyObject_GetBuffer(exporter, view, flags)

    def __setitem__(self, key, value):
        self.require_writable()
        if isinstance(key, str) and not isinstance(getattr(type(self), key, None), PlainField):
            raise ValueError(f"{type_name(self)} has no field {key!r}")
        if isinstance(key, str):
            setattr(self, key, value)
        elif isinstance(value, PlainStruct) and PyIndex_Check(key) and isinstance(self, PlainArray):
            if (<PlainStruct>value).more:
                raise LengthError(f"an item takes one struct, not {len(value)}: assign to a slice")
            kind_for(type(self)).assign(self.ready().storage, (<Struct>self[key]).where, value, None)
        else:
            self._data[key] = as_records(value)

    @classmethod
    def from_ptr(cls, ptr, readonly=False, owner=None):
        """View the struct at an address while keeping `owner` alive. Without an owner, copy it."""
        cdef char* address = foreign_address(ptr)
        if owner is None:
            owner = bytearray(address[:kind_for(cls).size])
            address = <char*><bytearray>owner
        return plain_view(cls, address, 1, readonly, owner)

    @classmethod
    def from_buffer(cls, buffer):
        """View a buffer of exactly the struct's size or, for an array class, of any multiple of it."""
        cdef Buffer held = hold_buffer(buffer, 0 if isinstance(buffer, PlainStruct) else PyBUF_FORMAT)
        require_no_objects(held.view.format)
        return view_of_buffer(cls, held)

    @classmethod
    def from_data(cls, data):
        """View a one-dimensional NumPy array that has the struct's dtype."""
        import numpy

        if not isinstance(data, numpy.ndarray):
            raise WrongTypeError(f"expected a NumPy array, not {type_name(data)}")
        if data.dtype != dtype_of(cls) or (data.ndim != 1 and issubclass(cls, PlainArray)):
            raise ValueError(f"expected a one-dimensional NumPy array of dtype {dtype_of(cls)}")
        return view_of_buffer(cls, hold_buffer(data))


@cython.no_gc
cdef class PlainArray(PlainStruct):
    """Any number of C structs. With one, a field is a number; otherwise it is a NumPy array of them all."""

    def __init__(self, size=1, **fields):
        cdef StructKind kind = kind_for(type(self))
        if not PyIndex_Check(size) or has_length(size):
            raise WrongTypeError(f"expected the number of items, not {type_name(size)}")
        cdef Py_ssize_t count = PyNumber_Index(size)
        if count < 0:
            raise ValueError(f"an array cannot have {count} items")
        if self.where != NULL:
            raise TypeError(f"this {type_name(self)} already has its memory")
        self.storage = new_storage(max(count, 1), kind.size, kind.alignment)
        self.where, self.more = self.storage.pointer, count - 1
        for name, value in fields.items():
            self[name] = value

    def __len__(self):
        return self.count()

    def __getitem__(self, key):
        cdef StructKind kind = kind_for(type(self))
        cdef Py_ssize_t index
        if not PyIndex_Check(key) or has_length(key):
            found = self._data[key]
            if not found.shape or found.dtype != dtype_of(type(self)):  # a record, or some of the fields
                return found
            if found.flags.c_contiguous:
                return self.from_data(found)
            # C needs the structs side by side, and a write to the copy would be lost.
            found = found.copy()
            found.flags.writeable = False
            return self.from_data(found)
        index = key
        if not -self.count() <= index < self.count():
            raise IndexError(f"index {index} is out of bounds for {self.count()} items")
        self.ready()
        return plain_at(kind, self.storage, self.where + index % self.count() * kind.size, 1, self.readonly)

    def __eq__(self, other):
        if not is_instance(other, (<StructKind>kind_for(type(self))).root):
            return NotImplemented
        return len(self) == len(other) and all([Struct.__eq__(a, b) for a, b in zip(self, other)])

    def __repr__(self):
        return Struct.__repr__(self) if self.more == 0 else f"<{type_name(self)}: {self.count()} items>"

    def __copy__(self):
        cdef PlainArray copy = <PlainArray>allocate(type(self))
        PlainArray.__init__(copy, self.count())
        self.ready()
        copy.storage.copy_in(copy.where, self.storage, self.where, self.count() * kind_for(type(self)).size)
        return copy

    def __reduce__(self):
        if not self.ready().is_plain():
            return Struct.__reduce__(self)
        return type(self).from_buffer, (bytearray(self.window()),)

    @classmethod
    def from_ptr(cls, ptr, size=1, readonly=False, owner=None):
        """View `size` structs at an address, while keeping `owner` alive."""
        count = as_integer(size)
        if not 0 <= count * kind_for(cls).size <= PY_SSIZE_T_MAX:
            raise ValueError(f"an array cannot have {count} items")
        return plain_view(cls, foreign_address(ptr), count, readonly, owner)


@cython.no_gc
cdef class RecordArray(PlainArray):
    """An array class whose nested structs are NumPy record arrays, as in NVIDIA's `nvml` and `cufile`."""


cdef dict dtypes = {}  # by kind


def dtype_of(cls):
    """Return the NumPy dtype that has a struct's layout."""
    cdef Kind kind = kind_for(cls)
    if kind not in dtypes:
        import numpy

        dtypes.setdefault(kind, numpy.dtype(layout_of(kind)))
    return dtypes[kind]


cdef object layout_of(Kind kind):
    if isinstance(kind, StructKind):
        fields = [field for field in (<StructKind>kind).fields if not isinstance((<Field>field).kind, BitField)]
        return {
            "names": [field.name for field in fields],
            "formats": [layout_of((<Field>field).kind) for field in fields],
            "offsets": [field.offset for field in fields],
            "itemsize": kind.size,
        }
    if isinstance(kind, Items) and (<Items>kind).length >= 0:
        return layout_of((<Items>kind).item), ((<Items>kind).length,)
    if isinstance(kind, FixedArray):
        return layout_of((<FixedArray>kind).item), (kind.size // (<FixedArray>kind).item.size,)
    if isinstance(kind, FixedBytes):
        return "i1", (kind.size,)
    if isinstance(kind, Real):
        return f"f{kind.size}"
    is_unsigned = isinstance(kind, Integer) and not isinstance(kind, HandleKind) and not (<Integer>kind).is_signed
    return f"{'u' if is_unsigned else 'i'}{kind.size}"  # a pointer is an intptr_t
