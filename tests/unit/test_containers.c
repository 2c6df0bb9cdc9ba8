/* The arena, and what lives in it: vectors, tables, maps and ropes. */
#include "proto/base/map.h"
#include "proto/base/rope.h"
#include "tests/support/sandbox.h"

static void allocations_are_aligned_and_apart(struct context *context) {
    enum {
        COUNT = 200
    };
    unsigned char *blocks[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        blocks[i] = memset(arena_alloc(context->arena, 7 * i * i + 1), (int)i, 7 * i * i + 1);
        assert_int_equal((uintptr_t)blocks[i] % 8, 0);
    }
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(blocks[i][0] == i && blocks[i][7 * i * i] == i);
    }
    assert_non_null(arena_alloc(context->arena, 0));
}

static void the_arena_keeps_to_its_limit_until_reset(void **state) {
    (void)state;
    struct arena *arena = arena_create(1000);
    assert_null(arena_alloc(arena, SIZE_MAX));
    void *first = arena_alloc(arena, 600);
    assert_non_null(first);
    assert_null(arena_alloc(arena, 600));
    assert_in_range(arena_peak(arena), 600, 1000);
    arena_reset(arena, SIZE_MAX);
    assert_ptr_equal(arena_alloc(arena, 600), first);
    arena_fail_after(arena, 1);
    assert_non_null(arena_alloc(arena, 1));
    assert_null(arena_alloc(arena, 1));
    arena_destroy(arena);
}

static void a_reset_says_how_much_it_keeps(void **state) {
    (void)state;
    const size_t large = 1 << 20;
    struct arena *arena = arena_create(SIZE_MAX);
    assert_true(arena_alloc(arena, large) && arena_alloc(arena_scratch(arena), large));
    assert_in_range(arena_reset(arena, SIZE_MAX), 2 * large, 2 * large + 100);
    assert_in_range(arena_reset(arena, large + 100), large, large + 100);
    assert_int_equal(arena_reset(arena, 100), 0);
    arena_destroy(arena);
}

static void dropped_scratch_is_room_for_lasting_memory(void **state) {
    (void)state;
    enum {
        LARGE = 1 << 20
    };
    struct arena *arena = arena_create(LARGE + LARGE / 2);
    const char *kept = memcpy(arena_alloc(arena, sizeof "kept"), "kept", sizeof "kept");
    void *scratch = memset(arena_alloc(arena_scratch(arena), LARGE), 0, LARGE);
    assert_null(arena_alloc(arena, LARGE));
    arena_drop_scratch(arena);
    assert_in_range(arena_peak(arena), LARGE, LARGE + 100);
    assert_ptr_equal(arena_alloc(arena, LARGE), scratch);
    assert_null(arena_alloc(arena_scratch(arena), LARGE));
    assert_string_equal(kept, "kept");
    arena_destroy(arena);
}

static void the_scratch_may_have_all_that_is_left(void **state) {
    (void)state;
    struct arena *arena = arena_create(1000);
    assert_non_null(arena_alloc(arena, 8));
    assert_non_null(arena_alloc(arena_scratch(arena), 900));
    assert_non_null(arena_alloc(arena, 8));
    assert_null(arena_alloc(arena, 100));
    arena_destroy(arena);
}

static void allocate_too_much(void *context) {
    context_alloc(context, SIZE_MAX / 2 + 2, 2);
}

static void a_size_that_overflows_is_refused(struct context *context) {
    assert_int_equal(sandbox_expect_failure(context, allocate_too_much, context).code,
                     ERROR_MEMORY_LIMIT);
}

static void the_scratch_unwinds_to_the_innermost_run(struct context *context) {
    struct context *scratch = context_scratch(context);
    assert_int_equal(sandbox_expect_failure(context, allocate_too_much, scratch).code,
                     ERROR_MEMORY_LIMIT);
}

static void a_vector_keeps_its_items_as_it_grows(struct context *context) {
    VECTOR(int) numbers = {0};
    for (int i = 0; i < 100; i++) {
        VECTOR_PUSH(context, &numbers, i);
    }
    VECTOR_RESERVE(context, &numbers, 5000U);
    assert_int_equal(numbers.count, 100);
    for (int i = 0; i < 100; i++) {
        assert_int_equal(numbers.items[i], i);
    }
}

static void a_side_array_is_zero_until_it_is_set(struct context *context) {
    SIDE_ARRAY(uint32_t) numbers = {0};
    for (int round = 0; round < 2; round++) {
        for (uint32_t i = 0; i < 5000; i += 3) {
            *SIDE_ARRAY_AT(context, &numbers, i) += i;
        }
        for (uint32_t i = 0; i < 5000; i++) {
            assert_int_equal(*SIDE_ARRAY_AT(context, &numbers, i), i % 3 ? 0 : i);
        }
        numbers.covered = 0;
    }
}

/* Ten indexes share each hash, and all hashes share their low bits. */
static void a_table_finds_all_that_share_a_hash(struct context *context) {
    struct table table = {0};
    struct table_probe probe = table_probe(&table, 0);
    assert_int_equal(table_next(&probe), 0);
    for (uint32_t index = 1; index <= 500; index++) {
        table_insert(context, &table, index % 50 << 16, index);
    }
    for (uint32_t key = 0; key <= 50; key++) {
        uint32_t found = 0;
        probe = table_probe(&table, key << 16);
        for (uint32_t index; (index = table_next(&probe)); found++) {
            assert_int_equal(index % 50, key);
        }
        assert_int_equal(found, key < 50 ? 10 : 0);
    }
}

static void a_rope_refers_to_long_spans(struct context *context) {
    struct span text = context_format(context, "%2000d", 7);
    struct rope rope = {0};
    rope_append_integer(context, &rope, INT64_MIN);
    rope_splice(context, &rope, (struct span){text.data, 1000});
    rope_splice(context, &rope, (struct span){text.data + 1000, 1000});
    rope_splice(context, &rope, SPAN("!"));
    rope_append_integer(context, &rope, 0);
    assert_span_equal(context, rope_flatten(context, &rope),
                      context_format(context, "-9223372036854775808%s!0", text.data).data);
    assert_int_equal(rope.pieces.count, 3);
    assert_ptr_equal(rope.pieces.items[1].data, text.data);
}

static void a_rope_grows_past_its_chunks(struct context *context) {
    struct rope rope = {0};
    assert_span_equal(context, rope_flatten(context, &rope), "");
    for (int i = 0; i < 100000; i++) {
        rope_append(context, &rope, SPAN("0123456"));
    }
    struct span text = rope_flatten(context, &rope);
    assert_int_equal(text.size, 700000);
    for (size_t i = 0; i < text.size; i++) {
        assert_int_equal(text.data[i], '0' + i % 7);
    }
}

static void a_rope_gives_back_what_lies_in_one_piece(struct context *context) {
    struct rope rope = {0};
    int whole = 0;
    for (int i = -2000; i < 2000; i++) {
        const struct rope before = rope;
        rope_append(context, &rope, SPAN("number "));
        rope_append_integer(context, &rope, i);
        struct span text = rope_since(&rope, &before);
        if (text.size) {
            assert_span_equal(context, text, context_format(context, "number %d", i).data);
            whole++;
        }
    }
    assert_in_range(whole, 3980, 3999);
}

static void maps_and_name_sets_keep_the_order_of_insertion(struct context *context) {
    struct map map = {0};
    struct name_set set = {0};
    for (uint32_t i = 0; i < 1000; i++) {
        struct span name = context_format(context, "name_%u", i);
        assert_null(map_find(&map, (uint64_t)i << 40));
        map_add(context, &map, (uint64_t)i << 40, name.data);
        assert_int_equal(name_set_find(&set, name), NO_NAME);
        assert_true(name_set_add(context, &set, name));
    }
    for (uint32_t i = 0; i < 1000; i++) {
        struct span name = span_of(map_find(&map, (uint64_t)i << 40));
        assert_false(name_set_add(context, &set, name));
        assert_int_equal(name_set_find(&set, name), i);
        assert_ptr_equal(map.entries.items[i].value, name.data);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SANDBOX_TEST(allocations_are_aligned_and_apart),
        cmocka_unit_test(the_arena_keeps_to_its_limit_until_reset),
        cmocka_unit_test(a_reset_says_how_much_it_keeps),
        cmocka_unit_test(dropped_scratch_is_room_for_lasting_memory),
        cmocka_unit_test(the_scratch_may_have_all_that_is_left),
        SANDBOX_TEST(a_size_that_overflows_is_refused),
        SANDBOX_TEST(the_scratch_unwinds_to_the_innermost_run),
        SANDBOX_TEST(a_vector_keeps_its_items_as_it_grows),
        SANDBOX_TEST(a_side_array_is_zero_until_it_is_set),
        SANDBOX_TEST(a_table_finds_all_that_share_a_hash),
        SANDBOX_TEST(maps_and_name_sets_keep_the_order_of_insertion),
        SANDBOX_TEST(a_rope_refers_to_long_spans),
        SANDBOX_TEST(a_rope_grows_past_its_chunks),
        SANDBOX_TEST(a_rope_gives_back_what_lies_in_one_piece),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
