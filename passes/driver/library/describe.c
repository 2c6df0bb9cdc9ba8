/* The JSON that says what the compiler can do. */
#include "passes/decompose/decompose.h"
#include "passes/driver/library/job.h"
#include "proto/base/json_writer.h"

/* Without a target, all of them. */
static void put_passes(struct json_writer *out, const struct target *target) {
    json_begin_array(out, "passes");
    for (size_t id = 0; id < PASS_COUNT; id++) {
        const struct pass *pass = pipeline_passes[id];
        if (!target || pass_serves(pass, target)) {
            json_begin_object(out, NULL);
            json_put_string(out, "name", pass->name);
            json_put_string(out, "description", pass->description);
            json_end_object(out);
        }
    }
    json_end_array(out);
}

static void put_family(struct json_writer *out, const struct decomposition_family *family) {
    json_begin_object(out, NULL);
    json_put_string(out, "family", family->name);
    json_begin_array(out, "operators");
    span_vector names = decomposition_family_operators(out->context, family);
    for (uint32_t i = 0; i < names.count; i++) {
        struct span name = names.items[i];
        const char *overload = memchr(name.data, '.', name.size) ? "" : ".default";
        json_put_text(out, NULL,
                      context_format(out->context, "aten.%.*s%s", SPAN_ARGS(name), overload));
    }
    json_end_array(out);
    json_end_object(out);
}

static void describe_targets(dealias_job *job, const void *result) {
    struct json_writer *out = &(struct json_writer){.context = &job->context};
    json_begin_object(out, NULL);
    json_put_string(out, "default", compile_options_default().target->name);
    json_begin_array(out, "targets");
    for (const struct target *const *target = pipeline_targets; *target; target++) {
        json_begin_object(out, NULL);
        json_put_string(out, "name", (*target)->name);
        json_put_string(out, "description", (*target)->description);
        put_passes(out, *target);
        json_end_object(out);
    }
    json_end_array(out);
    put_passes(out, NULL);
    json_begin_array(out, "decompositions");
    for (const struct decomposition_family *family = decomposition_families; family->name;
         family++) {
        put_family(out, family);
    }
    json_end_array(out);
    json_end_object(out);
    rope_append(out->context, &out->text, SPAN("\n"));
    *(const char **)result = json_written(out).data;
}

const char *dealias_describe_targets(dealias_job *job) {
    const char *text = NULL;
    job_run(job, describe_targets, (void *)&text);
    return text;
}
