#include "passes/device/memory/memory.h"

static struct buffer *touch(const struct schedule *schedule, slot_id slot, uint32_t time) {
    const struct slot *used = &schedule->slots.items[slot];
    if (used->kind != SLOT_TENSOR || !used->tensor->buffer) {
        return NULL;
    }
    struct buffer *root = buffer_locate(used->tensor->buffer).root;
    root->first = time < root->first ? time : root->first;
    root->last = time > root->last ? time : root->last;
    return root;
}

/* What a loop reads from before its start is needed again in the next round. */
static void extend_through_loop(const struct schedule *schedule, uint32_t start, uint32_t end) {
    for (uint32_t i = start; i <= end; i++) {
        const slot_list *reads = &schedule->instructions.items[i].reads;
        context_poll(schedule->context);
        for (uint32_t j = 0; j < reads->count; j++) {
            const struct buffer *root = touch(schedule, reads->items[j], i + 1);
            if (root && (root->first <= start || root->role != BUFFER_TEMPORARY)) {
                touch(schedule, reads->items[j], end + 1);
            }
        }
    }
}

void memory_find_lifetimes(struct schedule *schedule) {
    uint32_t count = schedule->instructions.count;
    for (uint32_t i = 0; i < schedule->inputs.count; i++) {
        struct buffer *root = touch(schedule, schedule->inputs.items[i], 0);
        if (root) {
            root->holds_input = true;
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        const struct instruction *instruction = &schedule->instructions.items[i];
        for (uint32_t j = 0; j < instruction->reads.count; j++) {
            touch(schedule, instruction->reads.items[j], i + 1);
        }
        /* The lifetime of state is that of its old contents, which `update-state` asks for. */
        for (uint32_t j = 0;
             instruction->sharing != SHARE_WRITE_BACK && j < instruction->writes.count; j++) {
            struct buffer *root = touch(schedule, instruction->writes.items[j], i + 1);
            root->last_write = instruction->is_shared ? root->last_write : i + 1;
        }
        if (instruction->kind == INSTRUCTION_JUMP_IF_FALSE && instruction->target <= i) {
            extend_through_loop(schedule, instruction->target, i);
        }
    }
    for (uint32_t i = 0; i < schedule->outputs.count; i++) {
        struct buffer *root = touch(schedule, schedule->outputs.items[i], count + 1);
        if (root) {
            root->holds_output = true;
        }
    }
}
