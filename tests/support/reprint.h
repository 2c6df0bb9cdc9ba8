/* The ways in which the writer can give a program back with no pass run. */
#ifndef DEALIAS_TESTS_SUPPORT_REPRINT_H
#define DEALIAS_TESTS_SUPPORT_REPRINT_H

#include "proto/ir/graph.h"

enum reprint_way {
    REPRINT_WHOLE,
    REPRINT_STRIPPED,
};

struct span reprint_program(struct program *program, enum reprint_way way);
struct span reprint_request(struct context *context, struct span body, enum reprint_way way);

#endif
