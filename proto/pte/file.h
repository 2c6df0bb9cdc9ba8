/* Lays schedules out as a .pte file, after ExecuTorch's schema/program.fbs. */
#ifndef DEALIAS_PROTO_PTE_FILE_H
#define DEALIAS_PROTO_PTE_FILE_H

#include "proto/pte/schedule.h"

struct pte_files {
    /* A FlatBuffer, then a segment each for the constants, the initial state and every delegate's
     * blob. */
    const struct payload *program;
    const struct payload *external; /* the .ptd file, which may have no entries */
};

struct pte_files pte_files(struct context *context, const schedule_list *methods);

/* The number that the runtime, like c10, has for a dtype; -1 if it has none. */
int pte_scalar_type(enum dtype dtype);

#endif
