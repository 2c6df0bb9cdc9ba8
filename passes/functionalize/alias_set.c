#include "passes/functionalize/alias_set.h"

enum {
    /* How many writes a read compares itself with before it takes the safe path. */
    WRITES_COMPARED = 16,
    LONGEST_PATH = 32,
};

struct view *alias_set_create(struct builder *builder, value_id value,
                              const struct tensor_type *layout) {
    struct context *scratch = builder->program->scratch;
    struct alias_set *set = NEW(scratch, struct alias_set);
    struct view *base = NEW(scratch, struct view);
    base->set = set;
    base->layout = layout_simplified(builder->program, layout);
    base->value = value;
    base->origin = program_value(builder->program, value)->producer;
    set->base = set->focus = base;
    set->storage = value;
    return base;
}

struct view *view_derive(struct builder *builder, struct view *parent, const struct step *step,
                         enum answer *fits) {
    const struct tensor_type *layout;
    enum answer answer = step_layout(builder->program, step, parent->layout, &layout);
    if (fits) {
        *fits = answer;
    }
    /* `x[0].add_(1); x[0].mul_(2)` takes the same view twice. */
    if (parent->toward_focus && step_equal(&parent->toward_focus->step, step)) {
        return parent->toward_focus;
    }
    struct view *view = context_alloc_raw(builder->program->scratch, 1, sizeof *view);
    *view = (struct view){
        .set = parent->set,
        .parent = parent,
        .step = *step,
        .layout = layout,
        .conjugated = parent->conjugated != (step->kind == STEP_CONJUGATE),
        .negated = parent->negated != (step->kind == STEP_NEGATE),
        .may_repeat = parent->may_repeat || step->kind == STEP_EXPAND || step->kind == STEP_UNFOLD,
        .origin = builder->origin,
    };
    return view;
}

/* ---- Moving the focus ---- */

static bool leads_to_focus(const struct view *view) {
    return view->toward_focus || view == view->set->focus;
}

/* Writes the pending updates back as far as `ancestor`, which then holds its current value. */
static void raise_focus(struct builder *builder, struct view *ancestor) {
    struct alias_set *set = ancestor->set;
    const struct node *origin = builder->origin;
    builder->origin = set->writer;
    for (; set->focus != ancestor; set->focus = set->focus->parent) {
        struct view *parent = set->focus->parent;
        parent->value =
            emit_write_back(builder, parent->value, &set->focus->step, set->focus->value);
        parent->generation = set->writes.count;
        parent->toward_focus = NULL;
    }
    builder->origin = origin;
}

/* Turns the parent links from `view` up to `ancestor` into a list to walk downwards. */
static struct view **path_from(const struct builder *builder, const struct view *ancestor,
                               struct view *view, uint32_t *length) {
    *length = 0;
    for (const struct view *at = view; at != ancestor; at = at->parent) {
        ++*length;
    }
    struct view **path =
        context_alloc_raw(builder->program->scratch, *length, sizeof(struct view *));
    for (uint32_t i = *length; i-- > 0; view = view->parent) {
        path[i] = view;
    }
    return path;
}

/* Each read or write pays for the steps between its view and the focus, so a view at the end of a
 * long chain is attached to the base directly, by its layout. */
static void shorten_path(struct builder *builder, struct view *view) {
    uint32_t steps = 0;
    for (const struct view *at = view; !leads_to_focus(at) && steps <= LONGEST_PATH;
         at = at->parent) {
        steps++;
    }
    struct sym_table *syms = builder->program->syms;
    const struct tensor_type *layout = view->layout;
    const struct tensor_type *base = view->set->base->layout;
    if (steps <= LONGEST_PATH || !dtype_width(layout->dtype) || !layout_is_dense(syms, base) ||
        !builder_can_compute(builder, sym_sub(syms, layout->offset, base->offset)) ||
        !builder_can_compute_all(builder, layout->sizes, layout->rank) ||
        !builder_can_compute_all(builder, layout->strides, layout->rank)) {
        return;
    }
    struct view detached = *view;
    detached.parent = NULL;
    view->parent = view_of_storage(builder, &detached, view->layout);
    view->step = view->parent->step;
}

/* ---- Reading ---- */

bool view_same_contents(const struct view *a, const struct view *b) {
    return a == b || (a->conjugated == b->conjugated && a->negated == b->negated &&
                      region_equal(a->layout, b->layout));
}

/* The generation that the latest write to the view's region started, or a later one. */
static uint32_t last_touched(struct sym_table *syms, const struct view *view) {
    const struct alias_set *set = view->set;
    uint32_t known = view->value ? view->generation : 0;
    uint32_t generation = set->writes.count;
    if (generation == known || !view->parent || !set->writes.items[generation - 1].view->parent) {
        return generation; /* the base meets every region */
    }
    struct byte_range range;
    if (region_fixed_range(syms, view->layout, &range) &&
        (range.end <= set->hull.start || set->hull.end <= range.start)) {
        return 0;
    }
    for (uint32_t compared = 0; generation > known && compared < WRITES_COMPARED; compared++) {
        if (!region_disjoint(syms, view->layout, set->writes.items[generation - 1].view->layout)) {
            break;
        }
        generation--;
    }
    return generation;
}

static void replay(struct builder *builder, struct view *view) {
    const struct node *origin = builder->origin;
    builder->origin = view->origin;
    view->value = emit_step(builder, view->parent->value, &view->step);
    view->generation = view->parent->generation;
    if (view->namesake) {
        builder_inherit_name(builder, view->value, view->namesake);
        view->namesake = NO_VALUE;
    }
    builder->origin = origin;
}

value_id view_read(struct builder *builder, struct view *view) {
    struct alias_set *set = view->set;
    alias_set_require_certain(builder, set);
    uint32_t needed = last_touched(builder->program->syms, view);
    bool fresh = view->value && view->generation >= needed;
    if (!fresh && needed && view_same_contents(set->writes.items[needed - 1].view, view)) {
        view->value = set->writes.items[needed - 1].value;
    } else if (!fresh) {
        if (needed) {
            shorten_path(builder, view);
        }
        struct view *source = view;
        while (!(source->value && source->generation >= needed) && !leads_to_focus(source)) {
            source = source->parent;
        }
        if (source->generation < needed) {
            raise_focus(builder, source);
        }
        uint32_t length;
        struct view **path = path_from(builder, source, view, &length);
        for (uint32_t i = 0; i < length; i++) {
            replay(builder, path[i]);
        }
    }
    view->generation = set->writes.count;
    return view->value;
}

/* ---- Writing ---- */

static void widen_hull(struct sym_table *syms, struct alias_set *set, const struct view *view) {
    struct byte_range range;
    if (!region_fixed_range(syms, view->layout, &range)) {
        range = (struct byte_range){SYM_LEAST_CONSTANT, INT64_MAX};
    }
    bool first = set->writes.count == 0;
    set->hull.start = first || range.start < set->hull.start ? range.start : set->hull.start;
    set->hull.end = first || range.end > set->hull.end ? range.end : set->hull.end;
}

/* Makes `view` the focus, with every ancestor ready for its update. */
static void lower_focus(struct builder *builder, struct view *view) {
    struct alias_set *set = view->set;
    struct view *fork = view;
    while (!leads_to_focus(fork)) {
        fork = fork->parent;
    }
    if (fork == view) {
        for (; set->focus != view; set->focus = set->focus->parent) {
            set->focus->parent->toward_focus = NULL; /* the write covers this update */
        }
        return;
    }
    raise_focus(builder, fork);
    uint32_t length;
    struct view **path = path_from(builder, fork, view, &length);
    for (uint32_t i = 0; i < length; i++) {
        set->focus->toward_focus = path[i];
        set->focus = path[i];
        if (path[i] != view && (!path[i]->value || path[i]->generation != set->writes.count)) {
            replay(builder, path[i]);
        }
    }
}

void view_write(struct builder *builder, struct view *view, value_id value) {
    struct program *program = builder->program;
    struct alias_set *set = view->set;
    alias_set_require_certain(builder, set);
    if (layout_is_empty(view->layout)) {
        return;
    }
    if (view_same_contents(set->focus, view)) {
        view = set->focus;
    } else if (view->may_repeat) {
        view = view_of_storage(builder, view, view->layout);
    } else if (set->writes.count) {
        shorten_path(builder, view);
    }
    lower_focus(builder, view);
    widen_hull(program->syms, set, view);
    VECTOR_PUSH(program->scratch, &set->writes, ((struct logged_write){view, value}));
    view->value = value;
    view->generation = set->writes.count;
    set->writer = builder->origin;
    alias_set_mark_maybe_written(set, builder->origin);
}
