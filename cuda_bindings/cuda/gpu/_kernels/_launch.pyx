# cython: language_level=3, auto_pickle=False, boundscheck=False, wraparound=False
"""The launch path. Usual arguments are converted here; for any other, and for every error, it calls the Kernel."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cuda.bindings cimport cydriver
from cuda.gpu._core cimport ArrayBase, ContextBase, QueueBase, ResourceBase, StreamBase, read_context_id, scoped_stream

import operator

import numpy as np

from .._execution.stream_state import current_queue
from .._execution.stream import as_stream, default_stream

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


@cython.final
cdef class Function:
    """A kernel in one context."""

    cdef readonly uintptr_t handle
    cdef readonly ContextBase context
    cdef readonly ResourceBase module
    cdef readonly tuple parameters
    # The dynamic shared memory that can be used without asking the driver first.
    cdef public unsigned int shared_limit
    cdef Slot* slots
    cdef Py_ssize_t count, words
    # For each parameter, the dtype that last passed its check.
    cdef list accepted

    def __cinit__(self, uintptr_t handle, ResourceBase module not None, tuple parameters not None, list plans not None):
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


cdef inline int use(ResourceBase resource, QueueBase queue) except -1:
    if queue.capture is None:
        for user in resource.users:
            if user is queue:
                return 0
    resource.use(queue)
    return 0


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


cdef inline bint store_pointer(const Slot* slot, value, accepted, QueueBase queue, uint64_t* word) except -1:
    if value is None:
        word[0] = 0
        return True
    if not isinstance(value, ArrayBase):
        return False
    cdef ArrayBase array = <ArrayBase>value
    if array._ready_for is not queue.context or array._dtype is not accepted:
        return False
    if array._address & slot.misalignment or (array._readonly and not slot.is_const):
        return False
    word[0] = array._address
    use(array._memory, queue)
    return True


cdef class KernelBase:
    """What `kernel[...]` needs. Kernel adds `_function_in`, `_convert`, `_allow_shared` and the error messages."""

    cdef public Function _recent

    def __getitem__(self, configuration):
        cdef Py_ssize_t count = len(<tuple>configuration) if isinstance(configuration, tuple) else 1
        if not 2 <= count <= 4:
            raise TypeError("configure a launch as kernel[grid, block] or kernel[grid, block, stream, shared_bytes]")
        cdef tuple items = <tuple>configuration
        return configure(self, items[0], items[1], items[2] if count > 2 else None, items[3] if count > 3 else 0)

    def _configure(self, grid, block, stream, shared_bytes, bint cooperative, cluster):
        cdef Launch launch = configure(self, grid, block, stream, shared_bytes)
        launch.cooperative = cooperative
        if cluster is not None:
            read_dimensions(cluster, launch._cluster, "cluster", 1)
            if any([blocks % size for blocks, size in zip(launch.grid, launch.cluster)]):
                raise ValueError(f"the grid {launch.grid} is not a whole number of clusters {launch.cluster}")
        return launch


cdef inline unsigned int read_count(value, str what, int least) except? 0:
    cdef int overflow = 0
    if type(value) is not int:
        try:
            value = operator.index(value)
        except TypeError:
            advice = " To divide and round up, use -(-n // d)." if isinstance(value, float) else ""
            raise TypeError(f"{what} takes integers, not {value!r}.{advice}") from None
    cdef long long count = PyLong_AsLongLongAndOverflow(value, &overflow)
    if overflow or not least <= count <= INT32_MAX:
        raise ValueError(f"{what} must be from {least} to {INT32_MAX}, not {value}")
    return <unsigned int>count


cdef inline int read_dimensions(value, unsigned int* dimensions, str what, int least) except -1:
    cdef Py_ssize_t axis
    dimensions[1] = dimensions[2] = 1
    if type(value) is int or not isinstance(value, (tuple, list)):
        dimensions[0] = read_count(value, what, least)
        return 0
    cdef tuple items = tuple(value)
    if not 1 <= len(items) <= 3:
        raise ValueError(f"{what} has one to three dimensions, not {value!r}")
    for axis in range(len(items)):
        dimensions[axis] = read_count(items[axis], what, least)
    return 0


cdef Launch configure(KernelBase kernel, grid, block, stream, shared_bytes):
    cdef Launch launch = Launch.__new__(Launch)
    launch.kernel = kernel
    read_dimensions(grid, launch._grid, "grid", 0)
    read_dimensions(block, launch._block, "block", 1)
    launch.shared_bytes = read_count(shared_bytes, "shared_bytes", 0)
    if isinstance(stream, StreamBase):
        launch.stream = <StreamBase>stream
    elif stream is not None:
        # As in CUDA C++, 0 is the default stream.
        launch.stream = default_stream() if type(stream) is int and stream == 0 else as_stream(stream)
    return launch


@cython.final
@cython.freelist(8)
cdef class Launch:
    """A kernel with its configuration. Call it, any number of times, with the kernel's arguments."""

    cdef readonly KernelBase kernel
    cdef readonly StreamBase stream
    cdef readonly unsigned int shared_bytes
    cdef readonly bint cooperative
    cdef unsigned int[3] _grid
    cdef unsigned int[3] _block
    cdef unsigned int[3] _cluster

    def __init__(self):
        raise TypeError("configure a launch as kernel[grid, block]")

    @property
    def grid(self):
        return tuple(self._grid)

    @property
    def block(self):
        return tuple(self._block)

    @property
    def cluster(self):
        return tuple(self._cluster) if self._cluster[0] else None

    def __repr__(self):
        return f"<Launch of {self.kernel!r} on grid {self.grid}, block {self.block}>"

    def __call__(self, *arguments):
        cdef uint64_t context_id
        cdef bint has_context = read_context_id(&context_id)
        cdef Function function = (<KernelBase?>self.kernel)._recent
        cdef StreamBase stream = self.stream if self.stream is not None else scoped_stream()
        cdef QueueBase queue = None
        if stream is not None:
            queue = stream._queue
        elif function is not None and has_context and function.context._id == context_id:
            queue = function.context._default_queue
        if queue is None:
            queue = current_queue()
            has_context = False
        if queue.closed or queue.context._closed:
            queue.checked()
        if function is None or function.context is not queue.context:
            function = self.kernel._function_in(queue.context)

        if has_context and queue.context._id == context_id:
            self.run(function, queue, arguments)
        else:
            with queue.context._current():
                self.run(function, queue, arguments)

    cdef int run(self, Function function, QueueBase queue, tuple arguments) except -1:
        cdef uint64_t[STACK_WORDS] on_stack
        cdef uint64_t* words = on_stack
        if len(arguments) != function.count:
            raise self.kernel._count_error(function, len(arguments))
        if function.words + function.count <= STACK_WORDS:
            return self.convert_and_start(function, queue, arguments, words)
        words = <uint64_t*>PyMem_Malloc((function.words + function.count) * sizeof(uint64_t))
        if words == NULL:
            raise MemoryError
        try:
            return self.convert_and_start(function, queue, arguments, words)
        finally:
            PyMem_Free(words)

    cdef int convert_and_start(self, Function function, QueueBase queue, tuple arguments, uint64_t* words) except -1:
        cdef void** pointers = <void**>(words + function.words)
        cdef list unusual = None
        cdef const Slot* slot
        cdef uint64_t* word
        cdef PyObject* value
        cdef Py_ssize_t index
        cdef bint stored
        for index in range(function.count):
            slot, value = &function.slots[index], PyTuple_GET_ITEM(arguments, index)
            pointers[index] = word = words + slot.first_word
            if slot.conversion == POINTER:
                stored = store_pointer(slot, <object>value, function.accepted[index], queue, word)
            elif slot.conversion == INTEGER:
                stored = store_integer(slot, <object>value, word)
            else:
                stored = slot.conversion != IN_PYTHON and store_real(slot, <object>value, word)
            if stored:
                continue
            converted = self.kernel._convert(function, index, <object>value, queue)
            if isinstance(converted, ArrayBase):
                word[0] = (<ArrayBase>converted)._address
                function.accepted[index] = (<ArrayBase>converted)._dtype
                unusual = unusual or []
                unusual.append((<ArrayBase>converted)._memory)
            elif len(<bytes?>converted) == function.parameters[index].size:
                memcpy(word, <const char*>converted, len(<bytes>converted))
            else:
                raise SystemError(f"argument {index + 1} was packed to the wrong size")

        if self._grid[0] == 0 or self._grid[1] == 0 or self._grid[2] == 0:
            return 0
        if self.shared_bytes > function.shared_limit:
            self.kernel._allow_shared(function, self.shared_bytes)
        use(function.module, queue)
        self.start(function, queue, pointers)
        if unusual is not None:
            for memory in unusual:
                memory.after_use(queue)
        return 0

    cdef int start(self, Function function, QueueBase queue, void** pointers) except -1:
        cdef cydriver.CUresult status
        cdef bint is_plain = not self.cooperative and self._cluster[0] == 0
        if is_plain:
            with nogil:
                status = cydriver.cuLaunchKernel(
                    <cydriver.CUfunction>function.handle,
                    self._grid[0], self._grid[1], self._grid[2], self._block[0], self._block[1], self._block[2],
                    self.shared_bytes, <cydriver.CUstream>queue.handle, pointers, NULL,
                )
        else:
            status = self.start_with_attributes(function, queue, pointers)
        if status != 0:
            name = "cuLaunchKernel" if is_plain else "cuLaunchKernelEx"
            raise self.kernel._launch_error(function, self, <int>status, name)
        return 0

    cdef cydriver.CUresult start_with_attributes(self, Function function, QueueBase queue, void** pointers) except *:
        cdef cydriver.CUlaunchConfig config
        cdef cydriver.CUlaunchAttribute[2] attributes
        cdef cydriver.CUlaunchAttribute* attribute = attributes
        cdef cydriver.CUresult status
        memset(&config, 0, sizeof(config))
        memset(attributes, 0, sizeof(attributes))
        if self.cooperative:
            attribute.id = cydriver.CU_LAUNCH_ATTRIBUTE_COOPERATIVE
            attribute.value.cooperative = 1
            attribute += 1
        if self._cluster[0]:
            attribute.id = cydriver.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            attribute.value.clusterDim.x = self._cluster[0]
            attribute.value.clusterDim.y = self._cluster[1]
            attribute.value.clusterDim.z = self._cluster[2]
            attribute += 1
        config.gridDimX, config.gridDimY, config.gridDimZ = self._grid[0], self._grid[1], self._grid[2]
        config.blockDimX, config.blockDimY, config.blockDimZ = self._block[0], self._block[1], self._block[2]
        config.sharedMemBytes, config.hStream = self.shared_bytes, <cydriver.CUstream>queue.handle
        config.attrs, config.numAttrs = attributes, attribute - attributes
        with nogil:
            status = cydriver.cuLaunchKernelEx(&config, <cydriver.CUfunction>function.handle, pointers, NULL)
        return status
