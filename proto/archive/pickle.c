#include "proto/archive/pickle.h"

#include "proto/base/map.h"

struct machine {
    struct context *context;
    struct span rest;
    VECTOR(struct pickled *) stack;
    VECTOR(uint32_t) marks; /* heights of the stack */
    struct map memo;
};

static void require(const struct machine *m, bool condition) {
    if (!condition) {
        context_fail(m->context, ERROR_INVALID_ARCHIVE, "Its pickle is malformed.");
    }
}

static struct span take(struct machine *m, uint64_t size) {
    require(m, size <= m->rest.size);
    struct span taken = {m->rest.data, size};
    m->rest = (struct span){m->rest.data + size, m->rest.size - size};
    return taken;
}

/* Little-endian, of up to 8 bytes. */
static uint64_t take_unsigned(struct machine *m, uint64_t size) {
    struct span bytes = take(m, size);
    uint64_t number = 0;
    while (size--) {
        number = number << 8 | (uint8_t)bytes.data[size];
    }
    return number;
}

static struct pickled take_signed(struct machine *m, uint64_t size) {
    if (size > 8) {
        return (struct pickled){PICKLED_OTHER, .text = take(m, size)};
    }
    uint64_t sign = size ? UINT64_C(1) << (8 * size - 1) : 0;
    return (struct pickled){PICKLED_INTEGER,
                            .integer = (int64_t)((take_unsigned(m, size) ^ sign) - sign)};
}

static struct span take_two_lines(struct machine *m) {
    const char *start = m->rest.data;
    for (int lines = 0; lines < 2;) {
        lines += *take(m, 1).data == '\n';
    }
    return (struct span){start, (size_t)(m->rest.data - start) - 1};
}

/* ---- The stack ---- */

static void push(struct machine *m, struct pickled object) {
    VECTOR_PUSH(m->context, &m->stack, COPY_ARRAY(m->context, struct pickled, &object, 1));
}

/* The object under the topmost `count`. */
static struct pickled *under(const struct machine *m, uint32_t count) {
    require(m, count < m->stack.count);
    return m->stack.items[m->stack.count - 1 - count];
}

static struct pickled *pop(struct machine *m) {
    struct pickled *top = under(m, 0);
    m->stack.count--;
    return top;
}

/* Returns how many objects lie above it. */
static uint32_t pop_mark(struct machine *m) {
    require(m, m->marks.count && m->marks.items[m->marks.count - 1] <= m->stack.count);
    return m->stack.count - m->marks.items[--m->marks.count];
}

static void move_into(struct machine *m, struct pickled *container, uint32_t count) {
    require(m, count <= m->stack.count);
    m->stack.count -= count;
    for (uint32_t i = 0; i < count; i++) {
        VECTOR_PUSH(m->context, &container->items, m->stack.items[m->stack.count + i]);
    }
}

static void add_items(struct machine *m, uint32_t count) {
    move_into(m, under(m, count), count);
}

static void push_tuple(struct machine *m, uint32_t count) {
    struct pickled tuple = {.kind = PICKLED_SEQUENCE};
    move_into(m, &tuple, count);
    push(m, tuple);
}

static void push_call(struct machine *m) {
    const struct pickled *arguments = pop(m);
    const struct pickled *callee = pop(m);
    push(m, (struct pickled){PICKLED_CALL, .arguments = arguments,
                             .text = callee->kind == PICKLED_NAME ? callee->text : SPAN("")});
}

/* Python uses each key once. */
static void remember(struct machine *m, uint64_t key) {
    require(m, !map_find(&m->memo, key));
    map_add(m->context, &m->memo, key, under(m, 0));
}

static void recall(struct machine *m, uint64_t key) {
    struct pickled *object = map_find(&m->memo, key);
    require(m, object != NULL);
    VECTOR_PUSH(m->context, &m->stack, object);
}

/* The comments have the names that `pickletools` gives. */
static void step(struct machine *m, uint8_t opcode) {
    // clang-format off
    switch (opcode) {
    case 0x80: /* PROTO */       take(m, 1); break;
    case 'N':  /* NONE */
    case 0x88: /* NEWTRUE */
    case 0x89: /* NEWFALSE */    push(m, (struct pickled){.kind = PICKLED_OTHER}); break;
    case 'G':  /* BINFLOAT */    push(m, (struct pickled){PICKLED_OTHER, .text = take(m, 8)}); break;
    case 'K':  /* BININT1 */     push(m, (struct pickled){PICKLED_INTEGER, .integer = (int64_t)take_unsigned(m, 1)}); break;
    case 'M':  /* BININT2 */     push(m, (struct pickled){PICKLED_INTEGER, .integer = (int64_t)take_unsigned(m, 2)}); break;
    case 'J':  /* BININT */      push(m, take_signed(m, 4)); break;
    case 0x8a: /* LONG1 */       push(m, take_signed(m, take_unsigned(m, 1))); break;
    case 'X':  /* BINUNICODE */  push(m, (struct pickled){PICKLED_STRING, .text = take(m, take_unsigned(m, 4))}); break;
    case 'c':  /* GLOBAL */      push(m, (struct pickled){PICKLED_NAME, .text = take_two_lines(m)}); break;
    case 'Q':  /* BINPERSID */   push(m, (struct pickled){PICKLED_PERSISTENT, .arguments = pop(m)}); break;
    case '}':  /* EMPTY_DICT */  push(m, (struct pickled){.kind = PICKLED_DICTIONARY}); break;
    case ']':  /* EMPTY_LIST */
    case ')':  /* EMPTY_TUPLE */ push_tuple(m, 0); break;
    case 0x85: /* TUPLE1 */      push_tuple(m, 1); break;
    case 0x86: /* TUPLE2 */      push_tuple(m, 2); break;
    case 0x87: /* TUPLE3 */      push_tuple(m, 3); break;
    case 't':  /* TUPLE */       push_tuple(m, pop_mark(m)); break;
    case '(':  /* MARK */        VECTOR_PUSH(m->context, &m->marks, m->stack.count); break;
    case 'a':  /* APPEND */      add_items(m, 1); break;
    case 's':  /* SETITEM */     add_items(m, 2); break;
    case 'e':  /* APPENDS */
    case 'u':  /* SETITEMS */    add_items(m, pop_mark(m)); break;
    case 'R':  /* REDUCE */
    case 0x81: /* NEWOBJ */      push_call(m); break;
    case 'b':  /* BUILD */       pop(m); break;
    case 'q':  /* BINPUT */      remember(m, take_unsigned(m, 1)); break;
    case 'r':  /* LONG_BINPUT */ remember(m, take_unsigned(m, 4)); break;
    case 'h':  /* BINGET */      recall(m, take_unsigned(m, 1)); break;
    case 'j':  /* LONG_BINGET */ recall(m, take_unsigned(m, 4)); break;
    default:
        context_fail(m->context, ERROR_INVALID_ARCHIVE, "Its pickle has the opcode 0x%02x, which torch.save does not write.", opcode);
    }
    // clang-format on
}

const struct pickled *pickle_read(struct context *context, struct span bytes) {
    struct machine m = {context, .rest = bytes};
    for (uint8_t opcode; (opcode = (uint8_t)take_unsigned(&m, 1)) != '.';) {
        context_poll(context);
        step(&m, opcode);
    }
    return pop(&m);
}
