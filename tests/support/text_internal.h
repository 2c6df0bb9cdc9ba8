/* What the parts of the text reader share. Blanks and comments may stand between any two tokens,
 * and a line may break after a comma or an opening bracket. */
#ifndef DEALIAS_TESTS_SUPPORT_TEXT_INTERNAL_H
#define DEALIAS_TESTS_SUPPORT_TEXT_INTERNAL_H

#include "proto/base/table.h"
#include "proto/ir/graph.h"

struct text_symbol {
    struct span name;
    sym value;
};

struct text {
    struct context *context;
    struct program *program;
    const char *at;
    const char *end;
    uint32_t line;
    struct table *scope; /* names of the current graph, to value ids */
    VECTOR(struct text_symbol) symbols;
};

/* ---- text_tokens.c ---- */

_Noreturn void text_fail(const struct text *text, const char *wanted);

/* The first byte of the next token; a newline at the end of the text. */
char text_peek(struct text *text);
void text_skip_lines(struct text *text);

/* A token that ends in a letter must end there. */
bool text_accept(struct text *text, const char *token);
void text_expect(struct text *text, const char *token);

/* Whether another item comes before `closing`, which is then consumed. */
bool text_more(struct text *text, uint32_t count, const char *closing);

bool text_at_name(struct text *text);
bool text_at_number(struct text *text);
struct span text_name(struct text *text);
struct span text_string(struct text *text);
int64_t text_integer(struct text *text);

/* `torch.ops.aten.add.Tensor` for `add.Tensor`. */
struct span text_target(struct text *text);

/* ---- text_types.c ---- */

/* The rest of `size s0 = 5 in 2..64`. */
void text_declare_symbol(struct text *text);

/* Reads a dtype, memory format or layout if one of `kind` comes next. */
bool text_enumerator(struct text *text, enum argument_kind kind, int64_t *number);

/* What follows the `@`. */
const struct device *text_device(struct text *text);

/* What follows the colon of a definition. */
void text_type(struct text *text, struct value *value);

/* ---- text_arguments.c ---- */

value_id text_find(const struct text *text, struct span name);
struct argument text_argument(struct text *text);

/* A list in the spelling that PyTorch would choose for its items. */
struct argument text_list(argument_list items);

#endif
