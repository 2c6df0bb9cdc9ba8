/* Which writes have a meaning that we can keep. */
#include "passes/functionalize/functionalizer.h"

/* The minor version of the format that PyTorch 2.8 writes. */
enum {
    LAST_WITHOUT_PARAMETER_MUTATION = 8
};

void refuse_operator(const struct functionalizer *f, const char *reason_and_way_out) {
    node_fail(f->program, f->node, ERROR_UNSUPPORTED_OPERATOR, "We cannot rewrite %.*s: %s",
              SPAN_ARGS(f->node->op->name), reason_and_way_out);
}

static void require_input_writable(struct functionalizer *f, uint32_t input) {
    const struct program *program = f->program;
    if (f->graph != program->graph) {
        return; /* the node that calls the body decides */
    }
    const struct input_spec *spec = &program->input_specs.items[input];
    if (spec->kind != INPUT_USER && spec->kind != INPUT_BUFFER && spec->kind != INPUT_PARAMETER) {
        /* Only a non-strict export names a tensor so: one that it reached through no module. */
        bool is_lifted = span_starts_with(spec->target, SPAN("lifted_tensor_"));
        node_fail(program, f->node, ERROR_CONSTANT_WRITTEN,
                  "This writes the tensor attribute `%.*s`, and the export format can hand back "
                  "only buffers, parameters and inputs. Register it with register_buffer().%s",
                  SPAN_ARGS(spec->target),
                  is_lifted
                      ? " If it is a buffer already, but is reached through an object that is "
                        "no module, such as a static cache, export with strict=True."
                      : "");
    }
    if (spec->kind == INPUT_PARAMETER && program->minor_version > 0 &&
        program->minor_version <= LAST_WITHOUT_PARAMETER_MUTATION) {
        node_fail(
            program, f->node, ERROR_UNSUPPORTED_VERSION,
            "This writes the parameter `%.*s`, and the PyTorch that exported the program cannot "
            "load one that does. Make it a buffer, or export with PyTorch 2.9 or later.",
            SPAN_ARGS(spec->target));
    }
    if (spec->kind != INPUT_USER) {
        tied_weights_refuse_write(f, input);
    }
}

static void require_no_overlap(struct functionalizer *f, const struct tensor_type *layout) {
    enum answer overlaps = region_overlaps_itself(f->program, layout);
    if (overlaps != ANSWER_NO) {
        node_fail(f->program, f->node, ERROR_OVERLAPPING_WRITE,
                  "This writes to a tensor in which several indexes %s to one element, so the "
                  "result depends on the kernel's order. Write to a clone, or to a part without "
                  "overlap.",
                  overlaps == ANSWER_YES ? "lead" : "may lead");
    }
}

static void require_storage_writable(struct functionalizer *f, const struct alias_set *set) {
    if (set->retainer) {
        node_fail(f->program, f->node, ERROR_UNDECIDED_ALIAS,
                  "This writes a tensor whose storage %.*s (%.*s) keeps without a copy, and we "
                  "cannot follow the write there. Give that operator a clone.",
                  SPAN_ARGS(node_label(f->program, set->retainer)),
                  SPAN_ARGS(set->retainer->op->name));
    }
    if (set->writes.count) {
        return;
    }
    uint32_t input = binding_of(f, set->storage)->input;
    if (input) {
        require_input_writable(f, input - 1);
    }
    require_no_overlap(f, set->base->layout);
}

void require_writable(struct functionalizer *f, const struct view *destination) {
    if (layout_is_empty(destination->layout)) {
        return;
    }
    require_storage_writable(f, destination->set);
    if (destination->may_repeat) {
        require_no_overlap(f, destination->layout);
    }
}

void require_broadcasts(const struct functionalizer *f, value_id source,
                        const struct tensor_type *destination) {
    if (!layout_may_broadcast(f->program->syms, program_type(f->program, source),
                              destination->sizes, destination->rank)) {
        node_fail(f->program, f->node, ERROR_INVALID_PROGRAM,
                  "The source cannot be broadcast to the destination.");
    }
}

void functionalizer_write(struct functionalizer *f, struct view *destination, value_id contents) {
    if (layout_is_empty(destination->layout)) {
        return;
    }
    require_storage_writable(f, destination->set);
    contents = shapes_fit_write(f, destination, contents);
    view_write(&f->builder, destination,
               emit_convert(&f->builder, contents, destination->layout, 0));
    pass_count(f->run, "writes_removed");
}
