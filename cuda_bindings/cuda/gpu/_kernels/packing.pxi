# Passing arguments. The usual ones are converted here; for any other, and for every error, it calls ArgumentChecks.

from cuda.gpu._memory.core cimport ArrayPointer, uploaded_table

cpdef enum Conversion:
    IN_PYTHON
    POINTER
    INTEGER
    FLOAT
    DOUBLE

cdef enum:
    STACK_WORDS = 256

cdef object numpy_integer = np.integer
cdef object numpy_float32 = np.float32

cdef struct Slot:
    Conversion conversion
    Py_ssize_t first_word
    int64_t low, high
    uint64_t misalignment
    bint is_const


cdef class FunctionBase:
    """A kernel in one context. Its subclasses add the checks of unusual arguments, and the error messages."""

    cdef readonly uintptr_t handle
    cdef readonly ContextState context
    cdef readonly Resource module
    cdef readonly tuple parameters
    # The dynamic shared memory that can be used without asking the driver first.
    cdef public unsigned int shared_limit
    cdef Slot* slots
    cdef Py_ssize_t count, words
    # For each parameter, the dtype that last passed its check.
    cdef list accepted

    def __init__(self, uintptr_t handle, Resource module not None, tuple parameters not None, list plans not None):
        """Each plan is (conversion, lowest value, highest value, alignment, whether read-only arrays are allowed)."""
        cdef Slot* slot
        self.handle, self.module, self.context, self.parameters = handle, module, module.context, parameters
        self.count = len(parameters)
        self.accepted = [None] * self.count
        self.slots = <Slot*>PyMem_Calloc(self.count + 1, sizeof(Slot))
        if self.slots == NULL:
            raise MemoryError
        for index, (parameter, plan) in enumerate(zip(parameters, plans, strict=True)):
            conversion, low, high, alignment, is_const = plan
            slot = &self.slots[<Py_ssize_t>index]
            slot.conversion, slot.first_word = conversion, self.words
            slot.low, slot.high = max(low, <object>INT64_MIN), min(high, <object>INT64_MAX)
            slot.misalignment, slot.is_const = alignment - 1, is_const
            self.words += max(1, (parameter.size + 7) // 8)

    def __dealloc__(self):
        PyMem_Free(self.slots)


cdef inline bint store_integer(const Slot* slot, value, uint64_t* word) except -1:
    cdef int overflow = 0
    if type(value) is not int:
        if not PyObject_TypeCheck(value, <PyTypeObject*>numpy_integer) or not hasattr(value, "__index__"):
            return False
        value = PyNumber_Index(value)
    cdef int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow)
    # Every CUDA host is little-endian, so a narrower parameter reads the right bytes.
    word[0] = <uint64_t>number
    return not overflow and slot.low <= number <= slot.high


cdef inline bint store_real(const Slot* slot, value, uint64_t* word) except -1:
    cdef double number
    cdef float narrow
    cdef int overflow = 0
    cdef Py_buffer view
    if isinstance(value, float):
        number = PyFloat_AS_DOUBLE(value)
    elif type(value) is int:
        number = <double>PyLong_AsLongLongAndOverflow(value, &overflow)
    elif type(value) is numpy_float32:
        PyObject_GetBuffer(value, &view, PyBUF_SIMPLE)
        memcpy(&narrow, view.buf, sizeof(float))
        PyBuffer_Release(&view)
        number = narrow
    else:
        return False
    if slot.conversion == DOUBLE:
        memcpy(word, &number, sizeof(double))
    elif fabs(number) > FLT_MAX:
        return False
    else:
        narrow = <float>number
        memcpy(word, &narrow, sizeof(float))
    return not overflow


cdef Memory checked_memory(FunctionBase function, Py_ssize_t index, Array array, bint is_pointer):
    cdef const Slot* slot = &function.slots[index]
    cdef Memory memory = array.open_memory()
    cdef Layout layout = array.layout
    cdef bint is_reachable = memory.context is function.context or memory.is_reachable_from(function.context)
    if (
        <PyObject*>layout.dtype != PyList_GET_ITEM(function.accepted, index)
        or not (layout.is_c_contiguous or layout.is_f_contiguous or is_pointer)
        or layout.address & slot.misalignment
        or (array.is_readonly and not slot.is_const)
        or memory.kind == PINNED
        or not is_reachable
    ):
        function.check_array(index, array, layout.address, is_reachable, is_pointer)
        function.accepted[index] = layout.dtype
    return memory


@cython.final
cdef class Needs:
    """What the arguments that are packed in Python need for one launch."""

    cdef StreamState stream
    cdef list resources

    def as_array(self, value):
        """Return `value` as an Array if it is a CUDA array of any library, else None."""
        return cuda_array(value, self.stream)

    def address_of(self, Array array not None):
        """Unlike `array.address`, this does not delay freeing the memory. The array must also be added."""
        return array.layout.address

    def upload(self, bytes data not None):
        """Return the address of a copy of `data` that lives as long as the launch needs it."""
        cdef Memory memory = uploaded_table(data, self.stream)
        self.resources.append(memory)
        return memory.address

    def add(self, need):
        """Order the launch on an Array or a Resource, and keep it alive. Return whether the kernel can reach it."""
        cdef ContextState context = self.stream.context
        cdef Resource resource = (<Array>need).open_memory() if isinstance(need, Array) else <Resource?>need
        self.resources.append(resource)
        if isinstance(resource, Memory):
            return (<Memory>resource).is_reachable_from(context)
        return resource.context.memory_id == context.memory_id


cdef inline int call_with(Launch launch, FunctionBase function, StreamState stream, PyObject** arguments) except -1:
    cdef uint64_t[STACK_WORDS] on_stack
    cdef uint64_t* words = on_stack
    cdef Py_ssize_t index
    cdef Py_ssize_t count = function.count
    if function.words + 2 * count + 1 > STACK_WORDS:
        words = <uint64_t*>PyMem_Malloc((function.words + 2 * count + 1) * sizeof(uint64_t))
        if words == NULL:
            raise MemoryError
    # After the arguments come the pointers to them, and then what must live until the launch is queued: each plain
    # array's memory, and the Needs of all other arguments.
    cdef void** pointers = <void**>(words + function.words)
    cdef PyObject** held = <PyObject**>(pointers + count)
    memset(held, 0, (count + 1) * sizeof(PyObject*))
    try:
        followers = convert(function, stream, arguments, words, pointers, held)
        if launch.grid_size[0] and launch.grid_size[1] and launch.grid_size[2]:
            launch.start(function, stream, pointers)
        mark_borrowed(arguments, count, held, stream)
        if followers is not None:
            for follower in followers:
                (<StreamState>follower).wait_for(stream)
    finally:
        for index in range(count + 1):
            Py_XDECREF(held[index])
        if words != <uint64_t*>on_stack:
            PyMem_Free(words)
    return 0


cdef inline list use_on(StreamState stream, Resource resource, list followers):
    follower = resource.use(stream)
    if follower is not None:
        followers = followers or []
        followers.append(follower)
    return followers


cdef list convert(
    FunctionBase function, StreamState stream, PyObject** arguments, uint64_t* words, void** pointers, PyObject** held
):
    """Store the arguments and make their arrays ready. Return the streams that must wait for the launch, if any."""
    cdef list followers = None
    cdef const Slot* slot
    cdef uint64_t* word
    cdef Array array
    cdef Memory memory
    cdef Needs needs = None
    cdef Py_ssize_t index
    for index in range(function.count):
        slot, value = &function.slots[index], <object>arguments[index]
        pointers[index] = word = words + slot.first_word
        if slot.conversion == POINTER:
            if value is None:
                word[0] = 0
                continue
            if type(value) is Array:
                array = <Array>value
            else:
                array = (<ArrayPointer>value).array if type(value) is ArrayPointer else cuda_array(value, stream)
            if array is not None:
                memory = checked_memory(function, index, array, type(value) is ArrayPointer)
                Py_INCREF(memory)
                held[index], word[0] = <PyObject*>memory, array.layout.address
                if not is_in_use_on(memory, stream):
                    followers = use_on(stream, memory, followers)
                continue
        elif slot.conversion == INTEGER:
            if store_integer(slot, value, word):
                continue
        elif slot.conversion != IN_PYTHON and store_real(slot, value, word):
            continue
        if needs is None:
            needs = Needs.__new__(Needs)
            needs.stream, needs.resources = stream, []
            Py_INCREF(needs)
            held[function.count] = <PyObject*>needs
        packed = function.pack(index, value, needs)
        if len(<bytes?>packed) != function.parameters[index].size:
            raise SystemError(f"argument {index + 1} was packed to the wrong size")
        memcpy(word, <const char*>packed, len(<bytes>packed))
    if needs is not None:
        for resource in needs.resources:
            followers = use_on(stream, <Resource>resource, followers)
    return followers


cdef inline int mark_borrowed(PyObject** arguments, Py_ssize_t count, PyObject** held, StreamState stream) except -1:
    """Let one event tell when other libraries' arrays, which were imported for this launch alone, can be let go."""
    cdef list awaited = None
    cdef Py_ssize_t index
    for index in range(count):
        if held[index] != NULL and not isinstance(<object>arguments[index], (Array, ArrayPointer)):
            if stream.capture() is not None:
                return 0
            awaited = awaited or [stream.mark()]
            (<Memory>held[index]).awaited = awaited
    return 0
