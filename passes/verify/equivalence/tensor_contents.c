#include "passes/verify/equivalence/tensor.h"

struct tensor *tensor_allocate(struct check *check, struct tensor *layout, struct source source) {
    layout->storage = NEW(check->context, struct storage);
    layout->storage->size = tensor_end(check, layout);
    layout->storage->contents = snapshot_create(check, source);
    return layout;
}

struct tensor *tensor_create(struct check *check, const struct tensor *shape, enum dtype dtype,
                             struct source source) {
    struct tensor *tensor = tensor_alias(check, shape);
    tensor->offset = 0;
    tensor->coding = (struct coding){.dtype = dtype};
    tensor_pack(check, tensor, NULL);
    return tensor_allocate(check, tensor, source);
}

struct tensor *tensor_copy(struct check *check, const struct tensor *tensor) {
    struct tensor *copy = tensor_create(check, tensor, tensor->coding.dtype, source_of_undefined);
    tensor_assign(check, copy, tensor);
    return copy;
}

/* Whether the copy fills a whole storage with the bytes of another, each at the same address. */
static bool copies_storage(struct check *check, const struct tensor *to,
                           const struct tensor *from) {
    for (uint32_t i = 0; i < to->rank; i++) {
        if (to->dimensions[i].size > 1 && to->dimensions[i].stride != from->dimensions[i].stride) {
            return false;
        }
    }
    return to->offset == 0 && from->offset == 0 && coding_equal(to->coding, from->coding) &&
           tensor_count(check, to) * dtype_width(to->coding.dtype) == to->storage->size &&
           tensor_end(check, to) == to->storage->size && tensor_is_spread(to);
}

void tensor_assign(struct check *check, const struct tensor *destination,
                   const struct tensor *source) {
    struct storage *storage = destination->storage;
    if (storage->aliases_unknown) {
        check_give_up(check, "A write may reach a view that we cannot follow.");
    }
    if (!tensor_same_sizes(source, destination)) {
        source = tensor_broadcast(check, source, destination);
        check_require(check, source != NULL);
    }
    if (tensor_end(check, destination) == 0 || tensor_end(check, source) == 0) {
        return;
    }
    /* Sharing the history keeps a chain of clones from making every read longer. */
    if (copies_storage(check, destination, source)) {
        storage->contents = source->storage->contents;
        return;
    }
    int64_t width = dtype_width(destination->coding.dtype);
    int64_t source_width = dtype_width(source->coding.dtype);
    struct axis axes[MAX_RANK];
    for (uint32_t i = 0; i < destination->rank; i++) {
        axes[i] = (struct axis){.size = destination->dimensions[i].size,
                                .stride = destination->dimensions[i].stride * width,
                                .source_stride = source->dimensions[i].stride * source_width};
    }
    struct write write = {.address = destination->offset * width,
                          .coding = destination->coding,
                          .source = source->storage->contents,
                          .source_address = source->offset * source_width,
                          .source_coding = source->coding,
                          .axes = axes,
                          .rank = destination->rank};
    storage->contents = snapshot_write(check, storage->contents, write, storage->size);
}

uint64_t tensor_read(struct check *check, const struct tensor *tensor, const int64_t *index,
                     const struct source **source) {
    int64_t offset = tensor->offset;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        offset += index[i] * tensor->dimensions[i].stride;
    }
    struct coding coding = tensor->coding;
    int64_t width = dtype_width(coding.dtype);
    byte_name bytes[MAX_ELEMENT_WIDTH];
    *source = snapshot_read(check, tensor->storage->contents, offset * width, width, bytes);
    if (coding.conjugated || coding.negated) {
        origin_recode(bytes, coding, (struct coding){.dtype = coding.dtype});
    }
    return origin_hash(bytes, width);
}
