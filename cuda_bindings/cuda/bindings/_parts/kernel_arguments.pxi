# kernelParams: the (values, types) form, packed into the array of pointers that a launch takes.

cdef class KernelInteger(Integer):
    """Unlike other integers, a kernel's do not take floats: nothing could report the lost fraction later."""

    cdef Pointee store(self, char* where, value):
        if PyLong_Check(value):
            self.put_int(where, value)
        elif isinstance(value, Handle):
            self.put_int(where, (<Handle>value).number())
        else:
            self.put_int(where, PyNumber_Index(value))
        return None


@cython.final
cdef class KernelCharacter(Integer):
    cdef Pointee store(self, char* where, value):
        self.put_int(where, ord(value) if isinstance(value, (bytes, bytearray, str)) else PyNumber_Index(value))
        return None


@cython.final
cdef class KernelBool(Kind):
    cdef Pointee store(self, char* where, value):
        where[0] = as_truth(value)
        return None


@cython.final
cdef class KernelPointer(KernelInteger):
    cdef Pointee store(self, char* where, value):
        if value is None:
            self.put(where, 0)
        elif not PyLong_Check(value) and hasattr(value, "getPtr"):
            self.put_int(where, value.getPtr())  # its address and not its value, as in NVIDIA's package
        else:
            KernelInteger.store(self, where, value)
        return None


cdef struct KnownType:
    PyObject* ctype  # borrowed from kinds_by_ctype
    Quick quick
    Py_ssize_t real_size


cdef enum:
    KNOWN_TYPES = 32

cdef dict kinds_by_ctype = {}
cdef KnownType known_types[KNOWN_TYPES]  # the same, in the order of first use, for pack_quickly
cdef int known_count = 0


cdef inline KnownType* known_type(PyObject* ctype) noexcept:
    """Return the entry for a type, or NULL."""
    cdef KnownType* known = known_types
    cdef PyObject* listed = load_entry(&known.ctype)
    while listed != ctype:
        if listed == NULL:
            return NULL
        known += 1
        listed = load_entry(&known.ctype)
    return known


cdef Kind kind_of_ctype(ctype):
    """Return the kind of a ctypes scalar type, or None for other ctypes types, which take only their instances."""
    global known_count
    cdef Kind kind
    cdef KnownType* known
    from ctypes import sizeof as size_of

    try:
        size = size_of(ctype) if isinstance(ctype, type) else None
    except TypeError:
        size = None
    if size is None:
        raise TypeError(f"expected a ctypes type or None in the types, not {ctype!r}")
    code = getattr(ctype, "_type_", None)
    if not isinstance(code, str):
        return None
    if code in "bhilqBHILQ":
        kind = KernelInteger(size, code.islower())
    elif code in "fd":
        kind = Real(size)
    elif code in "cu":
        kind = KernelCharacter(size, False)
    elif code in "?P":
        kind = KernelBool() if code == "?" else KernelPointer(size, False)
    else:
        raise TypeError(f"a kernel has no parameters of type {ctype.__name__}")
    with cython.critical_section(kinds_by_ctype):
        if kinds_by_ctype.setdefault(ctype, kind) is kind and known_count < KNOWN_TYPES - 1:
            known = &known_types[known_count]
            known.quick, known.real_size = kind.quick, size if isinstance(kind, Real) else 0
            store_entry(&known.ctype, <PyObject*>ctype)
            known_count += 1
    return kind


cdef object unwrapped(value):
    """Return the value of a ctypes scalar, which may be listed under another type, or else the argument itself."""
    return value.value if isinstance(getattr(type(value), "_type_", None), str) else value


cdef char* own_memory(value, Storage packed, char* slot) except NULL:
    """Return where an argument that carries its own C representation is."""
    cdef Pointee pointee
    if isinstance(value, Handle):
        return (<Handle>value).where
    if isinstance(value, Struct):
        return (<Struct>value).ready().where
    if is_member_of_any_enum(value):
        (<long long*>slot)[0] = value
        return slot
    if hasattr(value, "getPtr"):
        return foreign_address(value.getPtr())
    # ctypes objects and NumPy scalars. An array here would be passed by value, which is never what was meant.
    if PyObject_CheckBuffer(value) and (not has_length(value) or hasattr(value, "_b_base_")):
        pointee = hold_buffer(value)
        packed.keep(slot, pointee)
        return pointee.pointer
    raise TypeError(f"the size of {type_name(value)} in C is unknown: give its ctypes type in place of None")


@cython.final
cdef class KernelArguments(Address):
    """None, the address of a ``void *[]``, a buffer holding one, or ``(values, types)``."""

    cdef Pointee store(self, char* where, value):
        cdef Pointee pointee
        if not isinstance(value, tuple):
            return Address.store(self, where, value)
        if len(<tuple>value) != 2 or not isinstance(value[0], (tuple, list)) or not isinstance(value[1], (tuple, list)):
            raise TypeError("expected a pair of tuples: (values, types)")
        pointee = pack_arguments(tuple(value[0]), tuple(value[1]))
        (<char**>where)[0] = pointee.pointer if pointee.length else NULL
        return pointee

    cdef Pointee hold(self, value):
        cdef Buffer pointee = hold_buffer(value)
        if pointee.length % sizeof(void*):
            raise ValueError(f"the buffer must hold one pointer for each argument, but it has {pointee.length} bytes")
        return pointee


cdef Storage pack_arguments(tuple values, tuple types):
    cdef Py_ssize_t i = 0, count = len(values)
    cdef Kind kind
    if count != len(types):
        raise ItemCountError(f"there are {count} values but {len(types)} types")
    cdef Storage packed = new_storage(count, 2 * sizeof(void*), sizeof(void*))
    cdef char** pointers = <char**>packed.pointer
    cdef char* slot
    # The arguments that are passed by their own address must live as long as the array does.
    packed.source = values
    try:
        for i in range(count):
            value, ctype = <object>PyTuple_GET_ITEM(values, i), <object>PyTuple_GET_ITEM(types, i)
            slot = <char*>&pointers[count + i]
            if ctype is None:
                pointers[i] = own_memory(value, packed, slot)
                continue
            kind = <Kind>kinds_by_ctype.get(ctype)
            if kind is None:
                kind = kind_of_ctype(ctype)
            if kind is not None:
                kind.store(slot, value if PyLong_Check(value) or PyFloat_Check(value) else unwrapped(value))
                pointers[i] = slot
            elif isinstance(value, ctype):
                pointers[i] = own_memory(value, packed, slot)
            else:
                raise TypeError(f"expected {ctype.__name__}, not {type_name(value)}")
    except Exception as error:
        name_the_place(error, f"kernel argument {i}")
        raise
    return packed


cdef inline bint pack_quickly(PyObject* pair, Slot* pointers) noexcept:
    """Pack plain numbers and handles on the caller's stack. Return False if there is anything else."""
    cdef Py_ssize_t i, count
    cdef PyObject* value
    cdef PyObject* ctype
    cdef PyObject* handle_class = NULL
    cdef KnownType* known
    cdef Slot* slot
    if not PyTuple_CheckExact(<object>pair) or PyTuple_GET_SIZE(<object>pair) != 2:
        return False
    cdef PyObject* values = PyTuple_GET_ITEM(<object>pair, 0)
    cdef PyObject* types = PyTuple_GET_ITEM(<object>pair, 1)
    if not (PyTuple_CheckExact(<object>values) and PyTuple_CheckExact(<object>types)):
        return False
    count = PyTuple_GET_SIZE(<object>values)
    if count == 0 or count != PyTuple_GET_SIZE(<object>types) or 2 * count > SCRATCH_WORDS:
        return False
    for i in range(count):
        value, ctype = PyTuple_GET_ITEM(<object>values, i), PyTuple_GET_ITEM(<object>types, i)
        if ctype == <PyObject*>None:
            if class_of(<object>value) != handle_class and not isinstance(<object>value, Handle):
                return False
            handle_class = class_of(<object>value)
            pointers[i].pointer = (<Handle>value).where
            continue
        known = known_type(ctype)
        pointers[i].pointer = slot = &pointers[count + i]
        if known == NULL:
            return False
        if known.real_size == 0 or not PyFloat_CheckExact(<object>value):
            if not convert_quickly(&known.quick, value, &slot.integer):
                return False
        elif known.real_size == 4:
            slot.single = <float>PyFloat_AS_DOUBLE(<object>value)
            if isinf(slot.single):
                return False
        else:
            slot.real = PyFloat_AS_DOUBLE(<object>value)
    return True
