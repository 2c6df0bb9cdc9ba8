/* The files that flags name. "-" is standard input. */
#ifndef DEALIAS_SERVER_FILES_H
#define DEALIAS_SERVER_FILES_H

#include "proto/base/span.h"
#include "server/problem.h"

/* Sets "Cannot `action` `path`" with the reason in `errno`, and returns false. */
bool file_fail(struct problem *problem, const char *action, const char *path);

/* A regular file, or else bytes in memory. */
struct input {
    int descriptor;
    char *bytes;
    size_t size;
};

/* What comes from a pipe is copied to a scratch file, or to memory if no folder can be written. */
bool input_open(struct input *input, const char *path, size_t memory_limit,
                struct problem *problem);
void input_close(struct input *input);

/* A small file whole, from malloc and with a NUL after it; or NULL. `size` may be NULL. */
char *file_read(const char *path, size_t *size, struct problem *problem);

#endif
