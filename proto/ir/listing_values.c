/* How a listing spells names, types and arguments. */
#include "proto/base/real.h"
#include "proto/ir/listing_internal.h"

/* ---- Words ---- */

static bool is_word(struct span text, bool dotted) {
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool letter = ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_';
        if (!letter && !(i > 0 && ((c >= '0' && c <= '9') || (dotted && c == '.')))) {
            return false;
        }
    }
    return text.size > 0;
}

/* Quoting keeps an odd name from being read as something else. */
void listing_put_word(struct lister *lister, struct span word) {
    if (is_word(word, false)) {
        put(lister, word);
    } else {
        PUT(lister, "%");
        put_string(lister, word);
    }
}

static void put_name(struct lister *lister, value_id value) {
    listing_put_word(lister, program_value(lister->program, value)->name);
}

const char *listing_enumerator(enum argument_kind kind, int64_t number) {
    static const char *const formats[] = {NULL, "contiguous_format", "channels_last",
                                          "channels_last_3d", "preserve_format"};
    static const char *const layouts[] = {NULL,         "sparse_coo", "sparse_csr", "sparse_csc",
                                          "sparse_bsr", "sparse_bsc", "mkldnn",     "strided"};
    uint64_t index = (uint64_t)number;
    if (kind == ARGUMENT_DTYPE) {
        return index < DTYPE_COUNT ? dtype_name((enum dtype)index) : NULL;
    }
    if (kind == ARGUMENT_MEMORY_FORMAT) {
        return index < sizeof formats / sizeof *formats ? formats[index] : NULL;
    }
    return index < sizeof layouts / sizeof *layouts ? layouts[index] : NULL;
}

static void put_enumerator(struct lister *lister, enum argument_kind kind, int64_t number) {
    const char *word = listing_enumerator(kind, number);
    if (word) {
        put(lister, span_of(word));
        return;
    }
    put(lister, kind == ARGUMENT_DTYPE    ? SPAN("dtype(")
                : kind == ARGUMENT_LAYOUT ? SPAN("layout(")
                                          : SPAN("memory_format("));
    put_integer(lister, number);
    PUT(lister, ")");
}

bool listing_is_function(struct span target) {
    return span_starts_with(target, SPAN("_operator.")) ||
           span_starts_with(target, SPAN("math.")) || span_starts_with(target, SPAN("builtins.")) ||
           (span_starts_with(target, SPAN("torch.")) &&
            !span_starts_with(target, SPAN("torch.ops.")));
}

/* `add.Tensor`, `mylib::update`, `higher_order::cond`, `_operator.mul`. */
void listing_put_target(struct lister *lister, struct span target) {
    const struct span suffix = SPAN(".default");
    struct span name = target;
    bool is_operator =
        span_take_prefix(&name, SPAN("torch.ops.")) && memchr(name.data, '.', name.size);
    if (!is_word(target, true) || (!is_operator && !listing_is_function(target))) {
        put_string(lister, target);
        return;
    }
    if (!is_operator) {
        put(lister, target);
        return;
    }
    struct span library = span_take_until(&name, '.');
    if (name.size > suffix.size && span_equal(span_after_last(name, '.'), SPAN("default"))) {
        name.size -= suffix.size;
    }
    if (!span_equal(library, SPAN("aten"))) {
        put(lister, library);
        PUT(lister, "::");
    }
    put(lister, name);
}

/* ---- Types ---- */

/* Notes `s` and its parts, so that the header can declare the symbols. */
static void note_sym(struct lister *lister, sym s) {
    if (sym_is_constant(s) || map_find(&lister->seen, (uint64_t)s)) {
        return;
    }
    map_add(lister->context, &lister->seen, (uint64_t)s, lister);
    sym operands[2];
    if (sym_split(lister->program->syms, s, operands) >= SYM_ADD) {
        note_sym(lister, operands[0]);
        note_sym(lister, operands[1]);
    }
}

static void put_sym(struct lister *lister, sym s) {
    if (sym_is_constant(s)) {
        put_integer(lister, s);
    } else {
        note_sym(lister, s);
        put(lister, sym_pretty(lister->program->syms, s));
    }
}

static void put_syms(struct lister *lister, const sym *syms, uint32_t count, const char *brackets) {
    put(lister, (struct span){brackets, 1});
    for (uint32_t d = 0; d < count; d++) {
        put_comma(lister, d);
        put_sym(lister, syms[d]);
    }
    put(lister, (struct span){brackets + 1, 1});
}

static void put_device(struct lister *lister, const struct device *device) {
    PUT(lister, "@");
    listing_put_word(lister, device->type);
    if (device->index >= 0) {
        PUT(lister, ":");
        put_integer(lister, device->index);
    }
}

void listing_plain_strides(struct sym_table *syms, const struct tensor_type *type, sym *strides) {
    sym stride = 1;
    for (uint32_t d = type->rank; d-- > 0;) {
        strides[d] = stride;
        stride = type->sizes[d] == 0 ? stride : sym_mul(syms, stride, type->sizes[d]);
    }
}

static bool has_plain_strides(struct sym_table *syms, const struct tensor_type *type) {
    sym plain[MAX_RANK];
    listing_plain_strides(syms, type, plain);
    return type->rank == 0 || memcmp(plain, type->strides, type->rank * sizeof *plain) == 0;
}

static void put_tensor_type(struct lister *lister, const struct tensor_type *type) {
    put_enumerator(lister, ARGUMENT_DTYPE, type->dtype);
    put_syms(lister, type->sizes, type->rank, "[]");
    if (!has_plain_strides(lister->program->syms, type)) {
        put_syms(lister, type->strides, type->rank, "{}");
    }
    if (type->offset != 0) {
        PUT(lister, "+");
        if (sym_is_constant(type->offset)) {
            put_sym(lister, type->offset);
        } else {
            put_syms(lister, &type->offset, 1, "()");
        }
    }
    if (type->device->index >= 0 || !span_equal(type->device->type, SPAN("cpu"))) {
        put_device(lister, type->device);
    }
    if (type->layout != LAYOUT_STRIDED) {
        PUT(lister, " ");
        put_enumerator(lister, ARGUMENT_LAYOUT, type->layout);
    }
    put(lister, type->requires_grad ? SPAN(" grad") : SPAN(""));
}

static void put_definition(struct lister *lister, value_id id) {
    const struct value *value = program_value(lister->program, id);
    put_name(lister, id);
    PUT(lister, ": ");
    if (value->kind == VALUE_TENSOR) {
        put_tensor_type(lister, value->type);
        put(lister, value->held_as_scalar ? SPAN(" ") : SPAN(""));
    }
    if (value->kind == VALUE_SYM_INT || value->held_as_scalar) {
        PUT(lister, "int");
        put_syms(lister, &value->scalar, 1, "()");
    } else if (value->kind != VALUE_TENSOR) {
        put(lister, value->kind == VALUE_SYM_FLOAT  ? SPAN("float")
                    : value->kind == VALUE_SYM_BOOL ? SPAN("bool")
                                                    : SPAN("object"));
    }
}

/* ---- Arguments ---- */

static void put_float(struct lister *lister, double real) {
    char text[REAL_TEXT_SIZE];
    put(lister, real_format(real, text));
}

static void put_use(struct lister *lister, const struct argument *use) {
    bool as_scalar = use->kind == ARGUMENT_SYM_INT &&
                     program_value(lister->program, use->value)->kind == VALUE_TENSOR;
    put(lister, as_scalar ? SPAN("int(") : SPAN(""));
    put_name(lister, use->value);
    put(lister, as_scalar ? SPAN(")") : SPAN(""));
}

static void put_items(struct lister *lister, const struct argument *list, bool defines) {
    bool dictionary = list->kind == ARGUMENT_LIST && list->list == LIST_DICTIONARY;
    const char *brackets = list->kind == ARGUMENT_COMPLEX ? "()" : dictionary ? "{}" : "[]";
    put(lister, (struct span){brackets, 1});
    for (uint32_t i = 0; i < list->count; i++) {
        put(lister, i == 0 ? SPAN("") : dictionary && i % 2 ? SPAN(": ") : SPAN(", "));
        listing_put_argument(lister, &list->items[i], defines);
    }
    put(lister, (struct span){brackets + 1, 1});
}

void listing_put_argument(struct lister *lister, const struct argument *argument, bool defines) {
    switch (argument->kind) {
    case ARGUMENT_NONE:
        PUT(lister, "None");
        break;
    case ARGUMENT_INT:
        put_integer(lister, argument->integer);
        break;
    case ARGUMENT_BOOL:
        put(lister, argument->integer ? SPAN("True") : SPAN("False"));
        break;
    case ARGUMENT_DTYPE:
    case ARGUMENT_MEMORY_FORMAT:
    case ARGUMENT_LAYOUT:
        put_enumerator(lister, argument->kind, argument->integer);
        break;
    case ARGUMENT_LARGE_INT:
        rope_append_unsigned(lister->context, lister->out, argument->large);
        break;
    case ARGUMENT_FLOAT:
        put_float(lister, argument->real);
        break;
    case ARGUMENT_STRING:
        put_string(lister, argument_text(argument));
        break;
    case ARGUMENT_OPERATOR:
        PUT(lister, "operator(");
        listing_put_target(lister, argument_text(argument));
        PUT(lister, ")");
        break;
    case ARGUMENT_UNKNOWN:
        PUT(lister, "unknown(");
        put_string(lister, argument_text(argument));
        PUT(lister, ")");
        break;
    case ARGUMENT_DEVICE:
        put_device(lister, argument->device);
        break;
    case ARGUMENT_GRAPH:
        PUT(lister, "&");
        listing_put_word(lister, argument->graph->name);
        break;
    case ARGUMENT_COMPLEX:
    case ARGUMENT_LIST:
        put(lister, argument->kind == ARGUMENT_COMPLEX ? SPAN("complex") : SPAN(""));
        put_items(lister, argument, defines);
        break;
    default:
        if (defines) {
            put_definition(lister, argument->value);
        } else {
            put_use(lister, argument);
        }
    }
}
