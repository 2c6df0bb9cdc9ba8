#include "proto/ir/diagnostics.h"

#include "proto/base/json_writer.h"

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

/* ---- JSON ---- */

static void put_summary(struct json_writer *out, const char *key,
                        const struct graph_summary *summary, struct span listing) {
    json_begin_object(out, key);
    json_put_count(out, "nodes", summary->nodes);
    json_put_count(out, "writes", summary->writes);
    json_put_count(out, "views", summary->views);
    json_put_count(out, "copied_bytes", summary->copied_bytes);
    json_put_text_if_any(out, "listing", listing);
    json_end_object(out);
}

static void put_mutated_inputs(struct json_writer *out, const struct program *program) {
    json_begin_array(out, "mutated_inputs");
    for (uint32_t i = 0; i < program->output_specs.count; i++) {
        const struct output_spec *spec = &program->output_specs.items[i];
        if (output_is_mutation(spec->kind)) {
            json_begin_object(out, NULL);
            json_put_string(out, "kind",
                            spec->kind == OUTPUT_BUFFER_MUTATION      ? "buffer"
                            : spec->kind == OUTPUT_PARAMETER_MUTATION ? "parameter"
                                                                      : "user_input");
            json_put_text(out, "name", spec->target);
            json_end_object(out);
        }
    }
    json_end_array(out);
}

static void put_remark(struct json_writer *out, const struct program *program,
                       const struct remark *remark, bool sources) {
    json_begin_object(out, NULL);
    json_put_string(out, "kind", remark_kind_name(remark->kind));
    json_put_string(out, "code", remark->code);
    if (remark->node) {
        json_put_text(out, "node", node_label(program, remark->node));
    }
    if (remark->node && sources) {
        json_put_text_if_any(out, "source", node_source(out->context, remark->node));
        json_put_text_if_any(out, "module", node_module(out->context, remark->node));
    }
    json_put_string(out, "message", remark->message);
    json_end_object(out);
}

static void put_pass(struct json_writer *out, const struct program *program,
                     const struct pass_report *pass, bool sources) {
    json_begin_object(out, NULL);
    json_put_string(out, "name", pass->name);
    json_put_count(out, "nodes_before", pass->nodes_before);
    json_put_count(out, "nodes_after", pass->nodes_after);
    json_put_count(out, "copied_bytes_after", pass->copied_bytes_after);
    json_begin_object(out, "counters");
    for (uint32_t i = 0; i < pass->counters.count; i++) {
        json_put_count(out, pass->counters.items[i].name, pass->counters.items[i].count);
    }
    json_end_object(out);
    json_begin_array(out, "remarks");
    for (uint32_t i = 0; i < pass->remarks.count; i++) {
        put_remark(out, program, &pass->remarks.items[i], sources);
    }
    json_end_array(out);
    json_put_count(out, "remarks_omitted", pass->remarks_omitted);
    json_put_text_if_any(out, "listing", pass->listing);
    json_end_object(out);
}

static void put_names(struct json_writer *out, const char *key, const struct name_set *set) {
    json_begin_array(out, key);
    for (uint32_t i = 0; i < set->names.count; i++) {
        json_put_text(out, NULL, set->names.items[i]);
    }
    json_end_array(out);
}

static void put_verification(struct json_writer *out, const struct diagnostics *diagnostics) {
    const struct verification *result = &diagnostics->verification;
    json_begin_object(out, "verification");
    json_put_string(out, "verdict", verdict_name(result->verdict));
    if (result->reason) {
        json_put_string(out, "reason", result->reason);
    }
    if (result->verdict == VERDICT_SAMPLED) {
        /* These counts may exceed 64 bits. */
        json_put_raw(out, "elements", context_format(out->context, "%.0f", result->elements));
        json_put_raw(out, "elements_followed",
                     context_format(out->context, "%.0f", result->elements_followed));
    }
    put_names(out, "covers", &diagnostics->covers);
    if (diagnostics->types_only.names.count) {
        put_names(out, "types_only", &diagnostics->types_only);
    }
    json_end_object(out);
}

struct span diagnostics_print(const struct program *program, const struct diagnostics *diagnostics,
                              bool sources) {
    struct json_writer *out = &(struct json_writer){.context = program->context};
    json_begin_object(out, NULL);
    json_put_string(out, "target", diagnostics->target);
    put_summary(out, "before", &diagnostics->before, diagnostics->listing_before);
    put_summary(out, "after", &diagnostics->after, SPAN(""));
    put_mutated_inputs(out, program);
    json_begin_array(out, "passes");
    for (uint32_t i = 0; i < diagnostics->pass_count; i++) {
        put_pass(out, program, &diagnostics->passes[i], sources);
    }
    json_end_array(out);
    if (diagnostics->verification.verdict != VERDICT_NOT_ASKED) {
        put_verification(out, diagnostics);
    }
    if (diagnostics->quantization.size) {
        json_put_raw(out, "quantization", diagnostics->quantization);
    }
    if (diagnostics->plan.json.size) {
        json_begin_object(out, "plan");
        json_put_key(out, diagnostics->plan.method);
        json_put_raw(out, NULL, diagnostics->plan.json);
        json_end_object(out);
    }
    json_end_object(out);
    return json_written(out);
}
