#include "server/daemon/embedded.h"

#include <string.h>

/* The Makefile turns each file into a string. */
extern const char embedded_page[], embedded_openapi[];

static const struct embedded_file files[] = {
    {"/", "text/html; charset=utf-8", embedded_page},
    {"/openapi.yaml", "application/yaml", embedded_openapi},
};

const struct embedded_file *embedded_find(const char *route) {
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        if (strcmp(files[i].route, route) == 0) {
            return &files[i];
        }
    }
    return NULL;
}
