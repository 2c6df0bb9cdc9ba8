/* A symbolic size that parses can be printed, and its text means the same again. So does that of a
 * size derived from it, which has no text from the input to fall back on. */
#include "proto/ir/sym.h"
#include "tests/fuzz/harness.h"

static void check_text(struct sym_table *syms, sym s) {
    struct span text = sym_text(syms, s);
    sym again;
    /* Nesting that is too deep for the parser is the one way to refuse our own text. */
    if (text.size && sym_parse(syms, text, &again)) {
        FUZZ_REQUIRE(!sym_proves_less(syms, s, again) && !sym_proves_less(syms, again, s));
    }
    FUZZ_REQUIRE(sym_pretty(syms, s).size);
}

/* Gives each symbol the value 3, which any assumption allows. */
static void give_hints(struct sym_table *syms, struct context *context, sym s) {
    context_poll(context);
    sym operands[2];
    enum sym_operation operation = sym_split(syms, s, operands);
    if (operation == SYM_SYMBOL) {
        sym_set_hint(syms, s, 3);
    } else if (operation >= SYM_ADD) {
        give_hints(syms, context, operands[0]);
        give_hints(syms, context, operands[1]);
    }
}

void fuzz_one(struct context *context, struct span input) {
    struct sym_table *syms = sym_table_create(context);
    sym s;
    if (!sym_parse(syms, input, &s)) {
        return;
    }
    sym again;
    FUZZ_REQUIRE(sym_parse(syms, sym_text(syms, s), &again) && again == s);
    check_text(syms, s);
    check_text(syms, sym_floor_div(syms, sym_add(syms, s, 1), 2));
    give_hints(syms, context, s);
    int64_t hint;
    if (sym_hint(syms, s, &hint)) {
        FUZZ_REQUIRE(!sym_proves_less(syms, s, hint) && !sym_proves_less(syms, hint, s));
    }
}
