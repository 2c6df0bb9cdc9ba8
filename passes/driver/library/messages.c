/* The diagnostics in words: listings, warnings, and a table of what each pass did. */
#include <inttypes.h>

#include "passes/driver/library/job.h"
#include "proto/base/text.h"

static const char *printable(dealias_job *job, struct span text) {
    char *copy = (char *)job_keep(job, text).data;
    text_make_printable(copy);
    return copy;
}

static void add_lines(dealias_job *job, enum dealias_message_kind kind, struct span lines) {
    struct dealias_message message = {kind, lines.data, "", "", ""};
    VECTOR_PUSH(&job->context, &job->messages, message);
}

static void add_listing(dealias_job *job, const char *heading, const char *pass,
                        struct span listing) {
    if (listing.size) {
        add_lines(
            job, DEALIAS_MESSAGE_LISTING,
            context_format(&job->context, "# %s%s\n%.*s\n", heading, pass, SPAN_ARGS(listing)));
    }
}

static void add_warning(dealias_job *job, const struct compile_result *result,
                        const struct remark *remark) {
    const struct node *node = remark->node;
    bool has_source = node && !result->options.strip_metadata;
    struct dealias_message message = {
        .kind = DEALIAS_MESSAGE_WARNING,
        .text = printable(job, span_of(remark->message)),
        .code = remark->code,
        .node = node ? printable(job, node_label(result->program, node)) : "",
        .source = has_source ? printable(job, node_source(&job->context, node)) : "",
    };
    VECTOR_PUSH(&job->context, &job->messages, message);
}

__attribute__((format(printf, 3, 4))) static void print(dealias_job *job, struct rope *out,
                                                        const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    struct span text = context_format_list(&job->context, format, arguments);
    va_end(arguments);
    rope_append(&job->context, out, text);
}

static void print_pass(dealias_job *job, struct rope *out, const struct pass_report *pass) {
    print(job, out, "%-20s %7" PRIu64 " %7" PRIu64, pass->name, pass->nodes_before,
          pass->nodes_after);
    const char *separator = "  ";
    for (uint32_t i = 0; i < pass->counters.count; i++) {
        struct counter counter = pass->counters.items[i];
        if (counter.count) {
            print(job, out, "%s%s %" PRIu64, separator, counter.name, counter.count);
            separator = ", ";
        }
    }
    print(job, out, "\n");
}

static void print_summary(dealias_job *job, struct rope *out, const struct diagnostics *report) {
    print(job, out, "%-20s %7s %7s  %s\n", "pass", "nodes", "after", "did");
    for (uint32_t i = 0; i < report->pass_count; i++) {
        print_pass(job, out, &report->passes[i]);
    }
    const struct graph_summary *before = &report->before;
    const struct graph_summary *after = &report->after;
#define CHANGE "%" PRIu64 " -> %" PRIu64
    print(job, out,
          "%s: nodes " CHANGE ", writes " CHANGE ", views " CHANGE ", copied_bytes " CHANGE "\n",
          report->target, before->nodes, after->nodes, before->writes, after->writes, before->views,
          after->views, before->copied_bytes, after->copied_bytes);
    const struct verification *check = &report->verification;
    if (check->verdict != VERDICT_NOT_ASKED) {
        print(job, out, "verification: %s%s%s\n", verdict_name(check->verdict),
              check->reason ? ": " : "",
              check->reason ? printable(job, span_of(check->reason)) : "");
    }
}

static void add_program(dealias_job *job, uint32_t index) {
    const struct compile_result *result = &job->results[index];
    const struct diagnostics *report = result->report;
    if (job->programs.count > 1) {
        add_lines(job, DEALIAS_MESSAGE_SUMMARY,
                  context_format(&job->context, "# program %s\n",
                                 printable(job, job->programs.items[index]->name)));
    }
    add_listing(job, "input", "", report->listing_before);
    for (uint32_t i = 0; i < report->pass_count; i++) {
        add_listing(job, "after ", report->passes[i].name, report->passes[i].listing);
    }
    for (uint32_t i = 0; i < report->pass_count; i++) {
        const struct pass_report *pass = &report->passes[i];
        for (uint32_t r = 0; r < pass->remarks.count; r++) {
            if (pass->remarks.items[r].kind == REMARK_WARNING) {
                add_warning(job, result, &pass->remarks.items[r]);
            }
        }
    }
    struct rope summary = {0};
    print_summary(job, &summary, report);
    add_lines(job, DEALIAS_MESSAGE_SUMMARY, rope_flatten(&job->context, &summary));
}

static void add_all(dealias_job *job, const void *unused) {
    (void)unused;
    for (uint32_t i = 0; i < job->programs.count; i++) {
        add_program(job, i);
    }
    if (job->executable) {
        add_lines(job, DEALIAS_MESSAGE_SUMMARY,
                  context_format(&job->context, "file: %" PRIu64 " bytes\n",
                                 job->executable->program->size));
    }
}

const struct dealias_message *dealias_message_at(dealias_job *job, size_t index) {
    if (job->compiled && job->messages.count == 0) {
        job_run(job, add_all, NULL);
    }
    return index < job->messages.count ? &job->messages.items[index] : NULL;
}
