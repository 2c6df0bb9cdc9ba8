#include "passes/verify/equivalence/probes.h"

#include "passes/ops/op.h"

enum {
    PROBES_FOR_A_PROGRAM = 1 << 16,
    LEAST_PROBES = 24,
    MOST_PROBES = 4096,
    MOST_SAMPLES = 256,
};

typedef VECTOR(int64_t) index_list;

struct prober prober_create(struct check *check, uint32_t node_count) {
    int64_t limit = PROBES_FOR_A_PROGRAM / ((int64_t)node_count + 1);
    limit = limit < LEAST_PROBES ? LEAST_PROBES : limit;
    return (struct prober){check, .exhaustive_limit = limit < MOST_PROBES ? limit : MOST_PROBES};
}

/* ---- Borders ---- */

/* Notes the indexes on both sides of the border before `index`. */
static void note_border(struct prober *prober, int64_t size, int64_t index) {
    struct context *context = prober->check->context;
    if (index <= 0 || index >= size) {
        return;
    }
    index_list *borders = map_find(&prober->borders, size);
    if (!borders) {
        borders = NEW(context, index_list);
        map_add(context, &prober->borders, size, borders);
    }
    VECTOR_PUSH(context, borders, index - 1);
    VECTOR_PUSH(context, borders, index);
}

static bool example_number(const struct program *program, const struct argument *argument,
                           int64_t *number) {
    if (argument && argument->kind == ARGUMENT_SYM_INT) {
        return sym_hint(program->syms, program_value(program, argument->value)->scalar, number);
    }
    *number = argument ? argument->integer : 0;
    return argument && argument->kind == ARGUMENT_INT;
}

static void note_borders_of(struct prober *prober, const struct program *program,
                            const struct node *node) {
    int64_t dim;
    int64_t size;
    if (node->argument_count < 3 || node->arguments[0].kind != ARGUMENT_TENSOR ||
        !example_number(program, node_argument(node, SPAN("dim")), &dim)) {
        return;
    }
    const struct tensor_type *type = program_type(program, node->arguments[0].value);
    dim += dim < 0 ? type->rank : 0;
    if (dim < 0 || dim >= type->rank || !sym_hint(program->syms, type->sizes[dim], &size) ||
        size < 0) {
        return;
    }
    static const struct span names[] = {SPAN_INITIALIZER("index"), SPAN_INITIALIZER("start"),
                                        SPAN_INITIALIZER("end")};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        int64_t index;
        if (example_number(program, node_argument(node, names[i]), &index)) {
            note_border(prober, size, index < 0 ? index + size : index);
        }
    }
}

void prober_note_borders(struct prober *prober, const struct program *program,
                         const struct graph *graph) {
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        context_poll(program->context);
        const struct node *node = graph->nodes.items[n];
        for (uint32_t i = 0; i < node->argument_count; i++) {
            if (node->arguments[i].kind == ARGUMENT_GRAPH) {
                prober_note_borders(prober, program, node->arguments[i].graph);
            }
        }
        if (node->op && node->op->kernels[KEY_ELEMENT]) {
            note_borders_of(prober, program, node);
        }
    }
}

/* ---- Probes ---- */

static uint64_t shape_hash(const struct tensor *shape) {
    uint64_t hash = hash_pair(shape->rank, 0);
    for (uint32_t i = 0; i < shape->rank; i++) {
        hash = hash_mix(hash, shape->dimensions[i].size);
    }
    return hash;
}

static void list_every_element(const struct tensor *shape, struct probes *probes) {
    for (uint32_t probe = 0; probe < probes->count; probe++) {
        int64_t rest = probe;
        for (uint32_t i = shape->rank; i-- > 0;) {
            probes->indexes[probe * shape->rank + i] = rest % shape->dimensions[i].size;
            rest /= shape->dimensions[i].size;
        }
    }
}

/* The first and the last element, then points whose indexes are each, by turns of a seeded die, at
 * an end, at a border or anywhere. */
static void list_samples(struct prober *prober, const struct tensor *shape, struct probes *probes) {
    for (uint32_t i = 0; i < shape->rank; i++) {
        uint64_t size = shape->dimensions[i].size;
        const index_list *borders = map_find(&prober->borders, size);
        for (uint32_t probe = 0; probe < probes->count; probe++) {
            uint64_t random = hash_pair(hash_pair(size, i), probe);
            uint64_t die = probe < 2 ? probe : random >> 61;
            int64_t *index = &probes->indexes[probe * shape->rank + i];
            if (die < 2) {
                *index = (int64_t)(die * (size - 1));
            } else if (die < 5 && borders) {
                *index = borders->items[random % borders->count];
            } else {
                *index = (int64_t)(random % size);
            }
        }
    }
}

static void weigh(struct context *context, struct probes *probes, uint32_t rank) {
    probes->weights = NEW_ARRAY(context, uint64_t, probes->count);
    probes->weighted_indexes = NEW_ARRAY(context, uint64_t, rank);
    for (size_t probe = 0; probe < probes->count; probe++) {
        uint64_t weight = probes->weights[probe] = hash_pair(probe, rank) | 1;
        probes->total_weight += weight;
        for (uint32_t i = 0; i < rank; i++) {
            probes->weighted_indexes[i] += weight * (uint64_t)probes->indexes[probe * rank + i];
        }
    }
}

static struct probes *make_probes(struct prober *prober, const struct tensor *shape) {
    struct check *check = prober->check;
    int64_t count = tensor_count(check, shape);
    int64_t limit = prober->exhaustive_limit;
    struct probes *probes = NEW(check->context, struct probes);
    probes->elements = count;
    probes->count = count <= limit ? count : limit < MOST_SAMPLES ? limit : MOST_SAMPLES;
    probes->indexes = NEW_ARRAY(check->context, int64_t, (size_t)probes->count * shape->rank + 1);
    if (count <= limit) {
        list_every_element(shape, probes);
    } else {
        list_samples(prober, shape, probes);
        check->sampled =
            "Large tensors were probed at the borders of regions and at seeded points.";
    }
    weigh(check->context, probes, shape->rank);
    return probes;
}

const struct probes *prober_choose(struct prober *prober, const struct tensor *shape) {
    uint64_t key = shape_hash(shape);
    struct probes *probes = map_find(&prober->probes, key);
    if (!probes) {
        probes = make_probes(prober, shape);
        probes->shape = key;
        map_add(prober->check->context, &prober->probes, key, probes);
    }
    prober->elements += (double)probes->elements;
    prober->elements_followed += probes->count;
    return probes;
}

/* Most operands are views of a result that was never written. The name of such an element is linear
 * in its index, so the sum takes one term for each dimension. */
static uint64_t sum_in_source(const struct probes *probes, const struct tensor *tensor,
                              const struct source *source) {
    int64_t width = dtype_width(tensor->coding.dtype);
    uint64_t first = source_element(source, tensor->offset * width, width);
    uint64_t step = source_element(source, (tensor->offset + 1) * width, width) - first;
    uint64_t steps = 0;
    for (uint32_t i = 0; i < tensor->rank; i++) {
        steps += probes->weighted_indexes[i] * (uint64_t)tensor->dimensions[i].stride;
    }
    return first * probes->total_weight + step * steps;
}

uint64_t prober_fingerprint(struct prober *prober, const struct tensor *tensor) {
    const struct probes *probes = prober_choose(prober, tensor);
    const struct source *source = snapshot_source(tensor->storage->contents);
    uint64_t sum = 0;
    if (source && !source->is_undefined && !tensor->coding.conjugated && !tensor->coding.negated) {
        sum = sum_in_source(probes, tensor, source);
    } else {
        for (size_t i = 0; i < probes->count; i++) {
            const int64_t *index = probes->indexes + i * tensor->rank;
            sum += probes->weights[i] * tensor_read(prober->check, tensor, index, &source);
        }
    }
    return hash_pair(hash_pair(probes->shape, tensor->coding.dtype), sum);
}
