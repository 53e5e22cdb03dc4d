# Handles: typedefs of an opaque pointer, such as CUstream, or of an integer, such as CUdeviceptr.

cdef class HandleKind(Integer):
    cdef object cls
    cdef object root  # the base class that instances compare within
    cdef str family  # interned. Handles of one family can stand for each other; plain numbers have none
    cdef bint is_pointer

    def __cinit__(self):
        self.quick.int_subclasses = False  # a status is an int, but never a handle

    cdef Pointee store(self, char* where, value):
        cdef HandleKind given
        if isinstance(value, Handle):
            given = (<Handle>value).kind()
            if given is self:
                self.put(where, self.get((<Handle>value).where))
            elif given.family is self.family or given.family is None or self.family is None:
                self.put_int(where, given.number((<Handle>value).where))
            else:
                raise self.mismatch(value)
        elif PyLong_CheckExact(value):
            self.put_int(where, value)
        elif value is None:
            self.put(where, 0)
        elif self.family is None:
            self.put_int(where, as_integer(value))
        else:
            self.put_int(where, self.as_handle_value(value))
        return None

    cdef object as_handle_value(self, value):
        # A status or a host array has __int__ too, but is never meant as a handle.
        try:
            # Programs do pass CU_STREAM_DEFAULT, a flag that is 0, for the null stream.
            if not is_enum_member(value) or (value == 0 and type(value).__name__.endswith("_flags")):
                return PyNumber_Index(value) if has_length(value) and PyObject_CheckBuffer(value) else as_integer(value)
        except TypeError:
            pass
        raise self.mismatch(value)

    cdef object mismatch(self, value):
        return TypeError(
            f"expected {self.describe()}, an integer or None, not {type_name(value)}. "
            "Check the order of the arguments, or convert with int() if this is intended."
        )

    cdef object behind_pointer(self, value):
        """Return what a pointer to one handle is given. As in NVIDIA's package, an int is the handle's address."""
        if self.cls is None or not PyLong_Check(value):
            return value
        return self.cls(_ptr=value) if value else None

    cdef int retire(self, number) except -1:
        """Hear that a call is about to destroy a handle."""
        return 0

    cdef int reinstate(self, number) except -1:
        """Hear that the call failed."""
        return 0

    cdef object load(self, const char* where):
        cdef Handle handle = <Handle>allocate(self.cls)
        self.put(handle.where, self.get(where))
        return handle

    cdef object view(self, Storage owner, char* where):
        cdef Handle handle = <Handle>allocate(self.cls)
        handle.where = where
        handle.owner = owner
        return handle

    cdef bint is_item(self, value) except -1:
        return isinstance(value, Handle) or (not self.is_pointer and PyIndex_Check(value))

    cdef str describe(self):
        return self.cls.__name__


@cython.final
cdef class PlainHandle(HandleKind):
    """A handle as the lower-case modules have it: a plain int."""

    def __init__(self, str family):
        Integer.__init__(self, sizeof(void*), False)
        self.family = intern(family)

    cdef object load(self, const char* where):
        return self.number(where)

    cdef object view(self, Storage owner, char* where):
        return None

    cdef str describe(self):
        return "a handle"


@cython.no_gc
cdef class Handle:
    """A value that the library handed out. Nothing is released when it is collected."""

    cdef char* where
    cdef uint64_t value
    cdef Storage owner

    def __cinit__(self, init_value=None, *others, **keywords):
        self.where = <char*>&self.value
        # As in NVIDIA's package, a subclass need not pass the value on. Its first argument may be anything, though.
        if init_value is not None:
            try:
                self.kind().put_int(self.where, as_integer(init_value))
            except (TypeError, ValueError, OverflowError):
                pass

    def __init__(self, init_value=None, _ptr=0):
        cdef HandleKind kind = kind_for(type(self))
        value = None if init_value is None else as_integer(init_value)
        if _ptr:
            self.where = foreign_address(_ptr)
            if kind.is_pointer or not value:
                return
        if value is not None:
            kind.put_int(self.where, value)

    @cython.final
    cdef inline HandleKind kind(self):
        cdef PyObject* cls = class_of(self)
        if class_of(<object>cls) == <PyObject*>BoundClass and (<BoundClass>cls).kind is not None:
            return <HandleKind>(<BoundClass>cls).kind
        return kind_for(<object>cls)

    @cython.final
    cdef inline object number(self):
        return self.kind().number(self.where)

    def getPtr(self):
        """Return the address at which the handle's value is stored."""
        return <uintptr_t>self.where

    def __int__(self):
        return self.number()

    def __repr__(self):
        cdef HandleKind kind = self.kind()
        if kind.is_pointer:
            return f"<{kind.root.__name__} {self.number():#x}>"
        return f"<{kind.cls.__name__} {self.number()}>"

    def __eq__(self, other):
        if not isinstance(other, Handle) or self.kind().root is not (<Handle>other).kind().root:
            return False if PyObject_CheckBuffer(other) else NotImplemented  # or an array would compare its items
        return self.number() == (<Handle>other).number()

    def __hash__(self):
        return hash(self.number())

    def __reduce__(self):
        raise TypeError(f"a {type_name(self)} is only valid in this process, and cannot be pickled or copied")


@cython.no_gc
cdef class PointerHandle(Handle):
    def __index__(self):
        return self.number()


cdef Kind kind_for(cls):
    if not isinstance(cls, BoundClass) or (<BoundClass>cls).kind is None:
        raise TypeError(f"{cls.__name__} stands for no C type. Use one of its generated subclasses.")
    return (<BoundClass>cls).kind


cdef object construct_handle(cls, PyObject** arguments, size_t flagged_count, PyObject* keywords):
    cdef Handle handle
    if keywords != NULL or PyVectorcall_NARGS(flagged_count) > 1:
        return construct_slowly(cls, arguments, flagged_count, keywords)
    handle = <Handle>allocate(cls)
    if PyVectorcall_NARGS(flagged_count):
        if not convert_quickly(&(<BoundClass>cls).kind.quick, arguments[0], <long long*>&handle.value):
            Handle.__init__(handle, <object>arguments[0])
    return handle


cdef object new_handle_class(str name, dict namespace, base, HandleKind kind, str family):
    cdef BoundClass cls = BoundClass(name, (base,), namespace)
    kind.cls = cls
    kind.quick.handle_class = <PyObject*>cls if kind.quick.highest > 0 else NULL
    kind.root = cls if cls.kind is None else (<HandleKind>cls.kind).root
    kind.family = intern(family) if family else None
    kind.is_pointer = issubclass(base, PointerHandle)
    cls.kind = kind
    set_constructor(cls, <void*>construct_handle)
    make_light(cls)
    make_immortal(cls)
    return cls
