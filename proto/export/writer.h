/* Writes a program as PyTorch's JSON, splicing in the spans of the request that still hold. */
#ifndef DEALIAS_PROTO_EXPORT_WRITER_H
#define DEALIAS_PROTO_EXPORT_WRITER_H

#include "proto/base/rope.h"
#include "proto/ir/graph.h"

/* With `strip_metadata`, stack traces and all else that can hold a local path are left out. */
void program_write(const struct program *program, bool strip_metadata, struct rope *out);

#endif
