/* Carries a C call into Python. It is compiled after python_abi.h, boundary.h and interrupts.c. */

_Atomic int simulator_closed;

static PyObject *dispatcher_of(Library *library) {
    if (!library->dispatcher) {
        PyObject *package = PyImport_ImportModule(library->package);
        if (package) library->dispatcher = PyObject_GetAttrString(package, "call");
        Py_DecRef(package);
    }
    return library->dispatcher;
}

word simulator_enter(Library *library, int index, Fallback fallback, const char *format, va_list values) {
    if (simulator_closed || !Py_IsInitialized()) return fallback.after_exit;
    bool is_new_thread = !PyGILState_GetThisThreadState();
    int gil = PyGILState_Ensure();
    /* A thread that Python did not start would lose its current context and last error with its thread state. */
    if (is_new_thread) PyGILState_Ensure();
    /* A destructor can call us while an exception is on its way up. */
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    hold_signals();

    PyObject *dispatcher = dispatcher_of(library);
    PyObject *arguments = dispatcher ? Py_VaBuildValue(format, values) : 0;
    PyObject *returned = arguments ? PyObject_CallFunction(dispatcher, "iO", index, arguments) : 0;
    word result = fallback.on_failure;
    if (returned) result = PyLong_AsUnsignedLongLongMask(returned);
    else if (on_main_thread()) keep_exception();
    else PyErr_WriteUnraisable(dispatcher);
    Py_DecRef(returned);
    Py_DecRef(arguments);

    release_signals();
    PyErr_Restore(type, exception, traceback);
    PyGILState_Release(gil);
    return result;
}
