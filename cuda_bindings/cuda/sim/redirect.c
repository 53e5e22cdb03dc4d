/* Shows the dynamic loader the simulator's libraries, through its auditing interface (man rtld-audit).

   The library path alone loses to a program's RPATH, as in PyTorch, and to a library that is opened by its full path. */

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static int simulating(void) {
    static const char *const off[] = {"0", "false", "no", "off", 0};
    const char *setting = getenv("CUDA_SIM");
    char word[8];
    if (!setting || sscanf(setting, "%7s", word) != 1) return 0;
    for (const char *const *each = off; *each; each++)
        if (!strcasecmp(word, *each)) return 0;
    return 1;
}

static char folder[PATH_MAX]; /* with its last slash; empty if there is none */
static int is_on;

unsigned la_version(unsigned version) {
    const char *setting = getenv("TENON_SIM_LIBRARIES");
    if (setting) snprintf(folder, sizeof folder, "%s/", setting);
    is_on = simulating();
    return setting ? version : 0;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    static char ours[PATH_MAX + NAME_MAX]; /* the loader holds its lock for as long as it needs this */
    /* A child that turns the simulator off still inherits the library path, so pass over that folder. */
    if (!is_on) return stage == LA_SER_LIBPATH && !strncmp(name, folder, strlen(folder)) ? 0 : (char *)name;
    /* "/./" marks the path by which a wrapper asks for NVIDIA's own library. */
    if (stage != LA_SER_ORIG || strstr(name, "/./") || !strstr(name, ".so")) return (char *)name;
    const char *slash = strrchr(name, '/');
    snprintf(ours, sizeof ours, "%s%s", folder, slash ? slash + 1 : name);
    return access(ours, F_OK) ? (char *)name : ours;
}
