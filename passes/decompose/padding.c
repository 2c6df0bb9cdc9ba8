/* Padding. Amounts come in pairs, from the last dimension backwards, and a negative one crops. */
#include "passes/decompose/decomposition.h"

static value_id pad_circular(struct builder *b, value_id x, struct sym_list amounts) {
    struct sym_table *syms = b->program->syms;
    for (int64_t i = 0; i + 1 < amounts.count; i += 2) {
        int64_t dim = -1 - i / 2;
        sym before = sym_max(syms, amounts.items[i], 0);
        sym after = sym_max(syms, amounts.items[i + 1], 0);
        sym start = size_sub(b, before, amounts.items[i]);
        sym size = size_sub(b, size_of(b, x, dim),
                            size_add(b, start, size_sub(b, after, amounts.items[i + 1])));
        value_id middle = emit_narrow(b, x, dim, start, size);
        value_id parts[3];
        uint32_t count = 0;
        if (before) {
            parts[count++] = emit_narrow(b, middle, dim, size_sub(b, size, before), before);
        }
        parts[count++] = middle;
        if (after) {
            parts[count++] = emit_narrow(b, middle, dim, 0, after);
        }
        x = emit_cat(b, (struct tensor_list){parts, count}, dim);
    }
    return x;
}
DECOMPOSITION(pad_circular, TENSOR, SYMS);

static value_id replicate_along_one(struct builder *b, value_id x, struct sym_list amounts) {
    struct sym_list widened = SYMS(syms_at(b, amounts, 0), syms_at(b, amounts, 1), 0, 0);
    return emit_squeeze(b, emit(b, "replication_pad2d", emit_unsqueeze(b, x, -2), widened), -2);
}
DECOMPOSITION(replicate_along_one, TENSOR, SYMS);

static value_id pad(struct builder *b, value_id x, struct sym_list amounts, struct span mode,
                    const struct argument *value) {
    static const char *const reflections[] = {"reflection_pad1d", "reflection_pad2d",
                                              "reflection_pad3d"};
    static const char *const replications[] = {"replication_pad1d", "replication_pad2d",
                                               "replication_pad3d"};
    if (span_equal(mode, SPAN("constant"))) {
        bool pads = false;
        for (uint32_t i = 0; i < amounts.count; i++) {
            pads |= amounts.items[i] != 0;
        }
        return pads ? emit(b, "constant_pad_nd", x, amounts,
                           value->kind == ARGUMENT_NONE ? argument_int(0) : *value)
                    : x;
    }
    if (span_equal(mode, SPAN("circular"))) {
        return pad_circular(b, x, amounts);
    }
    decline_unless(b, amounts.count >= 2 && amounts.count <= 6, "It pads too many dimensions.");
    return emit(
        b, (span_equal(mode, SPAN("reflect")) ? reflections : replications)[amounts.count / 2 - 1],
        x, amounts);
}
DECOMPOSITION(pad, TENSOR, SYMS, STRING, ANY);

const struct kernel_entry padding_decompositions[] = {
    {&pad_kernel, "pad"},
    {&pad_circular_kernel, "_pad_circular"},
    {&replicate_along_one_kernel, "replication_pad1d"},
    {0},
};
