/* `tensor_split` at indexes in a tensor: the indexes are read, and the pieces become slices. */
#include <inttypes.h>

#include "passes/functionalize/functionalizer.h"

/* A symbol for a number that only the run knows, named as PyTorch names those. */
static sym new_symbol(struct functionalizer *f) {
    struct program *program = f->program;
    sym symbol;
    while (sym_next_symbol(program->syms, &f->symbols_seen, &symbol)) {
        struct span name = sym_name(program->syms, symbol);
        uint64_t number = 0;
        for (size_t i = 1; i < name.size && name.data[i] >= '0' && name.data[i] <= '9'; i++) {
            number = number * 10 + (uint64_t)(name.data[i] - '0');
        }
        if (span_starts_with(name, SPAN("u")) && number >= f->next_symbol) {
            f->next_symbol = number + 1;
        }
    }
    sym_parse(
        program->syms,
        context_format(program->context, "Symbol('u%" PRIu64 "', integer=True)", f->next_symbol++),
        &symbol);
    struct size_range range = {sym_name(program->syms, symbol), INT64_MIN, INT64_MAX};
    VECTOR_PUSH(program->context, &program->ranges, range);
    return symbol;
}

static struct argument read_index(struct functionalizer *f, value_id indexes, uint32_t position) {
    struct builder *builder = &f->builder;
    value_id element = emit_select(builder, indexes, 0, position);
    struct node *read = builder_node(builder, f->run->registry->named[OP_ITEM],
                                     ARGUMENTS(argument_tensor(element)));
    value_id index = program_add_value(
        f->program, (struct value){.kind = VALUE_SYM_INT, .scalar = new_symbol(f)});
    *builder_results(builder, read, 1) = argument_value(f->program, index);
    builder_append(builder, read);
    return read->results[0];
}

/* A tensor with no dimension holds the number of pieces, whose sizes are then known. */
static void split_at_tensor(struct functionalizer *f, value_id self, value_id where) {
    (void)self;
    const struct tensor_type *type = program_type(f->program, where);
    uint32_t pieces = f->node->results[0].count;
    if (type->rank > 1 || !pieces || (type->rank && type->sizes[0] != pieces - 1)) {
        node_fail(f->program, f->node, ERROR_INVALID_PROGRAM,
                  "Its indexes do not match its pieces.");
    }
    if (type->rank) {
        value_id indexes = functionalizer_read(f, where);
        struct argument list = argument_new_list(f->program->context, LIST_SYM_INTS, pieces - 1);
        for (uint32_t i = 0; i < list.count; i++) {
            list.items[i] = read_index(f, indexes, i);
        }
        f->node->arguments[1] = list;
    }
    functionalize_view(f, f->node);
}
KERNEL(functionalizer, split_at_tensor, TENSOR, TENSOR);

const struct kernel_entry split_kernels[] = {
    {&split_at_tensor_kernel, "tensor_split.tensor_indices_or_sections"},
    {0},
};
