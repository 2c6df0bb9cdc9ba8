/* One method as the runtime sees it: a table of slots, and instructions that name them.
 *
 * The graph stays functional to the end, and so does this form at first: each tensor has a buffer
 * of its own. Putting writes back is then only a matter of placing one buffer inside another, and
 * each instruction says how it would allow that. */
#ifndef DEALIAS_PROTO_PTE_SCHEDULE_H
#define DEALIAS_PROTO_PTE_SCHEDULE_H

#include "proto/base/map.h"
#include "proto/ir/graph.h"
#include "proto/pte/payload.h"

typedef uint32_t slot_id; /* the index in the runtime's table of values */
typedef VECTOR(slot_id) slot_list;

/* None, in a list of optional tensors. */
#define NO_SLOT UINT32_MAX

enum {
    MAX_RUNTIME_RANK = 16,
    TENSOR_ALIGNMENT = 16,
    DELEGATE_SLACK = 64, /* XNNPACK's kernels read a little past the end of a tensor */
};

/* The numbers are the runtime's memory ids. */
enum arena_id {
    ARENA_ACTIVATIONS = 1,
    ARENA_STATE = 2, /* or a later one: see `state_arena` */
};

enum buffer_role {
    BUFFER_TEMPORARY,
    BUFFER_VARIABLE, /* assigned more than once: the result of a `cond`, or what a loop carries */
    BUFFER_STATE,    /* lasts from call to call */
};

struct buffer {
    uint64_t size;
    struct buffer *parent; /* the buffer that this one lies in, if any */
    uint64_t offset;       /* in the parent, or else in the arena */

    /* In a buffer with no parent, these cover all that lie in it. Instruction `i` runs at time
     * `i + 1`; inputs are written at time 0, and outputs read after the last instruction. */
    enum buffer_role role;
    uint32_t alignment; /* the widest element */
    uint32_t first;
    uint32_t last;
    uint32_t last_write;
    bool holds_input;
    bool holds_output;
};

struct tensor_slot {
    enum dtype dtype;
    uint32_t rank;
    int32_t *sizes; /* the largest, if they are dynamic */
    bool is_dynamic;
    bool is_channels_last;
    bool is_pointed; /* an instruction points it at its bytes, so the file gives it no address */
    uint64_t bytes;
    struct buffer *buffer;          /* NULL in a constant */
    const struct payload *contents; /* of a constant; what loading sets a state to, if anything */
    struct span name;               /* may be empty */
    const struct node *node;        /* that it leads back to; may be NULL */
};

/* The numbers are the format's tags. */
enum slot_kind {
    SLOT_NONE = 1,
    SLOT_INT,
    SLOT_BOOL,
    SLOT_DOUBLE,
    SLOT_TENSOR,
    SLOT_STRING,
    SLOT_INT_LIST, /* of slots, so that an item can be computed */
    SLOT_DOUBLE_LIST,
    SLOT_BOOL_LIST,
    SLOT_TENSOR_LIST,
    SLOT_OPTIONAL_TENSOR_LIST,
};

struct slot {
    enum slot_kind kind;
    bool is_computed; /* a scalar that an instruction writes */
    uint32_t count;   /* of a list's items, or a string's bytes */
    union {
        int64_t integer; /* a boolean too */
        double real;
        struct tensor_slot *tensor;
        const char *text;
        const slot_id *slots;
        const double *reals;
        const bool *truths;
    };
};

struct call {
    const char *kernel; /* "aten::add.out"; NULL if nothing runs */
    slot_list arguments;
};

/* How an instruction's one result may share bytes with what it reads. */
enum byte_sharing {
    SHARE_NOTHING,
    SHARE_VIEW,       /* it is the bytes of the operand from `offset` on */
    SHARE_SNAPSHOT,   /* the same at offset 0, unless the operand is about to be assigned */
    SHARE_OVERWRITE,  /* it may take the place of an operand in `overwritable` */
    SHARE_JOIN,       /* it is its operands, one after another */
    SHARE_WRITE_BACK, /* it is state, and gets the bytes of the operand */
};

enum instruction_kind {
    INSTRUCTION_KERNEL,
    INSTRUCTION_DELEGATE,
    INSTRUCTION_MOVE, /* of a scalar, from the first argument to the second */
    INSTRUCTION_JUMP_IF_FALSE,
};

struct instruction {
    enum instruction_kind kind;
    struct call call;
    uint32_t target; /* of a jump: an instruction; of a delegate call: the delegate */

    /* The tensors whose elements it reads and writes. One that it updates is in both. */
    slot_list reads;
    slot_list writes;

    enum byte_sharing sharing;
    uint64_t offset;
    uint32_t overwritable; /* a bit for each of the first `reads` */
    struct call if_shared; /* what runs in place of `call`, once `is_shared` is set */
    bool is_shared;

    struct span guard;       /* if it is there to fail the call: the condition that did not hold */
    const struct node *node; /* may be NULL */
};

/* Bytes that are stored once in the file, and that the blob of any delegate can name. */
struct named_data {
    const char *key;
    const struct payload *payload;
};

struct delegate {
    const char *backend; /* "XnnpackBackend" */
    const struct payload *blob;
    node_list nodes;        /* of the graph, that it stands for */
    node_list origins;      /* of the blob's operators, in order; empty if they are not known */
    struct span option_key; /* one compile spec, if it is not empty */
    struct span option_value;
    VECTOR(struct named_data) named_data;

    /* Why it is not one with the partition before it, and the node between them if there is one. */
    const char *break_reason;
    const struct node *break_node;
};

/* Bytes of the activations' arena, with the lifetime and the uses of what was placed there. */
struct arena_range {
    uint64_t start;
    uint64_t end;
    uint32_t first;
    uint32_t last;
    bool holds_input;
    bool holds_output;
};

struct schedule {
    struct context *context;
    struct span name;
    VECTOR(struct slot) slots;
    slot_list inputs;
    slot_list outputs;
    VECTOR(struct instruction) instructions;
    VECTOR(struct buffer *) buffers;
    VECTOR(struct delegate) delegates;
    uint64_t arena_bytes; /* of the activations, once they are placed */
    uint32_t state_arena; /* the memory id of its state; 0 if it has none */
    uint64_t state_bytes;

    /* With `shared_arenas`, the method that was planned before it; and once it is planned, where
     * the inputs and outputs of both, and of all before them, lie. */
    const struct schedule *shares_arena_with;
    const struct arena_range *exchanged;
    uint32_t exchanged_count;

    struct table constant_slots;
};

typedef VECTOR(struct schedule *) schedule_list;

struct schedule *schedule_create(struct context *context, struct span name);

/* A slot that no instruction writes is shared with any equal None, number or boolean. A list must
 * be added after its items. */
slot_id schedule_add_slot(struct schedule *schedule, struct slot slot);

static inline slot_id schedule_int(struct schedule *schedule, int64_t integer) {
    return schedule_add_slot(schedule, (struct slot){SLOT_INT, .integer = integer});
}

static inline slot_id schedule_bool(struct schedule *schedule, bool truth) {
    return schedule_add_slot(schedule, (struct slot){SLOT_BOOL, .integer = truth});
}

static inline slot_id schedule_none(struct schedule *schedule) {
    return schedule_add_slot(schedule, (struct slot){.kind = SLOT_NONE});
}

static inline struct tensor_slot *schedule_tensor(const struct schedule *schedule, slot_id slot) {
    return schedule->slots.items[slot].tensor;
}

/* Which dimension comes at this position in memory, from the outermost. */
static inline uint32_t tensor_dim_order(const struct tensor_slot *tensor, uint32_t position) {
    return !tensor->is_channels_last || position == 0 ? position
           : position + 1 < tensor->rank              ? position + 1
                                                      : 1;
}

/* Gives a tensor a buffer of its own. */
struct buffer *schedule_add_buffer(struct schedule *schedule, struct tensor_slot *tensor);

static inline const struct call *instruction_call(const struct instruction *instruction) {
    return instruction->is_shared ? &instruction->if_shared : &instruction->call;
}

/* Whether it is in the file at all. */
static inline bool instruction_runs(const struct instruction *instruction) {
    return instruction->kind != INSTRUCTION_KERNEL || instruction_call(instruction)->kernel;
}

/* For each instruction, and for the end, how many before it are in the file. */
const uint32_t *schedule_number_instructions(const struct schedule *schedule);

/* The outermost buffer that `buffer` lies in, and where. */
struct location {
    struct buffer *root;
    uint64_t offset;
};
struct location buffer_locate(struct buffer *buffer);

/* Puts a buffer that has no parent at `place`, whose root then covers its lifetime too. */
void buffer_merge(struct buffer *buffer, struct location place);

/* Where a tensor that is no constant lies, once the buffers are placed. */
struct address {
    enum arena_id arena;
    uint64_t offset;
};
struct address tensor_address(const struct tensor_slot *tensor);

#endif
