/* An exported program in memory: values, the nodes that define them, and graphs of nodes.
 *
 * Everything lives in the request's arena or points into the request. A member called `text` is
 * JSON that no pass reads, which the writer copies to the output. A member called `extra` holds the
 * members of an object that we do not interpret, as JSON text with
 * ", " before each.
 *
 * Values are numbered across the whole program, so one side array serves all its subgraphs. */
#ifndef DEALIAS_PROTO_IR_GRAPH_H
#define DEALIAS_PROTO_IR_GRAPH_H

#include "proto/ir/tensor_type.h"

typedef uint32_t value_id;
enum {
    NO_VALUE = 0
};

enum value_kind {
    VALUE_TENSOR,
    VALUE_SYM_INT,
    VALUE_SYM_FLOAT,
    VALUE_SYM_BOOL,
    VALUE_CUSTOM_OBJECT,
};

struct value {
    struct span name;    /* empty in a new value, until the pipeline names it */
    uint8_t kind;        /* enum value_kind */
    bool held_as_scalar; /* a tensor that is in `sym_int_values` too, as under `vulkan` */
    bool overwritten;    /* its storage was written, so its name meant several contents */
    value_id stands_for; /* the value of the request whose name it took over, if any */
    const struct tensor_type *type; /* of a tensor */
    /* The expression of a symbolic scalar, or of a tensor held as one. That of a float or a boolean
     * is opaque, or 0 if it is a constant. */
    sym scalar;
    const struct argument *example;  /* a scalar's constant or traced value, if no sym holds it */
    struct span text;                /* of a custom object, which no pass reads */
    const struct constant *constant; /* its contents, on the way to an ExecuTorch program */
    struct node *producer;           /* NULL for an input of a graph */
};

enum argument_kind {
    ARGUMENT_NONE,
    ARGUMENT_INT,           /* integer */
    ARGUMENT_BOOL,          /* integer */
    ARGUMENT_DTYPE,         /* integer */
    ARGUMENT_MEMORY_FORMAT, /* integer */
    ARGUMENT_LAYOUT,        /* integer */
    ARGUMENT_LARGE_INT,     /* large: from 2^63 up, which only a Scalar can be */
    ARGUMENT_FLOAT,         /* real */
    ARGUMENT_STRING,        /* text, decoded */
    ARGUMENT_OPERATOR,      /* text, decoded */
    ARGUMENT_COMPLEX,       /* items: two floats */
    ARGUMENT_DEVICE,        /* device */
    ARGUMENT_GRAPH,         /* graph */
    ARGUMENT_LIST,          /* items, spelled as `list` says */
    ARGUMENT_UNKNOWN,       /* text: a whole argument of a kind from a newer PyTorch */
    ARGUMENT_TENSOR,        /* value, as are all kinds from here on */
    ARGUMENT_SYM_INT,
    ARGUMENT_SYM_FLOAT,
    ARGUMENT_SYM_BOOL,
    ARGUMENT_CUSTOM_OBJECT,
};

enum list_kind {
    LIST_INTS,
    LIST_FLOATS,
    LIST_BOOLS,
    LIST_STRINGS,
    LIST_TENSORS,          /* as operands, values of any kind: PyTorch spells mixed lists so */
    LIST_OPTIONAL_TENSORS, /* tensors and nones */
    LIST_SYM_INTS,         /* values and constants, as in the next two */
    LIST_SYM_FLOATS,
    LIST_SYM_BOOLS,
    LIST_NESTED_TENSORS, /* lists, as in the next two */
    LIST_INT_LISTS,
    LIST_FLOAT_LISTS,
    LIST_DICTIONARY, /* a string and its argument, in turn */
};

/* The first three have the numbers of the format's `kind`. */
enum passing {
    PASSED_UNSAID,
    PASSED_BY_POSITION,
    PASSED_BY_KEYWORD,
    PASSED_NOT, /* left out of the call; the argument holds the schema's default */
};

/* What the receiver of a tensor may rely on. `functionalize` notes it, and `legalize` meets it. */
enum layout_need {
    NEED_NOTHING,
    NEED_NO_OVERLAP,
    NEED_CONTIGUOUS, /* as surely as it was in the request */
    NEED_DENSE,      /* contiguous at offset 0, beyond doubt */
    NEED_CHANNELS_LAST,
    NEED_CHANNELS_LAST_3D,
};

struct argument {
    uint8_t kind;    /* enum argument_kind */
    uint8_t list;    /* enum list_kind */
    uint8_t passing; /* enum passing */
    uint8_t need;    /* enum layout_need */
    uint32_t count;  /* of `items`, or of the bytes of `text` */
    union {
        int64_t integer;
        uint64_t large;
        double real;
        value_id value;
        const char *text;
        struct argument *items;
        const struct device *device;
        struct graph *graph;
    };
};

enum single_return {
    SINGLE_RETURN_UNSAID,
    SINGLE_RETURN_NO,
    SINGLE_RETURN_YES,
};

/* What every pass reads comes last, next to the arguments that are allocated after the node. */
struct node {
    struct span target;                /* "torch.ops.aten.add.Tensor" */
    const struct span *argument_names; /* parallel to `arguments` */
    struct span name;     /* a node with `node_only_result` is written under that value's name */
    struct span metadata; /* a JSON object; empty for none */
    struct span extra;
    const char *why_not_decomposed;  /* if that was tried */
    const struct autocast *autocast; /* the region it runs in, while the passes have it inlined */
    const struct step *step;         /* of a view or scatter that the passes emitted */
    const struct op *op;             /* NULL until the passes bind the node to its operator */
    struct argument *arguments;      /* in the schema's order, once bound */
    struct argument *results;
    uint32_t argument_count;
    uint32_t result_count;
    enum single_return single_return; /* `is_hop_single_tensor_return` */
};

typedef VECTOR(struct node *) node_list;
typedef VECTOR(struct argument) argument_list;

enum {
    VALUE_TABLE_COUNT = VALUE_CUSTOM_OBJECT + 1
};

/* What an output was in the request. */
struct output_origin {
    value_id storage;        /* the value that began its storage; others may not come to share it */
    const struct node *node; /* the last to define or write it; NULL for an untouched input */
};

struct graph {
    struct span name; /* of a subgraph */
    argument_list inputs;
    argument_list outputs;
    node_list nodes; /* in the order in which they run */
    bool single_tensor_return;
    struct span extra;

    struct output_origin *output_origins; /* parallel to `outputs`, from `functionalize` on */
};

enum input_kind {
    INPUT_USER,
    INPUT_PARAMETER,
    INPUT_BUFFER,
    INPUT_TENSOR_CONSTANT,
    INPUT_CUSTOM_OBJECT,
    INPUT_TOKEN,
    INPUT_CONSTANT,
};

struct input_spec {
    enum input_kind kind;
    struct span target; /* "layers.0.weight"; for a user input, the name of its value */
    struct span text;   /* a pass may rename a user input, and changes nothing else in it */
};

enum output_kind {
    OUTPUT_USER,
    OUTPUT_LOSS,
    OUTPUT_BUFFER_MUTATION,
    OUTPUT_PARAMETER_MUTATION,
    OUTPUT_USER_INPUT_MUTATION,
    OUTPUT_GRADIENT_TO_PARAMETER,
    OUTPUT_GRADIENT_TO_USER_INPUT,
    OUTPUT_TOKEN,
};

struct output_spec {
    enum output_kind kind;
    struct span target; /* as in the input's spec */
    uint32_t input;     /* of a mutation: which input it is written back to */
    struct span extra;
};

/* An entry of `module_call_graph`. */
struct module_call {
    struct span module;      /* its qualified name */
    VECTOR(value_id) values; /* all that its signature names, in the top graph */
    bool signature_dropped;
    struct span text;
};

/* An entry of `range_constraints`, with INT64_MIN and INT64_MAX for no bound. */
struct size_range {
    struct span name;
    int64_t least;
    int64_t most;
};

enum {
    RECENT_TYPES = 256
};

struct program {
    struct context *context;
    struct context *scratch; /* for the tables of one stage or pass; no node may point into them */
    struct sym_table *syms;
    const struct tensor_type **recent_types; /* RECENT_TYPES that the passes made, by their hash */
    VECTOR(struct value) values;             /* by value_id; the first is unused */
    struct graph *graph;
    VECTOR(struct input_spec) input_specs;   /* parallel to the graph's inputs */
    VECTOR(struct output_spec) output_specs; /* parallel to the graph's outputs */
    VECTOR(struct module_call) module_calls;
    VECTOR(struct size_range) ranges; /* for showing and writing; `syms` has them too */
    span_vector guard_code;           /* Python expressions that the inputs must satisfy */
    span_vector parameter_names;      /* of `forward`, which those expressions use */
    uint32_t torch_release;           /* of the export: 216 for PyTorch 2.16; 0 if unknown */
    int64_t minor_version;            /* of the format; 0 in a program that was not read */
    bool functional; /* set by the passes: `verifiers` is then written as ["ATEN"] */
    const struct program_text *text; /* the rest of the request, for the writer */
};

/* ---- Programs and values ---- */

/* A program with an empty graph. */
struct program *program_create(struct context *context);

/* A copy that passes may change on its own. It shares the types and the symbolic sizes, and leaves
 * out `module_calls`. */
struct program *program_copy(const struct program *program);

/* Adding a value moves the others, so hold on to ids and types, not to `struct value`. */
value_id program_add_value(struct program *program, struct value value);

static inline struct value *program_value(const struct program *program, value_id id) {
    return &program->values.items[id];
}

static inline const struct tensor_type *program_type(const struct program *program, value_id id) {
    return program->values.items[id].type;
}

static inline bool output_is_mutation(enum output_kind kind) {
    return kind == OUTPUT_BUFFER_MUTATION || kind == OUTPUT_PARAMETER_MUTATION ||
           kind == OUTPUT_USER_INPUT_MUTATION;
}

/* ---- Arguments ---- */

static inline bool argument_is_value(const struct argument *argument) {
    return argument->kind >= ARGUMENT_TENSOR;
}

static inline struct span argument_text(const struct argument *argument) {
    return (struct span){argument->text, argument->count};
}

static inline struct argument argument_none(void) {
    return (struct argument){.kind = ARGUMENT_NONE};
}

static inline struct argument argument_number(enum argument_kind kind, int64_t integer) {
    return (struct argument){.kind = kind, .integer = integer};
}

static inline struct argument argument_int(int64_t integer) {
    return argument_number(ARGUMENT_INT, integer);
}

static inline struct argument argument_bool(bool truth) {
    return argument_number(ARGUMENT_BOOL, truth);
}

static inline struct argument argument_float(double real) {
    return (struct argument){.kind = ARGUMENT_FLOAT, .real = real};
}

static inline struct argument argument_tensor(value_id value) {
    return (struct argument){.kind = ARGUMENT_TENSOR, .value = value};
}

static inline struct argument argument_device(const struct device *device) {
    return (struct argument){.kind = ARGUMENT_DEVICE, .device = device};
}

/* Names a value in the spelling of its kind. */
struct argument argument_value(const struct program *program, value_id value);

/* A list of `count` nones, for the caller to fill in. */
struct argument argument_new_list(struct context *context, enum list_kind list, uint32_t count);

/* Copies nested lists too, so that operands can be replaced in the copy alone. */
struct argument argument_copy(struct context *context, const struct argument *argument);

/* The number in an int, bool or float argument. */
double argument_to_double(const struct argument *argument);

/* `1`, `1.0` and `true` differ, and a subgraph equals only itself. */
bool argument_equal(const struct argument *a, const struct argument *b);
uint64_t argument_hash(const struct argument *argument);

/* Lists nest at most this deep; the reader refuses more. */
enum {
    MAX_LIST_DEPTH = 4
};

/* Walks the arguments that name values, in nested lists too. The stack is an object of its own so
 * that the cursor can stay in registers. */
struct leaf_stack {
    struct argument *next[MAX_LIST_DEPTH];
    uint32_t left[MAX_LIST_DEPTH];
};

struct leaf_cursor {
    struct argument *next;
    uint32_t left;
    uint32_t depth;
    struct leaf_stack *outer;
};

static inline struct leaf_cursor leaf_cursor_start(struct leaf_stack *stack,
                                                   const struct argument *first, uint32_t count) {
    return (struct leaf_cursor){(struct argument *)first, count, 0, stack};
}

static inline struct argument *leaf_cursor_next(struct leaf_cursor *cursor) {
    for (;;) {
        if (cursor->left == 0) {
            if (cursor->depth == 0) {
                return NULL;
            }
            cursor->depth--;
            cursor->next = cursor->outer->next[cursor->depth];
            cursor->left = cursor->outer->left[cursor->depth];
            continue;
        }
        struct argument *argument = cursor->next++;
        cursor->left--;
        if (argument_is_value(argument)) {
            return argument;
        }
        if (argument->kind == ARGUMENT_LIST && argument->list != LIST_INTS) {
            cursor->outer->next[cursor->depth] = cursor->next;
            cursor->outer->left[cursor->depth++] = cursor->left;
            cursor->next = argument->items;
            cursor->left = argument->count;
        }
    }
}

/* Each declares `struct argument *leaf`; `break` and `continue` work as usual. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define FOR_EACH_LEAF(leaf, first, count)                                                          \
    for (struct leaf_stack leaf##_stack, *leaf##_once = &leaf##_stack; leaf##_once;)               \
        for (struct leaf_cursor leaf##_at = leaf_cursor_start(&leaf##_stack, first, count);        \
             leaf##_once; leaf##_once = NULL)                                                      \
            for (struct argument * leaf; (leaf = leaf_cursor_next(&leaf##_at));)
#define FOR_EACH_OPERAND(leaf, node) FOR_EACH_LEAF (leaf, (node)->arguments, (node)->argument_count)
#define FOR_EACH_RESULT(leaf, node) FOR_EACH_LEAF (leaf, (node)->results, (node)->result_count)
// NOLINTEND(bugprone-macro-parentheses)

/* ---- Nodes ---- */

/* The value that PyTorch names the node after: its one result, if that is not in a list or
 * tuple. */
static inline value_id node_only_result(const struct node *node) {
    bool single = node->result_count == 1 && argument_is_value(node->results) &&
                  node->single_return != SINGLE_RETURN_NO;
    return single ? node->results->value : NO_VALUE;
}

/* A name to show to the user: the node's own, else its first result's, else its target. */
struct span node_label(const struct program *program, const struct node *node);

/* "model.py:41": the innermost frame of the node's stack trace that is not in PyTorch itself, or
 * else the innermost. Empty if there is no trace. */
struct span node_source(struct context *context, const struct node *node);

/* "layers.3.mlp": the innermost module that it was traced in. Empty for the model itself. */
struct span node_module(struct context *context, const struct node *node);

/* Fills in the node and the source of the request's error. */
void node_locate(const struct program *program, const struct node *node);

/* Fails the request, naming the node and its source line. `node` may be NULL. */
_Noreturn void node_fail(const struct program *program, const struct node *node,
                         enum error_code code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Nodes of the graph and of its subgraphs. Subgraphs are only ever direct arguments of a node. */
uint32_t graph_count_nodes(const struct graph *graph);

#endif
