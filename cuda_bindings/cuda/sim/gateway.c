/* What the entry points link to. It uses no symbol of Python's, so any program can load it: the first call finds the
   process's interpreter, or starts one. It is compiled after boundary.h. */

#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A function of Python's, with the type of its result and of its parameters. */
#define PYTHON(result, name, ...) ((result (*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

Boundary *_Atomic simulator_boundary;

static _Atomic bool failed;

/* Return the simulator's way into Python, or 0 after saying why there is none. The caller holds the GIL. */
static Boundary *attach(bool embedded) {
    void *type, *exception, *traceback;
    PYTHON(void, PyErr_Fetch, void **, void **, void **)(&type, &exception, &traceback);
    void *module = PYTHON(void *, PyImport_ImportModule, const char *)("cuda.sim.libraries"), *address = 0;
    if (module)
        address = PYTHON(void *, PyObject_CallMethod, void *, const char *, const char *, ...)(module, "attach", "i", embedded);
    Boundary *boundary = address ? PYTHON(Boundary *, PyLong_AsVoidPtr, void *)(address) : 0;
    if (!address) PYTHON(void, PyErr_PrintEx, int)(0);
    if (!module) fputs("cuda.sim: this process's Python cannot import the simulator: install Tenon for it too\n", stderr);
    PYTHON(void, Py_DecRef, void *)(address);
    PYTHON(void, Py_DecRef, void *)(module);
    PYTHON(void, PyErr_Restore, void *, void *, void *)(type, exception, traceback);
    return boundary;
}

/* The interpreter is never finalised, since the program's static destructors may still make calls. */
static void run_exit_handlers(void) {
    int gil = PYTHON(int, PyGILState_Ensure, void)();
    void *module = PYTHON(void *, PyImport_ImportModule, const char *)("atexit");
    if (module) PYTHON(void *, PyObject_CallMethod, void *, const char *, const char *, ...)(module, "_run_exitfuncs", 0);
    PYTHON(void, PyErr_Clear, void)();
    PYTHON(void, PyGILState_Release, int)(gil);
}

/* Do around the program's forks what Python does around its own, so that a child can use CUDA if its parent has not. */
static _Thread_local bool forks_outside_python;
static _Thread_local int gil_before_fork;

static void before_fork(void) {
    if (!(forks_outside_python = !PYTHON(int, PyGILState_Check, void)())) return;
    gil_before_fork = PYTHON(int, PyGILState_Ensure, void)();
    PYTHON(void, PyOS_BeforeFork, void)();
}

static void after_fork(void (*recover)(void)) {
    if (!forks_outside_python) return;
    recover();
    PYTHON(void, PyGILState_Release, int)(gil_before_fork);
}

static void after_fork_in_parent(void) { after_fork(PYTHON(void, PyOS_AfterFork_Parent, void)); }
static void after_fork_in_child(void) { after_fork(PYTHON(void, PyOS_AfterFork_Child, void)); }

/* LeakSanitizer cannot follow pointers that are Python's integers, or are in the pages that Python maps for objects. */
__attribute__((weak)) void __lsan_disable(void), __lsan_enable(void);
static void *allocate_arena(void *context, size_t size) { return calloc(1, size); }
static void free_arena(void *context, void *arena, size_t size) { free(arena); }

/* Python changes the locale, and takes SIGINT when its signal module is first imported. Both are the program's. */
static void initialise_python(const char *executable) {
    char *locale = strdup(setlocale(LC_CTYPE, 0));
    struct sigaction action;
    sigset_t interrupt, mask;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt, &mask);
    sigaction(SIGINT, 0, &action);

    setlocale(LC_CTYPE, "");
    if (__lsan_disable) PYTHON(void, PyObject_SetArenaAllocator, void *)((void *[]){0, allocate_arena, free_arena});
    /* The executable's place tells Python its virtual environment. */
    PYTHON(void, Py_SetProgramName, void *)(PYTHON(void *, Py_DecodeLocale, const char *, void *)(executable, 0));
    PYTHON(void, Py_InitializeEx, int)(0);
    PYTHON(void *, PyImport_ImportModule, const char *)("_signal");

    sigaction(SIGINT, &action, 0);
    pthread_sigmask(SIG_SETMASK, &mask, 0);
    if (locale) setlocale(LC_CTYPE, locale);
    free(locale);
}

static void start_python_if_absent(void) {
    if (dlsym(RTLD_DEFAULT, "Py_IsInitialized")) return;
    const char *executable = getenv("TENON_SIM_PYTHON"), *library = getenv("TENON_SIM_LIBPYTHON");
    if (!executable || !library) {
        fputs("cuda.sim: this program has no Python for the simulator: run it with `python -m cuda.sim --exec`\n", stderr);
    } else if (!dlopen(library, RTLD_NOW | RTLD_GLOBAL)) {
        fprintf(stderr, "cuda.sim: cannot start Python in this program: %s\n", dlerror());
    } else {
        initialise_python(executable);
        simulator_boundary = attach(true);
        PYTHON(void *, PyEval_SaveThread, void)();
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
        atexit(run_exit_handlers);
    }
    failed = !simulator_boundary;
}

static word call(Library *library, int index, Fallback fallback, const char *format, va_list values) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!simulator_boundary) pthread_once(&once, start_python_if_absent);
    if (!simulator_boundary && !failed) {
        if (!PYTHON(int, Py_IsInitialized, void)()) return fallback.after_exit;
        int gil = PYTHON(int, PyGILState_Ensure, void)();
        Boundary *boundary = attach(false);
        PYTHON(void, PyGILState_Release, int)(gil);
        if (boundary) simulator_boundary = boundary;
        else failed = true;
    }
    if (!simulator_boundary) return fallback.on_failure;
    return simulator_boundary(library, index, fallback, format, values);
}

word simulator_call(Library *library, int index, Fallback fallback, const char *format, ...) {
    va_list values;
    va_start(values, format);
    if (__lsan_disable) __lsan_disable();
    word result = call(library, index, fallback, format, values);
    if (__lsan_enable) __lsan_enable();
    va_end(values);
    return result;
}
