/* A file of pass tests, taken apart and put together again. README.md describes the format. */
#ifndef DEALIAS_TESTS_PASSES_CASES_H
#define DEALIAS_TESTS_PASSES_CASES_H

#include "proto/base/vector.h"

struct pass_case {
    const char *name;     /* "dce/effects.txt:12 keeps a print", where 12 is its first line */
    struct span shared;   /* the comments at the top of the file, which hold for every case */
    struct span title;    /* its `===` line, if it has one */
    struct span input;    /* comments and the program */
    struct span expected; /* without the blank lines that end it */
};

typedef VECTOR(struct pass_case) case_list;

case_list cases_read(struct context *context, const char *path);
void cases_write(struct context *context, const char *path, const case_list *cases);

/* Takes the first line off `text`, with its newline. */
struct span take_line(struct span *text);

#endif
