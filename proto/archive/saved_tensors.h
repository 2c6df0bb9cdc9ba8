/* The tensors in a file from `torch.save`: a ZIP file with a pickle, and an entry for each storage.
 * An archive holds one for each weight that is a tensor subclass, and PyTorch 2.8 one for all. */
#ifndef DEALIAS_PROTO_ARCHIVE_SAVED_TENSORS_H
#define DEALIAS_PROTO_ARCHIVE_SAVED_TENSORS_H

#include "proto/archive/catalog.h"
#include "proto/archive/zip_reader.h"

typedef VECTOR(struct stored_tensor) stored_tensors;

/* Each is named by its path of keys and attributes: "" for a file of one tensor, "0.weight" in a
 * dictionary, "0.weight.qdata" within a subclass. The whole file counts as its storage, whose
 * number the caller sets. A subclass itself is listed with a defect. Fails with
 * ERROR_INVALID_ARCHIVE or ERROR_BODY_LIMIT on a file that cannot be read. */
stored_tensors saved_tensors_list(struct context *context, struct zip_input file);

/* "a.b", or whichever of the two is not empty. */
struct span saved_tensors_path(struct context *context, struct span outer, struct span inner);

#endif
