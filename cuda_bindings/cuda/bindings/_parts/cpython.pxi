# The parts of CPython's API that Cython does not declare.

cdef extern from "_parts/cpython.h":
    const bint HAS_GIL "TENON_HAS_GIL"
    void make_immortal "tenon_make_immortal"(object value)
    PyObject* load_entry "tenon_load_entry"(PyObject** place)
    void store_entry "tenon_store_entry"(PyObject** place, PyObject* value)
    bint has_int "tenon_has_int"(object value)
    bint has_length "tenon_has_length"(object value)
    PyObject* class_of "tenon_class_of"(object value)
    void set_constructor "tenon_set_constructor"(object cls, void* vectorcall)
    object call_new "tenon_new"(object cls, tuple arguments)
    bint small_int "tenon_small_int"(PyObject* value, long long* result)
    char* plain_text "tenon_plain_text"(PyObject* value)
    void recycle "tenon_recycle"(object cls)
    void make_light "tenon_make_light"(object cls)
    object new_module_class "tenon_new_module_class"()

    ctypedef void* PyCFunction
    ctypedef struct PyMethodDef:
        const char* ml_name
        PyCFunction ml_meth
        int ml_flags
        const char* ml_doc
    int METH_FASTCALL, METH_KEYWORDS
    object PyCFunction_NewEx(PyMethodDef* definition, object self, object module)
    bint python_is_running "Py_IsInitialized"() nogil
    int try_get_buffer "PyObject_GetBuffer"(object value, Py_buffer* view, int flags)
    void* PyMem_Calloc(size_t count, size_t size)
    Py_ssize_t Py_REFCNT(PyObject* value)
    Py_ssize_t PyVectorcall_NARGS(size_t flagged_count)


cdef inline bint is_instance(value, cls) noexcept:
    """Unlike isinstance(), believe no __class__ attribute: a mock has none of the C fields."""
    return PyObject_TypeCheck(value, <PyTypeObject*>cls)


cdef inline object allocate(cls):
    """Make an instance without calling __init__."""
    return call_new(cls, ())


cdef object construct_slowly(cls, PyObject** arguments, size_t flagged_count, PyObject* keywords):
    """Call a class the ordinary way, for the forms that its fast constructor does not handle."""
    cdef Py_ssize_t i, count = PyVectorcall_NARGS(flagged_count)
    cdef tuple names = <tuple>keywords if keywords != NULL else ()
    positional = [<object>arguments[i] for i in range(count)]
    return type.__call__(cls, *positional, **{names[i]: <object>arguments[count + i] for i in range(len(names))})


cdef str type_name(value):
    return "None" if value is None else type(value).__name__
