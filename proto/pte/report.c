#include "proto/pte/report.h"

#include <inttypes.h>

#include "proto/base/json_writer.h"
#include "proto/base/real.h"
#include "proto/base/text.h"
#include "proto/ir/listing.h"

static struct span source_of(const struct plan_report *report, const struct node *node) {
    return node && report->with_sources ? node_source(report->schedule->context, node) : SPAN("");
}

static struct span module_of(const struct plan_report *report, const struct node *node) {
    return node && report->with_sources ? node_module(report->schedule->context, node) : SPAN("");
}

/* ---- JSON ---- */

/* `name` is that of the node if it is empty. */
static void describe_origin(struct json_writer *out, const struct plan_report *report,
                            struct span name, const struct node *node) {
    json_put_text(out, "node", name.size || !node ? name : node_label(report->program, node));
    json_put_text_if_any(out, "source", source_of(report, node));
    json_put_text_if_any(out, "module", module_of(report, node));
}

static uint64_t constant_bytes(const struct schedule *schedule) {
    struct bundle *distinct = bundle_create(context_scratch(schedule->context));
    for (uint32_t i = 0; i < schedule->slots.count; i++) {
        const struct slot *slot = &schedule->slots.items[i];
        if (slot->kind == SLOT_TENSOR && !slot->tensor->buffer) {
            bundle_add(distinct, slot->tensor->contents, 1);
        }
    }
    for (uint32_t i = 0; i < schedule->delegates.count; i++) {
        const struct delegate *delegate = &schedule->delegates.items[i];
        bundle_add(distinct, delegate->blob, 1);
        for (uint32_t j = 0; j < delegate->named_data.count; j++) {
            bundle_add(distinct, delegate->named_data.items[j].payload, 1);
        }
    }
    return distinct->payload.size;
}

static void describe_kernels(struct json_writer *out, const struct schedule *schedule) {
    struct name_set kernels = {0};
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        const char *kernel = instruction_call(&schedule->instructions.items[i])->kernel;
        if (kernel) {
            name_set_add(context_scratch(out->context), &kernels, span_of(kernel));
        }
    }
    VECTOR_SORT(&kernels.names, span_compare);
    json_begin_array(out, "kernels");
    for (uint32_t i = 0; i < kernels.names.count; i++) {
        json_put_text(out, NULL, kernels.names.items[i]);
    }
    json_end_array(out);
}

static void describe_break(struct json_writer *out, const struct plan_report *report,
                           const struct delegate *delegate) {
    if (delegate->break_reason) {
        json_begin_object(out, "break");
        json_put_string(out, "reason", delegate->break_reason);
        if (delegate->break_node) {
            describe_origin(out, report, SPAN(""), delegate->break_node);
        }
        json_end_object(out);
    }
}

static void describe_partitions(struct json_writer *out, const struct plan_report *report,
                                const uint32_t *numbers) {
    const struct schedule *schedule = report->schedule;
    json_begin_array(out, "partitions");
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        const struct instruction *call = &schedule->instructions.items[i];
        if (call->kind == INSTRUCTION_DELEGATE) {
            const struct delegate *delegate = &schedule->delegates.items[call->target];
            json_begin_object(out, NULL);
            json_put_string(out, "backend", delegate->backend);
            json_put_count(out, "instruction", numbers[i]);
            json_put_count(out, "nodes", delegate->nodes.count);
            json_put_count(out, "bytes", delegate->blob->size);
            describe_origin(out, report, SPAN(""), call->node);
            describe_break(out, report, delegate);
            json_end_object(out);
        }
    }
    json_end_array(out);
}

static void describe_guards(struct json_writer *out, const struct plan_report *report,
                            const uint32_t *numbers) {
    json_begin_array(out, "guards");
    for (uint32_t i = 0; i < report->schedule->instructions.count; i++) {
        const struct instruction *failure = &report->schedule->instructions.items[i];
        if (failure->guard.size) {
            json_begin_object(out, NULL);
            json_put_count(out, "instruction", numbers[i]);
            json_put_text(out, "condition", failure->guard);
            describe_origin(out, report, SPAN(""), failure->node);
            json_end_object(out);
        }
    }
    json_end_array(out);
}

/* Lifetimes count the instructions that are in the file. */
static void describe_buffers(struct json_writer *out, const struct plan_report *report,
                             const uint32_t *numbers) {
    json_begin_array(out, "buffers");
    for (uint32_t i = 0; i < report->schedule->slots.count; i++) {
        const struct slot *slot = &report->schedule->slots.items[i];
        const struct buffer *buffer = slot->kind == SLOT_TENSOR ? slot->tensor->buffer : NULL;
        if (buffer && !buffer->parent && buffer->role != BUFFER_STATE &&
            buffer->first <= buffer->last) {
            json_begin_object(out, NULL);
            json_put_count(out, "offset", buffer->offset);
            json_put_count(out, "bytes", buffer->size);
            json_put_count(out, "first", numbers[buffer->first ? buffer->first - 1 : 0]);
            json_put_count(out, "last", numbers[buffer->last ? buffer->last - 1 : 0]);
            describe_origin(out, report, slot->tensor->name, slot->tensor->node);
            json_end_object(out);
        }
    }
    json_end_array(out);
}

static void describe_operators(struct json_writer *out, const struct plan_report *report,
                               const struct delegate *delegate) {
    const node_list *nodes = delegate->origins.count ? &delegate->origins : &delegate->nodes;
    json_put_string(out, "backend", delegate->backend);
    json_begin_array(out, "operators");
    for (uint32_t i = 0; i < nodes->count; i++) {
        struct span target = nodes->items[i]->target;
        span_take_prefix(&target, SPAN("torch.ops."));
        json_begin_object(out, NULL);
        json_put_text(out, "operator", target);
        describe_origin(out, report, SPAN(""), nodes->items[i]);
        json_end_object(out);
    }
    json_end_array(out);
}

static void describe_instruction(struct json_writer *out, const struct plan_report *report,
                                 const struct instruction *instruction) {
    const struct node *node = instruction->node;
    json_begin_object(out, NULL);
    if (node) {
        describe_origin(out, report, SPAN(""), node);
    }
    if (instruction->kind == INSTRUCTION_DELEGATE) {
        describe_operators(out, report, &report->schedule->delegates.items[instruction->target]);
    } else if (instruction->kind == INSTRUCTION_KERNEL) {
        json_put_string(out, "kernel", instruction_call(instruction)->kernel);
        if (node && report->why_outside) {
            json_put_string(out, "outside", report->why_outside(report->data, node));
        }
    }
    json_end_object(out);
}

static void describe_instructions(struct json_writer *out, const struct plan_report *report) {
    json_begin_array(out, "origins");
    for (uint32_t i = 0; i < report->schedule->instructions.count; i++) {
        if (instruction_runs(&report->schedule->instructions.items[i])) {
            describe_instruction(out, report, &report->schedule->instructions.items[i]);
        }
    }
    json_end_array(out);
}

struct method_plan plan_describe(const struct plan_report *report) {
    const struct schedule *schedule = report->schedule;
    const uint32_t *numbers = schedule_number_instructions(schedule);
    struct json_writer *out = &(struct json_writer){.context = schedule->context};
    json_begin_object(out, NULL);
    json_put_count(out, "arena_bytes", schedule->arena_bytes);
    json_put_count(out, "state_bytes", schedule->state_bytes);
    json_put_count(out, "constant_bytes", constant_bytes(schedule));
    json_put_count(out, "instructions", numbers[schedule->instructions.count]);
    describe_kernels(out, schedule);
    describe_partitions(out, report, numbers);
    describe_guards(out, report, numbers);
    if (report->with_details) {
        describe_buffers(out, report, numbers);
        describe_instructions(out, report);
    }
    json_end_object(out);
    return (struct method_plan){schedule->name, json_written(out)};
}

/* ---- The listing ---- */

struct printer {
    struct context *context;
    const struct plan_report *report;
    const struct schedule *schedule;
    struct rope *out;
};

#define PRINT(printer, ...)                                                                        \
    rope_append((printer)->context, (printer)->out,                                                \
                context_format(context_scratch((printer)->context), __VA_ARGS__))

/* Quoted, so that a user's text stays on its line. */
static void print_quoted(const struct printer *printer, struct span text) {
    text_quote(printer->context, printer->out, text_mend(context_scratch(printer->context), text));
}

/* "f32[2, 8]@64": its dtype, its sizes, and where it lies. "<=" marks the sizes as maxima. */
static void list_tensor(const struct printer *printer, const struct tensor_slot *tensor) {
    PRINT(printer, "%s%s[", tensor->is_dynamic ? "<=" : "", dtype_name(tensor->dtype));
    for (uint32_t d = 0; d < tensor->rank; d++) {
        PRINT(printer, "%s%" PRId32, d ? ", " : "", tensor->sizes[d]);
    }
    if (tensor->buffer) {
        struct address address = tensor_address(tensor);
        PRINT(printer, "]@%s%" PRIu64, address.arena == ARENA_STATE ? "state+" : "",
              address.offset);
    } else {
        PRINT(printer, "]@constant");
    }
}

static void list_slots(const struct printer *printer, const slot_id *slots, uint32_t count);

static void list_slot(const struct printer *printer, slot_id id) {
    const struct slot *slot =
        id == NO_SLOT ? &(struct slot){.kind = SLOT_NONE} : &printer->schedule->slots.items[id];
    char text[REAL_TEXT_SIZE];
    if (slot->is_computed) {
        PRINT(printer, "%%%u", id);
        return;
    }
    switch (slot->kind) {
    case SLOT_NONE:
        PRINT(printer, "None");
        break;
    case SLOT_INT:
        PRINT(printer, "%" PRId64, slot->integer);
        break;
    case SLOT_BOOL:
        PRINT(printer, "%s", slot->integer ? "True" : "False");
        break;
    case SLOT_DOUBLE:
        PRINT(printer, "%.*s", SPAN_ARGS(real_format(slot->real, text)));
        break;
    case SLOT_TENSOR:
        list_tensor(printer, slot->tensor);
        break;
    case SLOT_STRING:
        print_quoted(printer, (struct span){slot->text, slot->count});
        break;
    case SLOT_DOUBLE_LIST:
    case SLOT_BOOL_LIST:
        PRINT(printer, "[");
        for (uint32_t i = 0; i < slot->count; i++) {
            struct span item = slot->kind == SLOT_DOUBLE_LIST
                                   ? real_format(slot->reals[i], text)
                                   : span_of(slot->truths[i] ? "True" : "False");
            PRINT(printer, "%s%.*s", i ? ", " : "", SPAN_ARGS(item));
        }
        PRINT(printer, "]");
        break;
    default:
        PRINT(printer, "[");
        list_slots(printer, slot->slots, slot->count);
        PRINT(printer, "]");
    }
}

static void list_slots(const struct printer *printer, const slot_id *slots, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        PRINT(printer, "%s", i ? ", " : "");
        list_slot(printer, slots[i]);
    }
}

static void list_instruction(const struct printer *printer, const struct instruction *instruction,
                             const uint32_t *numbers) {
    const struct call *call = instruction_call(instruction);
    uint32_t count = call->arguments.count;
    if (instruction->kind == INSTRUCTION_JUMP_IF_FALSE) {
        PRINT(printer, "jump to %u unless ", numbers[instruction->target]);
    } else if (instruction->kind == INSTRUCTION_DELEGATE) {
        PRINT(printer, "%s", printer->schedule->delegates.items[instruction->target].backend);
    } else if (instruction->kind == INSTRUCTION_MOVE) {
        PRINT(printer, "move");
    } else if (instruction->guard.size) {
        PRINT(printer, "fail ");
        print_quoted(printer, instruction->guard);
        PRINT(printer, " by %s", call->kernel);
    } else {
        PRINT(printer, "%s", call->kernel);
        /* The slot for what an out variant returns only repeats its `out`. */
        count -= instruction->writes.count &&
                 !span_starts_with(span_of(call->kernel), SPAN("executorch_prim::"));
    }
    PRINT(printer, "(");
    list_slots(printer, call->arguments.items, count);
    struct span source = source_of(printer->report, instruction->node);
    PRINT(printer, ")%s", source.size ? "  # " : "");
    if (source.size) {
        print_quoted(printer, source);
    }
    struct span module = module_of(printer->report, instruction->node);
    if (module.size) {
        PRINT(printer, "%s in ", source.size ? "" : "  #");
        print_quoted(printer, module);
    }
}

void plan_list(const struct plan_report *report, struct rope *out) {
    const struct schedule *schedule = report->schedule;
    const uint32_t *numbers = schedule_number_instructions(schedule);
    const struct printer *printer = &(struct printer){schedule->context, report, schedule, out};
    PRINT(printer, "method ");
    print_quoted(printer, schedule->name);
    PRINT(printer, "(");
    list_slots(printer, schedule->inputs.items, schedule->inputs.count);
    PRINT(printer, "):  # arena %" PRIu64 " bytes, state %" PRIu64 "\n", schedule->arena_bytes,
          schedule->state_bytes);
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        const struct instruction *instruction = &schedule->instructions.items[i];
        if (instruction_runs(instruction)) {
            PRINT(printer, "  %u: ", numbers[i]);
            list_instruction(printer, instruction, numbers);
            if (instruction->kind == INSTRUCTION_DELEGATE) {
                PRINT(printer, "\n     # runs ");
                list_operators(printer->context,
                               &schedule->delegates.items[instruction->target].nodes, out);
            }
            PRINT(printer, "\n");
        }
    }
    PRINT(printer, "  return ");
    list_slots(printer, schedule->outputs.items, schedule->outputs.count);
    PRINT(printer, "\n");
}
