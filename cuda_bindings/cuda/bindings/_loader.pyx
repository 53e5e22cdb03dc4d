# cython: freethreading_compatible=True
"""Open NVIDIA's libraries on first use, and find each function when it is first called."""

cimport cython
from cpython.exc cimport PyErr_SetObject
from libc.stdint cimport uint64_t, uintptr_t

from os import environ


cdef extern from "_parts/system.h":
    const char* DRIVER_FILE "TENON_DRIVER_FILE"
    const char* NVML_FILE "TENON_NVML_FILE"
    const char* COMPILER "TENON_COMPILER"
    void* open_system_library "tenon_open_system_library"(const char* file) except NULL
    void* exported "tenon_exported"(void* library, const char* name) nogil

cdef extern from "Python.h" nogil:
    bint Py_IsInitialized()
    void* PyGILState_GetThisThreadState()

ctypedef int (*GetProcAddress)(const char*, void**, int, uint64_t, int*) noexcept nogil
ctypedef int (*GetVersion)(int*, int*) noexcept nogil
ctypedef int (*GetDriverVersion)(int*) noexcept nogil

# The values of CUdriverProcAddress_flags. The loader is built without NVIDIA's headers.
cdef enum:
    LEGACY_STREAM = 1
    PER_THREAD_STREAM = 2

# The display driver installs these, so the system's loader is the only place to look.
cdef dict DRIVER_LIBRARIES = {"cuda": DRIVER_FILE, "nvml": NVML_FILE}

# The values that compiler handles have had, and those that were destroyed and not handed out again.
created_handles = set()
destroyed_handles = {}


class FunctionNotFoundError(RuntimeError):
    """The installed library is older than the function that was called."""


class NotSupportedError(RuntimeError):
    """The installed library cannot be used with these bindings."""


def get_c_compiler():
    """Return the name and version of the C compiler that built the bindings."""
    return COMPILER.decode()


cdef str setting(str name):
    return environ.get(name, "").strip()


cdef bint simulating() except -1:
    return setting("CUDA_SIM").lower() not in ("", "0", "false", "no", "off")


cdef bint per_thread_default_stream() except -1:
    value = setting("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM")
    try:
        return int(value or "0") != 0
    except ValueError:
        raise ValueError(f"CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM is {value!r}: set it to 0 or 1") from None


cdef str version_text(int version):
    return f"{version // 1000}.{version % 1000 // 10}"


@cython.final
cdef class SharedObject:
    """The resolver of a real library: call it with a symbol's name to get its address, or 0."""

    cdef void* handle
    cdef readonly str path

    def __call__(self, str name):
        return <uintptr_t>exported(self.handle, name.encode())


cdef class Library:
    """One of NVIDIA's libraries, and the functions that the bindings take from it."""

    def __init__(self, str name, int cuda_version, str remedy, str version_function):
        self.name = name
        self.cuda_version = cuda_version
        self.remedy = remedy
        self.version_function = version_function

    cdef void attach(self, Symbol* symbols) noexcept:
        self.symbols = symbols

    cdef void declare(
        self, const char* name, const char* per_thread_name, const char* base_name, int version, int per_thread_version
    ) noexcept:
        self.symbols[self.count] = Symbol(
            NULL, <PyObject*>self, name, per_thread_name, base_name, version, per_thread_version
        )
        self.count += 1

    cdef int open(self) except -1:
        cdef bint per_thread
        cdef list addresses = []
        with cython.critical_section(self):
            if self.resolver is not None:
                return 0
        per_thread = self.name in ("cuda", "cudart") and per_thread_default_stream()
        if simulating():
            import cuda.sim
            resolver = cuda.sim.resolver(self.name, self._open_real)
        else:
            resolver = self._open_real()
        # Any other resolver needs Python, which may be gone by the time of a function's first call.
        if not isinstance(resolver, SharedObject):
            addresses = [resolver(name_of(&self.symbols[i], per_thread).decode()) for i in range(self.count)]
        # Several threads can get this far. The first decides.
        with cython.critical_section(self):
            if self.resolver is not None:
                return 0
            self.resolver, self.per_thread = resolver, per_thread
            for i in range(len(addresses)):
                publish(&self.symbols[i].address, <void*><uintptr_t>addresses[i])
            if isinstance(resolver, SharedObject):
                self.get_proc_address = exported((<SharedObject>resolver).handle, b"cuGetProcAddress_v2")
                publish(&self.handle, (<SharedObject>resolver).handle)
        return 0

    def _open_real(self):
        cdef SharedObject found = SharedObject.__new__(SharedObject)
        if self.name in DRIVER_LIBRARIES:
            file = DRIVER_LIBRARIES[self.name]
            found.path = file.decode()
            try:
                found.handle = open_system_library(file)
            except OSError as error:
                raise self._not_found(error) from None
            return found
        try:
            from cuda import pathfinder
        except ImportError as error:  # as when the first call is made while Python shuts down
            raise RuntimeError(f"cannot look for lib{self.name}: {error}") from None
        try:
            loaded = pathfinder.load_nvidia_dynamic_lib(self.name)
        except pathfinder.DynamicLibNotFoundError as error:
            raise self._not_found(error) from None
        found.path = str(loaded.abs_path)
        found.handle = <void*><uintptr_t>loaded._handle_uint
        self._require_same_major(found)
        return found

    def _not_found(self, reason):
        message = f"cannot load lib{self.name}. {self.remedy}\n{reason}"
        try:
            from cuda.pathfinder import DynamicLibNotFoundError
        except ImportError:  # Python is shutting down
            return RuntimeError(message)
        return DynamicLibNotFoundError(message)

    def _require_same_major(self, SharedObject found):
        cdef int major = 0, minor = 0
        cdef GetVersion get_version = <GetVersion><uintptr_t>found(self.version_function)
        # The runtime gives one number, such as 13050, and the compilers two.
        if get_version == NULL or get_version(&major, &minor) != 0:
            return
        version = major if major >= 1000 else major * 1000 + minor * 10
        if version // 1000 != self.cuda_version // 1000:
            raise NotSupportedError(
                f"{found.path} is from CUDA {version_text(version)}, and these bindings were generated for CUDA "
                f"{version_text(self.cuda_version)}. {self.remedy}"
            )

    def addresses(self):
        """Return the address of every function by symbol, 0 for those that the library lacks."""
        self.open()
        return {self.symbols[i].name.decode(): <uintptr_t>find(&self.symbols[i]) for i in range(self.count)}


cdef inline const char* name_of(Symbol* symbol, bint per_thread) noexcept nogil:
    return symbol.per_thread_name if per_thread else symbol.name


cdef bint driver_is_older(void* handle, int version) noexcept nogil:
    cdef GetDriverVersion get_version = <GetDriverVersion>exported(handle, b"cuDriverGetVersion")
    cdef int installed = 0
    if version <= 12000:  # every driver that has cuGetProcAddress_v2 is this new
        return False
    return get_version != NULL and get_version(&installed) == 0 and 0 < installed < version


cdef void* find(Symbol* symbol) noexcept nogil:
    """Look a function up if its library is open. Destructors in C++ get here after Python has shut down."""
    cdef void* handle = published(&(<Library>symbol.library).handle)
    if handle == NULL:
        return published(&symbol.address)
    cdef GetProcAddress get_proc_address = <GetProcAddress>(<Library>symbol.library).get_proc_address
    cdef bint per_thread = (<Library>symbol.library).per_thread
    cdef int status = 0, version = symbol.per_thread_version if per_thread else symbol.version
    cdef uint64_t flags = PER_THREAD_STREAM if per_thread else LEGACY_STREAM
    cdef void* linked = exported(handle, name_of(symbol, per_thread))
    cdef void* address = NULL
    # Tools that wrap the driver hook cuGetProcAddress, so prefer it to the exported symbol.
    if get_proc_address == NULL or not symbol.version:
        address = linked
    elif get_proc_address(symbol.base_name, &address, version, flags, &status) != 0:
        address = NULL
    # Before CUDA 13, a driver that lacks this form of the function gives an older one, with other parameters.
    elif address != NULL and address != linked and driver_is_older(handle, version):
        address = NULL
    publish(&symbol.address, address)
    return address


cdef void* resolve(Symbol* symbol) noexcept nogil:
    cdef void* address = find(symbol)
    if address != NULL or not (Py_IsInitialized() or PyGILState_GetThisThreadState() != NULL):
        return address
    return resolve_or_set_error(symbol)


cdef void* resolve_or_set_error(Symbol* symbol) noexcept with gil:
    # The error is set rather than raised, so that each of the thousand callers needs no handler of its own.
    cdef Library library = <Library>symbol.library
    try:
        library.open()
        address = find(symbol)
        if address != NULL:
            return address
        since = f" It needs CUDA {version_text(symbol.version)} or later." if symbol.version else ""
        error = FunctionNotFoundError(
            f'Function "{symbol.name.decode()}" not found in the installed lib{library.name}.{since} {library.remedy}'
        )
    except BaseException as raised:
        error = raised
    PyErr_SetObject(type(error), error)
    return NULL


cdef void note_created(void* handle) noexcept nogil:
    """Called at the C level, since dependants make handles there and then pass them to the Python functions."""
    if Py_IsInitialized():
        with gil:
            created_handles.add(<uintptr_t>handle)
            destroyed_handles.pop(<uintptr_t>handle, None)


if simulating():
    import cuda.sim
    cuda.sim.preload()
