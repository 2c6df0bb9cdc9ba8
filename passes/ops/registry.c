/* Reads the tables beside this file. A line holds an operator, then ` | ` and its facts:
 *
 *   a word from `flag_words`   sets that flag
 *   functional=NAME            its functional variant
 *   copy=NAME                  its `_copy` variant
 *   writes=A,B                 parameters that it writes although the schema does not say so
 *   when=PARAMETER             it draws, or does those writes, only if this is true or nonzero
 *   dtype=RULES                the dtypes of its results; see result_dtype.c
 *
 * aten.txt, libraries.txt and fused.txt give whole schemas, and the other two only names. */
#include "passes/ops/registry.h"

/* The Makefile turns each file into a string. */
extern const char embedded_aten[], embedded_libraries[], embedded_fused[], embedded_builtins[],
    embedded_corrections[];

#define ATEN_PREFIX "torch.ops.aten."

enum {
    SHORT_LINE = 64 /* half of the average in aten.txt */
};

static const struct {
    const char *word;
    enum op_flag flag;
} flag_words[] = {
    {"core", OP_IS_CORE},
    {"pointwise", OP_IS_POINTWISE},
    {"promotes", OP_PROMOTES},
    {"random", OP_IS_RANDOM},
    {"rebinds", OP_REBINDS},
    {"scalar", OP_IS_SCALAR},
    {"higher_order", OP_IS_HIGHER_ORDER},
    {"vmap", OP_IS_VMAP},
    {"aliases", OP_HIDES_ALIAS},
    {"retains", OP_RETAINS},
    {"draws_in_memory_order", OP_DRAWS_IN_MEMORY_ORDER},
    {"draws_by_layout", OP_DRAWS_BY_LAYOUT},
    {"fills", OP_FILLS},
    {"moves", OP_ONLY_MOVES},
    {"effect", OP_HAS_EFFECT},
    {"reads_layout", OP_READS_LAYOUT},
    {"keeps_strides", OP_KEEPS_STRIDES},
    {"unsupported", OP_IS_UNSUPPORTED},
    {"harmless", 0},
};

/* ---- Finding and adding ---- */

static struct op *find_in(const struct op_list *list, struct span target, uint64_t hash) {
    struct table_probe probe = table_probe(&list->by_target, hash);
    for (uint32_t index; (index = table_next(&probe));) {
        if (span_equal(list->ops.items[index]->target, target)) {
            return list->ops.items[index];
        }
    }
    return NULL;
}

static struct op_source *source_named(const struct registry *registry, struct span name) {
    struct table_probe probe = table_probe(&registry->sources_by_name, span_hash(name));
    for (uint32_t index; (index = table_next(&probe));) {
        if (span_equal(registry->sources.items[index - 1].name, name)) {
            return &registry->sources.items[index - 1];
        }
    }
    return NULL;
}

/* The tables leave out the prefix, and the overload "default". */
static struct op_source *find_source(const struct registry *registry, struct span target) {
    struct span name = target;
    if (!span_take_prefix(&name, SPAN(ATEN_PREFIX))) {
        return NULL;
    }
    struct span overload = name;
    struct span stem = span_take_until(&overload, '.');
    if (!overload.size) {
        return NULL;
    }
    return source_named(registry, span_equal(overload, SPAN("default")) ? stem : name);
}

static struct op *load(struct context *context, const struct registry *registry,
                       struct op_source *source);

static struct op *find(struct context *context, const struct registry *registry,
                       struct span target) {
    uint64_t hash = span_hash(target);
    struct op *op = registry->inherited ? find_in(registry->inherited, target, hash) : NULL;
    if (!op || op_has(op, OP_IS_CUSTOM)) {
        struct op *own = find_in(registry->own, target, hash);
        op = own ? own : op;
    }
    struct op_source *source = op ? NULL : find_source(registry, target);
    return source ? load(context, registry, source) : op;
}

const struct op *registry_find(struct context *context, const struct registry *registry,
                               struct span target) {
    const struct op *op = find(context, registry, target);
    return op && op_has(op, OP_IS_FUSED) ? NULL : op;
}

static struct span join(struct context *context, const struct span *parts, size_t count) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].size;
    }
    char *text = context_alloc_raw(context, size, 1);
    for (size_t i = 0, at = 0; i < count; at += parts[i++].size) {
        memcpy(text + at, parts[i].data, parts[i].size);
    }
    return (struct span){text, size};
}

static struct op *find_by_name(struct context *context, const struct registry *registry,
                               struct span name) {
    bool has_overload = memchr(name.data, '.', name.size) != NULL;
    struct span parts[] = {SPAN(ATEN_PREFIX), name, has_overload ? SPAN("") : SPAN(".default")};
    struct span target = join(context, parts, 3);
    struct op *op = find(context, registry, target);
    if (!op && !(op = find(context, registry, name))) {
        context_fail(context, ERROR_INTERNAL, "The operator table has no %.*s.", SPAN_ARGS(name));
    }
    return op;
}

struct op *registry_edit(struct context *context, struct registry *registry, struct span name) {
    return find_by_name(context, registry, name);
}

const struct op *registry_named(struct context *context, const struct registry *registry,
                                struct span name) {
    return find_by_name(context, registry, name);
}

const struct kernel **registry_kernels(struct context *context, struct registry *registry,
                                       struct span name) {
    struct op_source *source = source_named(registry, name);
    if (!source) {
        return find_by_name(context, registry, name)->kernels;
    }
    if (!source->kernels) {
        source->kernels = NEW_ARRAY(context, const struct kernel *, KEY_COUNT);
    }
    return source->kernels;
}

static struct op *add(struct context *context, struct op_list *list, struct op op) {
    struct op *added = COPY_ARRAY(context, struct op, &op, 1);
    VECTOR_PUSH(context, &list->ops, added);
    table_insert(context, &list->by_target, span_hash(op.target), list->ops.count - 1);
    return added;
}

static struct op op_from_schema(struct context *context, struct span text) {
    struct op op = {.schema = schema_parse(context, text)};
    const struct schema *schema = &op.schema;
    struct span parts[] = {
        SPAN("torch.ops."), schema->space.size ? schema->space : SPAN("aten"),
        SPAN("."),          schema->name,
        SPAN("."),          schema->overload.size ? schema->overload : SPAN("default")};
    op.name = op.target = join(context, parts, 6);
    for (uint32_t i = 0; i < schema->parameter_count; i++) {
        op.flags |= schema->parameters[i].written ? OP_WRITES : 0;
    }
    for (uint32_t i = 0; i < schema->result_count; i++) {
        op.flags |= schema->results[i].aliased && !schema->results[i].written ? OP_IS_VIEW : 0;
    }
    /* What returns nothing and writes nothing can only be there for its effect. */
    op.flags |= schema->result_count == 0 && !op_has(&op, OP_WRITES) ? OP_HAS_EFFECT : 0;
    return op;
}

struct registry *registry_extend(struct context *context, const struct registry *parent) {
    struct registry *registry = NEW(context, struct registry);
    if (parent) {
        *registry = *parent;
        registry->inherited = parent->own;
    }
    registry->arena = context->arena;
    registry->own = NEW(context, struct op_list);
    VECTOR_PUSH(context, &registry->own->ops, NULL);
    return registry;
}

static struct op custom_op(struct context *context, struct span schema) {
    struct op op = op_from_schema(context, schema);
    op.flags |= OP_IS_CUSTOM;
    if (!op.schema.space.size) {
        context_fail(context, ERROR_INVALID_SCHEMA,
                     "The schema of %.*s must begin with its namespace, as in mylib::%.*s.",
                     SPAN_ARGS(op.schema.name), SPAN_ARGS(op.schema.name));
    }
    return op;
}

/* The caller may have another release of a library than the one that libraries.txt describes. */
static bool is_outdated_by(const struct registry *registry, const struct op *known,
                           const struct op *given) {
    return op_has(known, OP_IS_CUSTOM) && !span_equal(known->schema.text, given->schema.text) &&
           !find_in(registry->own, known->target, span_hash(known->target));
}

void registry_add_custom(struct context *context, struct registry *registry, struct span schema) {
    struct op op = custom_op(context, schema);
    const struct op *known = find(context, registry, op.target);
    if (!known || is_outdated_by(registry, known, &op)) {
        op.flags |= known ? known->flags & OP_RETAINS : 0;
        add(context, registry->own, op);
    }
}

/* ---- The tables ---- */

static bool next_entry(struct span *table, struct span *head, struct span *facts) {
    while (table->size) {
        *facts = span_take_until(table, '\n');
        if (facts->size && facts->data[0] != '#') {
            *head = span_take_until(facts, '|');
            head->size -= head->data[head->size - 1] == ' ';
            return true;
        }
    }
    return false;
}

static uint32_t parameter_of(struct context *context, const struct op *op, struct span name) {
    uint32_t index = schema_find(&op->schema, name);
    if (index == op->schema.parameter_count) {
        context_fail(context, ERROR_INTERNAL, "%.*s has no parameter %.*s.", SPAN_ARGS(op->name),
                     SPAN_ARGS(name));
    }
    return index;
}

static enum op_flag flag_of(struct context *context, struct span word) {
    for (size_t i = 0; i < sizeof flag_words / sizeof *flag_words; i++) {
        if (span_equal(word, span_of(flag_words[i].word))) {
            return flag_words[i].flag;
        }
    }
    context_fail(context, ERROR_INTERNAL, "Unknown fact in the operator table: %.*s.",
                 SPAN_ARGS(word));
}

static void apply_facts(struct context *context, const struct registry *registry, struct op *op,
                        struct span facts) {
    while (facts.size) {
        struct span value = span_take_until(&facts, ' ');
        struct span key = span_take_until(&value, '=');
        if (span_equal(key, SPAN("functional"))) {
            op->functional_variant = find_by_name(context, registry, value);
        } else if (span_equal(key, SPAN("dtype"))) {
            op->dtype_rules = value;
        } else if (span_equal(key, SPAN("copy"))) {
            struct op *variant = find_by_name(context, registry, value);
            variant->flags |= OP_IS_VIEW_COPY | OP_ONLY_MOVES;
            op->copy_variant = variant;
        } else if (span_equal(key, SPAN("when"))) {
            op->switch_parameter = parameter_of(context, op, value) + 1;
        } else if (span_equal(key, SPAN("writes"))) {
            op->flags |= OP_WRITES;
            while (value.size) {
                uint32_t index = parameter_of(context, op, span_take_until(&value, ','));
                op->schema.parameters[index].written = true;
            }
        } else if (key.size) {
            op->flags |= flag_of(context, key);
        }
    }
}

static struct op *load(struct context *context, const struct registry *registry,
                       struct op_source *source) {
    struct context lasting = *context;
    lasting.arena = registry->arena;
    struct op *op = add(&lasting, registry->own, op_from_schema(&lasting, source->schema));
    op->name = source->name;
    if (source->kernels) {
        memcpy(op->kernels, source->kernels, sizeof op->kernels);
    }
    if (!registry->inherited) {
        source->kernels = op->kernels;
    }
    op->flags |= op_has(op, OP_IS_VIEW) ? OP_ONLY_MOVES : 0;
    apply_facts(&lasting, registry, op, source->facts);
    return op;
}

/* Facts are too short to repay what memmem sets up. */
static bool has_fact(struct span facts, struct span fact) {
    while (facts.size && !span_starts_with(facts, fact)) {
        span_take_until(&facts, ' ');
    }
    return facts.size > 0;
}

static void index_aten(struct context *context, struct registry *registry) {
    struct op_source source = {0};
    struct span table = span_of(embedded_aten);
    VECTOR_RESERVE(context, &registry->sources, table.size / SHORT_LINE);
    while (next_entry(&table, &source.schema, &source.facts)) {
        source.name = span_take_until(&(struct span){source.schema.data, source.schema.size}, '(');
        VECTOR_PUSH(context, &registry->sources, source);
    }
    table_reserve(context, &registry->sources_by_name, registry->sources.count);
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        table_insert(context, &registry->sources_by_name,
                     span_hash(registry->sources.items[i].name), i + 1);
    }
    /* These cannot wait: they share kernels with their variants. */
    for (uint32_t i = 0; i < registry->sources.count; i++) {
        source = registry->sources.items[i];
        if (has_fact(source.facts, SPAN("copy=")) || has_fact(source.facts, SPAN("rebinds"))) {
            find_by_name(context, registry, source.name);
        }
    }
}

struct registry *registry_create(struct context *context) {
    struct registry *registry = registry_extend(context, NULL);
    index_aten(context, registry);
    struct span head;
    struct span facts;
    for (struct span table = span_of(embedded_builtins); next_entry(&table, &head, &facts);) {
        struct op *op = add(context, registry->own, (struct op){.target = head, .name = head});
        apply_facts(context, registry, op, facts);
    }
    for (struct span table = span_of(embedded_libraries); next_entry(&table, &head, &facts);) {
        add(context, registry->own, custom_op(context, head));
    }
    for (struct span table = span_of(embedded_fused); next_entry(&table, &head, &facts);) {
        struct op op = op_from_schema(context, head);
        op.name = op.target = span_take_until(&head, '(');
        op.flags |= OP_IS_FUSED;
        add(context, registry->own, op);
    }
    for (struct span table = span_of(embedded_corrections); next_entry(&table, &head, &facts);) {
        apply_facts(context, registry, registry_edit(context, registry, head), facts);
    }
    static const char *const names[OP_ID_COUNT] = {
#define OP(enumerator, name) [OP_##enumerator] = (name),
#include "passes/ops/named_ops.def"
#undef OP
    };
    for (enum op_id id = OP_UNNAMED + 1; id < OP_ID_COUNT; id++) {
        struct op *op = registry_edit(context, registry, span_of(names[id]));
        op->id = id;
        registry->named[id] = op;
    }
    return registry;
}
