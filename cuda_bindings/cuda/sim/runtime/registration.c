/* The calls that nvcc's generated host code makes, as crt/host_runtime.h and crt/device_functions.h declare them. It is
   compiled after the runtime's entry points.

   Registration runs in static constructors and destructors, with the loader's lock held, and often for code that is
   never used. So it only takes notes, which host_code.py reads. */

#include <pthread.h>
#include <stdlib.h>

typedef struct {
    word host;
    const char *name;
    enum { FUNCTION, VARIABLE, MANAGED } kind;
} Symbol;

typedef struct Fatbin {
    void *wrapper;
    word serial; /* since addresses are used again after a library is unloaded */
    Symbol *symbols;
    size_t count, capacity;
    struct Fatbin *next;
} Fatbin;

typedef struct {
    word serial, wrapper;
    const char *name;
    int kind;
} Found;

static pthread_mutex_t notes_lock = PTHREAD_MUTEX_INITIALIZER;
static Fatbin *fatbins;
static word last_serial;
_Atomic word simulator_unregistered; /* how many fatbins have gone */

static void *allocated(void *memory) {
    if (!memory) abort(); /* these calls have no way to fail */
    return memory;
}

Fatbin *__cudaRegisterFatBinary(void *wrapper) {
    Fatbin *fatbin = allocated(malloc(sizeof *fatbin));
    pthread_mutex_lock(&notes_lock);
    *fatbin = (Fatbin){.wrapper = wrapper, .serial = ++last_serial, .next = fatbins};
    fatbins = fatbin;
    pthread_mutex_unlock(&notes_lock);
    return fatbin;
}

void __cudaRegisterFatBinaryEnd(Fatbin *fatbin) {}

void __cudaUnregisterFatBinary(Fatbin *fatbin) {
    pthread_mutex_lock(&notes_lock);
    for (Fatbin **link = &fatbins; *link; link = &(*link)->next) {
        if (*link != fatbin) continue;
        *link = fatbin->next;
        free(fatbin->symbols);
        free(fatbin);
        simulator_unregistered++;
        break;
    }
    pthread_mutex_unlock(&notes_lock);
}

static void note(Fatbin *fatbin, Symbol symbol) {
    pthread_mutex_lock(&notes_lock);
    if (fatbin->count == fatbin->capacity) {
        fatbin->capacity = 2 * fatbin->capacity + 8;
        fatbin->symbols = allocated(realloc(fatbin->symbols, fatbin->capacity * sizeof symbol));
    }
    fatbin->symbols[fatbin->count++] = symbol;
    pthread_mutex_unlock(&notes_lock);
}

/* These three have more parameters, which say nothing that the PTX does not. */
void __cudaRegisterFunction(Fatbin *fatbin, word host, char *unused, const char *name) {
    note(fatbin, (Symbol){host, name, FUNCTION});
}

void __cudaRegisterVar(Fatbin *fatbin, word host, char *unused, const char *name) {
    note(fatbin, (Symbol){host, name, VARIABLE});
}

void __cudaRegisterManagedVar(Fatbin *fatbin, word host_pointer, char *unused, const char *name) {
    note(fatbin, (Symbol){host_pointer, name, MANAGED});
}

/* Host code calls this before it first touches a managed variable, which it reaches through the registered pointer. */
char __cudaInitModule(Fatbin *fatbin) {
    for (size_t i = 0; i < fatbin->count; i++) {
        Symbol *symbol = &fatbin->symbols[i];
        if (symbol->kind == MANAGED && cudaGetSymbolAddress(symbol->host, symbol->host)) return 0;
    }
    return 1;
}

/* A template's instance may be in several fatbins, under one host address. The oldest is the last to be unloaded. */
int simulator_find_symbol(word address, Found *found) {
    found->serial = 0;
    pthread_mutex_lock(&notes_lock);
    for (Fatbin *fatbin = fatbins; fatbin; fatbin = fatbin->next)
        for (Symbol *symbol = fatbin->symbols; symbol < fatbin->symbols + fatbin->count; symbol++)
            if (symbol->host == address || (symbol->kind == MANAGED && *(word *)symbol->host == address))
                *found = (Found){fatbin->serial, (word)fatbin->wrapper, symbol->name, symbol->kind};
    pthread_mutex_unlock(&notes_lock);
    return found->serial != 0;
}

int simulator_is_registered(word serial) {
    pthread_mutex_lock(&notes_lock);
    Fatbin *fatbin = fatbins;
    while (fatbin && fatbin->serial != serial) fatbin = fatbin->next;
    pthread_mutex_unlock(&notes_lock);
    return fatbin != 0;
}

/* What stands between <<< and >>>. It is a stack, because a launch's arguments may launch kernels too. */
typedef struct Configuration {
    dim3 grid, block;
    size_t shared_bytes;
    word stream;
    struct Configuration *outer;
} Configuration;

static _Thread_local Configuration *configuration;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, word stream) {
    Configuration *pushed = allocated(malloc(sizeof *pushed));
    *pushed = (Configuration){grid, block, shared_bytes, stream, configuration};
    configuration = pushed;
    return 0;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared_bytes, word *stream) {
    enum { cudaErrorMissingConfiguration = 52 };
    Configuration *popped = configuration;
    if (!popped) return cudaErrorMissingConfiguration;
    *grid = popped->grid, *block = popped->block, *shared_bytes = popped->shared_bytes, *stream = popped->stream;
    configuration = popped->outer;
    free(popped);
    return 0;
}

/* A launch stub asks once, and ignores the status. With the host address as its handle, each launch can still fail. */
int __cudaGetKernel(word *kernel, word host) {
    *kernel = host;
    return 0;
}

int __cudaLaunchKernel(word kernel, dim3 grid, dim3 block, word arguments, size_t shared_bytes, word stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

int __cudaLaunchKernel_ptsz(word kernel, dim3 grid, dim3 block, word arguments, size_t shared_bytes, word stream) {
    return cudaLaunchKernel_ptsz(kernel, grid, block, arguments, shared_bytes, stream);
}
