# cython: language_level=3, auto_pickle=False, nonecheck=True, freethreading_compatible=True
# cython: binding=False, embedsignature=True, embedsignature.format=clinic
"""What textures, surfaces and tensor maps own, and their copies. It keeps the rules of ``_execution/core.pyx``."""

cimport cython
from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cuda.bindings cimport cydriver
from cuda.gpu._execution.core cimport (
    Context, ContextState, Resource, StreamHolder, StreamState, check, choose_stream, leave,
)
from cuda.gpu._memory.core cimport (
    DEVICE, Array, Memory, copy, cuda_array, host_array, initialised, new_array, place, reclaim, require_alike,
)
from cuda.gpu._memory.layout cimport Layout, packed

import numpy as np

from .._signature.parameter import Packed
from ..errors import ClosedError, error_for


@cython.final
cdef class OpaqueMemory(Memory):
    """A CUDA array, whose layout only the device knows. `layout` is that of its elements when they are copied out."""

    cdef cydriver.CUarray array
    cdef Layout layout
    cdef size_t row_bytes, rows, slices

    @property
    def handle(self):
        return <uintptr_t>self.array

    cdef int free(self) except -1:
        if self.array == NULL:
            return 0
        with nogil:
            status = cydriver.cuArrayDestroy(self.array)
        return check(status, "cuArrayDestroy")

    cdef StreamHolder choose(self, stream, wait_for):
        cdef StreamHolder chosen = choose_stream(stream, wait_for, self.context)
        if chosen.state.context.memory_id != self.context.memory_id:
            raise ValueError(f"the stream is in {chosen.state.context.public()!r}. Use one in {self.keeper!r}.")
        return chosen

    def write(self, source, stream, wait_for, bint is_first=False):
        """Queue a copy from a CUDA array, or make one from the host and wait for it."""
        cdef StreamHolder chosen = self.choose(stream, wait_for)
        cdef Array array = cuda_array(source, chosen.state)
        if array is None:
            self.upload(host_array(source, None if hasattr(source, "dtype") else self.layout.dtype), chosen.state)
        else:
            require_alike(self.layout.shape, self.layout.dtype, array.layout.shape, array.layout.dtype)
            if not is_direct(array, chosen.state):
                staged = self.new_linear(chosen.state)
                copy(staged, array, chosen.state)
                array = staged
            self.exchange(array, True, chosen.state)
        if is_first:
            self.ready_after(chosen.state)

    def read_into(self, Array target not None, stream, wait_for):
        """Queue a copy into a CUDA array."""
        cdef StreamHolder chosen = self.choose(stream, wait_for)
        target.require_writable()
        require_alike(target.layout.shape, target.layout.dtype, self.layout.shape, self.layout.dtype)
        linear = target if is_direct(target, chosen.state) else self.new_linear(chosen.state)
        self.exchange(linear, False, chosen.state)
        if linear is not target:
            copy(target, linear, chosen.state)

    def read(self, stream, wait_for, bint is_for_host):
        """Queue a copy into a new array. One for the host comes after our work on every stream."""
        cdef StreamHolder chosen = self.choose(stream, wait_for)
        if is_for_host:
            chosen.state.refuse_capture("copy to a NumPy array")
            self.gather_on(chosen.state)
        linear = self.new_linear(chosen.state)
        self.exchange(linear, False, chosen.state)
        return initialised(linear, chosen.state)

    cdef Array new_linear(self, StreamState stream):
        return new_array(packed(self.layout.shape, self.layout.dtype, "C"), DEVICE, True, stream)

    cdef int exchange(self, Array linear, bint is_inward, StreamState stream) except -1:
        cdef Memory memory = linear.open_memory()
        follower = memory.use(stream)
        self.transfer(linear.layout.address, False, is_inward, stream)
        return 0 if follower is None else follower.wait_for(stream)

    cdef int upload(self, host, StreamState stream) except -1:
        cdef Py_buffer view
        stream.refuse_capture_with("copy a NumPy array", 'A graph can copy from an array made with memory="pinned".')
        require_alike(self.layout.shape, self.layout.dtype, host.shape, host.dtype)
        PyObject_GetBuffer(np.ascontiguousarray(host, self.layout.dtype), &view, PyBUF_C_CONTIGUOUS)
        try:
            self.transfer(<uintptr_t>view.buf, True, True, stream)
            return stream.synchronize()
        finally:
            PyBuffer_Release(&view)

    cdef int transfer(self, uint64_t address, bint is_host, bint is_inward, StreamState stream) except -1:
        cdef cydriver.CUDA_MEMCPY3D plan
        cdef cydriver.CUmemorytype linear = cydriver.CU_MEMORYTYPE_HOST if is_host else cydriver.CU_MEMORYTYPE_UNIFIED
        memset(&plan, 0, sizeof(plan))
        plan.WidthInBytes, plan.Height, plan.Depth = self.row_bytes, self.rows, self.slices
        if is_inward:
            plan.srcMemoryType, plan.srcPitch, plan.srcHeight = linear, self.row_bytes, self.rows
            plan.srcHost, plan.srcDevice = <void*>(address if is_host else 0), 0 if is_host else address
            plan.dstMemoryType, plan.dstArray = cydriver.CU_MEMORYTYPE_ARRAY, self.array
        else:
            plan.srcMemoryType, plan.srcArray = cydriver.CU_MEMORYTYPE_ARRAY, self.array
            plan.dstMemoryType, plan.dstPitch, plan.dstHeight = linear, self.row_bytes, self.rows
            plan.dstDevice = address
        follower = self.use(stream)
        cdef bint pushed = stream.begin_work()
        try:
            with nogil:
                status = cydriver.cuMemcpy3DAsync(&plan, stream.handle)
        finally:
            leave(pushed)
        check(status, "cuMemcpy3DAsync")
        return 0 if follower is None else follower.wait_for(stream)


cdef inline bint is_direct(Array array, StreamState stream) except -1:
    return array.layout.is_c_contiguous and array.open_memory().is_reachable_from(stream.context)


def allocate_opaque(Context context not None, tuple shape not None, dtype, descriptor):
    """Return a new CUDA array for elements of this shape and dtype, as a ``CUDA_ARRAY3D_DESCRIPTOR`` describes them."""
    cdef cydriver.CUDA_ARRAY3D_DESCRIPTOR* extent = <cydriver.CUDA_ARRAY3D_DESCRIPTOR*><uintptr_t>descriptor.getPtr()
    cdef cydriver.CUarray array = NULL
    cdef OpaqueMemory memory = OpaqueMemory.__new__(OpaqueMemory)
    memory.layout, memory.rows, memory.slices = packed(shape, dtype, "C"), extent.Height or 1, extent.Depth or 1
    memory.row_bytes = memory.layout.nbytes // (memory.rows * memory.slices)
    place(memory, context.state, DEVICE)
    with context.state.current():
        with nogil:
            status = cydriver.cuArray3DCreate(&array, extent)
        if status == cydriver.CUDA_ERROR_OUT_OF_MEMORY:
            reclaim(context.state)
            with nogil:
                status = cydriver.cuArray3DCreate(&array, extent)
        if status == 0:
            memory.array = array
            return memory
    raise error_for(<int>status, "cuArray3DCreate").with_detail(f"Asked for {memory.layout.nbytes:,} bytes.")


@cython.final
cdef class SampledObject(Resource):
    """A texture object or, without `sampling`, a surface object. It keeps the memory that it describes."""

    cdef readonly unsigned long long handle
    cdef bint is_surface

    def __init__(self, storage not None, resource, sampling, bytes border=None):
        cdef Memory memory = (<Array>storage).open_memory() if isinstance(storage, Array) else <Memory?>storage
        cdef cydriver.CUDA_RESOURCE_DESC* described = <cydriver.CUDA_RESOURCE_DESC*><uintptr_t>resource.getPtr()
        cdef cydriver.CUDA_TEXTURE_DESC settings
        cdef unsigned long long handle = 0
        self.owner, self.is_surface = memory, sampling is None
        if not self.is_surface:
            settings = (<cydriver.CUDA_TEXTURE_DESC*><uintptr_t>sampling.getPtr())[0]
            # The field has floats, but for integer elements it takes their bits.
            memcpy(settings.borderColor, <const char*>border, min(<size_t>len(border), sizeof(settings.borderColor)))
        with memory.context.current():
            with nogil:
                if self.is_surface:
                    status = cydriver.cuSurfObjectCreate(&handle, described)
                else:
                    status = cydriver.cuTexObjectCreate(&handle, described, &settings, NULL)
            check(status, "cuSurfObjectCreate" if self.is_surface else "cuTexObjectCreate")
            self.handle, self.context = handle, memory.context

    cdef int free(self) except -1:
        with nogil:
            if self.is_surface:
                status = cydriver.cuSurfObjectDestroy(self.handle)
            else:
                status = cydriver.cuTexObjectDestroy(self.handle)
        return check(status, "cuSurfObjectDestroy" if self.is_surface else "cuTexObjectDestroy")


cdef class Descriptor:
    """Bytes that describe memory to a kernel, with what they need. A subclass adds `_check_parameter`."""

    cdef object packed  # None once it is closed
    cdef object accepted  # the parameter that last passed the check
    cdef Context keeper

    def _open(self, Context context not None, bytes data not None, tuple needs not None):
        self.keeper, self.packed = context, Packed(data, needs)

    def _contents(self):
        return self.open_contents()

    cdef object open_contents(self):
        with cython.critical_section(self):
            contents = self.packed
        if contents is None:
            raise ClosedError(f"the {type(self).__name__} was closed")
        self.keeper.state.require_open()
        return contents

    def __kernel_argument__(self, parameter):
        if parameter is not self.accepted:
            self._check_parameter(parameter)
            with cython.critical_section(self):
                self.accepted, parameter = parameter, self.accepted
        return self.open_contents()

    @property
    def context(self):
        """The context that the memory belongs to."""
        return self.keeper

    @property
    def device(self):
        """The device of that context."""
        return self.keeper.device

    @property
    def closed(self):
        """Whether this or its context has been closed."""
        return self.packed is None or self.keeper.state.closed

    def close(self):
        """Let go of the memory. Work that is queued, and graphs, can still use it."""
        with cython.critical_section(self):
            # It goes outside the section, since that may call the driver.
            _contents, self.packed = self.packed, None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def __reduce__(self):
        raise TypeError(f"a {type(self).__name__} belongs to one process and cannot be pickled or copied")


def address_of(Array array not None):
    """Unlike `array.address`, this does not delay freeing the memory, so each use must name the array."""
    array.open_memory()
    return array.layout.address


def readable(source, stream):
    """Return the context for new work on `stream`, and `source` as an Array or else as a NumPy array."""
    cdef ContextState context = choose_stream(stream, None, None).state.context
    array = cuda_array(source, None)
    return context.public(), host_array(source, None) if array is None else array
