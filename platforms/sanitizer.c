/* Tells ThreadSanitizer what a Python that was built without it does to order threads. It is preloaded.
 *
 * The locks that our code takes, and its use of dicts, are reported. What else Python does is invisible: it hands
 * objects from thread to thread, and reuses their memory. So a call from Python into our code counts as ordered after
 * all such calls that had returned before it began. Races are found between calls that overlap. */
#include <Python.h>
#include <dlfcn.h>
#include <link.h>
#include <sanitizer/tsan_interface.h>
#include <sched.h>

static char returned_calls;

static int is_python(void *code) {
    struct dl_find_object found;
    if (_dl_find_object(code, &found) != 0) return 0;
    const char *file = found.dlfo_link_map->l_name;
    return !file[0] || strstr(file, "libffi");
}

void __cyg_profile_func_enter(void *function, void *caller) {
    static _Thread_local unsigned calls;
    if (!is_python(caller)) return;
    __tsan_acquire(&returned_calls);
    if (++calls % 17 == 0) sched_yield(); /* so that calls overlap on few cores too */
}

void __cyg_profile_func_exit(void *function, void *caller) {
    if (is_python(caller)) __tsan_release(&returned_calls);
}

/* The linker sends our calls of each function that sanitizer.py finds here to its __wrap_ form. */

void __wrap_PyMutex_Lock(PyMutex *mutex) {
    (PyMutex_Lock)(mutex);
    __tsan_acquire(mutex);
}

void __wrap_PyMutex_Unlock(PyMutex *mutex) {
    __tsan_release(mutex);
    (PyMutex_Unlock)(mutex);
}

void __wrap_PyCriticalSection_Begin(PyCriticalSection *section, PyObject *object) {
    PyCriticalSection_Begin(section, object);
    __tsan_acquire(&object->ob_mutex);
}

void __wrap_PyCriticalSection_End(PyCriticalSection *section) {
    if (section->_cs_mutex) __tsan_release(section->_cs_mutex);
    PyCriticalSection_End(section);
}

void __wrap_PyCriticalSection2_Begin(PyCriticalSection2 *section, PyObject *first, PyObject *second) {
    PyCriticalSection2_Begin(section, first, second);
    __tsan_acquire(&first->ob_mutex);
    __tsan_acquire(&second->ob_mutex);
}

void __wrap_PyCriticalSection2_End(PyCriticalSection2 *section) {
    if (section->_cs_base._cs_mutex) __tsan_release(section->_cs_base._cs_mutex);
    if (section->_cs_mutex2) __tsan_release(section->_cs_mutex2);
    PyCriticalSection2_End(section);
}

/* Whoever finds an object in a dict comes after whoever put it there. */

int __wrap_PyDict_SetItem(PyObject *dict, PyObject *key, PyObject *value) {
    __tsan_release(dict);
    return PyDict_SetItem(dict, key, value);
}

int __wrap_PyDict_SetDefaultRef(PyObject *dict, PyObject *key, PyObject *value, PyObject **found) {
    __tsan_release(dict);
    int result = PyDict_SetDefaultRef(dict, key, value, found);
    __tsan_acquire(dict);
    return result;
}

int __wrap_PyDict_GetItemRef(PyObject *dict, PyObject *key, PyObject **found) {
    int result = PyDict_GetItemRef(dict, key, found);
    __tsan_acquire(dict);
    return result;
}

PyObject *__wrap_PyDict_GetItemWithError(PyObject *dict, PyObject *key) {
    PyObject *found = PyDict_GetItemWithError(dict, key);
    __tsan_acquire(dict);
    return found;
}
