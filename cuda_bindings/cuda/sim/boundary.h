/* What the generated entry points of each library need. */

#include <stdarg.h>

typedef unsigned long long word;

typedef struct {
    const char *package;
    void *_Atomic dispatcher; /* the package's `call`, once it is imported */
} Library;

/* What a function returns when Python cannot run it. */
typedef struct {
    word after_exit, on_failure;
} Fallback;

typedef word Boundary(Library *library, int index, Fallback fallback, const char *format, va_list values);

word simulator_call(Library *library, int index, Fallback fallback, const char *format, ...);
