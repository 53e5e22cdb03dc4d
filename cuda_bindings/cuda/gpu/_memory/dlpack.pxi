# DLPack capsules, as version 1 of the DLPack specification lays them out.

cdef enum:
    READ_ONLY = 1
    IS_COPY = 2

cdef enum:
    DLPACK_CPU = 1
    DLPACK_CUDA = 2
    DLPACK_PINNED = 3
    DLPACK_MANAGED = 13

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


cdef void delete_tensor(void* managed, void* owner) noexcept nogil:
    free(managed)
    if interpreter_is_running():
        with gil:
            Py_DECREF(<object>owner)


cdef void delete_unversioned(Unversioned* managed) noexcept nogil:
    delete_tensor(managed, managed.owner)


cdef void delete_versioned(Versioned* managed) noexcept nogil:
    delete_tensor(managed, managed.owner)


cdef void delete_unconsumed(object capsule) noexcept:
    if PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(<Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned"))
    elif PyCapsule_IsValid(capsule, "dltensor"):
        delete_unversioned(<Unversioned*>PyCapsule_GetPointer(capsule, "dltensor"))


cdef object new_capsule(owner, Layout layout, uint64_t address, tuple device, bint versioned, uint64_t flags):
    """Return a capsule that keeps `owner` alive, for elements that lie as in `layout` but from `address`."""
    cdef int axis, ndim = len(layout.shape)
    cdef size_t header = sizeof(Versioned) if versioned else sizeof(Unversioned)
    cdef char* block = <char*>calloc(1, header + 2 * ndim * sizeof(int64_t))
    cdef Versioned* new = <Versioned*>block
    cdef Unversioned* old = <Unversioned*>block
    if block == NULL:
        raise MemoryError
    cdef Tensor* tensor = &new.tensor if versioned else &old.tensor
    try:
        tensor.data = <void*>address if layout.size else NULL
        tensor.device_type, tensor.device_id = device
        tensor.code, tensor.bits = elements.to_dlpack(layout.dtype)
        tensor.lanes = 1
        tensor.ndim = ndim
        tensor.shape = <int64_t*>(block + header)
        tensor.strides = tensor.shape + ndim
        for axis in range(ndim):
            tensor.shape[axis] = layout.shape[axis]
            tensor.strides[axis], left_over = divmod(layout.strides[axis], <object>layout.itemsize)
            if left_over and tensor.shape[axis] > 1:
                raise BufferError(f"DLPack cannot describe strides {layout.strides}, which are not whole elements")
        if versioned:
            new.major, new.minor, new.flags = 1, 1, flags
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


@cython.overflowcheck(True)
cdef tuple scaled(const int64_t* numbers, int count, int64_t factor):
    cdef int index
    cdef tuple result = PyTuple_New(max(count, 0))
    for index in range(count):
        number = <object>(numbers[index] * factor)
        Py_INCREF(number)
        PyTuple_SET_ITEM(result, index, number)
    return result


cdef dict dlpack_dtypes = {}


@cython.final
@cython.freelist(8)
cdef class ConsumedCapsule:
    """Its producer keeps the memory until this object dies."""

    cdef Versioned* versioned
    cdef Unversioned* unversioned
    cdef Tensor* tensor
    cdef bint is_readonly

    cdef int consume(self, capsule) except -1:
        if PyCapsule_IsValid(capsule, "dltensor_versioned"):
            self.versioned = <Versioned*>PyCapsule_GetPointer(capsule, "dltensor_versioned")
            PyCapsule_SetName(capsule, "used_dltensor_versioned")
            if self.versioned.major != 1:
                raise BufferError(f"DLPack version {self.versioned.major} is not supported; version 1 is")
            self.tensor, self.is_readonly = &self.versioned.tensor, self.versioned.flags & READ_ONLY
        elif PyCapsule_IsValid(capsule, "dltensor"):
            self.unversioned = <Unversioned*>PyCapsule_GetPointer(capsule, "dltensor")
            PyCapsule_SetName(capsule, "used_dltensor")
            self.tensor = &self.unversioned.tensor
        else:
            raise BufferError(f"__dlpack__ gave {capsule!r}, which is not an unused DLPack capsule")
        return 0

    cdef Layout layout(self):
        cdef Tensor* tensor = self.tensor
        cdef int axis
        cdef uint64_t address = <uintptr_t>tensor.data + tensor.byte_offset
        key = <uint32_t>tensor.lanes << 16 | <uint32_t>tensor.bits << 8 | tensor.code
        dtype = dlpack_dtypes.get(key)
        if dtype is None:
            dtype = dlpack_dtypes[key] = elements.from_dlpack(tensor.code, tensor.bits, tensor.lanes)
        for axis in range(tensor.ndim):
            if tensor.shape[axis] < 0:
                raise BufferError(f"__dlpack__ gave a tensor with an axis of length {tensor.shape[axis]}")
        shape = scaled(tensor.shape, tensor.ndim, 1)
        if tensor.strides == NULL:
            return packed(shape, dtype, "C", address)
        return described(address, shape, scaled(tensor.strides, tensor.ndim, tensor.bits // 8), dtype)

    def __dealloc__(self):
        if self.versioned != NULL and self.versioned.deleter != NULL:
            self.versioned.deleter(self.versioned)
        elif self.unversioned != NULL and self.unversioned.deleter != NULL:
            self.unversioned.deleter(self.unversioned)
