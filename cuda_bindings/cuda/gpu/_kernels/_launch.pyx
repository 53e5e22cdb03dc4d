# cython: language_level=3, auto_pickle=False, nonecheck=True, boundscheck=False, wraparound=False
# cython: freethreading_compatible=True
"""The launch path: configuring a launch and starting it. For every error it calls Function."""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from cpython.number cimport PyNumber_Index
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cuda.bindings cimport cydriver
from cuda.gpu._execution.core cimport (
    ContextState, Resource, Stream, StreamHolder, StreamState, choose_stream, is_in_use_on, leave,
)
from cuda.gpu._memory.core cimport PINNED, Array, Memory, cuda_array
from cuda.gpu._memory.layout cimport Layout

import operator

import numpy as np

from .._execution import as_stream, default_stream

cdef extern from *:
    """
    static void tenon_allow_vectorcall(PyObject *sample, void *field) {
        Py_TYPE(sample)->tp_vectorcall_offset = (char *)field - (char *)sample;
        Py_TYPE(sample)->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    }
    """
    void allow_vectorcall "tenon_allow_vectorcall"(object sample, void* field)
    Py_ssize_t PyVectorcall_NARGS(size_t flagged_count)

include "packing.pxi"


cdef class KernelBase:
    """What `kernel[...]` needs. Kernel adds `_load`, which returns the Function for a context."""

    cdef FunctionBase recent

    @cython.final
    cdef inline FunctionBase function_in(self, ContextState context):
        cdef FunctionBase function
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

    def _configure(self, grid, block, stream, shared_bytes, bint cooperative, cluster, bint programmatic, priority):
        cdef Launch launch = configure(self, grid, block, stream, shared_bytes)
        launch.cooperative, launch.programmatic = cooperative, programmatic
        launch.has_attributes = cooperative or programmatic or cluster is not None or priority is not None
        if priority is not None:
            launch.has_priority, launch.priority_value = True, priority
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
    launch.kernel, launch.vectorcall = kernel, <void*>call_without_tuple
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
    cdef readonly bint cooperative, programmatic
    cdef void* vectorcall
    cdef bint has_attributes, has_priority
    cdef int priority_value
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

    @property
    def priority(self):
        return self.priority_value if self.has_priority else None

    def time(self, *arguments, repeat=20, warmup=3):
        """Run the kernel `warmup` times, then time each of `repeat` more runs on the device, and return a Timing.

        It waits for them. Each run sees what the earlier ones wrote.
        """
        from .timing import time_launches

        chosen = choose_stream(self.stream, None, None)
        chosen.state.refuse_capture("time a launch")
        runs = read_count(repeat, "repeat", 1), read_count(warmup, "warmup", 0)
        return time_launches(self, arguments, *runs)

    def __repr__(self):
        parts = [f"grid {self.grid}", f"block {self.block}"]
        parts += [f"cluster {self.cluster}"] * (self.cluster is not None)
        parts += [f"{self.shared_bytes} shared bytes"] * (self.shared_bytes > 0)
        parts += ["cooperative"] * self.cooperative + ["programmatic"] * self.programmatic
        parts += [f"priority {self.priority}"] * self.has_priority + [f"in {self.stream!r}"] * (self.stream is not None)
        return f"<Launch of {self.kernel!r} on {', '.join(parts)}>"

    def __call__(self, *arguments):
        self.call(PySequence_Fast_ITEMS(arguments), len(arguments))

    cdef inline int call(self, PyObject** arguments, Py_ssize_t count) except -1:
        cdef StreamHolder chosen = choose_stream(self.stream, None, None)
        cdef FunctionBase function = self.kernel.function_in(chosen.state.context)
        if count != function.count:
            raise function.count_error(count)
        return call_with(self, function, chosen.state, arguments)

    cdef int start(self, FunctionBase function, StreamState stream, void** pointers) except -1:
        cdef cydriver.CUresult status
        cdef bint is_plain = not self.has_attributes
        if self.shared_bytes > function.shared_limit:
            function.allow_shared(self.shared_bytes)
        if not is_in_use_on(function.module, stream):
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
        cdef cydriver.CUlaunchAttribute[4] attributes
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
        if self.programmatic:
            attribute.id = cydriver.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            attribute.value.programmaticStreamSerializationAllowed = 1
            attribute += 1
        if self.has_priority:
            attribute.id = cydriver.CU_LAUNCH_ATTRIBUTE_PRIORITY
            attribute.value.priority = self.priority_value
            attribute += 1
            capture = stream.capture()
            if capture is not None:
                capture.has_priorities = True
        config.gridDimX, config.gridDimY, config.gridDimZ = self.grid_size[0], self.grid_size[1], self.grid_size[2]
        config.blockDimX, config.blockDimY = self.block_size[0], self.block_size[1]
        config.blockDimZ = self.block_size[2]
        config.sharedMemBytes, config.hStream = self.shared_bytes, stream.handle
        config.attrs, config.numAttrs = attributes, attribute - attributes
        with nogil:
            status = cydriver.cuLaunchKernelEx(&config, <cydriver.CUfunction>function.handle, pointers, NULL)
        return status


cdef object call_without_tuple(Launch launch, PyObject** arguments, size_t flagged_count, PyObject* keywords):
    if keywords != NULL and <tuple>keywords:
        raise TypeError(f"a kernel takes its arguments in order, not by keyword, as {(<tuple>keywords)[0]!r} is")
    launch.call(arguments, PyVectorcall_NARGS(flagged_count))


cdef Launch sample = Launch.__new__(Launch)
allow_vectorcall(sample, &sample.vectorcall)
