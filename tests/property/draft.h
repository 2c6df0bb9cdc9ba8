/* A program that is being generated, and the generator's own model of its tensors. */
#ifndef DEALIAS_TESTS_PROPERTY_DRAFT_H
#define DEALIAS_TESTS_PROPERTY_DRAFT_H

#include "proto/ir/tensor_type.h"
#include "tests/property/generator.h"

enum {
    DRAFT_RANK = 5,
    DRAFT_TENSORS = 160,
};

struct variable {
    const char *name;
    uint32_t storage;
    sym storage_bytes;
    enum dtype dtype;
    bool conjugated;
    bool negated;
    int rank;
    sym sizes[DRAFT_RANK + 1];
    sym strides[DRAFT_RANK + 1];
    sym offset;
};

struct draft {
    struct context *context;
    struct sym_table *syms;
    sym symbols[GENERATED_SYMBOLS];
    uint64_t random;
    struct generated program;
    const char *indent;
    struct variable tensors[DRAFT_TENSORS]; /* those that later statements may use */
    int tensor_count;
    uint32_t names;
    sym position;   /* the symbol that reading the input `position` binds; 0 once it has */
    bool ambiguous; /* a result of `draft_equal` holds for some sizes only */
};

/* Adds statements on `operand`, or none if it does not suit. */
typedef void statement(struct draft *draft, struct variable operand);

/* Each ends with NULL. A statement is listed as often as it should be likely. */
extern statement *const view_statements[];
extern statement *const write_statements[];
extern statement *const read_statements[];

/* ---- Chance ---- */

int draft_between(struct draft *draft, int64_t least, int64_t most);
bool draft_one_in(struct draft *draft, int chances);
enum dtype draft_dtype(struct draft *draft);

/* ---- Sizes ---- */

int64_t draft_example(struct draft *draft, sym s);

/* A small constant that `size` is sure to reach. */
int draft_least(struct draft *draft, sym size);
bool draft_equal(struct draft *draft, sym a, sym b);

/* ---- Layouts ---- */

/* A new, dense tensor: contiguous, or with its dimensions in the order of those of `like`. */
struct variable draft_new(struct draft *draft, struct variable like, bool keeps_order);
bool draft_is_contiguous(struct draft *draft, const struct variable *tensor);
bool draft_overlaps_itself(struct draft *draft, const struct variable *tensor);
void variable_insert(struct variable *tensor, int dim, sym size, sym stride);
void variable_remove(struct variable *tensor, int dim);

/* ---- Text ---- */

#define DRAFT_TEXT(draft, ...) (context_format((draft)->context, __VA_ARGS__).data)

const char *draft_type(struct draft *draft, const struct variable *tensor);
const char *draft_list(struct draft *draft, const sym *items, int count);
void draft_line(struct draft *draft, const char *text);

/* Gives the tensor a name, lets later statements use it, and returns "name: type". */
const char *draft_declare(struct draft *draft, struct variable *tensor);

/* Adds `name: type = call`, unless the result is too large or its layout ambiguous. */
bool draft_define(struct draft *draft, struct variable *result, const char *call);

/* ---- Statements that others build on ---- */

bool draft_slice(struct draft *draft, struct variable *tensor, int dim, int start, int length);

/* A tensor that may be read while `destination` is written, and broadcasts to it. */
struct variable draft_operand(struct draft *draft, const struct variable *destination);

#endif
