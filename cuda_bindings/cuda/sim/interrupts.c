/* Keeps Python's signal handlers out of the simulator, as they are kept out of a driver that is written in C.

   Python runs them on the main thread, between any two bytecodes. So for the length of a call there, each is replaced
   by one that only notes its signal. They run when the thread is back in the program's own code. */

static const double GRACE_SECONDS = 1; /* that a call has to end by itself, once a signal has come */

static PyObject *get_handler, *set_handler, *noting_handler;

/* Only the main thread uses the rest. */
static pthread_t main_thread;
static int depth; /* of its calls, which destructors can nest */
static PyObject *replaced[NSIG];
static bool arrived[NSIG];
static PyObject *raised;     /* by a handler, and not yet passed to the program */
static double waiting_since; /* when the first of those came; 0 if there is none */
static bool scheduled;

static bool on_main_thread(void) { return pthread_equal(pthread_self(), main_thread); }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static PyObject *note_signal(PyObject *self, PyObject *arguments) {
    int number;
    PyObject *frame;
    if (!PyArg_ParseTuple(arguments, "iO", &number, &frame)) return 0;
    if (0 < number && number < NSIG) arrived[number] = true;
    if (!waiting_since) waiting_since = now();
    return Py_BuildValue("");
}

/* Take the exception that is set, for the program. Two merge into the first, as signals do. */
static void keep_exception(void) {
    PyObject *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    Py_DecRef(type);
    Py_DecRef(traceback);
    if (raised) Py_DecRef(exception);
    else raised = exception;
    if (!waiting_since) waiting_since = now();
}

/* Return a signal's handler, if that is a function. */
static PyObject *handler_of(int number) {
    PyObject *argument = PyLong_FromLong(number);
    PyObject *handler = PyObject_CallFunctionObjArgs(get_handler, argument, NULL);
    Py_DecRef(argument);
    if (handler && PyCallable_Check(handler)) return handler;
    PyErr_Clear();
    Py_DecRef(handler);
    return 0;
}

/* Change only Python's side: the flags and any C handler that the system has for the signal stay. */
static void install(int number, PyObject *handler) {
    struct sigaction action;
    sigaction(number, 0, &action);
    /* signal.signal first runs the handlers that are due, and gives up if one raises. */
    for (int attempt = 0; attempt < NSIG; attempt++) {
        PyObject *previous = PyObject_CallFunction(set_handler, "iO", number, handler);
        Py_DecRef(previous);
        if (previous) break;
        keep_exception();
    }
    sigaction(number, &action, 0);
}

static void replace_handlers(void) {
    for (int number = 1; number < NSIG; number++)
        if ((replaced[number] = handler_of(number))) install(number, noting_handler);
}

static void restore_handlers(void) {
    for (int number = 1; number < NSIG; number++) {
        if (!replaced[number]) continue;
        PyObject *current = handler_of(number); /* which a destructor may have set */
        if (current == noting_handler) install(number, replaced[number]);
        Py_DecRef(current);
        Py_DecRef(replaced[number]);
        replaced[number] = 0;
    }
}

static void run_handlers(void) {
    for (int number = 1; number < NSIG; number++) {
        if (!arrived[number]) continue;
        arrived[number] = false;
        PyObject *handler = handler_of(number), *frame = PyEval_GetFrame();
        if (!handler) continue;
        PyObject *result = PyObject_CallFunction(handler, "iO", number, frame ? frame : &_Py_NoneStruct);
        if (!result) keep_exception();
        Py_DecRef(result);
        Py_DecRef(handler);
    }
}

/* Python calls this at the main thread's next bytecode, which may be in a further call of ours. */
static int deliver(void *unused) {
    scheduled = false;
    if (depth) return 0;
    run_handlers();
    waiting_since = 0;
    PyObject *exception = raised;
    if (!exception) return 0;
    raised = 0;
    PyObject *type = PyObject_Type(exception);
    PyErr_SetObject(type, exception);
    Py_DecRef(type);
    Py_DecRef(exception);
    return -1;
}

static void hold_signals(void) {
    if (on_main_thread() && !depth++) replace_handlers();
}

static void release_signals(void) {
    if (!on_main_thread()) return;
    if (depth == 1) restore_handlers();
    if (!--depth && waiting_since && !scheduled) scheduled = Py_AddPendingCall(deliver, 0) == 0;
}

/* For a call that waits: run the handlers that are overdue, and return whether one has raised. */
int simulator_interrupted(void) {
    if (!on_main_thread() || depth != 1 || !waiting_since || now() - waiting_since < GRACE_SECONDS) return 0;
    restore_handlers();
    depth = 0;
    run_handlers();
    hold_signals();
    if (!raised) waiting_since = 0;
    return raised != 0;
}

PyObject *simulator_call_uninterrupted(PyObject *function) {
    hold_signals();
    PyObject *result = PyObject_CallFunction(function, ""), *type, *exception, *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    release_signals();
    PyErr_Restore(type, exception, traceback);
    return result;
}

/* Python would swallow what a handler raised in a callback, so skip it wherever handlers can run. */
static PyObject *call_if_uninterruptible(PyObject *callback, PyObject *arguments) {
    return on_main_thread() && !depth ? Py_BuildValue("") : PyObject_CallObject(callback, arguments);
}

PyObject *simulator_only_uninterrupted(PyObject *callback) {
    static PyMethodDef definition = {"simulator_callback", call_if_uninterruptible, METH_VARARGS};
    return PyCFunction_NewEx(&definition, callback, 0);
}

/* The thread that forks becomes the child's main one, and the child inherits no signal. */
void simulator_after_fork(void) {
    if (main_thread && !on_main_thread()) {
        main_thread = pthread_self();
        restore_handlers();
        depth = 0;
    }
    memset(arrived, 0, sizeof arrived);
    Py_DecRef(raised);
    raised = 0;
    waiting_since = 0;
}

/* In a program that is not Python, signals are the program's own business. */
void simulator_leave_signals(void) { main_thread = 0; }

void simulator_start(pthread_t thread, PyObject *getsignal, PyObject *signal) {
    static PyMethodDef definition = {"simulator_note_signal", note_signal, METH_VARARGS};
    main_thread = thread;
    get_handler = getsignal;
    set_handler = signal;
    if (!noting_handler) noting_handler = PyCFunction_NewEx(&definition, 0, 0);
}
