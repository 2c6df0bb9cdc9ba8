/* Doubles as decimal text, whatever the locale of the host program. */
#ifndef DEALIAS_PROTO_BASE_REAL_H
#define DEALIAS_PROTO_BASE_REAL_H

#include "proto/base/context.h"

enum {
    REAL_TEXT_SIZE = 32
};

double real_parse(struct context *context, struct span text);

/* Text that reads back as the same double and is no integer: "2.0", "1e-05", "-inf", "nan". */
struct span real_format(double real, char text[REAL_TEXT_SIZE]);

#endif
