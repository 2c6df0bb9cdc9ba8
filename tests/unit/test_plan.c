/* The check of a memory plan, on plans that are placed by hand. */
#include "passes/verify/plan.h"
#include "tests/support/sandbox.h"

struct bench {
    struct program *program;
    struct schedule *schedule;
};

static struct bench start(struct context *context) {
    struct bench bench = {program_create(context), schedule_create(context, SPAN("forward"))};
    bench.schedule->arena_bytes = 64;
    return bench;
}

/* `count` floats at this offset. */
static slot_id tensor(struct bench bench, uint64_t offset, uint64_t count) {
    struct tensor_slot *tensor = NEW(bench.schedule->context, struct tensor_slot);
    *tensor = (struct tensor_slot){DTYPE_FLOAT32, .bytes = 4 * count};
    schedule_add_buffer(bench.schedule, tensor)->offset = offset;
    return schedule_add_slot(bench.schedule, (struct slot){SLOT_TENSOR, .tensor = tensor});
}

static slot_id input(struct bench bench, uint64_t offset, uint64_t count) {
    slot_id slot = tensor(bench, offset, count);
    VECTOR_PUSH(bench.schedule->context, &bench.schedule->inputs, slot);
    return slot;
}

static struct instruction *step(struct bench bench, slot_id from, slot_id to) {
    struct context *context = bench.schedule->context;
    struct instruction instruction = {.call.kernel = "aten::neg.out"};
    VECTOR_PUSH(context, &instruction.reads, from);
    VECTOR_PUSH(context, &instruction.writes, to);
    VECTOR_PUSH(context, &bench.schedule->instructions, instruction);
    return &bench.schedule->instructions.items[bench.schedule->instructions.count - 1];
}

static void check(void *data) {
    const struct bench *bench = data;
    plan_check(bench->program, bench->schedule);
    plan_check_exchanges(bench->program, &bench->schedule, 1);
}

static void expect(struct bench bench, const char *fault) {
    if (!fault) {
        check(&bench);
        return;
    }
    struct error error = sandbox_expect_failure(bench.program->context, check, &bench);
    assert_int_equal(error.code, ERROR_INTERNAL);
    assert_non_null(strstr(error.detail, fault));
}

static void bytes_are_reused_only_after_their_last_read(struct context *context) {
    for (uint64_t offset = 12; offset <= 16; offset += 4) {
        struct bench bench = start(context);
        slot_id x = input(bench, 0, 4);
        slot_id y = tensor(bench, 32, 4);
        step(bench, x, y);
        step(bench, y, tensor(bench, offset, 4));
        step(bench, x, tensor(bench, 48, 4));
        expect(bench, offset == 12 ? "after its bytes were overwritten" : NULL);
    }
}

static void a_result_overlaps_an_operand_only_exactly_and_if_allowed(struct context *context) {
    for (int way = 0; way < 3; way++) {
        struct bench bench = start(context);
        slot_id x = input(bench, 0, 4);
        struct instruction *neg = step(bench, x, tensor(bench, way == 2 ? 4 : 0, 4));
        neg->sharing = SHARE_OVERWRITE;
        neg->overwritable = neg->is_shared = way > 0;
        expect(bench, way == 1 ? NULL : "an operand that it still reads");
    }
}

static void a_view_lies_where_its_elements_are(struct context *context) {
    for (uint64_t offset = 4; offset <= 8; offset += 4) {
        struct bench bench = start(context);
        slot_id x = input(bench, 0, 4);
        struct instruction *slice = step(bench, x, tensor(bench, offset, 2));
        slice->sharing = SHARE_VIEW;
        slice->is_shared = true;
        slice->offset = 8;
        expect(bench, offset == 8 ? NULL : "where its elements are");
    }
}

static void a_loop_needs_again_what_it_read(struct context *context) {
    for (int loops = 0; loops < 2; loops++) {
        struct bench bench = start(context);
        slot_id x = input(bench, 0, 4);
        slot_id y = tensor(bench, 16, 4);
        step(bench, x, y);
        step(bench, y, tensor(bench, 0, 4));
        struct instruction jump = {INSTRUCTION_JUMP_IF_FALSE, .target = loops ? 0 : 3};
        VECTOR_PUSH(context, &bench.schedule->instructions, jump);
        expect(bench, loops ? "after its bytes were overwritten" : NULL);
    }
}

static void tensors_are_written_aligned_and_within_the_arena(struct context *context) {
    struct bench bench = start(context);
    input(bench, 52, 4);
    expect(bench, "outside its arena");
    bench = start(context);
    input(bench, 2, 4);
    expect(bench, "not aligned");
    bench = start(context);
    slot_id unwritten = tensor(bench, 0, 4);
    step(bench, unwritten, tensor(bench, 16, 4));
    expect(bench, "before it is written");
}

static void an_output_lies_on_no_input_even_if_that_is_dead(struct context *context) {
    for (uint64_t offset = 12; offset <= 16; offset += 4) {
        struct bench bench = start(context);
        slot_id middle = tensor(bench, 32, 4);
        slot_id output = tensor(bench, offset, 4);
        step(bench, input(bench, 0, 4), middle);
        step(bench, middle, output);
        VECTOR_PUSH(context, &bench.schedule->outputs, output);
        expect(bench, offset == 12 ? "an output of the call before" : NULL);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(bytes_are_reused_only_after_their_last_read),
        SANDBOX_TEST(a_result_overlaps_an_operand_only_exactly_and_if_allowed),
        SANDBOX_TEST(a_view_lies_where_its_elements_are),
        SANDBOX_TEST(a_loop_needs_again_what_it_read),
        SANDBOX_TEST(tensors_are_written_aligned_and_within_the_arena),
        SANDBOX_TEST(an_output_lies_on_no_input_even_if_that_is_dead),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
