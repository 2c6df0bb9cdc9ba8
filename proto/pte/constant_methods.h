/* Methods with no instructions, such as `get_max_seq_len`, from which a runner learns about a
 * model. */
#ifndef DEALIAS_PROTO_PTE_CONSTANT_METHODS_H
#define DEALIAS_PROTO_PTE_CONSTANT_METHODS_H

#include "proto/pte/schedule.h"

/* Appends a method for each member of a JSON object, which may be empty text. A list gives several
 * outputs. Fails if any two methods, the earlier ones included, have one name. */
void constant_methods_read(struct context *context, struct span text, schedule_list *methods);

#endif
