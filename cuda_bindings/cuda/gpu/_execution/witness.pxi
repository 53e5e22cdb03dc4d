# Whether another library's context still exists.
#
# CUDA has no call that says so, and the handle of a destroyed context must never be passed. But a registration of host
# memory ends with its context, and any address may be asked about. So while we have objects in such a context, a page
# is registered in it as a witness.

cdef enum:
    LARGEST_PAGE = 1 << 16


cdef inline void* witness_page(ContextState context) noexcept nogil:
    return <char*>context.witness_block + LARGEST_PAGE - <uintptr_t>context.witness_block % LARGEST_PAGE


cdef int add_witness(ContextState context) except -1:
    """Call while the context is known to exist. Where registering fails, it goes without."""
    with cython.critical_section(context):
        if context.witness_block == NULL:
            context.witness_block = malloc(2 * LARGEST_PAGE)
    # What is registered in a green context belongs to the primary one.
    if context.witness_block != NULL and not context.has_witness and context.memory_id == context.id:
        with context.current():
            with nogil:
                if cydriver.cuMemHostRegister(witness_page(context), LARGEST_PAGE, 0) == 0:
                    context.has_witness = True
    return 0


cdef int remove_witness(ContextState context) except -1:
    if context.has_witness:
        with context.current():
            context.has_witness = False
            with nogil:
                cydriver.cuMemHostUnregister(witness_page(context))
    return 0


cdef bint has_been_destroyed(ContextState context) except -1:
    """Return whether the context is known to have gone."""
    cdef cydriver.CUpointer_attribute attribute = cydriver.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    cdef unsigned int memory_type = cydriver.CU_MEMORYTYPE_HOST
    cdef void* answer = &memory_type
    if not context.has_witness:
        return False
    with nogil:
        status = cydriver.cuPointerGetAttributes(1, &attribute, &answer, <uintptr_t>witness_page(context))
    return status == 0 and memory_type == 0 and context.has_witness


cdef inline bint is_safe_to_enter(ContextState context) except -1:
    """Return whether entering is sure not to pass the handle of a destroyed context."""
    return not context.is_foreign or context.has_witness or is_current(context)
