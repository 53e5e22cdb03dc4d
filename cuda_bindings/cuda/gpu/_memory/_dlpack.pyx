# cython: language_level=3, auto_pickle=False
"""DLPack capsules, as version 1 of the DLPack specification lays them out."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New, PyCapsule_SetName
from cpython.ref cimport Py_DECREF, Py_INCREF
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport calloc, free

cdef extern from "Python.h":
    bint interpreter_is_running "Py_IsInitialized" () nogil

cdef enum:
    READ_ONLY = 1
    IS_COPY = 2

cdef struct Tensor:
    void* data
    int32_t device_type
    int32_t device_id
    int32_t ndim
    uint8_t code
    uint8_t bits
    uint16_t lanes
    int64_t* shape
    int64_t* strides
    uint64_t byte_offset

cdef struct Unversioned:
    Tensor tensor
    void* owner
    void (*deleter)(Unversioned*) noexcept nogil

cdef struct Versioned:
    uint32_t major
    uint32_t minor
    void* owner
    void (*deleter)(Versioned*) noexcept nogil
    uint64_t flags
    Tensor tensor


cdef void delete(void* managed, void* owner) noexcept nogil:
    free(managed)
    if interpreter_is_running():
        with gil:
            Py_DECREF(<object>owner)


cdef void delete_unversioned(Unversioned* managed) noexcept nogil:
    delete(managed, managed.owner)


cdef void delete_versioned(Versioned* managed) noexcept nogil:
    delete(managed, managed.owner)


cdef void delete_unconsumed(object capsule) noexcept:
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        delete_unversioned(<Unversioned*>PyCapsule_GetPointer(capsule, "dltensor"))


def export(
    owner, uintptr_t address, tuple device, tuple element, tuple shape, tuple strides,
    *, bint versioned, bint readonly, bint is_copy,
):
    """Return a capsule that keeps `owner` alive. `element` is (code, bits), and `strides` count elements."""
    cdef int axis, ndim = len(shape)
    cdef size_t header = sizeof(Versioned) if versioned else sizeof(Unversioned)
    cdef char* block = <char*>calloc(1, header + 2 * ndim * sizeof(int64_t))
    cdef Versioned* new = <Versioned*>block
    cdef Unversioned* old = <Unversioned*>block
    if block == NULL:
        raise MemoryError
    cdef Tensor* tensor = &new.tensor if versioned else &old.tensor
    try:
        tensor.data = <void*>address
        tensor.device_type, tensor.device_id = device
        tensor.code, tensor.bits = element
        tensor.lanes = 1
        tensor.ndim = ndim
        tensor.shape = <int64_t*>(block + header)
        tensor.strides = tensor.shape + ndim
        for axis in range(ndim):
            tensor.shape[axis] = shape[axis]
            tensor.strides[axis] = strides[axis]
        if versioned:
            new.major = 1
            new.flags = (READ_ONLY if readonly else 0) | (IS_COPY if is_copy else 0)
            new.owner = <void*>owner
            new.deleter = delete_versioned
            capsule = PyCapsule_New(block, "dltensor_versioned", delete_unconsumed)
        else:
            old.owner = <void*>owner
            old.deleter = delete_unversioned
            capsule = PyCapsule_New(block, "dltensor", delete_unconsumed)
    except BaseException:
        free(block)
        raise
    Py_INCREF(owner)
    return capsule


cdef class Imported:
    """A consumed capsule, whose producer keeps the memory until this object dies."""

    cdef Versioned* versioned
    cdef Unversioned* unversioned
    cdef readonly object address, shape, strides, element
    cdef readonly bint readonly

    def __cinit__(self, capsule):
        cdef Tensor* tensor
        if PyCapsule_IsValid(capsule, "dltensor_versioned"):
            self.versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
            PyCapsule_SetName(capsule, "used_dltensor_versioned")
            if self.versioned.major != 1:
                raise BufferError(f"DLPack version {self.versioned.major} is not supported; version 1 is")
            tensor = &self.versioned.tensor
            self.readonly = self.versioned.flags & READ_ONLY
        elif PyCapsule_IsValid(capsule, "dltensor"):
            self.unversioned = <Unversioned*>PyCapsule_GetPointer(capsule, "dltensor")
            PyCapsule_SetName(capsule, "used_dltensor")
            tensor = &self.unversioned.tensor
        else:
            raise BufferError(f"__dlpack__ gave {capsule!r}, which is not an unused DLPack capsule")
        self.address = <uintptr_t>tensor.data + tensor.byte_offset
        self.element = (tensor.code, tensor.bits, tensor.lanes)
        self.shape = tuple([tensor.shape[axis] for axis in range(tensor.ndim)])
        if tensor.strides != NULL:
            self.strides = tuple([tensor.strides[axis] for axis in range(tensor.ndim)])

    def __dealloc__(self):
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)
        elif self.unversioned != NULL and self.unversioned.deleter != NULL:
            self.unversioned.deleter(self.unversioned)
