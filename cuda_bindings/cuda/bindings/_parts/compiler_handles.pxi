# The compilers' handles are pointers that nothing checks, so one that is used after its destruction would crash.

cdef enum:
    REMEMBERED_OUTDATED = 1024

# A new handle often gets the value of a destroyed one. Only the identity of the two ints then tells them apart.
cdef dict latest_ints = {}  # by value
cdef dict outdated_ints = {}  # by id, oldest first


@cython.final
cdef class TrackedHandle(HandleKind):
    """A handle that is refused once it has been destroyed. It is a plain int unless it is given a class.

    Values that were never seen are let through, since other code in the process can make handles too.
    """

    cdef set created
    cdef dict destroyed

    def __init__(self, str family):
        from cuda.bindings._loader import created_handles, destroyed_handles

        Integer.__init__(self, sizeof(void*), False)
        self.family = intern(family)
        self.created, self.destroyed = created_handles, destroyed_handles
        self.quick.highest = -1

    cdef Pointee store(self, char* where, value):
        cdef uintptr_t number
        HandleKind.store(self, <char*>&number, value)
        if number in self.destroyed or <uintptr_t><PyObject*>value in outdated_ints:
            raise self.already_destroyed(number)
        self.put(where, number)
        return None

    cdef object already_destroyed(self, number):
        return ValueError(f"the handle {number:#x} has been destroyed. Create another, and destroy each only once.")

    cdef object behind_pointer(self, value):
        return value if PyLong_Check(value) and value in self.created else HandleKind.behind_pointer(self, value)

    cdef int retire(self, number) except -1:
        claim = object()  # of two threads that destroy one handle, only one may go on
        if number and self.destroyed.setdefault(number, claim) is not claim:
            raise self.already_destroyed(number)
        return 0

    cdef int reinstate(self, number) except -1:
        self.destroyed.pop(number, None)
        return 0

    cdef object load(self, const char* where):
        if self.cls is not None:
            return HandleKind.load(self, where)
        made = self.number(where)
        with cython.critical_section(outdated_ints):
            earlier = latest_ints.pop(made, made)
            latest_ints[made] = made
            if earlier is not made:
                outdated_ints[<uintptr_t><PyObject*>earlier] = earlier
            if len(outdated_ints) > REMEMBERED_OUTDATED:
                del outdated_ints[next(iter(outdated_ints))]
        return made

    cdef object view(self, Storage owner, char* where):
        return None if self.cls is None else HandleKind.view(self, owner, where)

    cdef str describe(self):
        return "a handle" if self.cls is None else self.cls.__name__
