/* Whole reads and writes of file descriptors. On failure, `errno` says why. */
#ifndef DEALIAS_PROTO_BASE_DESCRIPTOR_H
#define DEALIAS_PROTO_BASE_DESCRIPTOR_H

#include "proto/base/span.h"

bool descriptor_write(int descriptor, struct span bytes);

/* A file that ends too early is an error. */
bool descriptor_read_at(int descriptor, uint64_t offset, void *room, size_t size);

/* A new file in `folder` that has no name, so that it is gone once it is closed; or -1. */
int descriptor_open_scratch(const char *folder);

/* $TMPDIR or else /tmp; NULL if that cannot be written, as in a minimal container. */
const char *descriptor_scratch_folder(void);

#endif
