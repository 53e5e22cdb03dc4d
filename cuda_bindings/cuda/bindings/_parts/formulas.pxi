# How many bytes or items a call needs, as a formula over the other arguments or fields.

def span(pitch, width, rows):
    """Return the bytes from the start of a pitched rectangle to its end."""
    return max(pitch, width) * (rows - 1) + width if width > 0 and rows > 0 else 0


cdef dict FORMULA_NAMES = {"__builtins__": {}, "span": span, "max": max}


@cython.final
cdef class Formula:
    cdef str text
    cdef list names  # those of the available names that it uses
    cdef object function

    def __init__(self, str text, available):
        words = "".join([letter if letter.isalnum() or letter == "_" else " " for letter in text]).split()
        self.text = text
        self.names = [name for name in available if name in words]

    cdef object evaluate(self, tuple values):
        """`values` has one item for each of `names`."""
        if self.function is None:
            made = eval(f"lambda {', '.join(self.names)}: {self.text}", FORMULA_NAMES)
            with cython.critical_section(self):
                if self.function is None:
                    self.function = made
        return self.function(*values)

    cdef object shortfall(self, needed, Py_ssize_t length, bint in_bytes):
        what, unit = ("buffer", "bytes") if in_bytes else ("list", "items")
        source = "" if self.text.isdigit() else f" ({self.text})"
        return LengthError(f"{needed} {unit} are needed{source}, but the {what} has {length}")
