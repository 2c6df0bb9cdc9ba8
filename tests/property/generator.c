#include "proto/base/rope.h"
#include "tests/property/draft.h"

enum {
    LEAST_SIZE = 6,
    MOST_SIZE = 64,
};

const struct generated_symbol generated_symbols[GENERATED_SYMBOLS] = {
    {"s0", "Symbol('s0', positive=True, integer=True)", {7, 12, 1, 2, 3, 4, 5, 6}},
    {"s1", "Symbol('s1', positive=True, integer=True)", {8, 11, 3, 1, 2, 6, 4, 5}},
};

static sym declare_symbol(struct draft *draft, const char *name, const char *srepr, int64_t least,
                          int64_t most) {
    sym symbol;
    sym_parse(draft->syms, span_of(srepr), &symbol);
    sym_set_range(draft->syms, span_of(name), least, most);
    return symbol;
}

static const char *declare_input(struct draft *draft, int index) {
    static const sym sizes[] = {1, 2, 2, 3, 4, 4, 4, 6};
    struct variable input = {.dtype = draft_dtype(draft), .rank = draft_between(draft, 1, 3)};
    for (int i = 0; i < input.rank; i++) {
        input.sizes[i] = sizes[draft_between(draft, 0, sizeof sizes / sizeof *sizes - 1)];
        input.strides[i] = draft_between(draft, 1, 9);
    }
    for (int i = GENERATED_SYMBOLS - 1; draft->program.is_symbolic && i >= 0; i--) {
        if (i == 0 || draft_one_in(draft, 2)) {
            input.sizes[draft_between(draft, 0, input.rank - 1)] = draft->symbols[i];
        }
    }
    if (index > 0 && draft_one_in(draft, 2)) {
        input = draft->tensors[0];
    }
    input = draft_new(draft, input, draft_one_in(draft, 4));
    bool is_buffer = !draft->program.is_symbolic && index == 0 && draft_one_in(draft, 3);
    return DRAFT_TEXT(draft, "%s%s", is_buffer ? "buffer " : "", draft_declare(draft, &input));
}

static void write_head(struct draft *draft) {
    const char *head = "";
    int least = draft->program.size_sets == SIZE_SETS ? 1 : LEAST_SIZE;
    for (int i = 0; i < GENERATED_SYMBOLS; i++) {
        const struct generated_symbol *symbol = &generated_symbols[i];
        draft->symbols[i] = declare_symbol(draft, symbol->name, symbol->srepr, least, MOST_SIZE);
        if (draft->program.is_symbolic) {
            head = DRAFT_TEXT(draft, "%ssize %s = %d in %d..%d\n", head, symbol->name,
                              (int)symbol->sizes[0], least, MOST_SIZE);
        }
    }
    if (draft_one_in(draft, 8)) {
        draft->position = declare_symbol(draft, "u0", "Symbol('u0', integer=True)", 0, 2);
        head = DRAFT_TEXT(draft, "%ssize u0 in 0..2\n", head);
    }
    head = DRAFT_TEXT(draft, "%sgraph(", head);
    for (int i = 0, count = draft_between(draft, 1, 3); i < count; i++) {
        head = DRAFT_TEXT(draft, "%s%s%s", head, i ? ", " : "", declare_input(draft, i));
    }
    draft->program.head = context_format(draft->context, "%s%s):\n", head,
                                         draft->position ? ", position: i64[1]" : "");
}

/* Recent tensors are likelier, which makes chains. */
static struct variable pick(struct draft *draft) {
    int count = draft->tensor_count;
    int first = count > 3 && draft_one_in(draft, 2) ? count - 3 : 0;
    return draft->tensors[draft_between(draft, first, count - 1)];
}

static void add_statements(struct draft *draft, int count) {
    for (int i = 0; i < count; i++) {
        int die = draft_between(draft, 0, 9);
        statement *const *choices = die < 5   ? view_statements
                                    : die < 8 ? write_statements
                                              : read_statements;
        int choice_count = 1;
        while (choices[choice_count]) {
            choice_count++;
        }
        statement *chosen = choices[draft_between(draft, 0, choice_count - 1)];
        draft->ambiguous = false;
        chosen(draft, pick(draft));
    }
}

static const char *list_tensors(struct draft *draft, int first, int end, bool with_types) {
    const char *text = "";
    for (int i = first; i < end; i++) {
        const struct variable *tensor = &draft->tensors[i];
        text = DRAFT_TEXT(draft, "%s%s%s%s%s", text, i > first ? ", " : "", tensor->name,
                          with_types ? ": " : "", with_types ? draft_type(draft, tensor) : "");
    }
    return text;
}

/* A region is given every tensor so far, and returns every one that it makes. */
static void add_region(struct draft *draft) {
    span_list *lines = &draft->program.lines;
    int before = draft->tensor_count;
    uint32_t call = lines->count;
    sym position = draft->position;
    draft->position = 0;
    draft_line(draft, "");
    draft->indent = "      ";
    add_statements(draft, draft_between(draft, 1, 6));
    int after = draft->tensor_count;
    draft_line(draft, DRAFT_TEXT(draft, "return %s", list_tensors(draft, before, after, false)));
    draft->indent = "  ";
    draft->position = position;
    lines->items[call] = context_format(
        draft->context, "  %s%shigher_order::%s, &body%u, %s)\n    graph body%u(%s):\n",
        list_tensors(draft, before, after, true), after > before ? ", = " : "",
        draft_one_in(draft, 2) ? "wrap_with_autocast(\"cpu\", bf16, True, False"
                               : "wrap_with_set_grad_enabled(False",
        call, list_tensors(draft, 0, before, false), call, list_tensors(draft, 0, before, true));
}

struct generated generate_program(struct context *context, uint64_t seed) {
    struct draft *draft = NEW(context, struct draft);
    draft->context = context;
    draft->syms = sym_table_create(context);
    draft->random = hash_mix(seed, 1);
    draft->indent = "  ";
    draft->program.is_symbolic = draft_one_in(draft, 4);
    draft->program.size_sets = draft->program.is_symbolic && seed % 2 ? SIZE_SETS : LARGE_SIZE_SETS;
    write_head(draft);
    add_statements(draft, draft_between(draft, 2, 14));
    if (draft_one_in(draft, 10)) {
        add_region(draft);
    }
    add_statements(draft, draft_between(draft, 2, 14));
    for (int i = draft_between(draft, 1, 4); i > 0; i--) {
        struct span output = span_of(pick(draft).name);
        VECTOR_PUSH(context, &draft->program.outputs, output);
    }
    return draft->program;
}

struct span generated_text(struct context *context, const struct generated *program) {
    struct rope text = {0};
    rope_append(context, &text, program->head);
    for (uint32_t i = 0; i < program->lines.count; i++) {
        rope_append(context, &text, program->lines.items[i]);
    }
    rope_append(context, &text, SPAN("  return"));
    for (uint32_t i = 0; i < program->outputs.count; i++) {
        rope_append(context, &text, i ? SPAN(", ") : SPAN(" "));
        rope_append(context, &text, program->outputs.items[i]);
    }
    rope_append(context, &text, SPAN("\n"));
    return rope_flatten(context, &text);
}
