/* Bounds for a size that is computed through floats, as `int(0.3 * s0)` is. Such a size is an atom
 * that we know only by its text, so that text is evaluated here, on intervals. */
#include <math.h>

#include "proto/base/real.h"
#include "proto/base/text.h"
#include "proto/ir/sym_internal.h"

struct interval {
    double least;
    double most;
};

static const struct interval everything = {-INFINITY, INFINITY};

/* Takes the next argument off the inside of a call. */
static struct span take_argument(struct span *rest) {
    size_t size = 0;
    for (int depth = 0; size < rest->size && (depth || rest->data[size] != ','); size++) {
        depth += (rest->data[size] == '(') - (rest->data[size] == ')');
    }
    struct span argument = {rest->data, size};
    size += size < rest->size;
    *rest = (struct span){rest->data + size, rest->size - size};
    return text_trim(argument);
}

/* A little wider than exact, since the program may round in another order. */
static struct interval combine(char operation, struct interval a, struct interval b) {
    if (!isfinite(a.least + a.most + b.least + b.most) || (operation == '/' && b.least <= 0)) {
        return everything;
    }
    struct interval result = {INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double x = corner / 2 ? a.most : a.least;
        double y = corner % 2 ? b.most : b.least;
        double z = operation == '+' ? x + y : operation == '*' ? x * y : x / y;
        result.least = fmin(result.least, z - fabs(z) * 1e-12);
        result.most = fmax(result.most, z + fabs(z) * 1e-12);
    }
    return result;
}

static const struct function {
    const char *name;
    char operation;               /* that joins its arguments */
    double (*rounding)(double x); /* of what that gives; may be NULL */
} functions[] = {
    {"Add", '+', NULL},          {"Mul", '*', NULL},       {"IntTrueDiv", '/', NULL},
    {"FloatTrueDiv", '/', NULL}, {"ToFloat", '+', NULL},   {"TruncToInt", '+', trunc},
    {"FloorToInt", '+', floor},  {"CeilToInt", '+', ceil}, {"RoundToInt", '+', nearbyint},
    {"CeilDiv", '/', ceil},
};

/* The parser has limited how deep `text` nests. */
static struct interval evaluate(struct sym_table *table, struct span text) {
    context_poll(table->context);
    struct span rest = text;
    struct span name = span_take_until(&rest, '(');
    rest.size -= rest.size > 0;
    if (span_equal(name, SPAN("Float")) && rest.size) {
        span_take_until(&rest, '\'');
        double number = real_parse(table->context, span_take_until(&rest, '\''));
        return (struct interval){number, number};
    }
    for (const struct function *f = functions; f < functions + sizeof functions / sizeof *f; f++) {
        if (span_equal(name, span_of(f->name))) {
            struct interval result = evaluate(table, take_argument(&rest));
            while (rest.size) {
                result = combine(f->operation, result, evaluate(table, take_argument(&rest)));
            }
            return f->rounding
                       ? (struct interval){f->rounding(result.least), f->rounding(result.most)}
                       : result;
        }
    }
    sym integer;
    struct sym_interval range = sym_parse(table, text, &integer)
                                    ? sym_range(table, integer)
                                    : (struct sym_interval){INT64_MIN, INT64_MAX};
    return (struct interval){range.least == INT64_MIN ? -INFINITY : (double)range.least,
                             range.most == INT64_MAX ? INFINITY : (double)range.most};
}

void sym_bound_rounded(struct sym_table *table) {
    for (uint32_t i = 1; i < table->atoms.count; i++) {
        if (table->atoms.items[i].operation != SYM_OPAQUE || !table->atoms.items[i].name.size) {
            continue;
        }
        table->counts_empty = true;
        table->epoch++;
        struct interval found = evaluate(table, table->atoms.items[i].name);
        table->counts_empty = false;
        table->epoch++;
        if (found.least > -0x1p52 && found.most < 0x1p52 && found.least <= found.most) {
            table->atoms.items[i].bounds =
                (struct sym_interval){(int64_t)floor(found.least), (int64_t)ceil(found.most)};
        }
    }
}
