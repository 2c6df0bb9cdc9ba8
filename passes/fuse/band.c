#include "passes/fuse/band.h"

#include <math.h>

#include "passes/constants/convert.h"
#include "passes/fuse/fusion.h"

enum {
    MOST_STEPS = 64,         /* of one proof, so that the work stays linear */
    LARGEST_OFFSET = 1 << 30 /* so that no sum of offsets overflows */
};

struct proof {
    struct rewriter *rewriter;
    struct builder *b;
    int64_t columns;
    uint32_t steps;
};

static void require(struct proof *p, bool condition) {
    decline_unless(p->b, condition, "The mask is not known to be a band.");
}

static const struct node *producer_of(struct proof *p, value_id x) {
    const struct node *node = rewriter_producer(p->rewriter, x);
    require(p, node && node_only_result(node) && ++p->steps <= MOST_STEPS);
    return node;
}

static bool is_call(struct proof *p, const struct node *node, const char *name) {
    return node->op == builder_op(p->b, name);
}

/* What becomes of a tensor with one column that goes with the first operand of `node`, which must
 * only repeat, choose or rearrange whole rows. */
static value_id follow_rows(struct proof *p, const struct node *node, value_id column) {
    value_id rows = node_operand(node, 0);
    bool repeats =
        node->op->id == OP_CLONE || value_step(p->b->program, node->results->value, STEP_EXPAND);
    require(p, size_of(p->b, rows, -1) == p->columns && (repeats || node_takes_rows(p->b, node)));
    if (!column || repeats) {
        return column;
    }
    struct sym_list sizes = syms_replace(p->b, sizes_of(p->b, rows), -1, SYMS(1));
    return emit_same_rows(p->b, node, emit_broadcast(p->b, column, sizes));
}

/* ---- Integers: slope * column + sign * tensor + offset, where the tensor has one column ---- */

struct line {
    int64_t slope;
    int64_t sign;
    value_id tensor; /* may be NO_VALUE */
    int64_t offset;
};

static struct line line_sum(struct proof *p, struct line x, int64_t sign, struct line y) {
    struct line sum = {x.slope + sign * y.slope, x.sign, x.tensor, x.offset + sign * y.offset};
    if (x.tensor && y.tensor) {
        sum.tensor = emit(p->b, "add.Tensor", x.tensor, y.tensor, x.sign * sign * y.sign);
    } else if (y.tensor) {
        sum.sign = sign * y.sign;
        sum.tensor = y.tensor;
    }
    return sum;
}

static struct line line_of_number(struct proof *p, int64_t number) {
    require(p, -LARGEST_OFFSET < number && number < LARGEST_OFFSET);
    return (struct line){.offset = number};
}

static struct line line_of_constant(struct proof *p, const struct constant *constant) {
    require(p, tensor_type_count(p->b->program->syms, constant->layout) == p->columns);
    const int64_t *elements = constant_elements(constant_cast(constant, DTYPE_INT64));
    struct line line = line_of_number(p, elements[0]);
    for (int64_t column = 0; column < p->columns; column++) {
        require(p, elements[column] == line.offset + column);
    }
    line.slope = 1;
    return line;
}

static struct line line_of(struct proof *p, const struct argument *argument) {
    struct builder *b = p->b;
    if (argument->kind == ARGUMENT_INT) {
        return line_of_number(p, argument->integer);
    }
    if (argument->kind == ARGUMENT_SYM_INT) {
        return (struct line){.sign = 1, .tensor = emit_as_tensor(b, argument, DTYPE_INT64)};
    }
    require(p, argument->kind == ARGUMENT_TENSOR);
    value_id x = argument->value;
    const struct constant *constant = program_value(b->program, x)->constant;
    require(p, dtype_of(b, x) == DTYPE_INT64 || dtype_of(b, x) == DTYPE_INT32);
    /* A number is kept apart, so that the two edges of a window are seen to share their tensor. */
    if (size_of(b, x, -1) == 1 &&
        !match(p->rewriter, x, CALL("sub.Tensor", ANYTHING, &(double){0}))) {
        return (struct line){
            .sign = 1, .tensor = dtype_of(b, x) == DTYPE_INT64 ? x : emit_cast(b, x, DTYPE_INT64)};
    }
    if (constant) {
        return line_of_constant(p, constant);
    }
    const struct node *node = producer_of(p, x);
    const struct argument *at = node->arguments;
    if (is_call(p, node, "add.Tensor") || is_call(p, node, "sub.Tensor")) {
        require(p, argument_is_number(&at[2], 1));
        struct line first = line_of(p, &at[0]);
        return line_sum(p, first, is_call(p, node, "add.Tensor") ? 1 : -1, line_of(p, &at[1]));
    }
    if (is_call(p, node, "arange.start_step")) {
        require(p, argument_is_number(&at[2], 1));
        return line_sum(p, line_of(p, &at[0]), 1, (struct line){.slope = 1});
    }
    require(p, node_only_moves(node));
    struct line line = line_of(p, &at[0]);
    line.tensor = follow_rows(p, node, line.tensor);
    return line;
}

/* The columns in which `line` is at least 0. */
static struct band band_of_line(struct proof *p, struct line line) {
    require(p, line.tensor && (line.slope == 1 || line.slope == -1));
    struct edge edge = {line.sign == line.slope ? emit(p->b, "neg", line.tensor) : line.tensor,
                        -line.slope * line.offset};
    return line.slope == 1 ? (struct band){.first = edge} : (struct band){.last = edge};
}

/* ---- Tables: a constant with a row for each position, such as a triangle of ones ---- */

struct run {
    int64_t first;
    int64_t last;
    int64_t count;
};

struct table_reader {
    int64_t columns;
    float seen;       /* the element that stands for a column that is seen */
    float other;      /* the last element that is anything else */
    bool is_mixed;    /* those differ */
    struct run *runs; /* by row: the columns that are seen */
    int64_t row;
    int64_t column;
};

static void read_table(void *data, struct span bytes) {
    struct table_reader *reader = data;
    for (size_t at = 0; at < bytes.size; at += sizeof(float)) {
        float element;
        memcpy(&element, bytes.data + at, sizeof element);
        struct run *run = &reader->runs[reader->row];
        if (element == reader->seen) {
            run->first = run->count++ ? run->first : reader->column;
            run->last = reader->column;
        } else {
            reader->is_mixed |= element != reader->other && reader->other != reader->seen;
            reader->other = element;
        }
        reader->column = reader->column + 1 < reader->columns ? reader->column + 1 : 0;
        reader->row += !reader->column;
    }
}

/* Each row's run must be that of the row before it, moved on by one as far as the table goes. */
static struct band band_of_table(struct proof *p, value_id table, float seen) {
    struct builder *b = p->b;
    int64_t rows = numel_of(b, table) / p->columns;
    require(p,
            rows > 0 && size_of(b, table, -1) == p->columns && dtype_of(b, table) != DTYPE_FLOAT64);
    struct table_reader reader = {p->columns, seen, seen,
                                  .runs = NEW_ARRAY(b->program->scratch, struct run, rows)};
    constant_write(constant_cast(program_value(b->program, table)->constant, DTYPE_FLOAT32),
                   (struct sink){read_table, &reader});
    int64_t first = reader.runs[rows - 1].first - (rows - 1);
    int64_t last = reader.runs[0].last;
    for (int64_t row = 0; row < rows; row++) {
        struct run run = reader.runs[row];
        require(p, !reader.is_mixed && run.count == run.last - run.first + 1 &&
                       run.first == (first + row > 0 ? first + row : 0) &&
                       run.last == (last + row < p->columns ? last + row : p->columns - 1));
    }
    value_id numbers = emit_view(b, emit_arange(b, rows, DTYPE_INT64),
                                 syms_replace(b, sizes_of(b, table), -1, SYMS(1)));
    bool has_first = reader.runs[rows - 1].first > 0;
    return (struct band){{has_first ? numbers : NO_VALUE, first},
                         {numbers, last},
                         has_first ? last - first + 1 : 0,
                         reader.other};
}

/* ---- Masks ---- */

static struct edge narrower(struct proof *p, struct edge x, struct edge y, const char *choice) {
    if (!x.tensor || !y.tensor) {
        return x.tensor ? x : y;
    }
    return (struct edge){
        emit(p->b, choice, x.tensor, emit_add(p->b, y.tensor, y.offset - x.offset)), x.offset};
}

static struct band intersection(struct proof *p, struct band x, struct band y) {
    struct band band = {.first = narrower(p, x.first, y.first, "maximum"),
                        .width = x.width ? x.width : y.width};
    band.last = narrower(p, x.last, y.last, "minimum");
    if (band.first.tensor && band.first.tensor == band.last.tensor) {
        band.width = band.last.offset - band.first.offset + 1;
    }
    return band;
}

double uniform_value(struct builder *b, value_id x) {
    const struct value *value = program_value(b->program, x);
    if (value->producer && value->producer->op == builder_op(b, "scalar_tensor") &&
        value->producer->arguments->kind == ARGUMENT_FLOAT && dtype_of(b, x) == DTYPE_FLOAT32) {
        return (float)value->producer->arguments->real;
    }
    struct number_range range =
        value->constant ? constant_range(value->constant) : (struct number_range){0, 1};
    return range.least == range.most ? range.least : NAN;
}

static struct band band_of(struct proof *p, value_id x, int seen);

static struct band band_of_booleans(struct proof *p, const struct argument *x, bool seen) {
    require(p, x->kind == ARGUMENT_TENSOR && dtype_of(p->b, x->value) == DTYPE_BOOL);
    return band_of(p, x->value, seen);
}

/* The columns in which the elements of `x` are `seen`, which is 0 or 1. */
static struct band band_of(struct proof *p, value_id x, int seen) {
    struct builder *b = p->b;
    if (program_value(b->program, x)->constant) {
        return uniform_value(b, x) == seen ? (struct band){0} : band_of_table(p, x, (float)seen);
    }
    const struct node *node = producer_of(p, x);
    const struct argument *at = node->arguments;
    bool is_boolean = dtype_of(b, x) == DTYPE_BOOL;
    static const struct {
        const char *name;
        int sign; /* it is true if `sign * (x - y) - excess` is at least 0 */
        int excess;
    } comparisons[] = {{"ge.Tensor", 1, 0},  {"ge.Scalar", 1, 0},  {"gt.Tensor", 1, 1},
                       {"gt.Scalar", 1, 1},  {"le.Tensor", -1, 0}, {"le.Scalar", -1, 0},
                       {"lt.Tensor", -1, 1}, {"lt.Scalar", -1, 1}};
    for (size_t i = 0; i < sizeof comparisons / sizeof *comparisons; i++) {
        if (is_call(p, node, comparisons[i].name)) {
            int sign = seen ? comparisons[i].sign : -comparisons[i].sign;
            struct line line = {.offset =
                                    seen ? -comparisons[i].excess : comparisons[i].excess - 1};
            line = line_sum(p, line, sign, line_of(p, &at[0]));
            return band_of_line(p, line_sum(p, line, -sign, line_of(p, &at[1])));
        }
    }
    if (is_boolean && (is_call(p, node, seen ? "logical_and" : "logical_or") ||
                       is_call(p, node, seen ? "bitwise_and.Tensor" : "bitwise_or.Tensor"))) {
        struct band first = band_of_booleans(p, &at[0], seen);
        return intersection(p, first, band_of_booleans(p, &at[1], seen));
    }
    if (is_boolean && (is_call(p, node, "logical_not") || is_call(p, node, "bitwise_not"))) {
        return band_of_booleans(p, &at[0], !seen);
    }
    if (is_call(p, node, "eq.Scalar") && argument_is_number(&at[1], 0) && !seen) {
        struct band band = band_of(p, node_operand(node, 0), 1);
        require(p, band.hidden == 0);
        return band;
    }
    if (is_call(p, node, "where.self") && !is_boolean) {
        bool is_seen_if_true = uniform_value(b, node_operand(node, 1)) == seen;
        require(p, uniform_value(b, node_operand(node, is_seen_if_true ? 1 : 2)) == seen);
        struct band band = band_of_booleans(p, &at[0], is_seen_if_true);
        band.hidden = uniform_value(b, node_operand(node, is_seen_if_true ? 2 : 1));
        require(p, band.hidden != seen);
        return band;
    }
    require(p, node->argument_count && at->kind == ARGUMENT_TENSOR &&
                   dtype_of(b, at->value) == dtype_of(b, x));
    struct band band = band_of(p, at->value, seen);
    band.first.tensor = follow_rows(p, node, band.first.tensor);
    band.last.tensor = follow_rows(p, node, band.last.tensor);
    return band;
}

struct band band_of_mask(struct rewriter *rewriter, value_id mask) {
    struct builder *b = &rewriter->builder;
    struct proof proof = {rewriter, b, size_constant(b, size_of(b, mask, -1)), 0};
    bool is_boolean = dtype_of(b, mask) == DTYPE_BOOL;
    require(&proof, proof.columns > 1);
    struct band band = band_of(&proof, mask, is_boolean);
    require(&proof, is_boolean || band.hidden <= MOST_HIDDEN);
    return band;
}
