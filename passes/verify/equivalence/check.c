#include "passes/verify/equivalence/check.h"

void check_give_up(struct check *check, const char *reason) {
    node_fail(check->program, check->node, ERROR_UNSUPPORTED_OPERATOR, "%s", reason);
}

void *memo_find(const struct memo *memo, uint64_t key) {
    struct table_probe probe = table_probe(&memo->index, hash_mix(key, 0));
    for (uint32_t index; (index = table_next(&probe));) {
        if (memo->entries.items[index - 1].key == key) {
            return memo->entries.items[index - 1].value;
        }
    }
    return NULL;
}

void memo_add(struct context *context, struct memo *memo, uint64_t key, void *value) {
    VECTOR_PUSH(context, &memo->entries, ((struct memo_entry){key, value}));
    table_insert(context, &memo->index, hash_mix(key, 0), memo->entries.count);
}
