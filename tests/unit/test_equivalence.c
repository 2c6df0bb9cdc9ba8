/* The checker can fail: each right output program passes, and is refuted once it is damaged. */
#include "proto/base/rope.h"
#include "tests/support/checker.h"
#include "tests/support/sandbox.h"
#include "tests/support/text.h"

enum {
    MOST_DAMAGES = 8
};

struct damage {
    const char *name;
    const char *old;
    const char *replacement;
    const char *says; /* a part of the refutation, if it matters */
};

struct trial {
    struct context *context;
    const struct registry *registry;
    struct span original;
    struct span compiled;
    struct verification found;
};

static void compare(void *data) {
    struct trial *trial = data;
    struct context *context = trial->context;
    trial->found = equivalence_compare(
        trial->registry,
        checker_read(context, trial->registry, text_to_json(context, trial->original)),
        checker_read(context, trial->registry, text_to_json(context, trial->compiled)));
}

static struct trial expect_verdict(struct context *context, const char *original,
                                   const char *compiled, enum verdict verdict) {
    struct registry *registry = checker_registry(context);
    registry_add_custom(context, registry, SPAN("mylib::update(Tensor(a!) x, int row=0) -> ()"));
    struct trial trial = {context, registry, span_of(original), .compiled = span_of(compiled)};
    compare(&trial);
    if (trial.found.verdict != verdict) {
        fail_msg("The verdict is %s: %s", verdict_name(trial.found.verdict), trial.found.reason);
    }
    return trial;
}

static void expect_refuted(struct trial right, const struct damage damages[MOST_DAMAGES]) {
    struct context *context = right.context;
    for (const struct damage *damage = damages; damage->name; damage++) {
        struct trial damaged = right;
        damaged.compiled =
            sandbox_replace(context, right.compiled, damage->old, damage->replacement);
        if (context_run(context, compare, &damaged)) {
            fail_msg("%s is %s.", damage->name, verdict_name(damaged.found.verdict));
        }
        if (context->error->code != ERROR_REFUTED ||
            (damage->says && !strstr(context->error->detail, damage->says))) {
            fail_msg("%s gives: %s", damage->name, context->error->detail);
        }
        *context->error = (struct error){0};
    }
}

#define DAMAGES(...) ((const struct damage[MOST_DAMAGES]){__VA_ARGS__})

/* ---- Damage ---- */

static void writes_through_views(struct context *context) {
    struct trial right = expect_verdict(context,
                                        "graph(x: f32[4, 3], y: f32[2, 3]):\n"
                                        "  column: f32[4]{3} = select.int(x, 1, 0)\n"
                                        "  rows: f32[2, 3]+3 = slice.Tensor(x, 0, 1, 3)\n"
                                        "  _ = sub_.Tensor(rows, y)\n"
                                        "  out: f32[4] = sin(column)\n"
                                        "  return out\n",
                                        "graph(x: f32[4, 3], y: f32[2, 3]):\n"
                                        "  rows: f32[2, 3] = slice_copy.Tensor(x, 0, 1, 3)\n"
                                        "  sub = sub.Tensor(rows, y)\n"
                                        "  x_1 = slice_scatter(x, sub, 0, 1, 3)\n"
                                        "  column: f32[4] = select_copy.int(x_1, 1, 0)\n"
                                        "  out = sin(column)\n"
                                        "  return out mutates x = x_1\n",
                                        VERDICT_PROVED);
    expect_refuted(
        right,
        DAMAGES(
            {"A dropped scatter", "slice_scatter(x, sub, 0, 1, 3)", "clone(x)", NULL},
            {"A shifted slice", "Tensor(x, 0, 1, 3)", "Tensor(x, 0, 2, 4)",
             "no computation like `sub`"},
            {"A shifted scatter", "sub, 0, 1, 3", "sub, 0, 0, 2", NULL},
            {"A stale view", "int(x_1,", "int(x,", "Element [0] of output 0"},
            {"Swapped operands", "(rows, y)", "(y, rows)", NULL},
            {"Another operator", "sub.Tensor", "add.Tensor", NULL},
            {"A missing write-back", " mutates x = x_1", "",
             "Element [1, 0] of the input `x` differs: it comes from `_5` in the input program, and from an "
             "input in the output program."}));
    expect_refuted(
        right, DAMAGES({"A needless write-back", "x = x_1", "x = x_1, y = sub", "the input `y`"},
                       {"A missing output", "return out ", "return ", "outputs"}));
}

static void casts(struct context *context) {
    struct trial right = expect_verdict(context,
                                        "graph(x: f32[3], y: f64[3], h: bf16[3]):\n"
                                        "  _ = add_.Tensor(x, y)\n"
                                        "  again: f64[3] = to.dtype(x, f64)\n"
                                        "  wide: f32[3] = to.dtype(h, f32)\n"
                                        "  back: bf16[3] = to.dtype(wide, bf16)\n"
                                        "  total: f32[] = zeros([])\n"
                                        "  _: f32[] = sum.IntList_out(back, [0], out=total)\n"
                                        "  return again, total\n",
                                        "graph(x: f32[3], y: f64[3], h: bf16[3]):\n"
                                        "  sum: f64[3] = add.Tensor(x, y)\n"
                                        "  x_1: f32[3] = _to_copy(sum, dtype=f32)\n"
                                        "  again: f64[3] = _to_copy(x_1, dtype=f64)\n"
                                        "  total: f32[] = sum.dim_IntList(h, [0], dtype=f32)\n"
                                        "  return again, total mutates x = x_1\n",
                                        VERDICT_PROVED);
    expect_refuted(
        right,
        DAMAGES({"A lost cast", "return again", "return x_1", "dtype"},
                {"A lost rounding", "_to_copy(x_1, dtype=f64)", "clone(sum)", NULL},
                {"A cast that comes too late", "total: f32[] = sum.dim_IntList(h, [0], dtype=f32)",
                 "low: bf16[] = sum.dim_IntList(h, [0])\n  total: f32[] = _to_copy(low, dtype=f32)",
                 NULL}));
}

static void draws_and_assertions(struct context *context) {
    struct trial right = expect_verdict(context,
                                        "graph(x: f32[2, 3], ok: bool[]):\n"
                                        "  unused: f32[5] = rand([5])\n"
                                        "  a: f32[3] = rand([3])\n"
                                        "  b: f32[3] = rand([3])\n"
                                        "  _assert_async(ok)\n"
                                        "  _assert_async(ok)\n"
                                        "  _assert_tensor_metadata(x, dtype=f32)\n"
                                        "  turned: f32[3, 2]{1, 3} = t(x)\n"
                                        "  _ = uniform_(turned)\n"
                                        "  return a, b\n",
                                        "graph(x: f32[2, 3], ok: bool[]):\n"
                                        "  unused: f32[5] = rand([5])\n"
                                        "  a: f32[3] = rand([3])\n"
                                        "  b: f32[3] = rand([3])\n"
                                        "  _assert_async(ok)\n"
                                        "  x_1 = uniform(x)\n"
                                        "  return a, b mutates x = x_1\n",
                                        VERDICT_PROVED);
    expect_refuted(
        right,
        DAMAGES(
            {"A merged draw", "b: f32[3] = rand([3])", "b = clone(a)", "effect 2"},
            {"A dropped draw", "  unused: f32[5] = rand([5])\n", "", "effect 0"},
            {"Draws in another order", "return a, b", "return b, a", NULL},
            {"A dropped assertion", "  _assert_async(ok)\n", "", NULL},
            {"A draw in logical order", "x_1 = uniform(x)",
             "turned: f32[3, 2] = t_copy(x)\n  drawn = uniform(turned)\n  x_1: f32[2, 3] = t_copy(drawn)",
             NULL}));
}

static void bitcasts_and_signs(struct context *context) {
    struct trial right = expect_verdict(context,
                                        "graph(x: i32[2], z: c64[2]):\n"
                                        "  bytes: u8[8] = view.dtype(x, u8)\n"
                                        "  odd: u8[2]{4}+1 = slice.Tensor(bytes, 0, 1, 8, 4)\n"
                                        "  _ = fill_.Scalar(odd, 3)\n"
                                        "  halves: i16[4] = view.dtype(bytes, i16)\n"
                                        "  flipped = _conj(z)\n"
                                        "  part: f32[2]{2}+1 = imag(flipped)\n"
                                        "  return halves, part\n",
                                        "graph(x: i32[2], z: c64[2]):\n"
                                        "  bytes: u8[8] = view_copy.dtype(x, u8)\n"
                                        "  threes: u8[2] = full([2], 3, dtype=u8)\n"
                                        "  filled = slice_scatter(bytes, threes, 0, 1, 8, 4)\n"
                                        "  x_1: i32[2] = view_copy.dtype(filled, i32)\n"
                                        "  halves: i16[4] = view_copy.dtype(x_1, i16)\n"
                                        "  pairs: f32[2, 2] = view_as_real_copy(z)\n"
                                        "  stored: f32[2] = select_copy.int(pairs, 1, 1)\n"
                                        "  part = neg(stored)\n"
                                        "  return halves, part mutates x = x_1\n",
                                        VERDICT_PROVED);
    expect_refuted(right, DAMAGES({"The wrong byte", "threes, 0, 1,", "threes, 0, 0,", NULL},
                                  {"Another constant", "[2], 3,", "[2], 4,", NULL},
                                  {"A lost sign", "neg(stored)", "clone(stored)", NULL},
                                  {"The wrong part", "pairs, 1, 1", "pairs, 1, 0", NULL}));
}

static void layouts(struct context *context) {
    struct trial right = expect_verdict(context,
                                        "graph(x: f32[2, 2]):\n"
                                        "  turned: f32[2, 2]{1, 2} = t(x)\n"
                                        "  flat: f32[4] = reshape(turned, [4])\n"
                                        "  _ = zero_(flat)\n"
                                        "  first: f32[2] = as_strided(turned, [2], [1])\n"
                                        "  both: f32[4, 2] = cat([x, turned])\n"
                                        "  return first, both\n",
                                        "graph(x: f32[2, 2]):\n"
                                        "  turned = permute_copy(x, [1, 0])\n"
                                        "  first: f32[2] = as_strided_copy(x, [2], [1])\n"
                                        "  both: f32[4, 2] = cat([x, turned])\n"
                                        "  return first, both\n",
                                        VERDICT_PROVED);
    expect_refuted(
        right,
        DAMAGES({"Strides of another layout", "as_strided_copy(x", "as_strided_copy(turned", NULL},
                {"A lost permutation", "[1, 0]", "[0, 1]", NULL},
                {"Pieces in another order", "[x, turned]", "[turned, x]", NULL},
                {"A write through a copy", "return first, both",
                 "x_1 = zeros_like(x)\n  return first, both mutates x = x_1", NULL}));
}

static void regions_bodies_and_custom_operators(struct context *context) {
    struct trial right = expect_verdict(
        context,
        "graph(x: f32[2, 2], p: bool[]):\n"
        "  y: f32[2, 2], = higher_order::wrap_with_autocast(\"cpu\", bf16, True, False, &cast, x)\n"
        "    graph cast(x: f32[2, 2]):\n"
        "      y = exp(x)\n"
        "      _ = addmm_(y, x, x)\n"
        "      return y\n"
        "  mylib::update(y, 1)\n"
        "  z: f32[2, 2], = higher_order::cond(p, &yes, &no, [y])\n"
        "    graph yes(y: f32[2, 2]):\n"
        "      z = clone(y)\n"
        "      _ = relu_(z)\n"
        "      return z\n"
        "    graph no(y: f32[2, 2]):\n"
        "      z = clone(y)\n"
        "      return z\n"
        "  return z\n",
        "graph(x: f32[2, 2], p: bool[]):\n"
        "  y: f32[2, 2], = higher_order::wrap_with_autocast(\"cpu\", bf16, True, False, &cast, x)\n"
        "    graph cast(x: f32[2, 2]):\n"
        "      y = exp(x)\n"
        "      return y\n"
        "  sum = addmm(y, x, x)\n"
        "  None, new = higher_order::auto_functionalized(operator(mylib::update), x=sum, row=1)\n"
        "  z: f32[2, 2], = higher_order::cond(p, &yes, &no, [new])\n"
        "    graph yes(y: f32[2, 2]):\n"
        "      z = relu(y)\n"
        "      return z\n"
        "    graph no(y: f32[2, 2]):\n"
        "      z = clone(y)\n"
        "      return z\n"
        "  return z\n",
        VERDICT_PROVED);
    expect_refuted(
        right,
        DAMAGES({"Lost autocast", "True, False", "False, False", NULL},
                {"A functional variant under autocast", "      return y\n  sum = addmm(y, x, x)",
                 "      sum = addmm(y, x, x)\n      return sum\n  sum = clone(y)", NULL},
                {"A lost argument", ", row=1", "", NULL},
                {"A lost custom write", "[new]", "[sum]", NULL},
                {"A lost write in a body", "relu(y)", "clone(y)", NULL}));
}

static void hidden_writes_to_statistics(struct context *context) {
    struct trial right = expect_verdict(
        context,
        "graph(x: f32[2, 3, 4], mean: f32[3], var: f32[3]):\n"
        "  y = instance_norm(x, None, None, mean, var, True, 0.1, 1e-05, False)\n"
        "  return y\n",
        "graph(x: f32[2, 3, 4], mean: f32[3], var: f32[3]):\n"
        "  all: f32[1, 6, 4] = reshape(x, [1, 6, 4])\n"
        "  m: f32[6] = repeat(mean, [2])\n"
        "  v: f32[6] = repeat(var, [2])\n"
        "  out, a: f32[6], b: f32[6], m_1: f32[6], v_1: f32[6] = "
        "_native_batch_norm_legit_functional(all, None, None, m, v, True, 0.1, 1e-05)\n"
        "  ms: f32[2, 3] = reshape(m_1, [2, 3])\n"
        "  vs: f32[2, 3] = reshape(v_1, [2, 3])\n"
        "  mean_1: f32[3] = mean.dim(ms, [0])\n"
        "  var_1: f32[3] = mean.dim(vs, [0])\n"
        "  y: f32[2, 3, 4] = reshape(out, [2, 3, 4])\n"
        "  return y mutates mean = mean_1, var = var_1\n",
        VERDICT_PROVED);
    expect_refuted(right, DAMAGES({"The statistics of the batch", "reshape(m_1", "reshape(a", NULL},
                                  {"A lost update", ", var = var_1", "", "the input `var`"}));
}

static void symbolic_sizes_and_scalar_reads(struct context *context) {
    struct trial right = expect_verdict(context,
                                        "size s0 = 9 in 6..64\nsize u0 in 0..4\nsize u1 in 0..4\n"
                                        "graph(x: f32[s0], a: i64[1], b: i64[1]):\n"
                                        "  start: int(u0) = item(a)\n"
                                        "  scale: int(u1) = item(b)\n"
                                        "  part: f32[2]+(u0) = narrow(x, 0, start, 2)\n"
                                        "  _ = mul_.Tensor(part, scale)\n"
                                        "  return\n",
                                        "size s0 = 9 in 6..64\nsize u0 in 0..4\nsize u1 in 0..4\n"
                                        "graph(x: f32[s0], a: i64[1] int(u0), b: i64[1] int(u1)):\n"
                                        "  end: int(u0 + 2) = _operator.add(int(a), 2)\n"
                                        "  part: f32[2] = slice_copy.Tensor(x, 0, int(a), end)\n"
                                        "  scaled = mul.Tensor(part, int(b))\n"
                                        "  x_1 = slice_scatter(x, scaled, 0, int(a), end)\n"
                                        "  return mutates x = x_1\n",
                                        VERDICT_SAMPLED);
    expect_refuted(right,
                   DAMAGES({"Another scalar", "part, int(b)", "part, int(a)", NULL},
                           {"A lost position", "scaled, 0, int(a), end", "scaled, 0, 0, 2", NULL}));
}

static void one_row_of_a_huge_tensor(struct context *context) {
    struct trial right =
        expect_verdict(context,
                       "graph(cache: f32[64, 1000000, 4096], key: f32[64, 4096]):\n"
                       "  row: f32[64, 4096]{4096000000, 1} = select.int(cache, 1, 777777)\n"
                       "  _ = copy_(row, key)\n"
                       "  return\n",
                       "graph(cache: f32[64, 1000000, 4096], key: f32[64, 4096]):\n"
                       "  new = select_scatter(cache, key, 1, 777777)\n"
                       "  return mutates cache = new\n",
                       VERDICT_SAMPLED);
    expect_refuted(right, DAMAGES({"The next row", "777777", "777778", NULL},
                                  {"No write", " mutates cache = new", "", NULL}));
}

/* ---- Limits ---- */

static void expect_unknown(struct context *context, const char *original, const char *compiled,
                           const char *reason) {
    struct trial trial = expect_verdict(context, original, compiled, VERDICT_UNKNOWN);
    if (!strstr(trial.found.reason, reason)) {
        fail_msg("The reason is: %s", trial.found.reason);
    }
}

static void what_cannot_be_followed_is_unknown(struct context *context) {
    const char *overlap = "graph(x: f32[4]):\n"
                          "  windows: f32[2, 3]{1, 1} = unfold(x, 0, 3, 1)\n"
                          "  _ = add_.Tensor(windows, 1)\n"
                          "  return\n";
    expect_unknown(context, overlap, overlap, "different elements in one place");
    const char *hidden = "graph(x: f32[4]):\n"
                         "  view = _fw_primal(x, 0)\n"
                         "  _ = relu_(view)\n"
                         "  return\n";
    expect_unknown(context, hidden, hidden,
                   "At `_3` in the output program: A write may reach a view");
}

static void anything_may_stand_for_undefined_elements(struct context *context) {
    const char *undefined = "graph():\n  y: f32[2] = empty.memory_format([2])\n  return y\n";
    const char *ones = "graph():\n  y: f32[2] = ones([2])\n  return y\n";
    expect_verdict(context, undefined, undefined, VERDICT_PROVED);
    expect_unknown(context, undefined, ones, "undefined");
    expect_refuted(expect_verdict(context, ones, ones, VERDICT_PROVED),
                   DAMAGES({"A lost fill", "ones", "empty.memory_format", "undefined memory"}));
}

/* If each read went through all earlier writes, the work budget would run out. */
static void thousands_of_writes_fit_the_budget(struct context *context) {
    enum {
        SIZE = 5000,
        STEP = 2741
    };
    for (int dim = 0; dim < 2; dim++) {
        struct rope text = {0};
        rope_append(context, &text, SPAN("graph(x: f32[5000, 5000]):\n"));
        for (int i = 0; i < SIZE; i++) {
            rope_append(context, &text,
                        context_format(
                            context, "  v%d: f32[5000] = select.int(x, %d, %d)\n  _ = relu_(v%d)\n",
                            i, dim, i * STEP % SIZE, i));
        }
        rope_append(context, &text, SPAN("  return\n"));
        const char *program = rope_flatten(context, &text).data;
        expect_verdict(context, program, program, VERDICT_SAMPLED);
    }
}

static void a_sampled_check_says_how_much_it_followed(struct context *context) {
    const char *program = "graph(x: f32[1000, 1000]):\n"
                          "  y = sin(x)\n"
                          "  return y\n";
    struct verification found = expect_verdict(context, program, program, VERDICT_SAMPLED).found;
    assert_int_equal((int64_t)found.elements, 2 * 1000 * 1000);
    assert_int_equal((int64_t)found.elements_followed, 2 * 256);
}

static const char branch_that_writes[] = "graph(p: bool[], x: f32[2]):\n"
                                         "  y: f32[2], = higher_order::cond(p, &yes, &no, [x])\n"
                                         "    graph yes(a: f32[2]):\n"
                                         "      b = neg_(a)\n"
                                         "      c = sin(b)\n"
                                         "      return c\n"
                                         "    graph no(a: f32[2]):\n"
                                         "      c = cos(a)\n"
                                         "      return c\n"
                                         "  return y\n";

static void branches_that_write(struct context *context) {
    const char *compiled = "graph(p: bool[], x: f32[2]):\n"
                           "  y: f32[2], z: f32[2] = higher_order::cond(p, &yes, &no, [x])\n"
                           "    graph yes(a: f32[2]):\n"
                           "      b = neg(a)\n"
                           "      c = sin(b)\n"
                           "      return c, b\n"
                           "    graph no(a: f32[2]):\n"
                           "      c = cos(a)\n"
                           "      d = clone(a)\n"
                           "      return c, d\n"
                           "  return y mutates x = z\n";
    expect_refuted(expect_verdict(context, branch_that_writes, compiled, VERDICT_PROVED),
                   (struct damage[MOST_DAMAGES]){
                       {"A write that is lost", "return c, b", "return c, a", NULL},
                       {"A write in the other branch", "d = clone(a)", "d = neg(a)", NULL},
                       {"Swapped results", "y mutates x = z", "z mutates x = y", NULL},
                   });
}

/* It leaves the caller time and memory to go on with. */
static void running_out_of_time_or_memory_is_unknown(struct context *context) {
    struct rope text = {0};
    rope_append(context, &text, SPAN("graph(x: f32[8]):\n"));
    for (int i = 0; i < 4000; i++) {
        rope_append(context, &text, SPAN("  _ = sin_(x)\n"));
    }
    rope_append(context, &text, SPAN("  return\n"));
    const struct registry *registry = checker_registry(context);
    struct span json = text_to_json(context, rope_flatten(context, &text));
    const struct program *program = checker_read(context, registry, json);
    context->deadline = 1;
    struct verification found = equivalence_compare(registry, program, program);
    context->deadline = 0;
    assert_int_equal(found.verdict, VERDICT_UNKNOWN);
    assert_string_equal(found.reason, "The check ran out of time.");

    struct context small = {.arena = arena_create(SIZE_MAX), .error = context->error};
    checker_read(&small, registry, json);
    size_t needed = arena_peak(small.arena);
    arena_destroy(small.arena);
    small.arena = arena_create(needed + needed / 8);
    program = checker_read(&small, registry, json);
    found = equivalence_compare(registry, program, program);
    bool has_room = arena_alloc(small.arena, needed / 16) != NULL;
    arena_destroy(small.arena);
    assert_int_equal(found.verdict, VERDICT_UNKNOWN);
    assert_string_equal(found.reason, "The check ran out of memory.");
    assert_true(has_room);
    assert_int_equal(context->error->code, ERROR_NONE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(writes_through_views),
        SANDBOX_TEST(casts),
        SANDBOX_TEST(draws_and_assertions),
        SANDBOX_TEST(bitcasts_and_signs),
        SANDBOX_TEST(layouts),
        SANDBOX_TEST(regions_bodies_and_custom_operators),
        SANDBOX_TEST(hidden_writes_to_statistics),
        SANDBOX_TEST(symbolic_sizes_and_scalar_reads),
        SANDBOX_TEST(one_row_of_a_huge_tensor),
        SANDBOX_TEST(what_cannot_be_followed_is_unknown),
        SANDBOX_TEST(anything_may_stand_for_undefined_elements),
        SANDBOX_TEST(a_sampled_check_says_how_much_it_followed),
        SANDBOX_TEST(branches_that_write),
        SANDBOX_TEST(running_out_of_time_or_memory_is_unknown),
        SANDBOX_TEST(thousands_of_writes_fit_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
