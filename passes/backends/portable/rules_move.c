/* The operators that only move elements. Each is emitted as a copy, with a note of how the memory
 * plan may do without it. */
#include "passes/backends/portable/rules.h"
#include "passes/ops/layout.h"
#include "passes/rewrite/assertions.h"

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
RULE(identity, DTYPES_ANY, .translate = emit_identity);

static void emit_conversion(struct emitter *emitter, const struct node *node) {
    if (type_at(emitter->program, node, 0)->dtype == result_type(emitter->program, node)->dtype) {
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

static void check_conversion(const struct rule_call *call) {
    require(call, DTYPES_REAL & DTYPE_BIT(result_type(call->program, call->node)->dtype),
            "its kernel does not give this dtype");
}

/* A negative float becomes 0 as a uint8 on arm64. PyTorch goes through int64, and so wraps. */
static struct tensor_list repair_conversion(struct builder *b, const struct node *node) {
    value_id x = operand_of(b, node, 0);
    return result_type(b->program, node)->dtype == DTYPE_UINT8 && dtype_is_inexact(dtype_of(b, x))
               ? RESULTS(b, emit_cast(b, emit_cast(b, x, DTYPE_INT64), DTYPE_UINT8))
               : NO_REPAIR;
}
RULE(conversion, DTYPES_REAL, .check = check_conversion, .expand = expand_complex_conversion,
     .repair = repair_conversion, .translate = emit_conversion);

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
RULE(reshape, DTYPES_ANY, .translate = emit_reshape_view);

/* Whether it slices one run of bytes from a static tensor, of which only the length varies. */
static bool is_run_of_dynamic_length(const struct program *program, const struct node *node) {
    const struct step *step = node->step;
    const struct tensor_type *from = type_at(program, node, 0);
    return step && step->kind == STEP_SLICE && step->stride == 1 && step->start >= 0 &&
           node->arguments[3].kind == ARGUMENT_SYM_INT && type_is_static(from) &&
           !layout_is_empty(from) && sym_product(program->syms, from->sizes, step->dim) == 1 &&
           relation_is_proven(program->syms, step->start, RELATION_LESS, step->end) &&
           sym_range(program->syms, step->end).most <= from->sizes[step->dim];
}

/* In its operand's bytes, such a slice only needs to be told its length. */
static void emit_run(struct emitter *emitter, const struct node *node) {
    const struct step *step = node->step;
    const struct tensor_type *from = type_at(emitter->program, node, 0);
    slot_id sizes[MAX_RANK];
    for (uint32_t d = 0; d < from->rank; d++) {
        sizes[d] = d == step->dim ? slot_of(emitter, node_operand(node, 3))
                                  : schedule_int(emitter->schedule, from->sizes[d]);
    }
    if (step->start) {
        sizes[step->dim] = emit_primitive(
            emitter, "executorch_prim::sub.Scalar", SLOT_INT,
            SLOTS(emitter, sizes[step->dim], schedule_int(emitter->schedule, step->start)));
    }
    struct instruction *copy = emit_own_kernel(emitter, node);
    copy->sharing = SHARE_VIEW;
    copy->offset =
        (uint64_t)(step->start *
                   (tensor_type_count(emitter->program->syms, from) / from->sizes[step->dim]) *
                   dtype_width(from->dtype));
    copy->if_shared = call_of_resize(emitter, copy->writes.items[0], sizes);
}

static void emit_part(struct emitter *emitter, const struct node *node) {
    if (is_run_of_dynamic_length(emitter->program, node)) {
        emit_run(emitter, node);
        return;
    }
    struct instruction *copy = emit_own_kernel(emitter, node);
    if (node->step && step_is_one_run(emitter->program, node->step,
                                      type_at(emitter->program, node, 0), &copy->offset)) {
        copy->sharing = SHARE_VIEW;
    }
}
RULE(part, DTYPES_ANY, .translate = emit_part);
RULE(real_part, DTYPES_REAL, .translate = emit_part);

/* A squeeze is still in the graph only if a dynamic size may be 1, and a tensor of the runtime has
 * one rank. Where the export's ranges exclude 1, its kernel checks that. */
static void check_squeeze(const struct rule_call *call) {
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
    require(
        call, excludes_one,
        "its result's rank depends on a dynamic size; squeeze only fixed dimensions, or export with Dim(min=2)");
}

static void emit_squeezing(struct emitter *emitter, const struct node *node) {
    if (node->argument_count > 1) {
        emit_own_kernel(emitter, node);
        return;
    }
    const struct signature *squeeze =
        kernel_table_named(emitter->lowering->kernels, "squeeze_copy.dims");
    struct argument dims = argument_new_list(emitter->program->context, LIST_INTS,
                                             type_at(emitter->program, node, 0)->rank);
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
RULE(squeeze, DTYPES_ANY, .check = check_squeeze, .translate = emit_squeezing);

/* No kernel does this, so the result always lies on a copy, which the plan may then spare. */
static void emit_reinterpretation(struct emitter *emitter, const struct node *node) {
    struct schedule *schedule = emitter->schedule;
    const struct tensor_type *from = type_at(emitter->program, node, 0);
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
RULE(reinterpretation, DTYPES_ANY, .translate = emit_reinterpretation);

/* ---- Joins ---- */

/* The kernel copies the bits of a piece that is as wide as the result, as int32 is beside float32.
 */
static struct tensor_list repair_cat(struct builder *b, const struct node *node) {
    enum dtype dtype = result_type(b->program, node)->dtype;
    const struct argument *given = &node->arguments[0];
    value_id *pieces = tensors_new(b, given->count);
    bool converts = false;
    for (uint32_t i = 0; i < given->count; i++) {
        value_id piece = given->items[i].value;
        bool is_as_wide = dtype_width(dtype_of(b, piece)) == dtype_width(dtype);
        pieces[i] = is_as_wide ? emit_cast(b, piece, dtype) : piece;
        converts |= pieces[i] != piece;
    }
    struct tensor_list converted = {pieces, given->count};
    return converts ? RESULTS(b, emit(b, "cat", converted, &node->arguments[1])) : NO_REPAIR;
}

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
RULE(concatenation, DTYPES_REAL, .repair = repair_cat, .translate = emit_concatenation);

const struct kernel_entry portable_move_rules[] = {
    {&identity_rule.kernel, "clone alias detach lift_fresh_copy"},
    {&conversion_rule.kernel, "_to_copy"},
    {&reshape_rule.kernel, "reshape"},
    {&part_rule.kernel,
     "permute slice.Tensor select.int expand as_strided unsqueeze transpose.int t"},
    {&squeeze_rule.kernel, "squeeze squeeze.dim squeeze.dims"},
    {&real_part_rule.kernel, "diagonal unfold"},
    {&reinterpretation_rule.kernel, "view.dtype view_as_real view_as_complex"},
    {&concatenation_rule.kernel, "cat"},
    {0},
};
