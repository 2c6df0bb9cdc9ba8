#include "passes/eliminate/shuffle.h"

void shuffle_start(struct sym_table *syms, struct shuffle *shuffle,
                   const struct tensor_type *source) {
    shuffle->factors[0] = (struct factor){tensor_type_count(syms, source), 1};
    shuffle->count = shuffle->factors[0].size != 1;
}

/* Cuts the factors so that each dimension of `type` is made of whole ones, and sets `ends[d]` to
 * the index just past those of dimension `d`. */
static bool cut(struct sym_table *syms, const struct shuffle *shuffle,
                const struct tensor_type *type, struct shuffle *pieces, uint32_t *ends) {
    uint32_t next = 0;
    struct factor rest = {1, 1};
    pieces->count = 0;
    for (uint32_t d = 0; d < type->rank; d++) {
        for (sym needed = type->sizes[d]; needed != 1;) {
            if (pieces->count == MAX_RANK || (rest.size == 1 && next == shuffle->count)) {
                return false;
            }
            rest = rest.size == 1 ? shuffle->factors[next++] : rest;
            sym quotient;
            if (sym_divide(syms, rest.size, needed, &quotient) == 0) {
                pieces->factors[pieces->count++] =
                    (struct factor){needed, sym_mul(syms, rest.stride, quotient)};
                rest.size = quotient;
                needed = 1;
            } else if (sym_divide(syms, needed, rest.size, &quotient) == 0) {
                pieces->factors[pieces->count++] = rest;
                rest.size = 1;
                needed = quotient;
            } else {
                return false;
            }
        }
        ends[d] = pieces->count;
    }
    return rest.size == 1 && next == shuffle->count;
}

bool shuffle_permute(struct sym_table *syms, struct shuffle *shuffle,
                     const struct tensor_type *from, const uint8_t *order) {
    struct shuffle pieces;
    uint32_t ends[MAX_RANK];
    if (layout_is_empty(from) || !cut(syms, shuffle, from, &pieces, ends)) {
        return false;
    }
    shuffle->count = 0;
    for (uint32_t d = 0; d < from->rank; d++) {
        for (uint32_t i = order[d] ? ends[order[d] - 1] : 0; i < ends[order[d]]; i++) {
            struct factor factor = pieces.factors[i];
            struct factor *last = shuffle->count ? &shuffle->factors[shuffle->count - 1] : NULL;
            if (last && last->stride == sym_mul(syms, factor.size, factor.stride)) {
                *last = (struct factor){sym_mul(syms, last->size, factor.size), factor.stride};
            } else {
                shuffle->factors[shuffle->count++] = factor;
            }
        }
    }
    return true;
}

/* ---- Planning ---- */

/* A plan whose permute has the given factors, in which size 1 is allowed, as its result. */
static bool plan_to(struct sym_table *syms, const struct factor *factors, uint32_t count,
                    struct shuffle_plan *plan) {
    uint64_t placed = 0;
    sym stride = 1;
    plan->rank = count;
    for (uint32_t place = count; place-- > 0;) {
        /* Dimensions of size 1 go in front, once the others have their places. */
        uint32_t found = count;
        for (uint32_t i = 0; i < count; i++) {
            bool fits = factors[i].size == 1 ? found == count : factors[i].stride == stride;
            found = !(placed >> i & 1) && fits ? i : found;
        }
        if (found == count) {
            return false;
        }
        placed |= UINT64_C(1) << found;
        plan->order[found] = (uint8_t)place;
        plan->sizes[place] = factors[found].size;
        stride = sym_mul(syms, stride, factors[found].size);
    }
    return true;
}

/* Permutes the source as it is, which works if each factor is made of whole dimensions of it. */
static bool plan_from_source(struct sym_table *syms, const struct shuffle *shuffle,
                             const struct tensor_type *source, const struct tensor_type *result,
                             struct shuffle_plan *plan) {
    sym outer_strides[MAX_RANK + 1];
    outer_strides[source->rank] = 1;
    for (uint32_t d = source->rank; d-- > 0;) {
        outer_strides[d] = sym_mul(syms, outer_strides[d + 1], source->sizes[d]);
    }
    uint8_t moved[MAX_RANK];
    uint32_t count = 0;
    for (uint32_t i = 0; i < shuffle->count; i++) {
        struct factor factor = shuffle->factors[i];
        uint32_t d = 0;
        while (d < source->rank && outer_strides[d] != sym_mul(syms, factor.size, factor.stride)) {
            d++;
        }
        for (; d < source->rank && outer_strides[d] != factor.stride && count < MAX_RANK; d++) {
            moved[count] = (uint8_t)d;
            count += source->sizes[d] != 1;
        }
        if (outer_strides[d] != factor.stride || (d == source->rank && factor.stride != 1) ||
            !count) {
            return false;
        }
    }
    /* Dimensions of size 1 go where the result has them, which may save the last reshape. */
    uint32_t next = 0;
    uint32_t single = 0;
    plan->rank = source->rank;
    plan->nodes = result->rank == source->rank ? 1 : 2;
    for (uint32_t d = 0; d < source->rank; d++) {
        while (single < source->rank && source->sizes[single] != 1) {
            single++;
        }
        bool wants_single = next == count || (d < result->rank && result->sizes[d] == 1);
        if (next == count && single == source->rank) {
            return false;
        }
        plan->order[d] = wants_single && single < source->rank ? (uint8_t)single++ : moved[next++];
        plan->sizes[d] = source->sizes[d];
        if (d < result->rank && source->sizes[plan->order[d]] != result->sizes[d]) {
            plan->nodes = 2;
        }
    }
    return next == count;
}

/* Permutes straight into the result, which works if each dimension of that lies in one factor. */
static bool plan_to_result(struct sym_table *syms, const struct shuffle *shuffle,
                           const struct tensor_type *result, struct shuffle_plan *plan) {
    struct shuffle pieces;
    uint32_t ends[MAX_RANK];
    struct factor dims[MAX_RANK];
    if (!cut(syms, shuffle, result, &pieces, ends)) {
        return false;
    }
    for (uint32_t d = 0, start = 0; d < result->rank; start = ends[d++]) {
        if (ends[d] - start > 1) {
            return false;
        }
        dims[d] = ends[d] == start ? (struct factor){1, 0} : pieces.factors[start];
    }
    plan->nodes = 2;
    return plan_to(syms, dims, result->rank, plan);
}

struct shuffle_plan shuffle_plan(struct sym_table *syms, const struct shuffle *shuffle,
                                 const struct tensor_type *source,
                                 const struct tensor_type *result) {
    struct shuffle_plan plan = {.permutes = shuffle->count > 1};
    if (!plan.permutes) {
        plan.nodes = !tensor_type_same_sizes(source, result);
    } else if (!plan_from_source(syms, shuffle, source, result, &plan) &&
               !plan_to_result(syms, shuffle, result, &plan)) {
        plan.nodes = plan_to(syms, shuffle->factors, shuffle->count, &plan) ? 3 : UINT32_MAX;
    }
    return plan;
}
