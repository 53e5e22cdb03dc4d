# A kind converts values of one C type. Parameters, struct fields and list items all go through it.

cdef struct Quick:
    # The usual values of a kind, which need no call to convert. Kind.store takes all others, and raises the errors.
    long long lowest
    long long highest  # below `lowest` if it takes no ints
    bint int_subclasses
    PyObject* handle_class
    Py_ssize_t size


cdef inline bint convert_quickly(const Quick* quick, PyObject* value, long long* bits) noexcept:
    cdef const char* where
    if PyLong_CheckExact(<object>value) or (quick.int_subclasses and PyLong_Check(<object>value)):
        return small_int(value, bits) and quick.lowest <= bits[0] <= quick.highest
    if class_of(<object>value) != quick.handle_class:
        return False
    where = (<Handle>value).where
    bits[0] = (<int64_t*>where)[0] if quick.size == 8 else (<int32_t*>where)[0]
    return True


cdef inline void store_bits(char* where, long long bits, Py_ssize_t size) noexcept:
    if size == 8:
        (<int64_t*>where)[0] = bits
    else:
        (<int32_t*>where)[0] = <int32_t>bits


cdef class Kind:
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t alignment
    cdef Quick quick

    def __cinit__(self):
        self.size = self.alignment = sizeof(void*)
        self.quick = Quick(0, -1, True, NULL, sizeof(void*))
        make_immortal(self)

    cdef Pointee store(self, char* where, value):
        """Write a Python value as C, and return what must stay alive while C uses it. Write nothing on error."""
        raise AttributeError("this value is read-only")

    cdef object load(self, const char* where):
        """Return a Python copy of a C value."""
        return (<uintptr_t*>where)[0]

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        """Store into a struct or list, whose storage then keeps the value alive."""
        cdef Pointee pointee = self.store(where, value)
        if pointee is not None:
            pointee.field = field
        return owner.keep(where, pointee)

    cdef object read(self, Storage owner, char* where):
        """Load from a struct or list."""
        return self.load(where)

    cdef object view(self, Storage owner, char* where):
        """Return an object that reads and writes the memory itself, or None if this kind has no such object."""
        return None

    cdef bint is_item(self, value) except -1:
        """Say whether a list may hold this value. Lists are stricter than single arguments."""
        return value is not None

    cdef bint store_item_quickly(self, char* where, value) noexcept:
        """Store a usual item of a list, which needs nothing kept alive. Return False for any other."""
        return False

    cdef bint can_own(self) except -1:
        """Say whether a struct with a field of this kind can come to keep a user's object alive."""
        return True

    cdef str describe(self):
        return "a number"

    cdef str show(self, Storage owner, char* where):
        return repr(self.read(owner, where))


cdef class BoundClass(type):
    """The metaclass of classes that stand for a C type."""

    cdef Kind kind

    def __init__(cls, name, bases, namespace, **keywords):
        for base in bases:
            if isinstance(base, BoundClass) and (<BoundClass>base).kind is not None:
                cls.kind = (<BoundClass>base).kind
                return


cdef Kind kind_of(declared):
    """Declarations name either a kind or the class that has one."""
    return (<BoundClass>declared).kind if isinstance(declared, BoundClass) else <Kind?>declared


cdef object as_integer(value):
    if PyIndex_Check(value) and not has_length(value):
        return PyNumber_Index(value)
    if has_int(value) and not isinstance(value, (str, bytes)):
        return PyNumber_Long(value)
    raise TypeError(f"expected an integer, not {type_name(value)}")


cdef bint as_truth(value) except -1:
    return (<Handle>value).number() if isinstance(value, Handle) else value


cdef tuple as_items(value, str expected):
    """Return the items of any collection. A tuple, since converting one can run code that changes a list."""
    if not (hasattr(value, "__iter__") or hasattr(value, "__len__")) or (isinstance(value, str) and value):
        raise WrongTypeError(f"expected a list or tuple of {expected}, not {type_name(value)}")
    return tuple(value)


cdef class Integer(Kind):
    cdef bint is_signed
    cdef long long lowest
    cdef unsigned long long highest

    def __init__(self, Py_ssize_t size, bint is_signed):
        self.size = self.alignment = size
        self.is_signed = is_signed
        self.highest = (<unsigned long long>-1) >> (64 - 8 * size + is_signed)
        self.lowest = -<long long>self.highest - 1 if is_signed else 0
        if size >= 4:
            self.quick.lowest, self.quick.highest = self.lowest, min(self.highest, <unsigned long long>INT64_MAX)
            self.quick.size = size

    @cython.final
    cdef inline void put(self, char* where, uint64_t bits) noexcept:
        if self.size == 8:
            (<uint64_t*>where)[0] = bits
        elif self.size == 4:
            (<uint32_t*>where)[0] = <uint32_t>bits
        elif self.size == 2:
            (<uint16_t*>where)[0] = <uint16_t>bits
        else:
            (<uint8_t*>where)[0] = <uint8_t>bits

    @cython.final
    cdef inline int64_t get(self, const char* where) noexcept:
        if self.size == 8:
            return (<int64_t*>where)[0]
        if self.size == 4:
            return <int64_t>(<int32_t*>where)[0] if self.is_signed else <int64_t>(<uint32_t*>where)[0]
        if self.size == 2:
            return <int64_t>(<int16_t*>where)[0] if self.is_signed else <int64_t>(<uint16_t*>where)[0]
        return <int64_t>(<int8_t*>where)[0] if self.is_signed else <int64_t>(<uint8_t*>where)[0]

    @cython.final
    cdef inline object number(self, const char* where):
        if self.is_signed:
            return self.get(where)
        return <uint64_t>self.get(where)

    @cython.final
    cdef inline int put_int(self, char* where, value) except -1:
        """Store a Python int, or raise if it is out of range."""
        cdef int overflow
        cdef long long number = PyLong_AsLongLongAndOverflow(value, &overflow)
        if overflow or number < self.lowest or (number > 0 and <unsigned long long>number > self.highest):
            return self.put_large(where, value)
        self.put(where, number)
        return 0

    @cython.final
    cdef int put_large(self, char* where, value) except -1:
        if not self.lowest <= value <= self.highest:
            raise OverflowError(f"{int(value)} is out of range: it must be from {self.lowest} to {self.highest}")
        self.put(where, PyLong_AsUnsignedLongLong(value))
        return 0

    cdef Pointee store(self, char* where, value):
        if PyLong_Check(value):
            self.put_int(where, value)
        else:
            self.put_int(where, as_integer(value))
        return None

    cdef object load(self, const char* where):
        return self.number(where)

    cdef bint is_item(self, value) except -1:
        return PyIndex_Check(value)

    cdef bint store_item_quickly(self, char* where, value) noexcept:
        cdef long long bits
        if class_of(value) != self.quick.handle_class and not (type(self) is Integer and PyLong_CheckExact(value)):
            return False
        if not convert_quickly(&self.quick, <PyObject*>value, &bits):
            return False
        self.put(where, bits)
        return True

    cdef bint can_own(self) except -1:
        return False

    cdef str describe(self):
        return "an integer"


cdef class Flag(Integer):
    """An integer that means true or false."""

    cdef Pointee store(self, char* where, value):
        self.put(where, as_truth(value))
        return None

    cdef object load(self, const char* where):
        return self.get(where) != 0


cdef bint is_infinity(value, double converted) except -1:
    """A Decimal or a long double can be finite and yet convert to infinity."""
    from numbers import Number

    return isinf(converted) and (not isinstance(value, Number) or value == converted)


cdef class Real(Kind):
    def __init__(self, Py_ssize_t size):
        self.size = self.alignment = size

    cdef Pointee store(self, char* where, value):
        cdef double number = PyFloat_AsDouble(value)
        if isinf(<float>number if self.size == 4 else number) and not is_infinity(value, number):
            largest = "3.4e38" if self.size == 4 else "1.8e308"
            raise OverflowError(f"{value} is out of range: it must be from -{largest} to {largest}, or infinite")
        if self.size == 4:
            (<float*>where)[0] = <float>number
        else:
            (<double*>where)[0] = number
        return None

    cdef object load(self, const char* where):
        return <double>(<float*>where)[0] if self.size == 4 else (<double*>where)[0]

    cdef bint can_own(self) except -1:
        return False


cdef Integer POINTER_BITS = Integer(sizeof(void*), False)
