# Copies and fills that the driver has no call for, by the kernel of copy_kernel.py.

cdef enum:
    MOST_AXES = 64  # more than any array has, once those of length 1 are left out
    PATTERN_BYTES = 16
    WIDEST_WORD = 8
    BLOCK = 256
    MOST_BLOCKS = 1 << 16

cdef struct CopyAxis:
    int64_t length, target_step, source_step

cdef struct CopyPlan:
    uint64_t count, target, source, word_bytes, rank
    char pattern[PATTERN_BYTES]
    CopyAxis axes[MOST_AXES]  # fastest first


@cython.final
cdef class CopyKernel(ContextPart):
    """Loading code waits for queued work, so the kernel is loaded with the first array, if nothing is queued then."""

    cdef LoadedImage image
    cdef cydriver.CUfunction function

    cdef int start(self, ContextState context) except -1:
        try:
            if not releases_are_paused() and mark_all_work(context).is_done():
                self.load(context)
        except CudaError:
            pass  # It is reported if the kernel is ever needed.
        return 0

    cdef int load(self, ContextState context) except -1:
        cdef cydriver.CUfunction function = NULL
        cdef LoadedImage image = LoadedImage(context, PTX.encode(), "the kernel for strided copies")
        with context.current():
            with nogil:
                status = cydriver.cuModuleGetFunction(&function, image.module, "strided_copy")
        check(status, "cuModuleGetFunction")
        with cython.critical_section(self):
            if self.image is None:
                self.function, self.image = function, image
        return 0


cdef int plan_copy(CopyPlan* plan, Layout target, uint64_t source, tuple source_strides) except -1:
    word = math.gcd(WIDEST_WORD, target.itemsize, target.address, source, *target.strides, *source_strides)
    # Neighbouring threads write neighbouring words.
    ordered = sorted(zip(map(abs, target.strides), target.shape, target.strides, source_strides), reverse=True)
    _, lengths, target_steps, source_steps = zip(*ordered, (word, target.itemsize // word, word, word))
    axes = merge_axes(lengths, target_steps, source_steps) or [(1, (word, word))]
    plan.count, plan.target, plan.source, plan.word_bytes = target.nbytes // word, target.address, source, word
    plan.rank = 0
    for length, (target_step, source_step) in reversed(axes):
        plan.axes[plan.rank] = CopyAxis(length, target_step, source_step)
        plan.rank += 1
    return 0


cdef int run_copy_kernel(CopyPlan* plan, StreamState stream) except -1:
    cdef CopyKernel kernel = <CopyKernel>stream.context.part(CopyKernel)
    cdef unsigned int blocks = min((plan.count - 1) // BLOCK + 1, <uint64_t>MOST_BLOCKS)
    cdef void* parameter = plan
    if kernel.image is None:
        kernel.load(stream.context)
    cdef bint pushed = stream.begin_work()
    try:
        with nogil:
            status = cydriver.cuLaunchKernel(
                kernel.function, blocks, 1, 1, BLOCK, 1, 1, 0, stream.handle, &parameter, NULL
            )
    finally:
        leave(pushed)
    return check(status, "cuLaunchKernel")


cdef int copy_strided(Layout target, Layout source, StreamState stream) except -1:
    """Queue a copy between layouts of one shape and item size, which the stream's context can both address."""
    cdef CopyPlan plan
    plan_copy(&plan, target, source.address, source.strides)
    return run_copy_kernel(&plan, stream)


cdef int fill_strided(Layout target, bytes element, StreamState stream) except -1:
    """Queue a fill with an element of at most PATTERN_BYTES."""
    cdef CopyPlan plan
    plan_copy(&plan, target, 0, (0,) * len(target.shape))
    memcpy(plan.pattern, <const char*>element, len(element))
    return run_copy_kernel(&plan, stream)
