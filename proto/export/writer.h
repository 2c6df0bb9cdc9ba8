/* Writes a program as PyTorch's JSON. What no pass reads is copied from the input. */
#ifndef DEALIAS_PROTO_EXPORT_WRITER_H
#define DEALIAS_PROTO_EXPORT_WRITER_H

#include "proto/base/rope.h"
#include "proto/ir/graph.h"

/* With `strip_metadata`, stack traces and all else that can hold a local path are left out. */
void program_write(const struct program *program, bool strip_metadata, struct rope *out);

#endif
