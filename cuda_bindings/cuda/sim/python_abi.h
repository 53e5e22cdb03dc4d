/* The little of Python's stable ABI that the boundary needs, so that it builds where Python's headers are missing. */

#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

typedef struct PyObject PyObject;
typedef struct {
    const char *name;
    PyObject *(*function)(PyObject *, PyObject *);
    int flags;
    const char *doc;
} PyMethodDef;
enum { METH_VARARGS = 1 };

extern PyObject _Py_NoneStruct;

int Py_AddPendingCall(int (*)(void *), void *);
PyObject *Py_BuildValue(const char *, ...);
void Py_DecRef(PyObject *);
int Py_IsInitialized(void);
PyObject *Py_VaBuildValue(const char *, va_list);
int PyArg_ParseTuple(PyObject *, const char *, ...);
int PyCallable_Check(PyObject *);
PyObject *PyCFunction_NewEx(PyMethodDef *, PyObject *, PyObject *);
void PyErr_Clear(void);
void PyErr_Fetch(PyObject **, PyObject **, PyObject **);
void PyErr_NormalizeException(PyObject **, PyObject **, PyObject **);
void PyErr_Restore(PyObject *, PyObject *, PyObject *);
void PyErr_SetObject(PyObject *, PyObject *);
void PyErr_WriteUnraisable(PyObject *);
PyObject *PyEval_GetFrame(void);
int PyGILState_Ensure(void);
void *PyGILState_GetThisThreadState(void);
void PyGILState_Release(int);
PyObject *PyImport_ImportModule(const char *);
unsigned long long PyLong_AsUnsignedLongLongMask(PyObject *);
PyObject *PyLong_FromLong(long);
PyObject *PyObject_CallFunction(PyObject *, const char *, ...);
PyObject *PyObject_CallFunctionObjArgs(PyObject *, ...);
PyObject *PyObject_CallObject(PyObject *, PyObject *);
PyObject *PyObject_GetAttrString(PyObject *, const char *);
PyObject *PyObject_Type(PyObject *);
