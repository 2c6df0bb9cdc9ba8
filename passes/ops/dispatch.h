/* The dispatcher: operator x dispatch key -> kernel.
 *
 * A kernel is a typed C function. Its first parameter is the state of its key, and the others are
 * the first few parameters of the operator:
 *
 *     static void select_view(struct view_call *call, value_id self, int64_t dim, sym index) {...}
 *     KERNEL(view_call, select_view, TENSOR, INT, SYM);
 *
 * KERNEL defines `select_view_kernel`, which holds the function itself (unboxed), a generated entry
 * that takes the arguments of a node (boxed), and the signature. The compiler checks the signature
 * against the function, registering checks it against the schema, and an unboxed call checks it
 * against the caller's. */
#ifndef DEALIAS_PASSES_OPS_DISPATCH_H
#define DEALIAS_PASSES_OPS_DISPATCH_H

#include "passes/ops/registry.h"

struct kernel {
    void (*boxed)(void *state, const struct program *program, const struct node *node);
    void (*unboxed)(void);
    const char *signature; /* the state's name, a colon, and a letter for each parameter */
};

struct sym_list {
    const sym *items;
    uint32_t count;
};

/* OPTIONAL_SYM gives this for None. */
#define SYM_NONE INT64_MIN

/* The types that a signature is made of: its C type, its letter, and how to unbox it. */
#define KERNEL_TYPE_TENSOR value_id
#define KERNEL_TYPE_INT int64_t
#define KERNEL_TYPE_BOOL bool
#define KERNEL_TYPE_SYM sym
#define KERNEL_TYPE_OPTIONAL_SYM sym
#define KERNEL_TYPE_SYMS struct sym_list
#define KERNEL_TYPE_ANY const struct argument *

#define KERNEL_LETTER_TENSOR "T"
#define KERNEL_LETTER_INT "i"
#define KERNEL_LETTER_BOOL "b"
#define KERNEL_LETTER_SYM "s"
#define KERNEL_LETTER_OPTIONAL_SYM "o"
#define KERNEL_LETTER_SYMS "L"
#define KERNEL_LETTER_ANY "*"

#define KERNEL_UNBOX_TENSOR unbox_tensor
#define KERNEL_UNBOX_INT unbox_int
#define KERNEL_UNBOX_BOOL unbox_bool
#define KERNEL_UNBOX_SYM unbox_sym
#define KERNEL_UNBOX_OPTIONAL_SYM unbox_optional_sym
#define KERNEL_UNBOX_SYMS unbox_syms
#define KERNEL_UNBOX_ANY unbox_any

/* Each fails the request if argument `index` is not of its type. */
value_id unbox_tensor(const struct program *program, const struct node *node, uint32_t index);
int64_t unbox_int(const struct program *program, const struct node *node, uint32_t index);
bool unbox_bool(const struct program *program, const struct node *node, uint32_t index);
sym unbox_sym(const struct program *program, const struct node *node, uint32_t index);
sym unbox_optional_sym(const struct program *program, const struct node *node, uint32_t index);
struct sym_list unbox_syms(const struct program *program, const struct node *node, uint32_t index);
const struct argument *unbox_any(const struct program *program, const struct node *node,
                                 uint32_t index);

/* Applies `each(type, index)` to up to six types. */
#define KERNEL_MAP1(each, a) each(a, 0)
#define KERNEL_MAP2(each, a, b) KERNEL_MAP1(each, a) each(b, 1)
#define KERNEL_MAP3(each, a, b, c) KERNEL_MAP2(each, a, b) each(c, 2)
#define KERNEL_MAP4(each, a, b, c, d) KERNEL_MAP3(each, a, b, c) each(d, 3)
#define KERNEL_MAP5(each, a, b, c, d, e) KERNEL_MAP4(each, a, b, c, d) each(e, 4)
#define KERNEL_MAP6(each, a, b, c, d, e, f) KERNEL_MAP5(each, a, b, c, d, e) each(f, 5)
#define KERNEL_SEVENTH(a, b, c, d, e, f, seventh, ...) seventh
#define KERNEL_MAP(each, ...)                                                                      \
    KERNEL_SEVENTH(__VA_ARGS__, KERNEL_MAP6, KERNEL_MAP5, KERNEL_MAP4, KERNEL_MAP3, KERNEL_MAP2,   \
                   KERNEL_MAP1, )                                                                  \
    (each, __VA_ARGS__)

#define KERNEL_EACH_TYPE(type, index) , KERNEL_TYPE_##type
#define KERNEL_EACH_LETTER(type, index) KERNEL_LETTER_##type
#define KERNEL_EACH_UNBOX(type, index) , KERNEL_UNBOX_##type(program, node, index)

#define KERNEL_SIGNATURE(state, ...) #state ":" KERNEL_MAP(KERNEL_EACH_LETTER, __VA_ARGS__)
#define KERNEL_POINTER(state, ...)                                                                 \
    void (*)(struct state * KERNEL_MAP(KERNEL_EACH_TYPE, __VA_ARGS__))

#define KERNEL(state, function, ...)                                                               \
    static void function##_boxed(void *data, const struct program *program,                        \
                                 const struct node *node) {                                        \
        function(data KERNEL_MAP(KERNEL_EACH_UNBOX, __VA_ARGS__));                                 \
    }                                                                                              \
    static const struct kernel function##_kernel = {                                               \
        function##_boxed,                                                                          \
        _Generic(function, KERNEL_POINTER(state, __VA_ARGS__)                                      \
                 : (void (*)(void))(function)),                                                    \
        KERNEL_SIGNATURE(state, __VA_ARGS__)}

/* A kernel for any schema, which reads the node itself: `function(state, node)`. */
#define BOXED_KERNEL(state, function)                                                              \
    static void function##_boxed(void *data, const struct program *program,                        \
                                 const struct node *node) {                                        \
        (void)program;                                                                             \
        function((struct state *)data, node);                                                      \
    }                                                                                              \
    static const struct kernel function##_kernel = {function##_boxed, NULL, #state ":"}

/* A kernel and the operators that it serves, by their names, separated by spaces. */
struct kernel_entry {
    const struct kernel *kernel;
    const char *operators;
};

/* Fails if an operator has a kernel for the key already, or if the signature does not fit its
 * schema. Under KEY_VIEW, a view's kernel serves its `_copy` twin too. `entries` ends with {0}. */
void dispatch_register(struct context *context, struct registry *registry, enum dispatch_key key,
                       const struct kernel_entry *entries);

/* Calls the operator's kernel, or else the key's fallback. */
static inline void dispatch_boxed(const struct registry *registry, enum dispatch_key key,
                                  void *state, const struct program *program,
                                  const struct node *node) {
    const struct kernel *kernel = node->op->kernels[key];
    (kernel ? kernel : registry->fallbacks[key])->boxed(state, program, node);
}

/* Fails unless the operator has a typed kernel with this signature. */
void (*dispatch_find_unboxed(struct context *context, const struct op *op, enum dispatch_key key,
                             const char *signature))(void);

/* The operator's kernel, as a pointer of the type that the signature spells:
 *
 *     DISPATCH_UNBOXED(context, select, KEY_VIEW, view_call, TENSOR, INT, SYM)(&call, x, 0, 1);
 */
#define DISPATCH_UNBOXED(context, op, key, state, ...)                                             \
    ((KERNEL_POINTER(state, __VA_ARGS__))dispatch_find_unboxed(                                    \
        context, op, key, KERNEL_SIGNATURE(state, __VA_ARGS__)))

#endif
