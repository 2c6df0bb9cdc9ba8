/* Symbolic sizes and the types of values. */
#include "proto/ir/listing.h"
#include "tests/support/text_internal.h"

/* ---- Sizes ---- */

static sym parse_srepr(struct text *text, struct span srepr) {
    sym result;
    if (!sym_parse(text->program->syms, srepr, &result)) {
        text_fail(text, "the end of a symbolic size");
    }
    return result;
}

/* As in PyTorch, the size of an input starts with `s` and is positive. */
void text_declare_symbol(struct text *text) {
    struct span name = text_name(text);
    const char *assumption = span_starts_with(name, SPAN("s")) ? "positive=True, " : "";
    sym symbol = parse_srepr(text, context_format(text->context, "Symbol('%.*s', %sinteger=True)",
                                                  SPAN_ARGS(name), assumption));
    VECTOR_PUSH(text->context, &text->symbols, ((struct text_symbol){name, symbol}));
    if (text_accept(text, "=")) {
        sym_set_hint(text->program->syms, symbol, text_integer(text));
    }
    struct size_range range = {name, INT64_MIN, INT64_MAX};
    if (text_accept(text, "in")) {
        range.least = text_at_number(text) ? text_integer(text) : INT64_MIN;
        text_expect(text, "..");
        range.most = text_at_number(text) ? text_integer(text) : INT64_MAX;
    }
    VECTOR_PUSH(text->context, &text->program->ranges, range);
}

static sym read_sum(struct text *text);

/* A function that syms know only by its text, which is sympy's. */
static sym read_opaque(struct text *text, const char *start) {
    for (uint32_t open = 1; open && text->at < text->end; text->at++) {
        open += *text->at == '(';
        open -= *text->at == ')';
    }
    return parse_srepr(text, (struct span){start, (size_t)(text->at - start)});
}

static sym read_call(struct text *text, struct span name) {
    bool least = span_equal(name, SPAN("Min"));
    if (!least && !span_equal(name, SPAN("Max"))) {
        return read_opaque(text, name.data);
    }
    sym a = read_sum(text);
    text_expect(text, ",");
    sym b = read_sum(text);
    text_expect(text, ")");
    return (least ? sym_min : sym_max)(text->program->syms, a, b);
}

static sym read_factor(struct text *text) {
    if (text_accept(text, "-")) {
        return sym_sub(text->program->syms, 0, read_factor(text));
    }
    if (text_at_number(text)) {
        return text_integer(text);
    }
    if (text_accept(text, "(")) {
        sym inner = read_sum(text);
        text_expect(text, ")");
        return inner;
    }
    struct text before = *text;
    struct span name = text_name(text);
    if (text_accept(text, "(")) {
        return read_call(text, name);
    }
    for (uint32_t i = 0; i < text->symbols.count; i++) {
        if (span_equal(text->symbols.items[i].name, name)) {
            return text->symbols.items[i].value;
        }
    }
    text_fail(&before, "a symbol that a `size` line declares");
}

static sym read_product(struct text *text) {
    sym product = read_factor(text);
    for (bool times; (times = text_accept(text, "*")) || text_accept(text, "//");) {
        product =
            (times ? sym_mul : sym_floor_div)(text->program->syms, product, read_factor(text));
    }
    return product;
}

static sym read_sum(struct text *text) {
    sym sum = read_product(text);
    for (bool plus; (plus = text_accept(text, "+")) || text_accept(text, "-");) {
        sum = (plus ? sym_add : sym_sub)(text->program->syms, sum, read_product(text));
    }
    return sum;
}

/* ---- Types ---- */

bool text_enumerator(struct text *text, enum argument_kind kind, int64_t *number) {
    for (int64_t i = 0; i < DTYPE_COUNT; i++) {
        if (listing_enumerator(kind, i) && text_accept(text, listing_enumerator(kind, i))) {
            *number = i;
            return true;
        }
    }
    if (!text_accept(text, kind == ARGUMENT_DTYPE    ? "dtype("
                           : kind == ARGUMENT_LAYOUT ? "layout("
                                                     : "memory_format(")) {
        return false;
    }
    *number = text_integer(text);
    text_expect(text, ")");
    return true;
}

const struct device *text_device(struct text *text) {
    struct device *device = NEW(text->context, struct device);
    device->type = text_name(text);
    device->index = text_accept(text, ":") ? text_integer(text) : -1;
    return device;
}

static const sym *read_sizes(struct text *text, const char *closing, uint32_t *count) {
    VECTOR(sym) sizes = {0};
    while (text_more(text, sizes.count, closing)) {
        sym size = read_sum(text);
        VECTOR_PUSH(text->context, &sizes, size);
    }
    *count = sizes.count;
    return sizes.items;
}

static const sym *read_strides(struct text *text, const struct tensor_type *type) {
    if (!text_accept(text, "{")) {
        sym *strides = NEW_ARRAY(text->context, sym, type->rank);
        listing_plain_strides(text->program->syms, type, strides);
        return strides;
    }
    uint32_t count;
    const sym *strides = read_sizes(text, "}", &count);
    if (count != type->rank) {
        text_fail(text, "a stride for each size");
    }
    return strides;
}

static const struct tensor_type *read_tensor_type(struct text *text) {
    static const struct device cpu = {SPAN_INITIALIZER("cpu"), -1};
    struct tensor_type *type = NEW(text->context, struct tensor_type);
    int64_t number;
    if (!text_enumerator(text, ARGUMENT_DTYPE, &number)) {
        text_fail(text, "a type");
    }
    type->dtype = (enum dtype)number;
    text_expect(text, "[");
    type->sizes = read_sizes(text, "]", &type->rank);
    type->strides = read_strides(text, type);
    type->offset = text_accept(text, "+") ? read_factor(text) : 0;
    type->device = text_accept(text, "@") ? text_device(text) : &cpu;
    type->layout =
        text_enumerator(text, ARGUMENT_LAYOUT, &number) ? (uint8_t)number : LAYOUT_STRIDED;
    type->requires_grad = text_accept(text, "grad");
    return type;
}

static bool accept_integer_type(struct text *text, struct value *value) {
    if (!text_accept(text, "int(")) {
        return false;
    }
    value->scalar = read_sum(text);
    text_expect(text, ")");
    return true;
}

/* The listing leaves out the expression of a float or a boolean, so each gets a symbol. */
static sym fresh_expression(struct text *text) {
    return sym_opaque(text->program->syms, context_format(text->context, "Symbol('zuf%u')",
                                                          text->program->values.count));
}

void text_type(struct text *text, struct value *value) {
    struct text ahead = *text;
    if (accept_integer_type(text, value)) {
        value->kind = VALUE_SYM_INT;
    } else if (text_accept(text, "float")) {
        value->kind = VALUE_SYM_FLOAT;
        value->scalar = fresh_expression(text);
    } else if (!text_accept(&ahead, "bool[") && text_accept(text, "bool")) {
        value->kind = VALUE_SYM_BOOL;
        value->scalar = fresh_expression(text);
    } else if (text_accept(text, "object")) {
        value->kind = VALUE_CUSTOM_OBJECT;
        value->text = SPAN("{\"class_fqn\": \"Object\"}");
    } else {
        value->type = read_tensor_type(text);
        value->held_as_scalar = accept_integer_type(text, value);
    }
}
