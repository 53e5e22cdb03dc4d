# cython: language_level=3, auto_pickle=False, nonecheck=True, boundscheck=False, wraparound=False
"""The launch path. Usual arguments are converted here; for any other, and for every error, it calls Function."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.tuple cimport PyTuple_GET_ITEM
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cuda.bindings cimport cydriver
from cuda.gpu._execution.core cimport ContextState, Resource, Stream, StreamHolder, StreamState, choose_stream, leave
from cuda.gpu._memory.core cimport PINNED, Array, Memory, cuda_array
from cuda.gpu._memory.layout cimport Layout

import operator

import numpy as np

from .._execution import as_stream, default_stream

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
    """A kernel in one context. Function adds the checks of unusual arguments, and the error messages."""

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


cdef Memory checked_memory(FunctionBase function, Py_ssize_t index, Array array):
    cdef const Slot* slot = &function.slots[index]
    cdef Memory memory = array.open_memory()
    cdef Layout layout = array.layout
    cdef bint is_reachable = memory.is_reachable_from(function.context)
    if (
        <PyObject*>layout.dtype != PyList_GET_ITEM(function.accepted, index)
        or not (layout.is_c_contiguous or layout.is_f_contiguous)
        or layout.address & slot.misalignment
        or (array.is_readonly and not slot.is_const)
        or memory.kind == PINNED
        or not is_reachable
    ):
        function.check_array(index, array, layout.address, is_reachable)
        function.accepted[index] = layout.dtype
    return memory


cdef class KernelBase:
    """What `kernel[...]` needs. Kernel adds `_load`, which returns the Function for a context."""

    cdef FunctionBase recent

    cdef FunctionBase function_in(self, ContextState context):
        with cython.critical_section(self):
            function = self.recent
        if function is None or function.context is not context:
            function = self._load(context)
            self._remember(function)
        return function

    def _remember(self, FunctionBase function):
        with cython.critical_section(self):
            # The old one goes outside the section, since that may call the driver.
            self.recent, function = function, self.recent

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
            read_dimensions(cluster, launch.cluster_size, "cluster", 1)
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
    read_dimensions(grid, launch.grid_size, "grid", 0)
    read_dimensions(block, launch.block_size, "block", 1)
    launch.shared_bytes = read_count(shared_bytes, "shared_bytes", 0)
    if isinstance(stream, Stream):
        launch.stream = <Stream>stream
    elif stream is not None:
        # As in CUDA C++, 0 is the default stream.
        launch.stream = default_stream() if type(stream) is int and stream == 0 else as_stream(stream)
    return launch


@cython.final
@cython.freelist(8)
cdef class Launch:
    """A kernel with its configuration. Call it, any number of times, with the kernel's arguments."""

    cdef readonly KernelBase kernel
    cdef readonly Stream stream
    cdef readonly unsigned int shared_bytes
    cdef readonly bint cooperative
    cdef unsigned int[3] grid_size
    cdef unsigned int[3] block_size
    cdef unsigned int[3] cluster_size

    def __init__(self):
        raise TypeError("configure a launch as kernel[grid, block]")

    @property
    def grid(self):
        return tuple(self.grid_size)

    @property
    def block(self):
        return tuple(self.block_size)

    @property
    def cluster(self):
        return tuple(self.cluster_size) if self.cluster_size[0] else None

    def __repr__(self):
        return f"<Launch of {self.kernel!r} on grid {self.grid}, block {self.block}>"

    def __call__(self, *arguments):
        cdef uint64_t[STACK_WORDS] on_stack
        cdef uint64_t* words = on_stack
        cdef Py_ssize_t index
        cdef StreamHolder chosen = choose_stream(self.stream, None, None)
        cdef FunctionBase function = self.kernel.function_in(chosen.state.context)
        if len(arguments) != function.count:
            raise function.count_error(len(arguments))
        if function.words + 2 * function.count > STACK_WORDS:
            words = <uint64_t*>PyMem_Malloc((function.words + 2 * function.count) * sizeof(uint64_t))
            if words == NULL:
                raise MemoryError
        # After the arguments come the pointers to them, and then the memory that each needs until the launch is queued.
        cdef void** pointers = <void**>(words + function.words)
        cdef PyObject** held = <PyObject**>(pointers + function.count)
        memset(held, 0, function.count * sizeof(PyObject*))
        try:
            followers = convert(function, chosen.state, arguments, words, pointers, held)
            if self.grid_size[0] and self.grid_size[1] and self.grid_size[2]:
                self.start(function, chosen.state, pointers)
            mark_borrowed(arguments, held, chosen.state)
            if followers is not None:
                for follower in followers:
                    (<StreamState>follower).wait_for(chosen.state)
        finally:
            for index in range(function.count):
                Py_XDECREF(held[index])
            if words != <uint64_t*>on_stack:
                PyMem_Free(words)

    cdef int start(self, FunctionBase function, StreamState stream, void** pointers) except -1:
        cdef cydriver.CUresult status
        cdef bint is_plain = not self.cooperative and self.cluster_size[0] == 0
        if self.shared_bytes > function.shared_limit:
            function.allow_shared(self.shared_bytes)
        function.module.use(stream)
        cdef bint pushed = stream.begin_work()
        try:
            if is_plain:
                with nogil:
                    status = cydriver.cuLaunchKernel(
                        <cydriver.CUfunction>function.handle,
                        self.grid_size[0], self.grid_size[1], self.grid_size[2],
                        self.block_size[0], self.block_size[1], self.block_size[2],
                        self.shared_bytes, stream.handle, pointers, NULL,
                    )
            else:
                status = self.start_with_attributes(function, stream, pointers)
        finally:
            leave(pushed)
        if status != 0:
            raise function.launch_error(self, <int>status, "cuLaunchKernel" if is_plain else "cuLaunchKernelEx")
        return 0

    cdef cydriver.CUresult start_with_attributes(
        self, FunctionBase function, StreamState stream, void** pointers
    ) except *:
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
        if self.cluster_size[0]:
            attribute.id = cydriver.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            attribute.value.clusterDim.x = self.cluster_size[0]
            attribute.value.clusterDim.y = self.cluster_size[1]
            attribute.value.clusterDim.z = self.cluster_size[2]
            attribute += 1
        config.gridDimX, config.gridDimY, config.gridDimZ = self.grid_size[0], self.grid_size[1], self.grid_size[2]
        config.blockDimX, config.blockDimY = self.block_size[0], self.block_size[1]
        config.blockDimZ = self.block_size[2]
        config.sharedMemBytes, config.hStream = self.shared_bytes, stream.handle
        config.attrs, config.numAttrs = attributes, attribute - attributes
        with nogil:
            status = cydriver.cuLaunchKernelEx(&config, <cydriver.CUfunction>function.handle, pointers, NULL)
        return status


cdef list convert(
    FunctionBase function, StreamState stream, tuple arguments, uint64_t* words, void** pointers, PyObject** held
):
    """Store the arguments and make their arrays ready. Return the streams that must wait for the launch, if any."""
    cdef list followers = None
    cdef const Slot* slot
    cdef uint64_t* word
    cdef Array array
    cdef Py_ssize_t index
    for index in range(function.count):
        slot, value = &function.slots[index], <object>PyTuple_GET_ITEM(arguments, index)
        pointers[index] = word = words + slot.first_word
        if slot.conversion == POINTER:
            if value is None:
                word[0] = 0
                continue
            array = <Array>value if type(value) is Array else cuda_array(value, stream)
            if array is not None:
                memory = checked_memory(function, index, array)
                Py_INCREF(memory)
                held[index], word[0] = <PyObject*>memory, array.layout.address
                follower = memory.use(stream)
                if follower is not None:
                    followers = followers or []
                    followers.append(follower)
                continue
        elif slot.conversion == INTEGER:
            if store_integer(slot, value, word):
                continue
        elif slot.conversion != IN_PYTHON and store_real(slot, value, word):
            continue
        packed = function.pack(index, value)
        if len(<bytes?>packed) != function.parameters[index].size:
            raise SystemError(f"argument {index + 1} was packed to the wrong size")
        memcpy(word, <const char*>packed, len(<bytes>packed))
    return followers


cdef inline int mark_borrowed(tuple arguments, PyObject** held, StreamState stream) except -1:
    """Let one event tell when other libraries' arrays, which were imported for this launch alone, can be let go."""
    cdef list awaited = None
    cdef Py_ssize_t index
    for index in range(len(arguments)):
        if held[index] != NULL and not isinstance(<object>PyTuple_GET_ITEM(arguments, index), Array):
            if stream.capture() is not None:
                return 0
            awaited = awaited or [stream.mark()]
            (<Memory>held[index]).awaited = awaited
    return 0
