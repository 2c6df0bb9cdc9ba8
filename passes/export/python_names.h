/* The names that PyTorch's FX refuses to a node. */
#ifndef DEALIAS_PASSES_EXPORT_PYTHON_NAMES_H
#define DEALIAS_PASSES_EXPORT_PYTHON_NAMES_H

#include "proto/base/span.h"

bool python_name_is_reserved(struct span name);

#endif
