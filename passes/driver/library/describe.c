/* The JSON that says what the compiler can do. */
#include "passes/decompose/decompose.h"
#include "passes/driver/library/job.h"
#include "proto/base/json.h"

struct description {
    struct context *context;
    struct rope text;
};

static void put(struct description *out, const char *text) {
    rope_append(out->context, &out->text, span_of(text));
}

static void put_quoted(struct description *out, const char *before, const char *text) {
    put(out, before);
    json_quote(out->context, &out->text, span_of(text));
}

static void open_item(struct description *out, bool first, const char *name,
                      const char *description) {
    put_quoted(out, first ? "{\"name\":" : ",{\"name\":", name);
    put_quoted(out, ",\"description\":", description);
}

/* Without a target, all of them. */
static void put_passes(struct description *out, const struct target *target) {
    put(out, ",\"passes\":[");
    bool first = true;
    for (size_t id = 0; id < PASS_COUNT; id++) {
        const struct pass *pass = pipeline_passes[id];
        if (!target || pass_serves(pass, target)) {
            open_item(out, first, pass->name, pass->description);
            put(out, "}");
            first = false;
        }
    }
    put(out, "]");
}

static void put_decompositions(struct description *out) {
    put(out, ",\"decompositions\":[");
    for (const struct decomposition_family *family = decomposition_families; family->name;
         family++) {
        put_quoted(
            out, family == decomposition_families ? "{\"family\":" : ",{\"family\":", family->name);
        put(out, ",\"operators\":[");
        struct operator_names names = decomposition_family_operators(out->context, family);
        for (uint32_t i = 0; i < names.count; i++) {
            put(out, i ? "," : "");
            const char *overload =
                memchr(names.items[i].data, '.', names.items[i].size) ? "" : ".default";
            json_quote(
                out->context, &out->text,
                context_format(out->context, "aten.%.*s%s", SPAN_ARGS(names.items[i]), overload));
        }
        put(out, "]}");
    }
    put(out, "]");
}

static void describe_targets(dealias_job *job, const void *result) {
    struct description out = {.context = &job->context};
    put_quoted(&out, "{\"default\":", compile_options_default().target->name);
    put(&out, ",\"targets\":[");
    for (const struct target *const *target = pipeline_targets; *target; target++) {
        open_item(&out, target == pipeline_targets, (*target)->name, (*target)->description);
        put_passes(&out, *target);
        put(&out, "}");
    }
    put(&out, "]");
    put_passes(&out, NULL);
    put_decompositions(&out);
    put(&out, "}\n");
    *(const char **)result = rope_flatten(out.context, &out.text).data;
}

const char *dealias_describe_targets(dealias_job *job) {
    const char *text = NULL;
    job_run(job, describe_targets, (void *)&text);
    return text;
}
