/* What the passes report: counts, remarks and the checker's verdict. All lives in the arena. */
#ifndef DEALIAS_PROTO_IR_DIAGNOSTICS_H
#define DEALIAS_PROTO_IR_DIAGNOSTICS_H

#include "proto/base/map.h"
#include "proto/ir/graph.h"

enum {
    /* For each pass and each kind, so that many `applied` remarks cannot crowd out a warning. */
    MAX_REMARKS = 20,
};

struct graph_summary {
    uint64_t nodes;
    uint64_t writes;
    uint64_t views;
    uint64_t copied_bytes; /* for one call at the example sizes, if every view is a copy */
};

enum remark_kind {
    REMARK_APPLIED,
    REMARK_MISSED,
    REMARK_WARNING,
    REMARK_KIND_COUNT,
};

struct remark {
    enum remark_kind kind;
    const char *code;
    const struct node *node; /* may be NULL; its label and source are looked up when printed */
    const char *message;
};

struct counter {
    const char *name;
    uint64_t count;
};

struct pass_report {
    struct context *context;
    const char *name;
    uint64_t nodes_before;
    uint64_t nodes_after;
    uint64_t copied_bytes_after;
    VECTOR(struct counter) counters;
    VECTOR(struct remark) remarks;
    uint32_t remarks_of_kind[REMARK_KIND_COUNT];
    uint64_t remarks_omitted;
    struct span listing; /* of the program after the pass, if it was asked for */
};

enum verdict {
    VERDICT_NOT_ASKED,
    VERDICT_PROVED,
    VERDICT_SAMPLED,
    VERDICT_UNKNOWN,
};

struct verification {
    enum verdict verdict;
    const char *reason; /* why it is less than proved; may be NULL */
    /* Of the operands, outputs and written inputs, at the example sizes. */
    double elements;
    double elements_followed;
};

/* What proto/pte/report.h says of one method of an ExecuTorch program. */
struct method_plan {
    struct span method;
    struct span json;
};

struct diagnostics {
    const char *target;
    struct graph_summary before;
    struct graph_summary after;
    struct span listing_before; /* if it was asked for */
    struct pass_report *passes;
    uint32_t pass_count;
    struct verification verification;
    struct name_set covers;     /* the phases whose values were checked */
    struct name_set types_only; /* those of which only the structure, sizes and dtypes were */
    struct span quantization;   /* JSON, or empty */
    struct method_plan plan;    /* empty for a graph */
};

/* `name`, `code` and `message` must outlive the report. */
void report_count(struct pass_report *report, const char *name, uint64_t count);
void report_remark(struct context *context, struct pass_report *report, struct remark remark);

/* The words that the diagnostics use: "missed", "proved". */
const char *remark_kind_name(enum remark_kind kind);
const char *verdict_name(enum verdict verdict);

/* The JSON of the answer's `diagnostics`, with `mutated_inputs` taken from the signature of
 * `program`. Without `sources`, remarks do not name files. */
struct span diagnostics_print(const struct program *program, const struct diagnostics *diagnostics,
                              bool sources);

#endif
