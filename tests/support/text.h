/* Reads the text that proto/ir/listing.h prints, so that tests can state programs briefly. The
 * language is described in tests/passes/README.md. A mistake fails with ERROR_INVALID_PROGRAM and
 * the number of its line. */
#ifndef DEALIAS_TESTS_SUPPORT_TEXT_H
#define DEALIAS_TESTS_SUPPORT_TEXT_H

#include "proto/ir/graph.h"

/* The program as PyTorch would write it, but that positional arguments have no names. Each node's
 * stack trace names its line, as in "listing.py:3". */
struct span text_to_json(struct context *context, struct span source);

/* The listing of an exported program. */
struct span text_from_json(struct context *context, struct span json);

#endif
