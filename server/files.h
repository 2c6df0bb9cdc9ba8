/* The files that flags name. "-" is standard input. */
#ifndef DEALIAS_SERVER_FILES_H
#define DEALIAS_SERVER_FILES_H

#include "proto/base/span.h"
#include "server/problem.h"

/* Sets "Cannot `action` `path`" with the reason in `errno`, and returns false. */
bool file_fail(struct problem *problem, const char *action, const char *path);

/* A descriptor of a regular file, or -1. What comes from a pipe is copied to a scratch file. */
int file_open(const char *path, struct problem *problem);

/* A small file whole, from malloc and with a NUL after it; or NULL. `size` may be NULL. */
char *file_read(const char *path, size_t *size, struct problem *problem);

#endif
