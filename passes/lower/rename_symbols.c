/* Records of floats and conditions are only text to us, so all renaming is done on text, where a
 * symbol's name stands between single quotes. */
#include "passes/lower/rename_symbols.h"

#include "passes/ops/layout.h"
#include "proto/base/rope.h"

static const struct symbol_rename *find(const symbol_renames *renames, struct span name) {
    struct table_probe probe = table_probe(&renames->index, span_hash(name));
    for (uint32_t index; (index = table_next(&probe));) {
        if (span_equal(renames->list.items[index - 1].from, name)) {
            return &renames->list.items[index - 1];
        }
    }
    return NULL;
}

static bool is_data_dependent_symbol(struct sym_table *syms, sym s) {
    sym operands[2];
    int64_t example;
    return sym_split(syms, s, operands) == SYM_SYMBOL && !sym_hint(syms, s, &example);
}

bool symbol_renames_add(const struct program *program, symbol_renames *renames, sym from, sym to) {
    if (!is_data_dependent_symbol(program->syms, from) ||
        !is_data_dependent_symbol(program->syms, to)) {
        return false;
    }
    struct symbol_rename rename = {sym_pretty(program->syms, from), sym_pretty(program->syms, to)};
    const struct symbol_rename *known = find(renames, rename.from);
    if (known) {
        return span_equal(known->to, rename.to);
    }
    VECTOR_PUSH(program->context, &renames->list, rename);
    table_insert(program->context, &renames->index, span_hash(rename.from), renames->list.count);
    return true;
}

/* Returns `text` itself if it names none of the symbols. */
static struct span rename_in_text(struct context *context, const symbol_renames *renames,
                                  struct span text) {
    struct rope renamed = {0};
    size_t copied = 0;
    for (size_t at = 0, opened = 0; at < text.size; at++) {
        if (text.data[at] != '\'') {
            continue;
        }
        const struct symbol_rename *rename =
            opened ? find(renames, (struct span){text.data + opened, at - opened}) : NULL;
        if (rename) {
            rope_append(context, &renamed, (struct span){text.data + copied, opened - copied});
            rope_append(context, &renamed, rename->to);
            copied = at;
        }
        opened = opened ? 0 : at + 1;
    }
    if (!copied) {
        return text;
    }
    rope_append(context, &renamed, (struct span){text.data + copied, text.size - copied});
    return rope_flatten(context, &renamed);
}

static sym rename_in_sym(const struct program *program, const symbol_renames *renames, sym s) {
    struct span text = sym_is_constant(s) ? SPAN("") : sym_text(program->syms, s);
    struct span renamed = rename_in_text(program->context, renames, text);
    sym result;
    return renamed.data != text.data && sym_parse(program->syms, renamed, &result) ? result : s;
}

static const struct tensor_type *rename_in_type(const struct program *program,
                                                const symbol_renames *renames,
                                                const struct tensor_type *type) {
    struct layout_draft draft = layout_draft(program, type);
    draft.type->offset = rename_in_sym(program, renames, type->offset);
    bool changed = draft.type->offset != type->offset;
    for (uint32_t d = 0; d < type->rank; d++) {
        draft.sizes[d] = rename_in_sym(program, renames, type->sizes[d]);
        draft.strides[d] = rename_in_sym(program, renames, type->strides[d]);
        changed |= draft.sizes[d] != type->sizes[d] || draft.strides[d] != type->strides[d];
    }
    return changed ? draft.type : type;
}

void program_rename_symbols(struct program *program, const symbol_renames *renames) {
    for (value_id id = 1; renames->list.count && id < program->values.count; id++) {
        context_poll(program->context);
        struct value *value = program_value(program, id);
        value->text = rename_in_text(program->context, renames, value->text);
        value->scalar = rename_in_sym(program, renames, value->scalar);
        if (value->kind == VALUE_TENSOR) {
            value->type = rename_in_type(program, renames, value->type);
        }
    }
}
