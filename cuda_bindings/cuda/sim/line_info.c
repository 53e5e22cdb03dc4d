/* Stands between a program and NVIDIA's compilers, and asks them for line info. That makes them embed the PTX, which
   is all that the simulator can run, in the cubin, and it gives faults their source lines. */

int strcmp(const char *, const char *);
void *malloc(__SIZE_TYPE__);
void free(void *);

typedef int takes_options(void *, int, const char *const *);

takes_options *real_nvrtcCompileProgram, *real_nvJitLinkCreate;

/* Their cache belongs to the driver, which they reach through private interfaces. */
static const char *const no_cache[] = {"-no-cache", "--no-cache", 0};

static int mentions(int count, const char *const *options, const char *const *names) {
    for (int i = 0; i < count; i++)
        for (const char *const *name = names; *name; name++)
            if (options[i] && !strcmp(options[i], *name)) return 1;
    return 0;
}

static int call_with(takes_options *real, void *handle, int count, const char *const *options, const char *first,
                     const char *second) {
    const char **all = malloc(((__SIZE_TYPE__)count + 2) * sizeof *all);
    if (!all) return real(handle, count, options);
    for (int i = 0; i < count; i++) all[i] = options[i];
    if (first) all[count++] = first;
    if (second) all[count++] = second;
    int status = real(handle, count, all);
    free(all);
    return status;
}

int wrapped_nvrtcCompileProgram(void *program, int count, const char *const *options) {
    static const char *const line_info[] = {"-G", "--device-debug", "-lineinfo", "--generate-line-info", 0};
    if (count < 0 || (count && !options)) return real_nvrtcCompileProgram(program, count, options);
    return call_with(real_nvrtcCompileProgram, program, count, options,
                     mentions(count, options, line_info) ? 0 : "-lineinfo",
                     mentions(count, options, no_cache) ? 0 : "--no-cache");
}

int wrapped_nvJitLinkCreate(void *handle, int count, const char *const *options) {
    static const char *const line_info[] = {"-g", "-lineinfo", "-ptx", 0};
    if (count < 0 || (count && !options)) return real_nvJitLinkCreate(handle, count, options);
    return call_with(real_nvJitLinkCreate, handle, count, options,
                     mentions(count, options, line_info) ? 0 : "-lineinfo",
                     mentions(count, options, no_cache) ? 0 : "-no-cache");
}
