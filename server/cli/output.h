/* A file that is replaced in one step, or not at all. "-" is standard output. */
#ifndef DEALIAS_SERVER_CLI_OUTPUT_H
#define DEALIAS_SERVER_CLI_OUTPUT_H

#include <limits.h>

#include "server/problem.h"

/* It is written beside its target, which is untouched until `output_close`; a device or a pipe is
 * written directly. One may be open at a time. */
struct output {
    const char *path;
    int descriptor;
    char target[PATH_MAX];         /* `path` with links followed */
    char temporary[PATH_MAX + 32]; /* empty if it is written directly */
};

enum output_ending {
    OUTPUT_DISCARD,
    OUTPUT_COMMIT,
    OUTPUT_COMMIT_DURABLY, /* a crash of the machine also leaves the old file or the new */
};

bool output_open(struct output *output, const char *path, struct problem *problem);

/* Returns whether it was committed. Discarding leaves `problem` alone. */
bool output_close(struct output *output, enum output_ending ending, struct problem *problem);

/* Whether both lead to one regular file, which need not exist yet. "-" is the descriptor given. */
bool output_is_same_file(const char *path, const char *other, int other_standard);

#endif
