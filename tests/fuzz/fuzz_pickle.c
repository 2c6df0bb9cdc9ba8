/* A pickle is refused, or else each tensor that it shows can be looked up and read. The input is
 * put into a ZIP file as `torch.save` writes it, whose checksums would stop most mutations. */
#include "proto/archive/saved_tensors.h"
#include "tests/fuzz/harness.h"
#include "tests/support/zip.h"

void fuzz_one(struct context *context, struct span input) {
    static const char storage[512];
    const struct packed_entry entries[] = {{"archive/data.pkl", input},
                                           {"archive/data/0", {storage, sizeof storage}},
                                           {"archive/data/1", {storage, sizeof storage}},
                                           {"archive/data/2", {storage, 16}},
                                           {0}};
    struct span file = pack_zip(context, entries, false);
    stored_tensors tensors =
        saved_tensors_list(context, (struct zip_input){file.data, .size = file.size});
    struct catalog catalog;
    catalog_init(context, &catalog, "is missing.");
    FUZZ_REQUIRE(tensors.count <= input.size);
    for (uint32_t i = 0; i < tensors.count; i++) {
        FUZZ_REQUIRE(tensors.items[i].storage_size <= file.size);
        catalog_add(&catalog, tensors.items[i]);
    }
    FUZZ_REQUIRE(catalog_shared_state(&catalog).count <= tensors.count);
    for (uint32_t i = 0; i < tensors.count; i++) {
        if (tensors.items[i].defect) {
            continue;
        }
        struct input_spec spec = {.target = tensors.items[i].name};
        const struct tensor_type *type = catalog.weights.find(&catalog.weights, &spec).type;
        int64_t last = type->offset;
        bool is_empty = false;
        for (uint32_t d = 0; d < type->rank; d++) {
            last += (type->sizes[d] - 1) * type->strides[d];
            is_empty |= type->sizes[d] == 0;
        }
        FUZZ_REQUIRE(is_empty || (uint64_t)((last + 1) * dtype_width(type->dtype)) <= file.size);
    }
}
