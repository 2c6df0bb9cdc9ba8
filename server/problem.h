/* The errors of the command and the daemon, those of the library included, as RFC 9457 has them. */
#ifndef DEALIAS_SERVER_PROBLEM_H
#define DEALIAS_SERVER_PROBLEM_H

#include "passes/driver/dealias.h"
#include "proto/base/error.h"

#define PROBLEM_CONTENT_TYPE "application/problem+json"

enum problem_type {
#define PROBLEM(enumerator, code, status, title) PROBLEM_##enumerator,
#include "server/problems.def"
#undef PROBLEM
};

/* All zeros is no problem. Its text is safe to print, and a location that does not apply is
 * empty. */
struct problem {
    const char *code;
    const char *title;
    int status;
    char detail[ERROR_DETAIL_SIZE + 256];
    bool has_offset;
    uint64_t offset;
    char pointer[ERROR_PLACE_SIZE];
    char node[ERROR_PLACE_SIZE];
    char source[ERROR_PLACE_SIZE];
};

/* Both return false. */
bool problem_set(struct problem *problem, enum problem_type type, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool problem_from_job(struct problem *problem, const dealias_job *job);

/* JSON on one line, in a string from malloc; or NULL. */
char *problem_print(const struct problem *problem);

#endif
