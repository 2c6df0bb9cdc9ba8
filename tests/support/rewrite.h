/* The ways in which the writer can give a request back with no pass run. */
#ifndef DEALIAS_TESTS_SUPPORT_REWRITE_H
#define DEALIAS_TESTS_SUPPORT_REWRITE_H

#include "proto/graph.h"

enum rewrite_way {
    REWRITE_SPLICED,
    REWRITE_ANEW, /* as if a pass had changed every node */
    REWRITE_STRIPPED,
};

struct span rewrite_program(struct program *program, enum rewrite_way way);
struct span rewrite_request(struct context *context, struct span body, enum rewrite_way way);

#endif
