#include "passes/rewrite/pass.h"

void pass_count(struct pass_run *run, const char *counter) {
    report_count(run->report, counter, 1);
    run->changed = true;
}

void pass_remark(struct pass_run *run, enum remark_kind kind, const char *code,
                 const struct node *node, const char *format, ...) {
    if (run->repeating && kind == REMARK_MISSED) {
        return;
    }
    struct context *context = run->program->context;
    struct remark remark = {kind, code, node, ""};
    if (run->report->remarks_of_kind[kind] < MAX_REMARKS) {
        va_list arguments;
        va_start(arguments, format);
        remark.message = context_format_list(context, format, arguments).data;
        va_end(arguments);
    }
    report_remark(context, run->report, remark);
}

void pass_applied(struct pass_run *run, const char *code, const struct node *node,
                  const char *message) {
    pass_count(run, code);
    report_remark(run->program->context, run->report,
                  (struct remark){REMARK_APPLIED, code, node, message});
}

void value_table_clear(const struct program *program, value_table *table) {
    table->covered = 0;
    SIDE_ARRAY_COVER(program->scratch, table, program->values.count);
}
