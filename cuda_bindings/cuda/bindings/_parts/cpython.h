/* The few places where the core reaches below Cython, each because a profile of a call showed it. */
#pragma once
#include <Python.h>

/* The one switch for every shortcut that relies on the GIL. It is a constant, so the other branch is compiled out. */
#ifdef Py_GIL_DISABLED
#define TENON_HAS_GIL 0
#else
#define TENON_HAS_GIL 1
#endif

#define tenon_has_int(o) (Py_TYPE(o)->tp_as_number && Py_TYPE(o)->tp_as_number->nb_int)
#define tenon_has_length(o) (Py_TYPE(o)->tp_as_sequence && Py_TYPE(o)->tp_as_sequence->sq_length)
#define tenon_class_of(o) ((PyObject *)Py_TYPE(o))
#define tenon_set_constructor(cls, f) (((PyTypeObject *)(cls))->tp_vectorcall = (vectorcallfunc)(f))
#define tenon_new(cls, arguments) (((PyTypeObject *)(cls))->tp_new((PyTypeObject *)(cls), arguments, NULL))

/* For an entry that one thread adds to a table while others read it. */
#define tenon_load_entry(place) (TENON_HAS_GIL ? *(place) : __atomic_load_n(place, __ATOMIC_ACQUIRE))
#define tenon_store_entry(place, object) __atomic_store_n(place, object, __ATOMIC_RELEASE)

/* Without the GIL, threads that count references to one object take turns at its cache line. So what every call uses
 * is not counted, and never freed. No other thread may have seen the object yet. */
static inline void tenon_make_immortal(PyObject *object) {
    if (TENON_HAS_GIL) return;
    if (PyObject_GC_IsTracked(object)) PyObject_GC_UnTrack(object);
    Py_SET_REFCNT(object, (Py_ssize_t)UINT32_MAX + 1);
}

/* Read an int of up to two digits (60 bits, so any address) without a call. Return 0 for any other. */
static inline int tenon_small_int(PyObject *value, long long *result) {
#if PY_VERSION_HEX < 0x030C0000
    const digit *digits = ((PyLongObject *)value)->ob_digit;
    Py_ssize_t count = Py_ABS(Py_SIZE(value));
    int negative = Py_SIZE(value) < 0;
#else
    const digit *digits = ((PyLongObject *)value)->long_value.ob_digit;
    uintptr_t tag = ((PyLongObject *)value)->long_value.lv_tag;
    Py_ssize_t count = tag >> _PyLong_NON_SIZE_BITS;
    int negative = (tag & _PyLong_SIGN_MASK) == 2;
#endif
    if (count > 2) return 0;
    long long size = count == 0 ? 0 : count == 1 ? digits[0] : (long long)digits[1] << PyLong_SHIFT | digits[0];
    *result = negative ? -size : size;
    return 1;
}

/* Return the characters of bytes, or of a str in ASCII, if none is a NUL. Return NULL for any other value. */
static inline char *tenon_plain_text(PyObject *value) {
    int is_bytes = PyBytes_CheckExact(value);
    if (!is_bytes && !(PyUnicode_CheckExact(value) && PyUnicode_IS_COMPACT_ASCII(value))) return NULL;
    char *text = is_bytes ? PyBytes_AS_STRING(value) : PyUnicode_DATA(value);
    return (Py_ssize_t)strlen(text) == (is_bytes ? PyBytes_GET_SIZE(value) : PyUnicode_GET_LENGTH(value)) ? text : NULL;
}

/* Keep one spare block of each small size: the usual pattern is to make an object and soon drop it. */
static void *tenon_spare[32];

static PyObject *tenon_light_alloc(PyTypeObject *cls, Py_ssize_t items) {
    void **spare = &tenon_spare[cls->tp_basicsize / 8], *block = *spare ? *spare : PyObject_Malloc(cls->tp_basicsize);
    *spare = NULL;
    return block ? PyObject_Init(memset(block, 0, cls->tp_basicsize), cls) : PyErr_NoMemory();
}

static void tenon_light_free(void *block) {
    void **spare = &tenon_spare[Py_TYPE(block)->tp_basicsize / 8];
    if (*spare) PyObject_Free(block);
    else *spare = block;
}

static inline void tenon_recycle(PyObject *object) {
    PyTypeObject *cls = (PyTypeObject *)object;
    cls->tp_free = PyObject_Free;
    if (TENON_HAS_GIL && cls->tp_basicsize < 256) {
        cls->tp_alloc = tenon_light_alloc;
        cls->tp_free = tenon_light_free;
    }
}

static void tenon_light_dealloc(PyObject *self) {
    PyTypeObject *cls = Py_TYPE(self), *base = cls;
    while (base->tp_dealloc != tenon_light_dealloc) base = base->tp_base;
    while (base->tp_dealloc == tenon_light_dealloc) base = base->tp_base;
    base->tp_dealloc(self);
    if (!(base->tp_flags & Py_TPFLAGS_HEAPTYPE)) Py_DECREF(cls);
}

/* A class made at run time gets cycle collection, which doubles the cost of an instance. A new class with
 * empty __slots__ over a base without it does not need it. Users' subclasses still get it. */
static inline void tenon_make_light(PyObject *object) {
    PyTypeObject *cls = (PyTypeObject *)object;
    cls->tp_flags &= ~Py_TPFLAGS_HAVE_GC;
    cls->tp_dealloc = tenon_light_dealloc;
    tenon_recycle(object);
}

/* The interpreter does not cache lookups in a module that has __getattr__, so this subclass does. It remembers where
 * in the dict a name was, and checks that it is still there, so no change to the module can make it stale. */
static PyObject *tenon_module_getattro(PyObject *module, PyObject *name) {
    PyObject *dict = *(PyObject **)((char *)module + PyModule_Type.tp_dictoffset), *value;
#if TENON_HAS_GIL
    static Py_ssize_t positions[1024];
    static unsigned misses;
    PyObject *key;
    Py_ssize_t *remembered = &positions[((uintptr_t)name ^ (uintptr_t)module) / 16 % 1024], position = *remembered;
    if (PyDict_Next(dict, &position, &key, &value) && key == name) return Py_NewRef(value);
    if (++misses % 251 == 0) { /* rarely, since the search is slow and two names can share a place */
        for (position = 0; PyDict_Next(dict, &position, &key, NULL) && key != name;) {}
        *remembered = position - 1;
    }
#else
    if (PyDict_GetItemRef(dict, name, &value)) return value;
#endif
    return PyModule_Type.tp_getattro(module, name);
}

static inline PyObject *tenon_new_module_class(void) {
    static PyType_Slot slots[] = {{Py_tp_getattro, tenon_module_getattro}, {0, NULL}};
    static PyType_Spec spec = {"cuda.bindings._core.LazyModule", 0, 0, Py_TPFLAGS_DEFAULT, slots};
    return PyType_FromSpecWithBases(&spec, (PyObject *)&PyModule_Type);
}
