# Enums that behave like NVIDIA's FastEnum: ints with names, and much cheaper to build than enum.IntEnum.

cdef enum:
    SMALL_VALUES = 16


cdef class FastEnumMetaclass(BoundClass):
    """Turns ``NAME = value`` and ``NAME = (value, doc)`` in a class body into members."""

    cdef dict by_value
    cdef PyObject* by_small_value[SMALL_VALUES]  # borrowed from by_value

    def __init__(cls, name, bases, namespace, **keywords):
        cls.by_value = {}
        members = {}
        for key, declared in namespace.items():
            value, doc = declared if type(declared) is tuple and len(declared) == 2 else (declared, None)
            if (key.startswith("__") and key.endswith("__")) or not isinstance(value, int):
                continue
            member = cls.by_value.get(value)
            if member is None:
                cls.by_value[int(value)] = member = new_member(cls, value, key, doc)
                if 0 <= value < SMALL_VALUES:
                    cls.by_small_value[<int>value] = <PyObject*>member
            members[key] = member
            setattr(cls, key, member)
        cls.__members__ = members
        set_constructor(cls, <void*>find_member)

    @property
    def __singletons__(cls):
        return dict(cls.by_value)

    def __repr__(cls):
        return f"<enum '{cls.__name__}'>"

    def __len__(cls):
        return len(cls.by_value)

    def __iter__(cls):
        return iter(cls.by_value.values())

    def __contains__(cls, value):
        return value in cls.by_value


cdef object new_member(cls, value, name, doc):
    member = int.__new__(cls, value)
    member._name = name
    member.__doc__ = doc
    return member


cdef object find_member(cls, PyObject** arguments, size_t flagged_count, PyObject* keywords):
    cdef long long value
    if keywords == NULL and PyVectorcall_NARGS(flagged_count) == 1:
        if PyLong_Check(<object>arguments[0]) and small_int(arguments[0], &value) and 0 <= value < SMALL_VALUES:
            if (<FastEnumMetaclass>cls).by_small_value[value] != NULL:
                return <object>(<FastEnumMetaclass>cls).by_small_value[value]
        member = (<FastEnumMetaclass>cls).by_value.get(<object>arguments[0])
        if member is not None:
            return member
    return construct_slowly(cls, arguments, flagged_count, keywords)


@cython.binding(True)
def member_for(FastEnumMetaclass cls, value):
    """Return the member with a value. One that a newer driver made up, or a combination of flags, is made here."""
    member = cls.by_value.get(value)
    return member if member is not None else new_member(cls, value, f"UNKNOWN_{value}", None)


class FastEnum(int, metaclass=FastEnumMetaclass):
    """An int with a name."""

    @cython.binding(True)
    def __new__(cls, value):
        member = (<FastEnumMetaclass?>cls).by_value.get(value)
        if member is None:
            raise ValueError(f"{value!r} is not a valid {cls.__name__}")
        return member

    @cython.binding(True)
    def __repr__(self):
        return f"<{type(self).__name__}.{self._name}: {int(self)}>"

    @cython.binding(True)
    def __reduce_ex__(self, protocol):
        return member_for, (type(self), int(self))

    @property
    def name(self):
        return self._name

    @property
    def value(self):
        return int(self)


cdef inline bint is_enum_member(value) noexcept:
    return isinstance(<object>class_of(value), FastEnumMetaclass)


cdef bint is_member_of_any_enum(value) except -1:
    return PyLong_Check(value) and hasattr(type(value), "__members__")


@cython.final
cdef class EnumKind(Integer):
    cdef FastEnumMetaclass cls

    cdef Pointee store(self, char* where, value):
        if not PyLong_Check(value) and (isinstance(value, str) or PyObject_CheckBuffer(value)):
            try:
                value = PyNumber_Long(value)  # digits, as from a setting
            except ValueError:
                raise WrongTypeError(f"expected {self.describe()} or an integer, not {type_name(value)}") from None
        return Integer.store(self, where, value)

    cdef object load(self, const char* where):
        cdef int64_t small = self.get(where)
        if 0 <= small < SMALL_VALUES and self.cls.by_small_value[small] != NULL:
            return <object>self.cls.by_small_value[small]
        value = self.number(where)
        member = self.cls.by_value.get(value)
        return member if member is not None else member_for(self.cls, value)

    cdef bint is_item(self, value) except -1:
        return is_instance(value, self.cls)

    cdef str describe(self):
        return f"a member of {self.cls.__name__}"


cdef object new_enum_class(str name, dict namespace, Integer layout):
    cdef FastEnumMetaclass cls = FastEnumMetaclass(name, (FastEnum,), namespace)
    cdef EnumKind kind = EnumKind(layout.size, layout.is_signed)
    kind.cls = cls
    if kind.size == 4:
        kind.lowest = -0x80000000LL  # C converts any int to an enum, as for the text of an unknown status
    cls.kind = kind
    if not HAS_GIL:
        for shared in (cls, cls.by_value, *cls):
            make_immortal(shared)
    return cls
