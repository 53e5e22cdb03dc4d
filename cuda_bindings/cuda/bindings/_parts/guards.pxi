# A check for tests: every output gets memory of its own between guard bytes, which the library must leave alone.

cdef enum:
    GUARD_BYTES = 128  # also the largest alignment

cdef bytes GUARD = b"\xa5" * GUARD_BYTES
cdef bint guards_outputs = False


def guard_outputs():
    """Guard the outputs of every function that is first used from here on. It makes calls slow."""
    global guards_outputs
    guards_outputs = True


cdef Py_ssize_t room_of(Parameter output, Call* call) except -1:
    """Return how many bytes a call set aside for an output."""
    held = pointee_of(call, output.index)
    if isinstance(output, (SelectedOutList, BorrowedList)):
        return sizeof(void*) * (1 if held is None else (<Storage>held).length)
    if isinstance(output, SelectedOut):
        sizes = ((<Storage>held).length, (<Storage>held).source.size) if isinstance(held, Storage) else (held.size,)
        return max(*sizes, <Py_ssize_t>SMALLEST_VALUE_BYTES)
    if isinstance(output, OutArray) and (<OutArray>output).form == STRUCT_FORM:
        return (<Storage>held).length
    if isinstance(held, Storage):
        return (<Storage>held).length * output.kind.size
    return len(held) if isinstance(held, bytes) else output.kind.size


cdef char** pointer_to(Parameter output, Call* call) except NULL:
    """Return where the library finds an output's address: in an argument, or in a field of a request."""
    if isinstance(output, OutArray) and (<OutArray>output).inside is not None:
        return <char**>(<OutArray>output).inside.place(call)
    return <char**>&call.slots[output.index]


@cython.final
cdef class OutputGuard(Parameter):
    """Comes after a function's real parameters, so that it prepares last. It finishes first."""

    cdef list outputs
    cdef str function_name

    def __cinit__(self):
        self.name, self.prepares = "guard", True

    cdef int link(self, Function function) except -1:
        self.function_name = function.name
        self.outputs = [
            parameter for parameter in function.parameters
            if isinstance(parameter, (Out, OutStruct, OutList, OutArray, OutBytes, BorrowedList, SelectedOut, Request))
        ]
        append(&function.finishing, self)
        for parameter in function.parameters:
            if isinstance(parameter, ItemCount):
                (<ItemCount>parameter).guard = self
            elif isinstance(parameter, OutBytes):
                read_by_another(parameter)  # on the stack, nothing would say how much room it has
        return 0

    cdef int prepare(self, Call* call) except -1:
        cdef Parameter output
        cdef Storage guarded
        cdef char* original
        moved = []
        for output in self.outputs:
            original = pointer_to(output, call)[0]
            if original != NULL:
                size = room_of(output, call)
                guarded = new_storage(size + 2 * GUARD_BYTES, 1, GUARD_BYTES)
                content = GUARD + original[:size] + GUARD
                memcpy(guarded.pointer, PyBytes_AS_STRING(content), guarded.length)
                pointer_to(output, call)[0] = guarded.pointer + GUARD_BYTES
                moved.append((output, <uintptr_t>original, guarded))
        hold(call, self.index, moved)
        return 0

    cdef int finish(self, Call* call) except -1:
        cdef Parameter output
        cdef Storage guarded
        cdef uintptr_t original
        for output, original, guarded in reversed(pointee_of(call, self.index)):  # a request's lists, then itself
            content = guarded.pointer[:guarded.length]
            if not (content.startswith(GUARD) and content.endswith(GUARD)):
                raise RuntimeError(f"{self.function_name}() wrote outside its output {output.name!r}")
            memcpy(<char*>original, guarded.pointer + GUARD_BYTES, guarded.length - 2 * GUARD_BYTES)
            pointer_to(output, call)[0] = <char*>original
        return 0
