/* The operators that only move elements. Each is emitted as a copy, with a note of how the memory
 * plan may do without it. */
#include "passes/backends/portable/empty_tensors.h"
#include "passes/backends/portable/repairs.h"
#include "passes/ops/layout.h"

static const struct tensor_type *operand_type(const struct program *program,
                                              const struct node *node, uint32_t index) {
    return program_type(program, node_operand(node, index));
}

static const struct tensor_type *result_type(const struct program *program,
                                             const struct node *node) {
    return program_type(program, node->results->value);
}

bool step_is_one_run(const struct program *program, const struct step *step,
                     const struct tensor_type *from, uint64_t *offset) {
    const struct tensor_type *layout;
    if (!type_is_static(from) || !type_is_static(step->type) || layout_is_empty(step->type) ||
        step_layout(program, step, layout_contiguous(program, from, from->sizes, from->rank),
                    &layout) != ANSWER_YES ||
        layout->offset < 0 || !layout_proves_format(program->syms, layout, MEMORY_CONTIGUOUS)) {
        return false;
    }
    *offset = (uint64_t)(layout->offset * dtype_width(from->dtype));
    return layout->offset + tensor_type_count(program->syms, layout) <=
           tensor_type_count(program->syms, from);
}

/* ---- Views ---- */

static void emit_identity(struct emitter *emitter, const struct node *node) {
    slot_bind(emitter, node->results->value, slot_of(emitter, node_operand(node, 0)));
}
RULE(identity, DTYPES_ANY, .emit = emit_identity);

static void emit_conversion(struct emitter *emitter, const struct node *node) {
    if (operand_type(emitter->program, node, 0)->dtype ==
        result_type(emitter->program, node)->dtype) {
        emit_identity(emitter, node);
        return;
    }
    struct schedule *schedule = emitter->schedule;
    slot_id from = slot_of(emitter, node_operand(node, 0));
    slot_id to = slot_define(emitter, node->results->value);
    slot_list arguments =
        SLOTS(emitter, from, schedule_bool(schedule, false), schedule_none(schedule), to, to);
    emit_instruction(emitter, (struct instruction){.call = {"aten::_to_copy.out", arguments},
                                                   .reads = SLOTS(emitter, from),
                                                   .writes = SLOTS(emitter, to)});
}

static const char *conversion_objection(const struct rule_call *call) {
    return DTYPES_REAL & DTYPE_BIT(result_type(call->program, call->node)->dtype)
               ? NULL
               : "its kernel does not give this dtype";
}
RULE(conversion, DTYPES_REAL, .objection = conversion_objection, .repair = repair_conversion,
     .emit = emit_conversion);

/* With dynamic sizes, `et_view` points the result at the operand and gives it its sizes. */
static void emit_reshape_view(struct emitter *emitter, const struct node *node) {
    const struct signature *view_copy = kernel_table_named(emitter->lowering->kernels, "view_copy");
    struct node renamed = *node;
    renamed.op = kernel_table_registry(emitter->lowering->kernels)->named[OP_VIEW_COPY];
    renamed.argument_names = renamed.op->schema.parameter_names;
    struct instruction *copy = emit_kernel(emitter, view_copy, &renamed, 0);
    copy->sharing = SHARE_VIEW;
    if (slot_tensor(emitter, copy->writes.items[0])->is_dynamic ||
        slot_tensor(emitter, copy->reads.items[0])->is_dynamic) {
        copy->if_shared = (struct call){"executorch_prim::et_view.default",
                                        slot_list_of(emitter, copy->call.arguments.items, 3)};
    }
}
RULE(reshape, DTYPES_ANY, .emit = emit_reshape_view);

static void emit_part(struct emitter *emitter, const struct node *node) {
    struct instruction *copy = emit_own_kernel(emitter, node);
    if (node->step && step_is_one_run(emitter->program, node->step,
                                      operand_type(emitter->program, node, 0), &copy->offset)) {
        copy->sharing = SHARE_VIEW;
    }
}
RULE(part, DTYPES_ANY, .emit = emit_part);
RULE(real_part, DTYPES_REAL, .emit = emit_part);

/* A squeeze is still in the graph only if a dynamic size may be 1, and a tensor of the runtime has
 * one rank. Where the export's ranges exclude 1, its kernel checks that. */
static const char *squeeze_objection(const struct rule_call *call) {
    const struct program *program = call->program;
    const struct tensor_type *type = result_type(program, call->node);
    bool excludes_one = true;
    for (uint32_t d = 0; d < type->rank; d++) {
        int64_t example;
        excludes_one &=
            sym_is_constant(type->sizes[d]) || sym_hint(program->syms, type->sizes[d], &example);
    }
    for (uint32_t i = 0; i < program->ranges.count; i++) {
        excludes_one &= program->ranges.items[i].least >= 2 ||
                        !span_starts_with(program->ranges.items[i].name, SPAN("s"));
    }
    return excludes_one
               ? NULL
               : "its result's rank depends on a dynamic size; squeeze only fixed dimensions, or export with Dim(min=2)";
}

static void emit_squeezing(struct emitter *emitter, const struct node *node) {
    if (node->argument_count > 1) {
        emit_own_kernel(emitter, node);
        return;
    }
    const struct signature *squeeze =
        kernel_table_named(emitter->lowering->kernels, "squeeze_copy.dims");
    struct argument dims = argument_new_list(emitter->program->context, LIST_INTS,
                                             operand_type(emitter->program, node, 0)->rank);
    for (uint32_t d = 0; d < dims.count; d++) {
        dims.items[d] = argument_int(d);
    }
    struct node of_all = *node;
    of_all.op =
        registry_find(emitter->program->context, kernel_table_registry(emitter->lowering->kernels),
                      SPAN("torch.ops.aten.squeeze.dims"));
    of_all.argument_names = of_all.op->schema.parameter_names;
    of_all.arguments = (struct argument[]){node->arguments[0], dims};
    of_all.argument_count = 2;
    emit_kernel(emitter, squeeze, &of_all, 0);
}
RULE(squeeze, DTYPES_ANY, .objection = squeeze_objection, .emit = emit_squeezing);

/* No kernel does this, so the result always lies on a copy, which the plan may then spare. */
static void emit_reinterpretation(struct emitter *emitter, const struct node *node) {
    struct schedule *schedule = emitter->schedule;
    const struct tensor_type *from = operand_type(emitter->program, node, 0);
    const struct tensor_type *to = result_type(emitter->program, node);
    slot_id copy = slot_new_tensor(emitter, from);
    emit_copy(emitter, slot_of(emitter, node_operand(node, 0)), copy,
              type_is_static(from) ? SHARE_VIEW : SHARE_NOTHING);
    slot_id result = slot_define(emitter, node->results->value);
    struct instruction alias = {.reads = SLOTS(emitter, copy),
                                .writes = SLOTS(emitter, result),
                                .sharing = SHARE_VIEW,
                                .is_shared = true};
    if (!type_is_static(to)) {
        slot_id sizes[MAX_RUNTIME_RANK];
        for (uint32_t d = 0; d < to->rank; d++) {
            bool is_fixed = sym_is_constant(to->sizes[d]);
            sizes[d] = is_fixed ? schedule_int(schedule, to->sizes[d])
                                : slot_of_size(emitter, copy, from, d);
            if (!is_fixed && to->sizes[d] != from->sizes[d]) {
                slot_id bytes = emit_primitive(
                    emitter, "executorch_prim::mul.Scalar", SLOT_INT,
                    SLOTS(emitter, sizes[d], schedule_int(schedule, dtype_width(from->dtype))));
                sizes[d] = emit_primitive(
                    emitter, "executorch_prim::floordiv.Scalar", SLOT_INT,
                    SLOTS(emitter, bytes, schedule_int(schedule, dtype_width(to->dtype))));
            }
        }
        alias.if_shared = call_of_resize(emitter, result, sizes);
    }
    buffer_merge(slot_tensor(emitter, result)->buffer,
                 (struct location){slot_tensor(emitter, copy)->buffer, 0});
    emit_instruction(emitter, alias);
}
RULE(reinterpretation, DTYPES_ANY, .emit = emit_reinterpretation);

/* ---- Joins ---- */

static void emit_concatenation(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *type = result_type(emitter->program, node);
    int64_t dim = node->arguments[1].integer;
    dim += dim < 0 ? type->rank : 0;
    bool is_in_order = type_is_static(type);
    for (int64_t d = 0; d < dim && d < type->rank; d++) {
        is_in_order &= type->sizes[d] == 1;
    }
    FOR_EACH_OPERAND (piece, node) {
        const struct tensor_type *piece_type = program_type(emitter->program, piece->value);
        is_in_order &= piece_type->dtype == type->dtype && type_is_static(piece_type);
    }
    emit_own_kernel(emitter, node)->sharing = is_in_order ? SHARE_JOIN : SHARE_NOTHING;
    emit_joined_sizes(emitter, node, (uint32_t)dim);
}
RULE(concatenation, DTYPES_REAL, .repair = repair_cat, .emit = emit_concatenation);

/* ---- Updates. Their out variants first copy the whole operand to the result. In place, that is a
 * `memcpy` onto itself, which we avoid where another kernel writes just the new elements. ---- */

static void emit_scatter(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *whole = operand_type(emitter->program, node, 0);
    const struct tensor_type *part = operand_type(emitter->program, node, 1);
    struct instruction *update = emit_own_kernel(emitter, node);
    uint64_t offset;
    if (node->step && part->dtype == whole->dtype &&
        step_is_one_run(emitter->program, node->step, whole, &offset)) {
        slot_id window = slot_new_tensor(emitter, part);
        buffer_merge(
            slot_tensor(emitter, window)->buffer,
            (struct location){slot_tensor(emitter, update->writes.items[0])->buffer, offset});
        update->if_shared = call_of_copy(emitter, update->reads.items[1], window);
    }
}
RULE(slice_scatter, DTYPES_REAL, .in_place = 1, .repair = repair_scatter, .emit = emit_scatter);

static const char *select_scatter_objection(const struct rule_call *call) {
    return sym_proves_at_most(call->program->syms, 0, unbox_sym(call->program, call->node, 3))
               ? NULL
               : "its kernel takes no negative index";
}
RULE(select_scatter, DTYPES_REAL, .in_place = 1, .objection = select_scatter_objection,
     .repair = repair_scatter, .emit = emit_scatter);

static const char *index_copy_objection(const struct rule_call *call) {
    bool is_plain = operand_type(call->program, call->node, 2)->rank == 1 &&
                    result_type(call->program, call->node)->rank > 0 &&
                    operand_type(call->program, call->node, 3)->rank ==
                        result_type(call->program, call->node)->rank;
    return is_plain ? NULL : "its index or its source has no dimension";
}

/* A copy, which the plan may spare, and then `index_put_` on that. It writes whole rows at once.
 * A guard has refused a negative index, as `index_copy` does. */
static void emit_index_copy(struct emitter *emitter, const struct node *node) {
    const struct tensor_type *type = result_type(emitter->program, node);
    uint32_t dim = (uint32_t)(node->arguments[1].integer % type->rank + type->rank) % type->rank;
    slot_id whole = slot_of(emitter, node_operand(node, 0));
    slot_id index = slot_of(emitter, node_operand(node, 2));
    slot_id rows = slot_of(emitter, node_operand(node, 3));
    slot_id sizes[MAX_RUNTIME_RANK];
    slot_id indexes[MAX_RUNTIME_RANK];
    for (uint32_t d = 0; d < type->rank; d++) {
        sizes[d] = slot_of_size(emitter, whole, type, d);
        indexes[d] = d == dim ? index : NO_SLOT;
    }
    slot_id result = slot_define(emitter, node->results->value);
    struct call resize =
        type_is_static(type) ? (struct call){0} : call_of_resize(emitter, result, sizes);
    struct instruction *copy = emit_copy(emitter, whole, result, SHARE_OVERWRITE);
    copy->overwritable = 1;
    copy->if_shared = resize;
    slot_id list = slot_new_list(emitter, SLOT_OPTIONAL_TENSOR_LIST, indexes, dim + 1);
    slot_list arguments =
        SLOTS(emitter, result, list, rows, schedule_bool(emitter->schedule, false), result);
    emit_instruction(emitter, (struct instruction){.call = {"aten::index_put_", arguments},
                                                   .reads = SLOTS(emitter, result, index, rows),
                                                   .writes = SLOTS(emitter, result)});
}
RULE(index_copy, DTYPES_REAL, .objection = index_copy_objection, .emit = emit_index_copy);

const struct kernel_entry portable_move_rules[] = {
    {&identity_kernel, "clone alias detach lift_fresh_copy"},
    {&conversion_kernel, "_to_copy"},
    {&reshape_kernel, "reshape"},
    {&part_kernel, "permute slice.Tensor select.int expand as_strided unsqueeze transpose.int t"},
    {&squeeze_kernel, "squeeze squeeze.dim squeeze.dims"},
    {&real_part_kernel, "diagonal unfold"},
    {&reinterpretation_kernel, "view.dtype view_as_real view_as_complex"},
    {&concatenation_kernel, "cat"},
    {&slice_scatter_kernel, "slice_scatter"},
    {&select_scatter_kernel, "select_scatter"},
    {&index_copy_kernel, "index_copy"},
    {0},
};
