/* Floats and conditions are opaque, so renaming works on the text of an expression, where the name
 * of a symbol stands between single quotes. */
#include "proto/ir/symbol_renames.h"

#include "proto/base/rope.h"
#include "proto/base/table.h"

/* The two are the same for a symbol that was met, and keeps its name. */
struct symbol_rename {
    struct span from;
    struct span to;
};

struct renamed_sym {
    sym from;
    sym to;
};

struct symbol_renames {
    struct program *program;
    VECTOR(struct symbol_rename) symbols;
    struct table symbol_index;
    VECTOR(struct renamed_sym) expressions;
    struct table expression_index;
};

struct symbol_renames *symbol_renames_create(struct program *program) {
    struct symbol_renames *renames = NEW(program->scratch, struct symbol_renames);
    renames->program = program;
    return renames;
}

static const struct symbol_rename *find(const struct symbol_renames *renames, struct span name) {
    struct table_probe probe = table_probe(&renames->symbol_index, span_hash(name));
    for (uint32_t index; (index = table_next(&probe));) {
        if (span_equal(renames->symbols.items[index - 1].from, name)) {
            return &renames->symbols.items[index - 1];
        }
    }
    return NULL;
}

static void add(struct symbol_renames *renames, struct symbol_rename rename) {
    struct context *scratch = renames->program->scratch;
    VECTOR_PUSH(scratch, &renames->symbols, rename);
    table_insert(scratch, &renames->symbol_index, span_hash(rename.from), renames->symbols.count);
}

/* Takes the text up to the next quote, and that quote. Names are every other piece. */
static struct span take_piece(struct span *text) {
    const char *quote = text->size ? memchr(text->data, '\'', text->size) : NULL;
    struct span piece = {text->data, quote ? (size_t)(quote - text->data) : text->size};
    if (text->size) {
        size_t taken = piece.size + (quote != NULL);
        *text = (struct span){text->data + taken, text->size - taken};
    }
    return piece;
}

bool symbol_renames_unify(struct symbol_renames *renames, sym later, sym earlier) {
    if (later == earlier || sym_is_constant(later) || sym_is_constant(earlier)) {
        return later == earlier;
    }
    struct span from = sym_text(renames->program->syms, later);
    struct span to = sym_text(renames->program->syms, earlier);
    struct symbol_rename needed = {0};
    if (!from.size || !to.size) {
        return false;
    }
    for (bool is_name = false; from.size || to.size; is_name = !is_name) {
        struct symbol_rename pair = {take_piece(&from), take_piece(&to)};
        const struct symbol_rename *known = is_name ? find(renames, pair.from) : NULL;
        if (needed.from.size && span_equal(needed.from, pair.from)) {
            known = &needed;
        }
        if (span_equal(known ? known->to : pair.from, pair.to)) {
            continue;
        }
        if (!is_name || known || needed.from.size || !pair.from.size) {
            return false;
        }
        needed = pair;
    }
    if (needed.from.size) {
        add(renames, needed);
    }
    return true;
}

/* Returns `text` itself if it names no renamed symbol. */
static struct span rename_in_text(struct symbol_renames *renames, struct span text) {
    struct context *context = renames->program->context;
    struct rope renamed = {0};
    const char *copied = text.data;
    for (struct span rest = text; take_piece(&rest), rest.size;) {
        struct span name = take_piece(&rest);
        const struct symbol_rename *rename = find(renames, name);
        if (!rename) {
            add(renames, (struct symbol_rename){name, name});
        } else if (!span_equal(rename->to, name)) {
            rope_append(context, &renamed, (struct span){copied, (size_t)(name.data - copied)});
            rope_append(context, &renamed, rename->to);
            copied = name.data + name.size;
        }
    }
    if (copied == text.data) {
        return text;
    }
    rope_append(context, &renamed, (struct span){copied, text.size - (size_t)(copied - text.data)});
    return rope_flatten(context, &renamed);
}

static sym rename_anew(struct symbol_renames *renames, sym s) {
    struct sym_table *syms = renames->program->syms;
    struct span text = sym_text(syms, s);
    struct span renamed = rename_in_text(renames, text);
    sym operands[2];
    if (renamed.data == text.data) {
        return s;
    }
    if (sym_split(syms, s, operands) == SYM_OPAQUE) {
        return sym_opaque(syms, renamed);
    }
    return sym_parse(syms, renamed, &s) ? s : sym_unknown(syms);
}

sym symbol_renames_in_sym(struct symbol_renames *renames, sym s) {
    if (sym_is_constant(s)) {
        return s;
    }
    uint64_t hash = hash_mix(0, (uint64_t)s);
    struct table_probe probe = table_probe(&renames->expression_index, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        if (renames->expressions.items[index - 1].from == s) {
            return renames->expressions.items[index - 1].to;
        }
    }
    struct context *scratch = renames->program->scratch;
    context_poll(renames->program->context);
    struct renamed_sym renamed = {s, rename_anew(renames, s)};
    VECTOR_PUSH(scratch, &renames->expressions, renamed);
    table_insert(scratch, &renames->expression_index, hash, renames->expressions.count);
    return renamed.to;
}

const struct tensor_type *symbol_renames_in_type(struct symbol_renames *renames,
                                                 const struct tensor_type *type) {
    sym sizes[MAX_RANK];
    sym strides[MAX_RANK];
    sym offset = symbol_renames_in_sym(renames, type->offset);
    bool changed = offset != type->offset;
    for (uint32_t d = 0; d < type->rank; d++) {
        sizes[d] = symbol_renames_in_sym(renames, type->sizes[d]);
        strides[d] = symbol_renames_in_sym(renames, type->strides[d]);
        changed |= sizes[d] != type->sizes[d] || strides[d] != type->strides[d];
    }
    if (!changed) {
        return type;
    }
    struct context *context = renames->program->context;
    struct tensor_type *renamed = COPY_ARRAY(context, struct tensor_type, type, 1);
    renamed->sizes = COPY_ARRAY(context, sym, sizes, type->rank);
    renamed->strides = COPY_ARRAY(context, sym, strides, type->rank);
    renamed->offset = offset;
    return renamed;
}

void symbol_renames_in_value(struct symbol_renames *renames, value_id id) {
    struct value *value = program_value(renames->program, id);
    value->scalar = symbol_renames_in_sym(renames, value->scalar);
    if (value->kind == VALUE_TENSOR) {
        value->type = symbol_renames_in_type(renames, value->type);
    }
}
