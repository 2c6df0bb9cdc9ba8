#include "server/http/library.h"

#include <dlfcn.h>
#include <string.h>

/* deploy/tools/gather-image names it too. */
#define LIBRARY_FILE "libmicrohttpd.so.12"

struct mhd_functions mhd;

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, (const void *)&address, sizeof address);
    return address != NULL;
}

bool mhd_load(struct error *error) {
    void *library = dlopen(LIBRARY_FILE, RTLD_NOW);
    bool found = library != NULL;
#define MHD_FUNCTION(name) found = found && find(library, "MHD_" #name, (void *)&mhd.name);
#include "server/http/library.def"
#undef MHD_FUNCTION
    return found ||
           error_set(error, ERROR_IO, "The daemon needs libmicrohttpd; install it. %s.", dlerror());
}
