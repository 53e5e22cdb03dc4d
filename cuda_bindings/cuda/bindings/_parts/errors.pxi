# Errors in converting a value. Each is also every type that NVIDIA's package raises for the same mistake.

class LengthError(ValueError, RuntimeError):
    """A buffer or list is shorter than the call needs."""


class ItemCountError(LengthError, IndexError, TypeError):
    """The items do not fit an array of fixed length, or another list."""


class MissingBufferError(LengthError, TypeError):
    """None was given for a destination."""


class RangeError(OverflowError, TypeError, ValueError):
    """A number is no address, or no byte."""


class ReadOnlyError(ValueError, BufferError):
    """A destination cannot be written."""


class WrongTypeError(TypeError, ValueError):
    """A value is no address, buffer, list or number."""


cdef tuple CONVERSION_ERRORS = (
    TypeError, ValueError, OverflowError, BufferError, MemoryError,
    LengthError, ItemCountError, MissingBufferError, RangeError, ReadOnlyError, WrongTypeError,
)


cdef int name_the_place(error, str place) except -1:
    """Say in a conversion error which argument or field it is about."""
    if type(error) in CONVERSION_ERRORS:
        error.args = (f"{place}: {error}",)
    return 0
