#include "proto/ir/diagnostics.h"

#include <cJSON.h>
#include <inttypes.h>
#include <stdio.h>

#include "proto/base/json.h"
#include "proto/base/utf8.h"

void report_count(struct pass_report *report, const char *name, uint64_t count) {
    for (uint32_t i = 0; i < report->counters.count; i++) {
        struct counter *counter = &report->counters.items[i];
        if (counter->name == name || strcmp(counter->name, name) == 0) {
            counter->count += count;
            return;
        }
    }
    VECTOR_PUSH(report->context, &report->counters, ((struct counter){name, count}));
}

void name_list_add(struct context *context, name_list *list, const char *name) {
    for (uint32_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], name) == 0) {
            return;
        }
    }
    VECTOR_PUSH(context, list, name);
}

void report_remark(struct context *context, struct pass_report *report, struct remark remark) {
    if (report->remarks_of_kind[remark.kind] == MAX_REMARKS) {
        report->remarks_omitted++;
        return;
    }
    report->remarks_of_kind[remark.kind]++;
    VECTOR_PUSH(context, &report->remarks, remark);
}

const char *remark_kind_name(enum remark_kind kind) {
    static const char *const names[REMARK_KIND_COUNT] = {"applied", "missed", "warning"};
    return names[kind];
}

const char *verdict_name(enum verdict verdict) {
    static const char *const names[] = {"not asked", "proved", "sampled", "unknown"};
    return names[verdict];
}

/* Every item joins `root` as soon as it exists, so deleting that is all the cleaning up. */
struct printer {
    const struct program *program;
    const struct diagnostics *diagnostics;
    bool sources;
    cJSON *root;
    char *printed;
    struct span result;
};

static _Noreturn void fail_for_memory(const struct printer *printer) {
    context_fail(printer->program->context, ERROR_MEMORY_LIMIT,
                 "There is no memory left for the diagnostics. Try again.");
}

/* `key` must outlive the tree, and is NULL in an array. */
static cJSON *add(const struct printer *printer, cJSON *parent, const char *key, cJSON *item) {
    if (!(key ? cJSON_AddItemToObjectCS(parent, key, item) : cJSON_AddItemToArray(parent, item))) {
        cJSON_Delete(item);
        fail_for_memory(printer);
    }
    return item;
}

static void add_text(const struct printer *printer, cJSON *object, const char *key,
                     struct span text) {
    char *mended = context_alloc_raw(printer->program->context, text.size + 1, 1);
    utf8_copy(mended, text.size + 1, text);
    add(printer, object, key, cJSON_CreateStringReference(mended));
}

/* As raw text, since cJSON would round a count past 2^53. */
static void add_count(const struct printer *printer, cJSON *object, const char *key,
                      uint64_t count) {
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, count);
    add(printer, object, key, cJSON_CreateRaw(digits));
}

static void add_if_any(const struct printer *printer, cJSON *object, const char *key,
                       struct span text) {
    if (text.size) {
        add_text(printer, object, key, text);
    }
}

static cJSON *add_summary(const struct printer *printer, const char *key,
                          const struct graph_summary *summary) {
    cJSON *object = add(printer, printer->root, key, cJSON_CreateObject());
    add_count(printer, object, "nodes", summary->nodes);
    add_count(printer, object, "writes", summary->writes);
    add_count(printer, object, "views", summary->views);
    add_count(printer, object, "copied_bytes", summary->copied_bytes);
    return object;
}

static void add_mutated_inputs(const struct printer *printer) {
    cJSON *array = add(printer, printer->root, "mutated_inputs", cJSON_CreateArray());
    for (uint32_t i = 0; i < printer->program->output_specs.count; i++) {
        const struct output_spec *spec = &printer->program->output_specs.items[i];
        if (output_is_mutation(spec->kind)) {
            cJSON *object = add(printer, array, NULL, cJSON_CreateObject());
            add_text(printer, object, "kind",
                     spec->kind == OUTPUT_BUFFER_MUTATION      ? SPAN("buffer")
                     : spec->kind == OUTPUT_PARAMETER_MUTATION ? SPAN("parameter")
                                                               : SPAN("user_input"));
            add_text(printer, object, "name", spec->target);
        }
    }
}

static void add_remark(const struct printer *printer, cJSON *array, const struct remark *remark) {
    cJSON *object = add(printer, array, NULL, cJSON_CreateObject());
    add_text(printer, object, "kind", span_of(remark_kind_name(remark->kind)));
    add_text(printer, object, "code", span_of(remark->code));
    if (remark->node) {
        add_text(printer, object, "node", node_label(printer->program, remark->node));
    }
    if (remark->node && printer->sources) {
        add_if_any(printer, object, "source", node_source(printer->program->context, remark->node));
    }
    add_text(printer, object, "message", span_of(remark->message));
}

static void add_pass(const struct printer *printer, cJSON *array, const struct pass_report *pass) {
    cJSON *object = add(printer, array, NULL, cJSON_CreateObject());
    add_text(printer, object, "name", span_of(pass->name));
    add_count(printer, object, "nodes_before", pass->nodes_before);
    add_count(printer, object, "nodes_after", pass->nodes_after);
    add_count(printer, object, "copied_bytes_after", pass->copied_bytes_after);
    cJSON *counters = add(printer, object, "counters", cJSON_CreateObject());
    for (uint32_t i = 0; i < pass->counters.count; i++) {
        add_count(printer, counters, pass->counters.items[i].name, pass->counters.items[i].count);
    }
    cJSON *remarks = add(printer, object, "remarks", cJSON_CreateArray());
    for (uint32_t i = 0; i < pass->remarks.count; i++) {
        add_remark(printer, remarks, &pass->remarks.items[i]);
    }
    add_count(printer, object, "remarks_omitted", pass->remarks_omitted);
    add_if_any(printer, object, "listing", pass->listing);
}

static void add_names(const struct printer *printer, cJSON *object, const char *key,
                      const name_list *names) {
    cJSON *array = add(printer, object, key, cJSON_CreateArray());
    for (uint32_t i = 0; i < names->count; i++) {
        add_text(printer, array, NULL, span_of(names->items[i]));
    }
}

static void add_verification(const struct printer *printer, const struct verification *result) {
    cJSON *object = add(printer, printer->root, "verification", cJSON_CreateObject());
    add_text(printer, object, "verdict", span_of(verdict_name(result->verdict)));
    if (result->reason) {
        add_text(printer, object, "reason", span_of(result->reason));
    }
    if (result->verdict == VERDICT_SAMPLED) {
        add(printer, object, "elements", cJSON_CreateNumber(result->elements));
        add(printer, object, "elements_followed", cJSON_CreateNumber(result->elements_followed));
    }
    add_names(printer, object, "covers", &printer->diagnostics->covers);
    if (printer->diagnostics->types_only.count) {
        add_names(printer, object, "types_only", &printer->diagnostics->types_only);
    }
}

static void print(void *data) {
    struct printer *printer = data;
    const struct diagnostics *diagnostics = printer->diagnostics;
    add_text(printer, printer->root, "target", span_of(diagnostics->target));
    cJSON *before = add_summary(printer, "before", &diagnostics->before);
    add_if_any(printer, before, "listing", diagnostics->listing_before);
    add_summary(printer, "after", &diagnostics->after);
    add_mutated_inputs(printer);
    cJSON *passes = add(printer, printer->root, "passes", cJSON_CreateArray());
    for (uint32_t i = 0; i < diagnostics->pass_count; i++) {
        add_pass(printer, passes, &diagnostics->passes[i]);
    }
    if (diagnostics->verification.verdict != VERDICT_NOT_ASKED) {
        add_verification(printer, &diagnostics->verification);
    }
    if (diagnostics->plan.size) {
        add(printer, printer->root, "plan", cJSON_CreateRaw(diagnostics->plan.data));
    }
    printer->printed = cJSON_PrintUnformatted(printer->root);
    if (!printer->printed) {
        fail_for_memory(printer);
    }
    printer->result = json_escape_controls(printer->program->context, span_of(printer->printed));
}

struct span diagnostics_print(const struct program *program, const struct diagnostics *diagnostics,
                              bool sources) {
    struct printer printer = {program, diagnostics, sources, .root = cJSON_CreateObject()};
    bool printed = context_run(program->context, print, &printer);
    cJSON_Delete(printer.root);
    cJSON_free(printer.printed);
    if (!printed) {
        context_unwind(program->context);
    }
    return printer.result;
}
