/* The list that a selective build of ExecuTorch's runtime takes. */
#ifndef DEALIAS_SERVER_CLI_KERNELS_H
#define DEALIAS_SERVER_CLI_KERNELS_H

#include "server/problem.h"

/* One line with the kernels of all methods, sorted: "aten::add.out,aten::mm.out". It is from
 * malloc, or NULL on an error. */
char *kernels_line(const char *diagnostics, struct problem *problem);

#endif
