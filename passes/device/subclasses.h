#ifndef DEALIAS_PASSES_DEVICE_SUBCLASSES_H
#define DEALIAS_PASSES_DEVICE_SUBCLASSES_H

#include "proto/ir/graph.h"

/* Makes an input of each tensor that the top graph reads out of a stored tensor subclass. The
 * program is as it was read: its nodes are not bound yet. */
void take_subclasses_apart(struct program *program);

#endif
