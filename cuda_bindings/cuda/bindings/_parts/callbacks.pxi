# Python callables as C callbacks. The library gets a trampoline, and a token in place of the user data.

cdef extern from *:
    """
    static _Thread_local uintptr_t tenon_calling_token;
    """
    # For a callback that has no user data, and is only called during the call that it was passed to.
    uintptr_t calling_token "tenon_calling_token"

cdef enum:
    MAX_CALLBACK_ARGUMENTS = 6

cdef dict callbacks = {}  # by token
cdef dict foreign_callbacks = {}  # ctypes functions, by address
cdef uintptr_t last_token = <uintptr_t>1 << 59  # above any address, so that no user data is mistaken for one


@cython.final
cdef class Signature:
    """A callback's C type. Its arguments and result are all integers or pointers, which travel in registers."""

    cdef list kinds
    cdef int user_data  # its position, or -1
    cdef Kind result
    cdef Kind pointer_kind

    def __init__(self, tuple kinds, int user_data, result=None, pointer_kind=None):
        if len(kinds) > MAX_CALLBACK_ARGUMENTS or user_data > 2:
            raise NotImplementedError("no trampoline has this signature")
        self.kinds = [kind_of(kind) for kind in kinds]
        self.user_data = user_data
        self.result = None if result is None else kind_of(result)
        self.pointer_kind = PlainHandle("callback") if pointer_kind is None else kind_of(pointer_kind)

    cdef void* trampoline(self) noexcept:
        if self.user_data < 0:
            return <void*>trampoline_without_data
        if self.user_data == 0:
            return <void*>trampoline_0
        return <void*>trampoline_1 if self.user_data == 1 else <void*>trampoline_2

    cdef Pointee store(self, char* where, value, user_data):
        """Write a function pointer. Return a Callback if the value is a Python callable."""
        global last_token
        cdef Callback callback
        cdef Pointee pointee
        if not callable(value):
            return self.pointer_kind.store(where, value)
        if PyObject_CheckBuffer(value):  # a ctypes function, whose code is freed with it
            pointee = hold_buffer(value)
            (<void**>where)[0] = (<void**>pointee.pointer)[0]
            foreign_callbacks[(<uintptr_t*>where)[0]] = value
            return None
        callback = Callback.__new__(Callback)
        with cython.critical_section(callbacks):
            last_token += 1
            callback.token = last_token
        callback.signature = self
        callback.function, callback.user_data = value, user_data
        (<void**>where)[0] = self.trampoline()
        return callback


@cython.final
@cython.no_gc
cdef class Callback(Pointee):
    cdef uintptr_t token
    cdef Signature signature
    cdef object function, user_data
    cdef bint once
    cdef object error  # raised during a call that waits for the callback

    cdef int register(self) except -1:
        callbacks[self.token] = self
        return 0

    cdef uintptr_t run(self, uintptr_t* words) except? 1:
        cdef uintptr_t answer = 0
        cdef Kind kind
        cdef int i
        arguments = []
        for i, kind in enumerate(self.signature.kinds):
            if i == self.signature.user_data:
                arguments.append(self.user_data)
            elif isinstance(kind, StructKind):
                arguments.append(kind.load(<char*>words[i]) if words[i] else None)
            else:
                arguments.append(kind.load(<char*>&words[i]))
        returned = self.function(*arguments)
        if self.signature.result is not None and returned is not None:
            self.signature.result.store(<char*>&answer, returned)
        return answer


@cython.final
cdef class Registration:
    """Keeps a callback callable for as long as this lives."""

    cdef object token
    cdef dict registry  # the module's global may be gone at shutdown

    def __dealloc__(self):
        if self.registry is not None:
            self.registry.pop(self.token, None)


cdef uintptr_t dispatch(uintptr_t token, uintptr_t* words) noexcept nogil:
    # The library's threads outlive Python, and must not ask for the GIL once it is shutting down.
    if not python_is_running():
        return 0
    with gil:
        return run_callback(token, words)


cdef uintptr_t run_callback(uintptr_t token, uintptr_t* words) noexcept:
    cdef Callback callback = callbacks.get(token)
    if callback is None:
        return 0
    if callback.once:
        callbacks.pop(token, None)
    try:
        return callback.run(words)
    except BaseException as error:
        if callback.signature.user_data < 0:
            callback.error = error
        else:
            PyErr_SetObject(type(error), error)
            PyErr_WriteUnraisable(callback.function)
    return 1  # to the callbacks that return a status, anything but 0 means stop


ctypedef uintptr_t Word


cdef Word trampoline_0(Word a, Word b, Word c, Word d, Word e, Word f) noexcept nogil:
    return dispatch(a, [a, b, c, d, e, f])


cdef Word trampoline_1(Word a, Word b, Word c, Word d, Word e, Word f) noexcept nogil:
    return dispatch(b, [a, b, c, d, e, f])


cdef Word trampoline_2(Word a, Word b, Word c, Word d, Word e, Word f) noexcept nogil:
    return dispatch(c, [a, b, c, d, e, f])


cdef Word trampoline_without_data(Word a, Word b, Word c, Word d, Word e, Word f) noexcept nogil:
    return dispatch(calling_token, [a, b, c, d, e, f])


@cython.final
cdef class UserData(Parameter):
    """The pointer that is handed back to a callback. Its CallbackIn fills it."""

    def __init__(self, str name):
        self.name = name
        self.takes = True


@cython.final
cdef class CallbackIn(Retained):
    """A function pointer. `lifetime` is "call", "once", "kept" (see `kept_by`) or "forever".

    A "once" callback that is captured into a graph runs at every launch. `is_capturing` tells, given the stream.
    """

    cdef Signature signature
    cdef object user_data  # None, or a name and then its parameter
    cdef str lifetime
    cdef object is_capturing

    def __init__(
        self, str name, Signature signature, str user_data, str lifetime, *, str kept_by=None, is_capturing=None
    ):
        self.name = name
        self.signature = signature
        self.user_data = user_data
        self.lifetime = lifetime
        self.kept_by = kept_by
        self.is_capturing = is_capturing
        self.takes = self.prepares = self.finishes = True

    cdef int link(self, Function function) except -1:
        self.user_data = None if self.user_data is None else function.find(self.user_data)
        return Retained.link(self, function)

    cdef int prepare(self, Call* call) except -1:
        global calling_token
        cdef Parameter data = self.user_data
        given = None if data is None else data.argument(call)
        cdef Callback callback = self.signature.store(<char*>&call.slots[self.index], self.argument(call), given)
        if callback is None:
            if data is not None:
                hold(call, data.index, ADDRESS.store(<char*>&call.slots[data.index], given))
            return 0
        if data is None:
            call.outputs[self.index].integer = calling_token
            calling_token = callback.token
        else:
            call.slots[data.index].integer = callback.token
        callback.once = self.lifetime == "once" and not self.is_captured(call)
        cdef Registration registration = Registration.__new__(Registration)
        registration.token, registration.registry = callback.token, callbacks
        hold(call, self.index, registration)
        return callback.register()

    cdef bint is_captured(self, Call* call) except -1:
        if self.is_capturing is None:
            return False
        answer = self.is_capturing(<object>call.arguments[0])
        return answer[1] if isinstance(answer, tuple) else answer  # the lower-case modules give no status

    cdef int finish(self, Call* call) except -1:
        global calling_token
        cdef Registration registration = pointee_of(call, self.index)
        if registration is None:
            return 0
        if self.lifetime == "call":
            calling_token = call.outputs[self.index].integer
            error = (<Callback>callbacks[registration.token]).error
            if error is not None:
                raise error
        elif self.lifetime != "kept" and call.status == 0:
            registration.registry = None
        return Retained.finish(self, call)


cdef Callback callback_in_struct(const char* function, const char* data):
    """Return the Python callback that a pair of fields stands for. They may have come back from the library."""
    cdef Callback callback = callbacks.get((<uintptr_t*>data)[0])
    return callback if callback is not None and callback.signature.trampoline() == (<void**>function)[0] else None


cdef int store_in_struct(Signature signature, char* function, char* data, value, user_data) except -1:
    # A new token every time, since the library may have the old one in a node. Nothing says when its last use is.
    cdef Callback callback = signature.store(function, value, user_data)
    if callback is not None:
        (<uintptr_t*>data)[0] = callback.token
        callback.register()
    return callback is not None


@cython.final
cdef class CallbackField(Kind):
    """A function pointer in a struct. A Python callable is kept for good, because graphs copy the struct."""

    cdef Signature signature
    cdef Py_ssize_t data_distance

    def __init__(self, Signature signature, Py_ssize_t data_distance):
        self.signature = signature
        self.data_distance = data_distance

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        cdef char* data = where + self.data_distance
        cdef Callback before = callback_in_struct(where, data)
        user_data = ADDRESS.load(data) if before is None else before.user_data
        if not store_in_struct(self.signature, where, data, value, user_data) and before is not None:
            (<uintptr_t*>data)[0] = user_data if PyLong_CheckExact(user_data) else 0
        return 0

    cdef object read(self, Storage owner, char* where):
        cdef Callback callback = callback_in_struct(where, where + self.data_distance)
        return self.signature.pointer_kind.view(owner, where) if callback is None else callback.function


@cython.final
cdef class UserDataField(Address):
    """The user data beside a CallbackField. While that holds a Python callable, this can be any object."""

    cdef Py_ssize_t callback_distance

    def __init__(self, Py_ssize_t callback_distance):
        Address.__init__(self)
        self.callback_distance = callback_distance
        self.quick.highest = -1

    cdef int assign(self, Storage owner, char* where, value, field) except -1:
        cdef char* function = where + self.callback_distance
        cdef Callback before = callback_in_struct(function, where)
        if before is None:
            return Address.assign(self, owner, where, value, field)
        return store_in_struct(before.signature, function, where, before.function, value)

    cdef object read(self, Storage owner, char* where):
        cdef Callback callback = callback_in_struct(where + self.callback_distance, where)
        return self.load(where) if callback is None else callback.user_data
