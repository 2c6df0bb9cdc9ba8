/* Tensors as eager PyTorch has them: a storage, an offset and strides, all in plain numbers.
 *
 * A function that returns a tensor returns a new one, which the caller may go on changing. Each
 * gives up where PyTorch would raise an error. */
#ifndef DEALIAS_PASSES_VERIFY_EQUIVALENCE_TENSOR_H
#define DEALIAS_PASSES_VERIFY_EQUIVALENCE_TENSOR_H

#include "passes/verify/equivalence/history.h"

struct storage {
    struct snapshot contents;
    int64_t size;         /* in bytes */
    bool aliases_unknown; /* an operator that we cannot follow may have made a view of it */
    bool is_output;
};

struct dimension {
    int64_t size;
    int64_t stride;
};

struct tensor {
    struct storage *storage;
    int64_t offset; /* in elements, as strides are */
    struct coding coding;
    uint32_t rank;
    struct dimension *dimensions; /* with room for one more */
};

/* ---- Layouts ---- */

/* A view with the offset and coding of `base`, and dimensions that are all zeros. */
struct tensor *tensor_view(struct check *check, const struct tensor *base, uint32_t rank);
struct tensor *tensor_alias(struct check *check, const struct tensor *base);

/* Gives up unless all its addresses can be computed. Returns the end of its last element in bytes,
 * or 0 if it has none. */
int64_t tensor_end(struct check *check, const struct tensor *tensor);

int64_t tensor_count(struct check *check, const struct tensor *tensor);
bool tensor_same_sizes(const struct tensor *a, const struct tensor *b);

/* Counts a negative dimension from the end. As in PyTorch, a scalar takes 0 and -1. */
uint32_t tensor_dimension(struct check *check, uint32_t rank, int64_t dim);

/* Gives up unless PyTorch has this memory format for this rank. */
void tensor_require_format_rank(struct check *check, uint32_t rank, int64_t format);

/* Orders list dimensions from the outermost in memory to the innermost. */
void tensor_format_order(struct check *check, uint32_t rank, int64_t format, uint32_t *order);
void tensor_memory_order(const struct tensor *tensor, uint32_t *order);

/* Sets the strides of a dense layout; `order` is NULL for the contiguous one. */
void tensor_pack(struct check *check, struct tensor *tensor, const uint32_t *order);
bool tensor_is_packed(struct check *check, const struct tensor *tensor, const uint32_t *order);

/* Whether each stride steps over all the smaller ones, so that no two elements can meet. */
bool tensor_is_spread(const struct tensor *tensor);

/* These change the tensor. */
void tensor_insert_dimension(struct check *check, struct tensor *tensor, uint32_t place,
                             struct dimension dimension);
void tensor_remove_dimension(struct tensor *tensor, uint32_t place);
void tensor_narrow(struct check *check, struct tensor *tensor, uint32_t dim, int64_t start,
                   int64_t length);

/* Both take the sizes of `shape`, and return NULL if no view has them. */
struct tensor *tensor_broadcast(struct check *check, const struct tensor *tensor,
                                const struct tensor *shape);
struct tensor *tensor_reshape(struct check *check, const struct tensor *tensor,
                              const struct tensor *shape);

/* ---- Contents (tensor_contents.c) ---- */

/* Gives a layout a storage of its own. */
struct tensor *tensor_allocate(struct check *check, struct tensor *layout, struct source source);

/* A contiguous tensor with the sizes of `shape`. */
struct tensor *tensor_create(struct check *check, const struct tensor *shape, enum dtype dtype,
                             struct source source);

struct tensor *tensor_copy(struct check *check, const struct tensor *tensor);

/* `destination.copy_(source)`: casts, broadcasts, and reads all before it writes any. */
void tensor_assign(struct check *check, const struct tensor *destination,
                   const struct tensor *source);

/* A hash of where the element came from. `source` is set to where its last byte did. */
uint64_t tensor_read(struct check *check, const struct tensor *tensor, const int64_t *index,
                     const struct source **source);

#endif
