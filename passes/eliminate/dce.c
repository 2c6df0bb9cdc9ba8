/* dce: removes nodes whose results nothing uses, and assertions that cannot fail. */
#include "passes/eliminate/eliminate.h"
#include "passes/rewrite/rewriter.h"

static bool sizes_are_known(const struct program *program, const struct argument *sizes,
                            const struct tensor_type *type) {
    if (sizes->kind != ARGUMENT_LIST || sizes->count != type->rank) {
        return sizes->kind == ARGUMENT_NONE;
    }
    for (uint32_t d = 0; d < type->rank; d++) {
        const struct argument *size = &sizes->items[d];
        bool symbolic = argument_is_value(size);
        if ((symbolic ? program_value(program, size->value)->scalar : size->integer) !=
            type->sizes[d]) {
            return false;
        }
    }
    return true;
}

static bool metadata_is_known(const struct program *program, const struct node *node) {
    enum {
        TENSOR,
        SIZES,
        STRIDES,
        DTYPE,
        DEVICE,
        LAYOUT
    };
    const struct argument *given = node->arguments;
    if (given[TENSOR].kind != ARGUMENT_TENSOR) {
        return false;
    }
    const struct tensor_type *type = program_type(program, given[TENSOR].value);
    return sizes_are_known(program, &given[SIZES], type) && given[STRIDES].kind == ARGUMENT_NONE &&
           (given[DTYPE].kind == ARGUMENT_NONE ||
            (given[DTYPE].kind == ARGUMENT_DTYPE && given[DTYPE].integer == type->dtype)) &&
           (given[LAYOUT].kind == ARGUMENT_NONE ||
            (given[LAYOUT].kind == ARGUMENT_LAYOUT && given[LAYOUT].integer == type->layout)) &&
           (given[DEVICE].kind == ARGUMENT_NONE ||
            (given[DEVICE].kind == ARGUMENT_DEVICE &&
             device_equal(given[DEVICE].device, type->device)));
}

/* Ranges prove no scalar assertion: PyTorch learned them from these very assertions. */
static bool drop_if_proven(struct rewriter *rewriter, struct node *node) {
    const struct argument *condition = node->arguments;
    bool proven = node->op->id == OP_ASSERT_TENSOR_METADATA
                      ? metadata_is_known(rewriter->program, node)
                      : node->op->id == OP_ASSERT_SCALAR && condition->kind == ARGUMENT_BOOL &&
                            condition->integer;
    if (proven) {
        pass_count(rewriter->run, "proven_assertions");
    }
    return proven;
}

void eliminate_dead_code(struct pass_run *run) {
    /* No other pass makes an assertion provable, so once is enough. */
    if (!run->repeating) {
        rewrite_program(run,
                        (struct rewrite_rules){.visit = drop_if_proven, .leaves_no_orphans = true});
    }
    uint32_t removed = remove_unused(run, node_can_be_skipped);
    if (removed) {
        report_count(run->report, "dead_nodes", removed);
        run->changed = true;
    }
}
