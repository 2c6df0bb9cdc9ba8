#include "proto/ir/sym.h"
#include "tests/support/sandbox.h"

#define S "Symbol('s', positive=True, integer=True)"
#define T "Symbol('t', positive=True, integer=True)"
#define U "Symbol('u', integer=True)"

static sym parse(struct sym_table *syms, const char *text) {
    sym result = 0;
    assert_true(sym_parse(syms, span_of(text), &result));
    return result;
}

static void equal_polynomials_are_one_sym(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    assert_false(sym_table_in_use(syms));
    sym s = parse(syms, S);
    sym t = parse(syms, T);
    sym squares = sym_sub(syms, sym_mul(syms, s, s), sym_mul(syms, t, t));
    assert_int_equal(sym_mul(syms, sym_add(syms, s, t), sym_sub(syms, s, t)), squares);
    assert_int_equal(sym_floor_div(syms, squares, sym_add(syms, t, s)), sym_sub(syms, s, t));
    assert_int_equal(sym_sub(syms, sym_add(syms, s, 3), s), 3);
    assert_int_equal(sym_floor_div(syms, sym_add(syms, sym_mul(syms, s, 4), 3), 4), s);
    assert_int_equal(sym_floor_div(syms, sym_floor_div(syms, s, 2), 3), sym_floor_div(syms, s, 6));
    assert_int_not_equal(sym_mul(syms, sym_floor_div(syms, s, 2), 2), s);
    assert_int_equal(sym_min(syms, s, t), sym_min(syms, t, s));
    assert_int_equal(sym_max(syms, s, 1), s);
    assert_int_equal(sym_floor_div(syms, -7, 2), -4);
    assert_int_equal(sym_substitute(syms, squares, t, s), 0);
}

static void a_text_gives_one_sym_however_many_came_between(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    const char *texts[] = {"Max(" S ", " U ")", "Pow(" S ", 99)", "Add(Pow(" S ", " T "), " U ")"};
    sym first[] = {parse(syms, texts[0]), parse(syms, texts[1]), parse(syms, texts[2])};
    for (int i = 0; i < 5000; i++) {
        assert_int_equal(parse(syms, context_format(context, "Integer(%d)", i).data), i);
    }
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(parse(syms, texts[i]), first[i]);
    }
}

static void overflow_gives_an_unknown(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    sym huge = sym_mul(syms, INT64_MAX, 2);
    int64_t hint;
    assert_false(sym_is_constant(huge));
    assert_int_not_equal(huge, sym_mul(syms, INT64_MAX, 2));
    assert_false(sym_proves_at_most(syms, 0, huge) || sym_proves_at_most(syms, huge, 0));
    assert_false(sym_hint(syms, huge, &hint));
    assert_int_equal(sym_text(syms, huge).size, 0);
}

static void a_size_too_large_to_expand_is_known_by_its_text(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    sym size = parse(syms, "Mul(Pow(" S ", 9), " T ", " U ")");
    assert_int_not_equal(sym_text(syms, sym_add(syms, size, 1)).size, 0);
}

static void proves_what_holds_for_all_sizes(struct context *context) {
    static const struct {
        const char *smaller;
        const char *larger;
        bool holds;
    } claims[] = {
        {"3", S, true},
        {"4", S, false},
        {S, "64", true},
        {S, "63", false},
        {S, "Mul(" S ", " T ")", true},
        {"Add(" S ", 1)", "Mul(" S ", " T ")", false},
        {"Mul(2, FloorDiv(" T ", 2))", T, true},
        {T, "Mul(2, FloorDiv(" T ", 2))", false},
        {"Min(" S ", " U ")", U, true},
        {"Min(" S ", " U ")", T, false},
        {U, "Max(" S ", " U ")", true},
        {"0", U, false},
        {U, "Mul(2, " U ")", false},
        /* PyTorch records 2 as the least value of `t`, and lets 1 through. */
        {"2", T, false},
    };
    struct sym_table *syms = sym_table_create(context);
    sym_set_hint(syms, parse(syms, S), 5);
    sym_set_hint(syms, parse(syms, T), 8);
    sym_set_range(syms, SPAN("s"), 3, 64);
    sym_set_range(syms, SPAN("t"), 2, INT64_MAX);
    for (size_t i = 0; i < sizeof claims / sizeof *claims; i++) {
        sym smaller = parse(syms, claims[i].smaller);
        if (sym_proves_at_most(syms, smaller, parse(syms, claims[i].larger)) != claims[i].holds) {
            fail_msg("%s <= %s", claims[i].smaller, claims[i].larger);
        }
    }
}

static void upper_bounds_are_tight(struct context *context) {
    static const struct {
        const char *size;
        int64_t most; /* -1 for none */
    } sizes[] = {
        {"7", 7},
        {S, 64},
        {T, -1},
        {"Add(FloorDiv(Add(" S ", -1), 2), 1)", 32},
        {"Mul(3, " S ", " S ")", 3 * 64 * 64},
        {"Min(" S ", " T ")", 64},
        {"Max(" S ", 100)", 100},
        {"Max(" S ", " T ")", -1},
        {"Add(70, Mul(-1, " S "))", 67},
        {"Add(" S ", Mul(-1, FloorDiv(" S ", 2)))", 32},
        {"Add(" S ", Mul(-1, Min(" S ", 10)))", 54},
        {"Mod(" T ", 4)", 3},
    };
    struct sym_table *syms = sym_table_create(context);
    parse(syms, S);
    sym_set_range(syms, SPAN("s"), 3, 64);
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        int64_t most;
        bool bounded = sym_upper_bound(syms, parse(syms, sizes[i].size), &most);
        assert_int_equal(bounded ? most : -1, sizes[i].most);
    }
}

static void symbols_can_be_listed_and_limited(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    sym half = parse(syms, "FloorDiv(Add(" S ", " T "), 2)");
    uint32_t cursor = 0;
    uint32_t count = 0;
    for (sym symbol; sym_next_symbol(syms, &cursor, &symbol); count++) {
        assert_span_equal(context, sym_name(syms, symbol), count ? "t" : "s");
        assert_false(sym_limit(syms, symbol, 0));
        assert_int_equal(sym_range(syms, half).most, INT64_MAX);
        assert_true(sym_limit(syms, symbol, 10) && sym_limit(syms, symbol, 20));
    }
    assert_int_equal(count, 2);
    assert_int_equal(sym_range(syms, half).most, 10);
    assert_false(sym_limit(syms, half, 5));
    assert_int_equal(sym_name(syms, half).size, 0);
}

static void a_running_total_may_have_many_terms(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    sym total = 0;
    for (int i = 0; i < 1000; i++) {
        const char *name = context_format(context, "u%d", i).data;
        sym part = parse(syms, context_format(context, "Symbol('%s', integer=True)", name).data);
        sym_set_range(syms, span_of(name), 0, 3);
        sym_set_hint(syms, part, 2);
        sym before = total;
        total = sym_add(syms, total, part);
        assert_int_equal(sym_sub(syms, total, before), part);
    }
    int64_t number;
    assert_true(sym_hint(syms, total, &number));
    assert_int_equal(number, 2000);
    assert_true(sym_upper_bound(syms, total, &number));
    assert_int_equal(number, 3000);
    assert_true(sym_hint(syms, parse(syms, sym_text(syms, total).data), &number));
    assert_int_equal(number, 2000);
}

static void nested_remainders_are_no_longer_than_their_text(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    struct span text = SPAN(S);
    int64_t expected = 100;
    sym_set_hint(syms, parse(syms, S), expected);
    for (int i = 0; i < 30; i++) {
        text = context_format(context, "Add(Mod(%s, %d), 20)", text.data, 23 + i);
        expected = expected % (23 + i) + 20;
        sym doubled = sym_mul(syms, parse(syms, text.data), 2);
        assert_in_range(sym_pretty(syms, doubled).size, 1, 16 * text.size);
        assert_in_range(sym_text(syms, doubled).size, 1, 16 * text.size);
        int64_t hint;
        assert_true(sym_hint(syms, doubled, &hint) ? hint == 2 * expected : i > 10);
    }
}

static void reads_and_writes_text(struct context *context) {
    struct sym_table *syms = sym_table_create(context);
    const char *text =
        "Add(Mul(Integer(2), Pow(" S ", Integer(2))), FloorDiv(" U ", Integer(2)), Integer(-1))";
    sym size = parse(syms, text);
    assert_span_equal(context, sym_text(syms, size), text);
    assert_span_equal(context, sym_pretty(syms, size), "2*s*s + u//2 - 1");
    const char *rounded = "CeilToInt(IntTrueDiv(" S ", Integer(3)))";
    assert_int_equal(sym_sub(syms, parse(syms, rounded), parse(syms, rounded)), 0);
    assert_span_equal(context, sym_text(syms, parse(syms, rounded)), rounded);

    static const char *const malformed[] = {"",           "Add(", "Add(1,)", "Integer(1))",
                                            "Symbol('s)", "s + 1"};
    for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++) {
        assert_false(sym_parse(syms, span_of(malformed[i]), &size));
    }
    struct span deep = SPAN("1");
    for (int i = 0; i < 1000; i++) {
        deep = context_format(context, "Add(%s)", deep.data);
    }
    assert_false(sym_parse(syms, deep, &size));
}

/* ---- Random expressions, beside their values at every point that the ranges allow ---- */

enum {
    SIDE = 6,
    POINTS = SIDE * SIDE * SIDE,
    EXAMPLE = 100, /* the point that gives the hints */
    TRIALS = 3000,
};

struct expression {
    sym symbolic;
    int64_t values[POINTS];
};

struct world {
    struct sym_table *syms;
    struct expression symbols[3];
    uint64_t seed;
};

static int64_t draw(struct world *world, uint64_t count) {
    world->seed = world->seed * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)((world->seed >> 33) % count);
}

static void create_world(struct context *context, struct world *world) {
    static const char *const texts[] = {S, T, U};
    static const int64_t least[] = {1, 3, -2};
    world->syms = sym_table_create(context);
    for (int i = 0, period = 1; i < 3; i++, period *= SIDE) {
        struct expression *symbol = &world->symbols[i];
        symbol->symbolic = parse(world->syms, texts[i]);
        for (int point = 0; point < POINTS; point++) {
            symbol->values[point] = least[i] + point / period % SIDE;
        }
        sym_set_hint(world->syms, symbol->symbolic, symbol->values[EXAMPLE]);
        sym_set_range(world->syms, (struct span){&"stu"[i], 1}, least[i],
                      draw(world, 2) ? least[i] + SIDE - 1 : INT64_MAX);
    }
}

static int64_t apply(int64_t operation, int64_t a, int64_t b) {
    int64_t divisor = b ? b : 1;
    int64_t quotient = (a - (a % divisor + divisor) % divisor) / divisor;
    const int64_t results[] = {quotient, a + b, a - b, a * b, a < b ? a : b, a > b ? a : b};
    return results[operation];
}

static bool is_ever_zero(const struct expression *expression) {
    bool zero = false;
    for (int point = 0; point < POINTS; point++) {
        zero |= expression->values[point] == 0;
    }
    return zero;
}

static struct expression draw_expression(struct world *world, int64_t depth) {
    static sym (*const operations[])(struct sym_table *, sym, sym) = {
        sym_floor_div, sym_add, sym_sub, sym_mul, sym_min, sym_max};
    if (depth == 0 && draw(world, 3)) {
        return world->symbols[draw(world, 3)];
    }
    struct expression result = {.symbolic = draw(world, 9) - 3};
    if (depth == 0) {
        for (int point = 0; point < POINTS; point++) {
            result.values[point] = result.symbolic;
        }
        return result;
    }
    struct expression a = draw_expression(world, depth - 1);
    struct expression b = draw_expression(world, draw(world, (uint64_t)depth));
    int64_t operation = is_ever_zero(&b) ? 1 + draw(world, 5) : draw(world, 8) % 6 * draw(world, 2);
    result.symbolic = operations[operation](world->syms, a.symbolic, b.symbolic);
    for (int point = 0; point < POINTS; point++) {
        result.values[point] = apply(operation, a.values[point], b.values[point]);
    }
    return result;
}

static void check_value(struct world *world, const struct expression *expression) {
    int64_t hint;
    assert_true(sym_hint(world->syms, expression->symbolic, &hint));
    assert_int_equal(hint, expression->values[EXAMPLE]);
    sym again = 0;
    assert_true(sym_parse(world->syms, sym_text(world->syms, expression->symbolic), &again));
    int64_t point = draw(world, POINTS);
    for (int i = 0; i < 3; i++) {
        const struct expression *symbol = &world->symbols[i];
        again = sym_substitute(world->syms, again, symbol->symbolic, symbol->values[point]);
    }
    assert_true(sym_hint(world->syms, again, &hint));
    assert_int_equal(hint, expression->values[point]);
}

static void agrees_with_plain_arithmetic(struct context *context) {
    struct world world = {.seed = 1};
    int proofs = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        create_world(context, &world);
        struct expression a = draw_expression(&world, 1 + draw(&world, 3));
        struct expression b = draw_expression(&world, draw(&world, 3));
        check_value(&world, &a);
        bool at_most = sym_proves_at_most(world.syms, a.symbolic, b.symbolic);
        bool less = sym_proves_less(world.syms, a.symbolic, b.symbolic);
        proofs += at_most;
        int64_t most;
        bool bounded = sym_upper_bound(world.syms, a.symbolic, &most);
        for (int point = 0; point < POINTS; point++) {
            assert_true(!bounded || a.values[point] <= most);
            if ((at_most && a.values[point] > b.values[point]) ||
                (less && a.values[point] >= b.values[point])) {
                fail_msg("Trial %d: %s is not below %s", trial,
                         sym_pretty(world.syms, a.symbolic).data,
                         sym_pretty(world.syms, b.symbolic).data);
            }
        }
    }
    assert_true(proofs > TRIALS / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(equal_polynomials_are_one_sym),
        SANDBOX_TEST(a_text_gives_one_sym_however_many_came_between),
        SANDBOX_TEST(overflow_gives_an_unknown),
        SANDBOX_TEST(a_size_too_large_to_expand_is_known_by_its_text),
        SANDBOX_TEST(proves_what_holds_for_all_sizes),
        SANDBOX_TEST(upper_bounds_are_tight),
        SANDBOX_TEST(symbols_can_be_listed_and_limited),
        SANDBOX_TEST(a_running_total_may_have_many_terms),
        SANDBOX_TEST(nested_remainders_are_no_longer_than_their_text),
        SANDBOX_TEST(reads_and_writes_text),
        SANDBOX_TEST(agrees_with_plain_arithmetic),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
