#include "proto/pte/report.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proto/base/json.h"
#include "proto/base/real.h"
#include "proto/base/utf8.h"
#include "proto/ir/listing.h"

struct printer {
    struct context *context;
    const struct plan_report *report;
    const struct schedule *schedule;
    struct rope *out;
};

#define PRINT(printer, ...)                                                                        \
    rope_append((printer)->context, (printer)->out,                                                \
                context_format(context_scratch((printer)->context), __VA_ARGS__))

/* As a JSON string, in the listing too, so that a user's text stays on its line. */
static void print_quoted(const struct printer *printer, struct span text) {
    char *mended = context_alloc_raw(context_scratch(printer->context), text.size + 1, 1);
    utf8_copy(mended, text.size + 1, text);
    json_quote(printer->context, printer->out, span_of(mended));
}

static struct span source_of(const struct printer *printer, const struct node *node) {
    return node && printer->report->with_sources ? node_source(printer->context, node) : SPAN("");
}

/* ---- JSON ---- */

static void describe_origin(const struct printer *printer, struct span name,
                            const struct node *node) {
    PRINT(printer, ",\"node\":");
    print_quoted(printer, name.size || !node ? name : node_label(printer->report->program, node));
    struct span source = source_of(printer, node);
    if (source.size) {
        PRINT(printer, ",\"source\":");
        print_quoted(printer, source);
    }
}

static uint64_t constant_bytes(const struct printer *printer) {
    const struct schedule *schedule = printer->schedule;
    struct bundle *distinct = bundle_create(context_scratch(printer->context));
    for (uint32_t i = 0; i < schedule->slots.count; i++) {
        const struct slot *slot = &schedule->slots.items[i];
        if (slot->kind == SLOT_TENSOR && !slot->tensor->buffer) {
            bundle_add(distinct, slot->tensor->contents, 1);
        }
    }
    for (uint32_t i = 0; i < schedule->delegates.count; i++) {
        bundle_add(distinct, schedule->delegates.items[i].blob, 1);
    }
    return distinct->payload.size;
}

static int by_name(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static void describe_kernels(const struct printer *printer) {
    const struct schedule *schedule = printer->schedule;
    struct kernel_set kernels = {0};
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        const char *kernel = instruction_call(&schedule->instructions.items[i])->kernel;
        if (kernel) {
            kernel_set_add(context_scratch(printer->context), &kernels, kernel);
        }
    }
    if (kernels.names.count) {
        qsort(kernels.names.items, kernels.names.count, sizeof(char *), by_name);
    }
    for (uint32_t i = 0; i < kernels.names.count; i++) {
        PRINT(printer, "%s", i ? "," : "");
        print_quoted(printer, span_of(kernels.names.items[i]));
    }
}

static void describe_break(const struct printer *printer, const struct delegate *delegate) {
    if (delegate->break_reason) {
        PRINT(printer, ",\"break\":{\"reason\":");
        print_quoted(printer, span_of(delegate->break_reason));
        if (delegate->break_node) {
            describe_origin(printer, SPAN(""), delegate->break_node);
        }
        PRINT(printer, "}");
    }
}

static void describe_partitions(const struct printer *printer, const uint32_t *numbers) {
    const struct schedule *schedule = printer->schedule;
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        const struct instruction *call = &schedule->instructions.items[i];
        if (call->kind == INSTRUCTION_DELEGATE) {
            const struct delegate *delegate = &schedule->delegates.items[call->target];
            PRINT(printer,
                  "%s{\"backend\":\"%s\",\"instruction\":%u,\"nodes\":%u,\"bytes\":%" PRIu64,
                  call->target ? "," : "", delegate->backend, numbers[i], delegate->nodes.count,
                  delegate->blob->size);
            describe_origin(printer, SPAN(""), call->node);
            describe_break(printer, delegate);
            PRINT(printer, "}");
        }
    }
}

static void describe_guards(const struct printer *printer, const uint32_t *numbers) {
    const struct schedule *schedule = printer->schedule;
    const char *separator = "";
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        const struct instruction *failure = &schedule->instructions.items[i];
        if (failure->guard.size) {
            PRINT(printer, "%s{\"instruction\":%u,\"condition\":", separator, numbers[i]);
            print_quoted(printer, failure->guard);
            describe_origin(printer, SPAN(""), failure->node);
            PRINT(printer, "}");
            separator = ",";
        }
    }
}

/* Lifetimes count the instructions that are in the file. */
static void describe_buffers(const struct printer *printer, const uint32_t *numbers) {
    const struct schedule *schedule = printer->schedule;
    const char *separator = "";
    for (uint32_t i = 0; i < schedule->slots.count; i++) {
        const struct slot *slot = &schedule->slots.items[i];
        const struct buffer *buffer = slot->kind == SLOT_TENSOR ? slot->tensor->buffer : NULL;
        if (buffer && !buffer->parent && buffer->role != BUFFER_STATE &&
            buffer->first <= buffer->last) {
            PRINT(printer,
                  "%s{\"offset\":%" PRIu64 ",\"bytes\":%" PRIu64 ",\"first\":%u,\"last\":%u",
                  separator, buffer->offset, buffer->size,
                  numbers[buffer->first ? buffer->first - 1 : 0],
                  numbers[buffer->last ? buffer->last - 1 : 0]);
            describe_origin(printer, slot->tensor->name, slot->tensor->node);
            PRINT(printer, "}");
            separator = ",";
        }
    }
}

struct span plan_describe(const struct plan_report *report) {
    const struct schedule *schedule = report->schedule;
    const uint32_t *numbers = schedule_number_instructions(schedule);
    struct rope out = {0};
    const struct printer *printer = &(struct printer){schedule->context, report, schedule, &out};
    PRINT(printer, "{");
    print_quoted(printer, schedule->name);
    PRINT(printer,
          ":{\"arena_bytes\":%" PRIu64 ",\"state_bytes\":%" PRIu64 ",\"constant_bytes\":%" PRIu64
          ",\"instructions\":%u,\"kernels\":[",
          schedule->arena_bytes, schedule->state_bytes, constant_bytes(printer),
          numbers[schedule->instructions.count]);
    describe_kernels(printer);
    PRINT(printer, "],\"partitions\":[");
    describe_partitions(printer, numbers);
    PRINT(printer, "],\"guards\":[");
    describe_guards(printer, numbers);
    if (report->with_buffers) {
        PRINT(printer, "],\"buffers\":[");
        describe_buffers(printer, numbers);
    }
    PRINT(printer, "]}}");
    return rope_flatten(schedule->context, &out);
}

/* ---- The listing ---- */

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
    struct span source = source_of(printer, instruction->node);
    PRINT(printer, ")%s", source.size ? "  # " : "");
    if (source.size) {
        print_quoted(printer, source);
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
