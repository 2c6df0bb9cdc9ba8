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

struct tensor_list {
    const value_id *items;
    uint32_t count;
};

/* OPTIONAL_SYM gives this for None. The other optional types give zero: NO_VALUE, DTYPE_UNKNOWN, an
 * empty string, or a list whose `items` is NULL. */
#define SYM_NONE INT64_MIN

/* The types that a signature is made of: the C type, its letter, and how to unbox it. INT and FLOAT
 * must be constants. SKIP passes over a parameter that the function does not take. */
#define KERNEL_TENSOR(use, i) use(value_id, "T", unbox_tensor, i)
#define KERNEL_OPTIONAL_TENSOR(use, i) use(value_id, "t", unbox_optional_tensor, i)
#define KERNEL_TENSORS(use, i) use(struct tensor_list, "V", unbox_tensors, i)
#define KERNEL_INT(use, i) use(int64_t, "i", unbox_int, i)
#define KERNEL_BOOL(use, i) use(bool, "b", unbox_bool, i)
#define KERNEL_FLOAT(use, i) use(double, "f", unbox_float, i)
#define KERNEL_SYM(use, i) use(sym, "s", unbox_sym, i)
#define KERNEL_OPTIONAL_SYM(use, i) use(sym, "o", unbox_optional_sym, i)
#define KERNEL_SYMS(use, i) use(struct sym_list, "L", unbox_syms, i)
#define KERNEL_OPTIONAL_SYMS(use, i) use(struct sym_list, "l", unbox_optional_syms, i)
#define KERNEL_DTYPE(use, i) use(enum dtype, "d", unbox_dtype, i)
#define KERNEL_STRING(use, i) use(struct span, "x", unbox_string, i)
#define KERNEL_ANY(use, i) use(const struct argument *, "*", unbox_any, i)
#define KERNEL_SKIP(use, i) use##_SKIPPED

/* Each fails the request if argument `index` is not of its type. */
value_id unbox_tensor(const struct program *program, const struct node *node, uint32_t index);
value_id unbox_optional_tensor(const struct program *program, const struct node *node,
                               uint32_t index);
struct tensor_list unbox_tensors(const struct program *program, const struct node *node,
                                 uint32_t index);
int64_t unbox_int(const struct program *program, const struct node *node, uint32_t index);
bool unbox_bool(const struct program *program, const struct node *node, uint32_t index);
double unbox_float(const struct program *program, const struct node *node, uint32_t index);
sym unbox_sym(const struct program *program, const struct node *node, uint32_t index);
sym unbox_optional_sym(const struct program *program, const struct node *node, uint32_t index);
struct sym_list unbox_syms(const struct program *program, const struct node *node, uint32_t index);
struct sym_list unbox_optional_syms(const struct program *program, const struct node *node,
                                    uint32_t index);
enum dtype unbox_dtype(const struct program *program, const struct node *node, uint32_t index);
struct span unbox_string(const struct program *program, const struct node *node, uint32_t index);
const struct argument *unbox_any(const struct program *program, const struct node *node,
                                 uint32_t index);

/* Applies `each(data, item, index)` to up to twelve items. */
#define MAP_1(each, data, a) each(data, a, 0)
#define MAP_2(each, data, a, b) MAP_1(each, data, a) each(data, b, 1)
#define MAP_3(each, data, a, b, c) MAP_2(each, data, a, b) each(data, c, 2)
#define MAP_4(each, data, a, b, c, d) MAP_3(each, data, a, b, c) each(data, d, 3)
#define MAP_5(each, data, a, b, c, d, e) MAP_4(each, data, a, b, c, d) each(data, e, 4)
#define MAP_6(each, data, a, b, c, d, e, f) MAP_5(each, data, a, b, c, d, e) each(data, f, 5)
#define MAP_7(each, data, a, b, c, d, e, f, g) MAP_6(each, data, a, b, c, d, e, f) each(data, g, 6)
#define MAP_8(each, data, a, b, c, d, e, f, g, h)                                                  \
    MAP_7(each, data, a, b, c, d, e, f, g) each(data, h, 7)
#define MAP_9(each, data, a, b, c, d, e, f, g, h, i)                                               \
    MAP_8(each, data, a, b, c, d, e, f, g, h) each(data, i, 8)
#define MAP_10(each, data, a, b, c, d, e, f, g, h, i, j)                                           \
    MAP_9(each, data, a, b, c, d, e, f, g, h, i) each(data, j, 9)
#define MAP_11(each, data, a, b, c, d, e, f, g, h, i, j, k)                                        \
    MAP_10(each, data, a, b, c, d, e, f, g, h, i, j) each(data, k, 10)
#define MAP_12(each, data, a, b, c, d, e, f, g, h, i, j, k, l)                                     \
    MAP_11(each, data, a, b, c, d, e, f, g, h, i, j, k) each(data, l, 11)
#define MAP_PICK(a, b, c, d, e, f, g, h, i, j, k, l, picked, ...) picked
#define MAP_EACH(each, data, ...)                                                                  \
    MAP_PICK(__VA_ARGS__, MAP_12, MAP_11, MAP_10, MAP_9, MAP_8, MAP_7, MAP_6, MAP_5, MAP_4, MAP_3, \
             MAP_2, MAP_1, )                                                                       \
    (each, data, __VA_ARGS__)

#define KERNEL_EACH(use, type, index) KERNEL_##type(use, index)
#define KERNEL_MAP(use, ...) MAP_EACH(KERNEL_EACH, use, __VA_ARGS__)
#define KERNEL_EACH_TYPE(type, letter, unbox, index) , type
#define KERNEL_EACH_TYPE_SKIPPED
#define KERNEL_EACH_LETTER(type, letter, unbox, index) letter
#define KERNEL_EACH_LETTER_SKIPPED "_"
#define KERNEL_EACH_UNBOX(type, letter, unbox, index) , unbox(program, node, index)
#define KERNEL_EACH_UNBOX_SKIPPED

#define KERNEL_SIGNATURE(state, ...) #state ":" KERNEL_MAP(KERNEL_EACH_LETTER, __VA_ARGS__)
#define KERNEL_RETURNING(result, state, ...)                                                       \
    result (*)(struct state * KERNEL_MAP(KERNEL_EACH_TYPE, __VA_ARGS__))
#define KERNEL_POINTER(state, ...) KERNEL_RETURNING(void, state, __VA_ARGS__)

#define KERNEL(state, function, ...)                                                               \
    static void function##_boxed(void *data, const struct program *program,                        \
                                 const struct node *node) {                                        \
        (void)program, (void)node;                                                                 \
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
 * schema. Under KEY_VIEW, a view's kernel serves its `_copy` variant too. `entries` ends with {0}.
 */
void dispatch_register(struct context *context, struct registry *registry, enum dispatch_key key,
                       const struct kernel_entry *entries);

/* The same for a key with many kernels, few of which one program needs: no operator is parsed for
 * it, so start-up stays short. A test checks the signatures. */
void dispatch_register_lazily(struct context *context, struct registry *registry,
                              enum dispatch_key key, const struct kernel_entry *entries);

/* Fails if the kernel's signature does not fit the operator's schema. */
void kernel_check_signature(struct context *context, const struct kernel *kernel,
                            const struct op *op);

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
