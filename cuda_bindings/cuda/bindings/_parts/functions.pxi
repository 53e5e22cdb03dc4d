# One routine makes every call: bind the arguments, convert them, call without the GIL, build the result.

cdef enum:
    MAX_PARAMETERS = 32
    SCRATCH_WORDS = 128
    STACK_BYTES = 4096


cdef struct Call:
    Slot slots[MAX_PARAMETERS]  # the C arguments
    Slot outputs[MAX_PARAMETERS]  # what the pointers to single outputs point at
    PyObject* pointees[MAX_PARAMETERS]  # owned, where the bit in `holding` is set
    uint32_t holding
    PyObject** arguments
    PyObject* blamed  # the parameter that an error would be about, or NULL
    int status
    Py_buffer view  # the first buffer argument, which so needs no object to hold it
    int viewed  # its index, or -1
    Slot scratch[SCRATCH_WORDS]  # for a kernel's arguments
    char stack[STACK_BYTES]  # for short lists and outputs, which so need no object to hold them
    Py_ssize_t stack_used


cdef inline char* claim_stack(Call* call, Py_ssize_t size, Py_ssize_t alignment) noexcept:
    """Return memory that lasts for the call, or NULL if too little is left."""
    cdef char* start = aligned(call.stack + call.stack_used, alignment)
    if start - call.stack + size > STACK_BYTES:
        return NULL
    call.stack_used = start - call.stack + size
    return start


cdef inline void hold(Call* call, int index, pointee) noexcept:
    if pointee is not None:
        Py_INCREF(pointee)
        if call.holding >> index & 1:
            Py_XDECREF(call.pointees[index])
        call.pointees[index] = <PyObject*>pointee
        call.holding |= 1u << index


cdef inline object pointee_of(Call* call, int index):
    return <object>call.pointees[index] if call.holding >> index & 1 else None


cdef inline void release(Call* call) noexcept:
    cdef int index = 0
    while call.holding:
        if call.holding & 1:
            Py_XDECREF(call.pointees[index])
        call.holding >>= 1
        index += 1


cdef object REQUIRED = object()


cdef class Parameter:
    """One C parameter. Its subclass says how it is filled, and what it adds to the result."""

    cdef readonly str name
    cdef Kind kind
    cdef object default
    cdef int index  # among the C parameters
    cdef int position  # among the Python arguments
    cdef bint takes, gives, prepares, finishes, gives_on_failure
    cdef bint by_pointer  # its value is in Call.outputs
    cdef bint needs_storage  # something looks at the object that holds it, so the stack will not do

    def __cinit__(self):
        self.default = REQUIRED
        make_immortal(self)

    cdef int link(self, Function function) except -1:
        """Find the other parameters that this one names."""
        return 0

    cdef int convert(self, Call* call, value) except -1:
        """Fill the slot from the Python argument, or from nothing if this parameter takes none."""
        return 0

    cdef int prepare(self, Call* call) except -1:
        """Do what depends on the other arguments. Setting the call's status cancels it."""
        return 0

    cdef int finish(self, Call* call) except -1:
        """Act on the call's outcome."""
        return 0

    cdef object result(self, Call* call):
        return None

    cdef bint result_can_own(self) except -1:
        """Say whether the result can come to keep a user's object alive."""
        return True

    @cython.final
    cdef inline char* value_at(self, Call* call) noexcept:
        """Return where the parameter's C value is."""
        return <char*>(&call.outputs[self.index] if self.by_pointer else &call.slots[self.index])

    @cython.final
    cdef inline object number(self, Call* call):
        return (<Integer>self.kind).number(self.value_at(call))

    @cython.final
    cdef inline object argument(self, Call* call):
        return <object>call.arguments[self.position]


cdef Parameter read_by_another(Parameter parameter):
    parameter.needs_storage = True
    return parameter


cdef enum Shortcut:
    NO_SHORTCUT
    KERNEL_ARGUMENTS
    TEXT
    IN_OUT
    SOURCE_BUFFER
    DESTINATION_BUFFER


cdef struct Step:
    # What the call's inner loop needs of a parameter, in one place.
    Quick quick
    int position  # among the Python arguments, or one of the negative values below
    PyObject* struct_class  # for a pointer to the caller's struct
    Shortcut shortcut


cdef enum:
    PLAIN_OUTPUT = -1
    NOT_GIVEN = -2
    PREPARED_OUTPUT = -3


cdef struct Parameters:
    int count
    PyObject* items[MAX_PARAMETERS]  # borrowed from Function.parameters


cdef inline void append(Parameters* listed, parameter) noexcept:
    listed.items[listed.count] = <PyObject*>parameter
    listed.count += 1


cdef Step step_for(Parameter parameter) except *:
    cdef Step step = Step(Quick(0, -1, False, NULL, 0), parameter.position, NULL, NO_SHORTCUT)
    if type(parameter) in (In, Sized, Returned):
        step.quick = parameter.kind.quick
        if type(parameter.kind) is Integer and parameter.kind.size < 4:  # a slot has room, unlike a field
            step.quick.lowest, step.quick.highest = (<Integer>parameter.kind).lowest, (<Integer>parameter.kind).highest
        elif isinstance(parameter.kind, KernelArguments):
            step.shortcut = KERNEL_ARGUMENTS
        elif isinstance(parameter.kind, (Text, TextOrAddress)):
            step.shortcut = TEXT
            if isinstance(parameter.kind, TextOrAddress):
                step.quick = Quick(LOWEST_ADDRESS, INT64_MAX, False, NULL, sizeof(void*))
        elif type(parameter.kind) is Address:
            step.shortcut = DESTINATION_BUFFER if (<Address>parameter.kind).written else SOURCE_BUFFER
    elif type(parameter) in (InPlace, ByValue) and isinstance(parameter.kind, StructKind):
        step.struct_class = <PyObject*>(<StructKind>parameter.kind).cls
    elif type(parameter) is StructIn and not ((<StructIn>parameter).version or (<StructIn>parameter).written):
        step.quick = Quick(LOWEST_ADDRESS, INT64_MAX, False, NULL, sizeof(void*))
        step.struct_class = <PyObject*>(<StructKind>parameter.kind).cls
    elif type(parameter) is InOut:
        step.quick, step.shortcut = parameter.kind.quick, IN_OUT
    elif not parameter.takes:
        step.position = PLAIN_OUTPUT if type(parameter) is Out else PREPARED_OUTPUT if parameter.prepares else NOT_GIVEN
    return step


cdef inline bint fill_quickly(const Step* step, PyObject* value, Call* call, int index) noexcept:
    """Fill a slot from a usual value. Return False for any other, which the parameter then converts or refuses."""
    cdef Slot* slot = &call.slots[index]
    if step.shortcut == IN_OUT:
        if not convert_quickly(&step.quick, value, &call.outputs[index].integer):
            return False
        slot.pointer = <char*>&call.outputs[index] if PyLong_Check(<object>value) else (<Handle>value).where
        return True
    if convert_quickly(&step.quick, value, &slot.integer):
        return True
    if class_of(<object>value) == step.struct_class:
        slot.pointer = (<Struct>value).where
        return (<Struct>value).is_plain()
    if step.shortcut == KERNEL_ARGUMENTS:
        slot.pointer = call.scratch
        return pack_quickly(value, call.scratch)
    if step.shortcut == TEXT:
        slot.pointer = plain_text(value)
        return slot.pointer != NULL
    return step.shortcut != NO_SHORTCUT and view_quickly(value, step.shortcut == DESTINATION_BUFFER, call, index)


cdef bint view_quickly(PyObject* value, bint written, Call* call, int index) noexcept:
    if call.viewed >= 0 or not has_length(<object>value):
        return False
    if try_get_buffer(<object>value, &call.view, PyBUF_ANY_CONTIGUOUS | (PyBUF_FORMAT if written else 0)) < 0:
        PyErr_Clear()
        return False
    if written and (call.view.readonly or call.view.format == NULL or may_hold_objects(call.view.format)):
        PyBuffer_Release(&call.view)
        return False
    call.viewed = index
    call.slots[index].pointer = call.view.buf
    return True


cdef inline bint is_same_number(PyObject* old, Kind kind, const char* output) noexcept:
    cdef long long number
    if kind.quick.highest <= 0 or not PyLong_Check(<object>old) or not small_int(old, &number) or number < 0:
        return False
    return number == ((<int64_t*>output)[0] if kind.quick.size == 8 else (<int32_t*>output)[0])


@cython.final
cdef class Function:
    """A bound C function. Python sees a built-in function, which the interpreter calls fastest, with this as self."""

    cdef PyMethodDef definition
    cdef Thunk thunk
    cdef str name, module_name
    cdef tuple parameters
    cdef Step steps[MAX_PARAMETERS]
    cdef tuple last_results
    cdef bint reuses_results
    cdef Parameters every, taking, preparing, finishing, giving
    cdef EnumKind status  # None if the result has no status
    cdef tuple only_success
    cdef object error_for  # None if the status is returned, or else makes the exception for it

    cdef int set_up(self, tuple parameters) except -1:
        cdef Parameter parameter
        if len(parameters) > MAX_PARAMETERS:
            raise NotImplementedError(f"{self.name} has more than {MAX_PARAMETERS} parameters")
        self.parameters = parameters
        for parameter in parameters:
            parameter.index, parameter.position = self.every.count, self.taking.count
            append(&self.every, parameter)
            if parameter.takes:
                append(&self.taking, parameter)
        for parameter in parameters:
            parameter.link(self)
        for parameter in parameters:
            if parameter.prepares:
                append(&self.preparing, parameter)
            if parameter.finishes:
                append(&self.finishing, parameter)
            if parameter.gives:
                append(&self.giving, parameter)
            self.steps[parameter.index] = step_for(parameter)
        # Only outputs that own nothing, since the last ones stay alive here.
        owning = [p for p in parameters if (<Parameter>p).gives and (<Parameter>p).result_can_own()]
        self.reuses_results = HAS_GIL and not owning
        if self.status is not None:
            self.only_success = (member_for(self.status.cls, 0),)
            make_immortal(self.only_success)
        make_immortal(self)
        return 0

    cdef Parameter find(self, str name):
        for parameter in self.parameters:
            if (<Parameter>parameter).name == name:
                return parameter
        raise KeyError(f"{self.name} has no parameter {name}")

    cdef int bind(self, PyObject** bound, PyObject** arguments, Py_ssize_t count, PyObject* keywords) except -1:
        """Put positional, keyword and default arguments in order."""
        cdef Parameter parameter
        cdef tuple names = <tuple>keywords if keywords != NULL else ()
        cdef Py_ssize_t i, k
        if count > self.taking.count:
            raise TypeError(f"{self.signature()} takes {self.taking.count} arguments, but {count} were given")
        for i in range(self.taking.count):
            bound[i] = arguments[i] if i < count else NULL
        for k in range(len(names)):
            for i in range(self.taking.count):
                if (<Parameter>self.taking.items[i]).name == names[k]:
                    break
            else:
                raise TypeError(f"{self.signature()} got an unexpected keyword argument {names[k]!r}")
            if bound[i] != NULL:
                raise TypeError(f"{self.signature()} got multiple values for argument {names[k]!r}")
            bound[i] = arguments[count + k]
        for i in range(count, self.taking.count):
            parameter = <Parameter>self.taking.items[i]
            if bound[i] == NULL:
                if parameter.default is REQUIRED:
                    raise TypeError(f"{self.signature()} is missing the argument {parameter.name!r}")
                bound[i] = <PyObject*>parameter.default
        return 0

    cdef str signature(self):
        names = [(<Parameter>self.taking.items[i]).name for i in range(self.taking.count)]
        return f"{self.name}({', '.join(names)})"

    cdef inline int convert(self, Call* call, int index, value) except -1:
        call.slots[index].integer = 0
        call.blamed = self.every.items[index]
        return (<Parameter>call.blamed).convert(call, value)

    cdef int blame(self, Parameter parameter) except -1:
        return name_the_place(exc_info()[1], f"{self.name}() argument {parameter.name!r}")

    cdef inline object run(self, Call* call):
        cdef const Step* step
        cdef PyObject* value
        cdef int i
        for i in range(self.every.count):
            step = &self.steps[i]
            if step.position >= 0:
                value = call.arguments[step.position]
                if not fill_quickly(step, value, call, i):
                    self.convert(call, i, <object>value)
            elif step.position == PLAIN_OUTPUT:
                call.outputs[i].integer = 0
                call.slots[i].pointer = &call.outputs[i]
            elif step.position == NOT_GIVEN:
                self.convert(call, i, None)
        for i in range(self.preparing.count):
            call.blamed = self.preparing.items[i]
            (<Parameter>call.blamed).prepare(call)
        call.blamed = NULL
        if call.status == 0:
            with nogil:
                call.status = self.thunk(call.slots)
        for i in range(self.finishing.count):
            (<Parameter>self.finishing.items[i]).finish(call)
        if self.only_success is None:
            return self.values_or_error(call)
        if call.status == 0 and self.giving.count == 0:
            return self.only_success
        if call.status == 0 and self.last_results is not None and Py_REFCNT(<PyObject*>self.last_results) == 1:
            return self.refilled_results(call)
        return self.status_and_outputs(call)

    cdef inline object values_or_error(self, Call* call):
        cdef int i
        if call.status != 0:
            raise self.error_for(call.status)
        if self.giving.count <= 1:
            return (<Parameter>self.giving.items[0]).result(call) if self.giving.count else None
        results = PyTuple_New(self.giving.count)
        for i in range(self.giving.count):
            item = (<Parameter>self.giving.items[i]).result(call)
            Py_INCREF(item)
            PyTuple_SET_ITEM(results, i, item)
        return results

    cdef object status_and_outputs(self, Call* call):
        cdef PyObject* parameter
        cdef int i
        item = self.only_success[0] if call.status == 0 else self.status.load(<char*>&call.status)
        results = PyTuple_New(1 + self.giving.count)
        Py_INCREF(item)
        PyTuple_SET_ITEM(results, 0, item)
        for i in range(self.giving.count):
            parameter = self.giving.items[i]
            if call.status == 0 or (<Parameter>parameter).gives_on_failure:
                item = (<Parameter>parameter).result(call)
            else:
                item = None
            Py_INCREF(item)
            PyTuple_SET_ITEM(results, i + 1, item)
        if call.status == 0 and self.reuses_results:
            self.last_results = results
        return results

    cdef inline object refilled_results(self, Call* call):
        """Reuse the last result, as zip() does. Nobody else has the tuple, so nobody can see it change."""
        cdef tuple results = self.last_results
        cdef PyObject* parameter
        cdef PyObject* kind
        cdef PyObject* old
        cdef char* output
        cdef int i
        for i in range(self.giving.count):
            parameter = self.giving.items[i]
            kind = <PyObject*>(<Parameter>parameter).kind
            output = <char*>call.slots[(<Parameter>parameter).index].pointer
            old = PyTuple_GET_ITEM(results, i + 1)
            if output != NULL and Py_REFCNT(old) == 1 and class_of(<object>old) == (<Kind>kind).quick.handle_class:
                (<Handle>old).where = <char*>&(<Handle>old).value
                (<Integer>kind).put((<Handle>old).where, (<Integer>kind).get(output))
            elif output == NULL or not is_same_number(old, <Kind>kind, output):
                item = (<Parameter>parameter).result(call)
                Py_INCREF(item)
                PyTuple_SET_ITEM(results, i + 1, item)
                Py_XDECREF(old)
        return results

    def __reduce__(self):
        # A built-in function pickles as an attribute of its self, so stand in for the module.
        from importlib import import_module
        return import_module, (self.module_name,)


cdef object call_function(self, PyObject** arguments, Py_ssize_t count, PyObject* keywords):
    cdef PyObject* bound[MAX_PARAMETERS]
    cdef Call call
    call.holding = call.status = call.stack_used = 0
    call.blamed = NULL
    call.viewed = -1
    call.arguments = arguments
    if keywords != NULL or count != (<Function>self).taking.count:
        (<Function>self).bind(bound, arguments, count, keywords)
        call.arguments = bound
    try:
        return (<Function>self).run(&call)
    finally:
        if call.holding:
            release(&call)
        if call.viewed >= 0:
            PyBuffer_Release(&call.view)
        if call.blamed != NULL:  # not in an except clause, since entering one slows the calls that succeed
            (<Function>self).blame(<Parameter>call.blamed)
