# Kinds for void* and char*: an address, a Python buffer, or text.

cdef inline bint may_hold_objects(const char* layout) noexcept:
    """Say whether a buffer's format has an O. Most have one letter, so this is faster than strchr."""
    while layout[0] and layout[0] != ord("O"):
        layout += 1
    return layout[0] != 0


cdef inline int require_no_objects(const char* layout) except -1:
    # Field names stand between colons.
    if layout != NULL and may_hold_objects(layout) and b"O" in b"".join((<bytes>layout).split(b":")[::2]):
        raise WrongTypeError("the array holds Python objects: use an array of numbers")
    return 0


cdef int put_address(char* where, number) except -1:
    try:
        return POINTER_BITS.put_int(where, number)
    except OverflowError as error:
        raise RangeError(*error.args) from None


cdef bint is_address(value) except -1:
    """Say whether something that is no int or buffer stands for an address."""
    if PyFloat_Check(value):  # as from `pointer + size / 2`. Any other float is data, given by mistake
        return value.is_integer() and value >= 2.0 ** 32
    return (has_int(value) or PyIndex_Check(value)) and not is_enum_member(value)


cdef class Address(Kind):
    """A ``void *``: None, an integer address, or a contiguous buffer."""

    cdef bint written  # the library writes through it
    cdef bint accepts_bytes
    cdef bint accepts_structs
    cdef bint scalars_are_data  # a NumPy integer means its bytes

    def __init__(
        self, *, bint written=False, bint accepts_bytes=True, bint accepts_structs=False, bint scalars_are_data=False
    ):
        self.scalars_are_data = scalars_are_data
        self.written = written
        self.accepts_bytes = accepts_bytes
        self.accepts_structs = accepts_structs
        self.quick.highest, self.quick.int_subclasses = INT64_MAX, False

    cdef Pointee store(self, char* where, value):
        cdef Pointee pointee
        if PyLong_CheckExact(value):
            put_address(where, value)
        elif value is None:
            (<void**>where)[0] = NULL
        # NumPy's integer scalars are buffers too. Its arrays, even 0-d ones, differ in having a length slot.
        elif PyObject_CheckBuffer(value) and (has_length(value) or self.scalars_are_data or not PyIndex_Check(value)):
            pointee = self.hold(value)
            (<char**>where)[0] = pointee.pointer
            return pointee
        elif self.accepts_structs and isinstance(value, Struct):
            pointee = (<Struct>value).hold()
            (<char**>where)[0] = pointee.pointer
            return pointee
        elif is_address(value):
            put_address(where, as_integer(value))
        else:
            raise WrongTypeError(f"expected an integer address, a contiguous buffer or None, not {type_name(value)}")
        return None

    cdef Pointee hold(self, value):
        if not self.written:
            return hold_buffer(value)
        return self.require_writable(hold_buffer(value, PyBUF_FORMAT))

    cdef Buffer require_writable(self, Buffer pointee):
        require_no_objects(pointee.view.format)
        if not pointee.view.readonly:
            return pointee
        value = <object>pointee.view.obj
        # Programs have long filled bytes objects. Those of one byte are shared by the whole interpreter.
        if not (self.accepts_bytes and PyBytes_CheckExact(value) and pointee.length != 1):
            raise ReadOnlyError(f"the destination is a read-only {type_name(value)}: pass a bytearray or an array")
        return pointee

    cdef bint is_item(self, value) except -1:
        return True

    cdef str describe(self):
        return "an address or a buffer"

    cdef str show(self, Storage owner, char* where):
        return hex(self.load(where))


@cython.final
cdef class Image(Address):
    """A module image. The driver reads a binary by the length in its header, and PTX up to a NUL."""

    cdef Pointee hold(self, value):
        cdef Pointee pointee = hold_buffer(value)
        cdef bytes start = pointee.pointer[:min(pointee.length, 4)]
        if not start.isascii() or not "".join(start.decode().split()).isprintable():
            return pointee
        if isinstance(value, (bytes, bytearray)):
            return hold_text(value)
        terminated = hold_text(pointee.pointer[:pointee.length])
        return terminated if memchr(pointee.pointer, 0, pointee.length) == NULL else pointee


cdef Buffer hold_text(value):
    if isinstance(value, str):
        value = (<str>value).encode("utf-8", "surrogateescape")
    elif not isinstance(value, (bytes, bytearray)):
        if not isinstance(value, PathLike):
            raise TypeError(f"expected str or bytes, not {type_name(value)}")
        value = fsencode(value)
    cdef Buffer pointee = hold_buffer(value)
    cdef char* end = <char*>memchr(pointee.pointer, 0, pointee.length)
    # Text that came from the library is padded after its NUL, with more NULs or with spaces.
    if end != NULL and end[:pointee.pointer + pointee.length - end].strip(b"\0 "):
        raise ValueError(f"the text has a NUL at byte {end - pointee.pointer}, and the rest would be lost: remove it")
    return pointee


@cython.final
cdef class Text(Kind):
    """A ``const char *``."""

    cdef bint decoded
    cdef object when_null
    cdef bint optional  # None is NULL
    cdef bint accepts_address

    def __init__(self, *, bint decoded=False, when_null=None, bint optional=False, bint accepts_address=False):
        self.decoded = decoded
        self.when_null = when_null
        self.optional = optional
        self.accepts_address = accepts_address

    cdef Pointee store(self, char* where, value):
        if (self.optional and value is None) or (self.accepts_address and PyLong_CheckExact(value)):
            (<char**>where)[0] = NULL if value is None else foreign_address(value)
            return None
        cdef Pointee pointee = hold_text(value)
        (<char**>where)[0] = pointee.pointer
        return pointee

    cdef object load(self, const char* where):
        cdef const char* text = (<char**>where)[0]
        if text == NULL:
            return self.when_null
        if self.decoded:
            return text.decode("utf-8", "replace")
        return <bytes>text

    cdef str describe(self):
        return "str or bytes"


cdef Address ADDRESS = Address()
cdef Address DESTINATION = Address(written=True)
