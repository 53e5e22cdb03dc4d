from cpython.object cimport PyObject


cdef extern from * nogil:
    # Any thread may be the first to look a function up.
    """
    #define tenon_published(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
    #define tenon_publish(place, pointer) __atomic_store_n(place, pointer, __ATOMIC_RELEASE)
    """
    void* published "tenon_published"(void** place)
    void publish "tenon_publish"(void** place, void* pointer)


cdef struct Symbol:
    void* address  # NULL until the first call
    PyObject* library
    const char* name
    const char* per_thread_name
    const char* base_name  # with a version, what cuGetProcAddress takes; empty for other libraries
    int version
    int per_thread_version


cdef class Library:
    cdef readonly str name
    cdef readonly int cuda_version
    cdef str remedy
    cdef str version_function
    cdef object resolver
    cdef void* handle  # of a real library, published last when it is opened
    cdef void* get_proc_address
    cdef bint per_thread
    cdef Symbol* symbols
    cdef int count

    cdef void attach(self, Symbol* symbols) noexcept
    cdef void declare(
        self, const char* name, const char* per_thread_name, const char* base_name, int version, int per_thread_version
    ) noexcept
    cdef int open(self) except -1


cdef void* resolve(Symbol* symbol) noexcept nogil
cdef void note_created(void* handle) noexcept nogil


cdef inline void* address_of(Symbol* symbol) noexcept nogil:
    """Return the function's address, or NULL with a Python exception set."""
    cdef void* address = published(&symbol.address)
    return address if address != NULL else resolve(symbol)
