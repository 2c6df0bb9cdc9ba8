#include "server/daemon/embedded.h"

#include <string.h>

/* The assembler reads each file, relative to the top of the checkout. */
#define EMBED(symbol, route, content_type, file)                                                   \
    __asm__(".pushsection .rodata\n"                                                               \
            ".globl embedded_" #symbol ", embedded_" #symbol "_end\n"                              \
            "embedded_" #symbol ": .incbin \"" file "\"\n"                                         \
            "embedded_" #symbol "_end: .byte 0\n"                                                  \
            ".popsection");                                                                        \
    extern const char embedded_##symbol[], embedded_##symbol##_end[];
#include "server/daemon/embedded.def"
#undef EMBED

static const struct embedded_file files[] = {
#define EMBED(symbol, route, content_type, file)                                                   \
    {route, content_type, embedded_##symbol, embedded_##symbol##_end},
#include "server/daemon/embedded.def"
#undef EMBED
};

const struct embedded_file *embedded_find(const char *route) {
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        if (strcmp(files[i].route, route) == 0) {
            return &files[i];
        }
    }
    return NULL;
}
