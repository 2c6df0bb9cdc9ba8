/* Floats and conditions are opaque, so renaming works on the text of an expression, where the name
 * of a symbol stands between single quotes. */
#include "proto/ir/symbol_renames.h"

#include "proto/base/map.h"
#include "proto/base/rope.h"

struct symbol_rename {
    struct span from;
    struct span to;
};

struct symbol_renames {
    struct program *program;
    struct name_set met;
    span_vector new_names;  /* parallel to `met`; a symbol that is not renamed has its own here */
    struct map expressions; /* each sym that was met, to the renamed one */
};

struct symbol_renames *symbol_renames_create(struct program *program) {
    struct symbol_renames *renames = NEW(program->scratch, struct symbol_renames);
    renames->program = program;
    return renames;
}

/* The name that a symbol has from now on: `to`, unless it was met before. */
static struct span settle(struct symbol_renames *renames, struct span from, struct span to) {
    uint32_t index = name_set_intern(renames->program->scratch, &renames->met, from);
    if (index == renames->new_names.count) {
        VECTOR_PUSH(renames->program->scratch, &renames->new_names, to);
    }
    return renames->new_names.items[index];
}

/* Takes the text up to the next quote, and that quote. Names are every other piece. */
static struct span take_piece(struct span *text) {
    return span_take_until(text, '\'');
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
        uint32_t index = is_name ? name_set_find(&renames->met, pair.from) : NO_NAME;
        const struct span *known = index == NO_NAME ? NULL : &renames->new_names.items[index];
        if (needed.from.size && span_equal(needed.from, pair.from)) {
            known = &needed.to;
        }
        if (span_equal(known ? *known : pair.from, pair.to)) {
            continue;
        }
        if (!is_name || known || needed.from.size || !pair.from.size) {
            return false;
        }
        needed = pair;
    }
    if (needed.from.size) {
        settle(renames, needed.from, needed.to);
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
        struct span new_name = settle(renames, name, name);
        if (!span_equal(new_name, name)) {
            rope_append(context, &renamed, (struct span){copied, (size_t)(name.data - copied)});
            rope_append(context, &renamed, new_name);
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
    const sym *known = map_find(&renames->expressions, (uint64_t)s);
    if (known) {
        return *known;
    }
    struct context *scratch = renames->program->scratch;
    context_poll(renames->program->context);
    sym renamed = rename_anew(renames, s);
    map_add(scratch, &renames->expressions, (uint64_t)s, COPY_ARRAY(scratch, sym, &renamed, 1));
    return renamed;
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
