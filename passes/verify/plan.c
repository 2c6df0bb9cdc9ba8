/* Walks the instructions with a clock, and keeps for every byte the time at which it was last
 * written. A tensor is intact while none of its bytes is younger than the tensor itself. Both
 * branches of a `cond` are walked, and the body of a loop twice. */
#include "passes/verify/plan.h"

#include <stdlib.h>

/* Both arenas in one range of addresses, the state after the activations. */
struct extent {
    uint64_t start;
    uint64_t end;
};

/* A node of a segment tree over the intervals between the borders of tensors. */
struct times {
    uint64_t everywhere; /* of the last write that covered the whole node */
    uint64_t anywhere;   /* of the last write that touched it */
};

struct tensor_state {
    struct extent bytes;
    uint32_t from; /* the same, as indexes of borders */
    uint32_t to;
    uint64_t defined_at; /* 0 for not yet */
};

struct walk {
    const struct program *program;
    const struct schedule *schedule;
    struct tensor_state *tensors; /* by slot */
    struct times *tree;
    uint32_t border_count;
    uint64_t clock;
    const struct node *node;
};

static void require(const struct walk *walk, bool condition, const char *what_is_wrong) {
    if (!condition) {
        node_fail(
            walk->program, walk->node, ERROR_INTERNAL,
            "The memory plan failed our own check, so we hold the file back. Please report this. %s.",
            what_is_wrong);
    }
}

/* ---- The times of bytes ---- */

/* Returns the last time at which any of the tensor's bytes was written; then, if `now` is not 0,
 * writes them. */
static uint64_t visit(struct times *tree, size_t node, uint32_t from, uint32_t to,
                      const struct tensor_state *tensor, uint64_t now) {
    if (tensor->to <= from || to <= tensor->from || tensor->from == tensor->to) {
        return 0;
    }
    uint64_t latest = tree[node].anywhere;
    if (tensor->from <= from && to <= tensor->to) {
        tree[node].everywhere = now ? now : tree[node].everywhere;
    } else {
        uint32_t middle = from + (to - from) / 2;
        uint64_t left = visit(tree, 2 * node, from, middle, tensor, now);
        uint64_t right = visit(tree, 2 * node + 1, middle, to, tensor, now);
        latest = left > right ? left : right;
        latest = latest > tree[node].everywhere ? latest : tree[node].everywhere;
    }
    tree[node].anywhere = now ? now : tree[node].anywhere;
    return latest;
}

static const struct tensor_slot *planned(const struct walk *walk, slot_id id) {
    const struct slot *slot = &walk->schedule->slots.items[id];
    return slot->kind == SLOT_TENSOR && slot->tensor->buffer ? slot->tensor : NULL;
}

static void read_tensor(struct walk *walk, slot_id slot) {
    const struct tensor_state *tensor = &walk->tensors[slot];
    if (planned(walk, slot)) {
        require(walk, tensor->defined_at, "A tensor is read before it is written");
        require(walk, visit(walk->tree, 1, 0, walk->border_count, tensor, 0) <= tensor->defined_at,
                "A tensor is read after its bytes were overwritten");
    }
}

static void write_tensor(struct walk *walk, slot_id slot) {
    struct tensor_state *tensor = &walk->tensors[slot];
    tensor->defined_at = ++walk->clock;
    visit(walk->tree, 1, 0, walk->border_count, tensor, walk->clock);
}

static int ascending(const void *left, const void *right) {
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint32_t border_index(const uint64_t *borders, uint32_t count, uint64_t address) {
    return (
        uint32_t)((const uint64_t *)bsearch(&address, borders, count, sizeof *borders, ascending) -
                  borders);
}

static void find_extents(struct walk *walk) {
    const struct schedule *schedule = walk->schedule;
    uint64_t *borders =
        NEW_ARRAY(walk->program->scratch, uint64_t, 2 * (size_t)schedule->slots.count + 1);
    uint32_t count = 1;
    for (slot_id slot = 0; slot < schedule->slots.count; slot++) {
        const struct tensor_slot *tensor = planned(walk, slot);
        if (tensor) {
            struct address address = tensor_address(tensor);
            bool is_state = address.arena == ARENA_STATE;
            walk->node = tensor->node;
            require(walk,
                    address.offset + tensor->bytes <=
                        (is_state ? schedule->state_bytes : schedule->arena_bytes),
                    "A tensor lies outside its arena");
            require(walk, address.offset % (uint64_t)dtype_width(tensor->dtype) == 0,
                    "A tensor is not aligned");
            struct extent *bytes = &walk->tensors[slot].bytes;
            borders[count++] = bytes->start =
                address.offset + (is_state ? schedule->arena_bytes : 0);
            borders[count++] = bytes->end = bytes->start + tensor->bytes;
        }
    }
    qsort(borders, count, sizeof *borders, ascending);
    for (uint32_t i = 0; i < count; i++) {
        if (i == 0 || borders[i] != borders[i - 1]) {
            borders[walk->border_count++] = borders[i];
        }
    }
    for (slot_id slot = 0; slot < schedule->slots.count; slot++) {
        struct tensor_state *tensor = &walk->tensors[slot];
        tensor->from = border_index(borders, walk->border_count, tensor->bytes.start);
        tensor->to = border_index(borders, walk->border_count, tensor->bytes.end);
    }
    walk->tree = NEW_ARRAY(walk->program->scratch, struct times, 4 * (size_t)walk->border_count);
}

/* ---- Instructions ---- */

/* The instruction moves no byte, so its result must already be in place. */
static void check_alias(struct walk *walk, const struct instruction *instruction) {
    struct tensor_state *result = &walk->tensors[instruction->writes.items[0]];
    struct extent source = walk->tensors[instruction->reads.items[0]].bytes;
    for (uint32_t i = 1; i < instruction->reads.count; i++) {
        struct extent next = walk->tensors[instruction->reads.items[i]].bytes;
        require(walk, next.start == source.end, "The pieces of a cat do not follow one another");
        source.end = next.end;
    }
    require(walk,
            result->bytes.start == source.start + instruction->offset &&
                result->bytes.end <= source.end,
            "A view does not lie where its elements are");
    result->defined_at = walk->clock;
}

static void check_computation(struct walk *walk, const struct instruction *instruction) {
    uint64_t start = walk->clock;
    for (uint32_t i = 0; i < instruction->writes.count; i++) {
        write_tensor(walk, instruction->writes.items[i]);
    }
    for (uint32_t i = 0; i < instruction->writes.count; i++) {
        read_tensor(walk, instruction->writes.items[i]);
    }
    bool overwrites = false;
    for (uint32_t i = 0; i < instruction->reads.count; i++) {
        const struct tensor_state *operand = &walk->tensors[instruction->reads.items[i]];
        if (!planned(walk, instruction->reads.items[i]) || operand->defined_at > start) {
            continue; /* a constant, or updated on purpose */
        }
        if (instruction->is_shared && i < 32 && instruction->overwritable >> i & 1) {
            struct extent result = walk->tensors[instruction->writes.items[0]].bytes;
            if (result.start == operand->bytes.start && result.end == operand->bytes.end) {
                overwrites = true;
                continue;
            }
        }
        require(walk, visit(walk->tree, 1, 0, walk->border_count, operand, 0) <= start,
                "An instruction overwrites an operand that it still reads");
    }
    require(walk, overwrites == instruction->is_shared,
            "An update in place is not in its operand's place");
}

/* With `repeats`, a jump backwards is followed once. */
static void walk_instructions(struct walk *walk, uint32_t from, uint32_t to, bool repeats) {
    for (uint32_t i = from; i < to; i++) {
        const struct instruction *instruction = &walk->schedule->instructions.items[i];
        context_poll(walk->program->context);
        walk->node = instruction->node;
        for (uint32_t j = 0; j < instruction->reads.count; j++) {
            read_tensor(walk, instruction->reads.items[j]);
        }
        if (instruction->is_shared && instruction->sharing != SHARE_OVERWRITE) {
            check_alias(walk, instruction);
        } else {
            check_computation(walk, instruction);
        }
        if (repeats && instruction->kind == INSTRUCTION_JUMP_IF_FALSE && instruction->target <= i) {
            walk_instructions(walk, instruction->target, i, false);
        }
    }
}

static bool is_state(const struct walk *walk, slot_id slot) {
    return planned(walk, slot) && planned(walk, slot)->buffer->role == BUFFER_STATE;
}

void plan_check(const struct program *program, const struct schedule *schedule) {
    struct walk walk = {program, schedule,
                        NEW_ARRAY(program->scratch, struct tensor_state, schedule->slots.count),
                        .clock = 1};
    find_extents(&walk);
    for (slot_id slot = 0; slot < schedule->slots.count; slot++) {
        if (is_state(&walk, slot)) {
            write_tensor(&walk, slot);
        }
    }
    for (uint32_t i = 0; i < schedule->inputs.count; i++) {
        write_tensor(&walk, schedule->inputs.items[i]);
    }
    walk_instructions(&walk, 0, schedule->instructions.count, true);
    walk.node = NULL;
    for (uint32_t i = 0; i < schedule->outputs.count; i++) {
        read_tensor(&walk, schedule->outputs.items[i]);
    }
    for (slot_id slot = 0; slot < schedule->slots.count; slot++) {
        if (is_state(&walk, slot)) {
            read_tensor(&walk, slot);
        }
    }
}

/* ---- From one call to the next ---- */

struct exchange {
    struct extent bytes; /* first, for `ascending` */
    bool is_output;
};

void plan_check_exchanges(const struct program *program, struct schedule *const *methods,
                          uint32_t count) {
    VECTOR(struct exchange) exchanges = {0};
    struct walk walk = {.program = program};
    for (uint32_t m = 0; m < count; m++) {
        const slot_list *inputs = &methods[m]->inputs;
        const slot_list *outputs = &methods[m]->outputs;
        walk.schedule = methods[m];
        for (uint32_t i = 0; i < inputs->count + outputs->count; i++) {
            bool is_output = i >= inputs->count;
            const struct tensor_slot *tensor =
                planned(&walk, is_output ? outputs->items[i - inputs->count] : inputs->items[i]);
            if (tensor && tensor->bytes) {
                struct address at = tensor_address(tensor);
                require(&walk, at.arena == ARENA_ACTIVATIONS,
                        "An input or output lies in the state");
                VECTOR_PUSH(program->scratch, &exchanges,
                            ((struct exchange){{at.offset, at.offset + tensor->bytes}, is_output}));
            }
        }
    }
    VECTOR_SORT(&exchanges, ascending);
    uint64_t ends[2] = {0}; /* of the inputs and of the outputs so far */
    for (uint32_t i = 0; i < exchanges.count; i++) {
        struct exchange next = exchanges.items[i];
        require(&walk, ends[!next.is_output] <= next.bytes.start,
                "Setting an input overwrites an output of the call before");
        ends[next.is_output] =
            next.bytes.end > ends[next.is_output] ? next.bytes.end : ends[next.is_output];
    }
}
