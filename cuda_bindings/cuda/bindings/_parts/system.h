/* What the loader needs of the operating system. A library that cannot be opened gives NULL and an OSError. */
#pragma once
#include <Python.h>

#ifdef __clang__
#define TENON_COMPILER "Clang " __clang_version__
#else
#define TENON_COMPILER "GCC " __VERSION__
#endif

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#define TENON_DRIVER_FILE "nvcuda.dll"
#define TENON_NVML_FILE "nvml.dll"
#define tenon_exported(library, name) ((void *)GetProcAddress((HMODULE)(library), name))

static void *tenon_open_system_library(const char *file) {
    /* The default search would also take a file of that name from the current folder or from PATH. */
    HMODULE library = LoadLibraryExA(file, NULL, LOAD_LIBRARY_SEARCH_SYSTEM32);
    if (!library) PyErr_SetFromWindowsErrWithFilename(0, file);
    return library;
}
#else
#include <dlfcn.h>

#define TENON_DRIVER_FILE "libcuda.so.1"
#define TENON_NVML_FILE "libnvidia-ml.so.1"
#define tenon_exported dlsym

static void *tenon_open_system_library(const char *file) {
    void *library = dlopen(file, RTLD_NOW | RTLD_GLOBAL);
    if (!library) PyErr_Format(PyExc_OSError, "%s", dlerror());
    return library;
}
#endif
