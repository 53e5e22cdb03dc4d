from libc.errno cimport errno


cdef union Slot:
    # One C argument. A struct passed by value is held as a pointer to it.
    void* pointer
    long long integer
    float single
    double real

# Calls one C function with the arguments in the slots, and returns its status.
ctypedef int (*Thunk)(Slot*) except? -1 nogil

# A status that is a struct travels as one int: its code, and above that a detail.
cdef enum:
    STATUS_BITS = 16
    NO_DETAIL = 0x7FFF
    FROM_ERRNO = 0x7FFE


cdef inline int joined_status(int code, int detail) noexcept nogil:
    return 0 if code == 0 else code & 0xFFFF | (detail & NO_DETAIL) << STATUS_BITS


cdef inline int status_of_amount(long long amount) noexcept nogil:
    """A negative amount is a negated status, or -1 with the reason in errno."""
    if amount == -1:
        return errno | FROM_ERRNO << STATUS_BITS
    return 0 if amount >= 0 else joined_status(<int>-amount, NO_DETAIL)


cdef struct Declaration:
    const char* name
    const char* text
    const char* doc
    Thunk thunk


cdef class Module:
    cdef dict namespace
    cdef dict members
    cdef dict scope
    cdef str module_name
    cdef Declaration* declarations
    cdef int count

    cdef int attach(self, Declaration* declarations) except -1
    cdef void declare(self, const char* name, const char* text, const char* doc, Thunk thunk) noexcept
    cdef object member(self, str name)
