/* The tensors that share one storage, and what each of them holds now.
 *
 * The views of a storage form a tree whose root is the base; an edge is a step. Each view caches a
 * value, with the generation at which that value was right, and each write starts a generation.
 *
 * A write only replaces the value of its own view, which becomes the *focus*. The updates of its
 * ancestors stay pending: each is stale only within the child that leads to the focus. They are
 * written back one level at a time, and only as far up as a later read or write needs. So repeated
 * writes to a region scatter once, and a write to an ancestor drops the updates below it.
 *
 * A read looks for the latest write that may touch its region. Any value from that generation on,
 * its own or an ancestor's, will do, so a write elsewhere costs nothing.
 *
 * Sets and views are scratch of the pass. Their layouts and the types of their steps last. */
#ifndef DEALIAS_PASSES_FUNCTIONALIZE_ALIAS_SET_H
#define DEALIAS_PASSES_FUNCTIONALIZE_ALIAS_SET_H

#include "passes/functionalize/region.h"
#include "passes/rewrite/builder.h"

struct view {
    struct alias_set *set;
    struct view *parent;
    struct view *toward_focus; /* the child that holds its pending update */
    struct step step;
    const struct tensor_type *layout;
    bool conjugated;
    bool negated;
    bool may_repeat; /* a step on the way to it can show an element twice, and has no inverse */
    value_id value;
    uint32_t generation;
    value_id namesake;         /* a value of the input program, whose name its next value takes */
    const struct node *origin; /* the node that made it */
};

struct logged_write {
    const struct view *view;
    value_id value;
};

/* Sets that may or may not be one storage. Once one is written, the others cannot be read. */
struct doubt {
    VECTOR(struct alias_set *) members;
    const struct node *cause;
    struct doubt *merged_into;
};

/* A copy that would be a view if some dynamic size were 1, as `reshape` of a transposed batch is.
 */
struct near_alias {
    const struct node *cause;
    struct alias_set *source;
    const struct tensor_type *layout; /* of the operand */
    const struct step *steps;
    uint32_t step_count;
    enum memory_format format;
    uint32_t generation; /* of `source`, when it was copied */
    bool matters;        /* one of the two was written, and then the other used */
};

struct alias_set {
    struct view *base;
    struct view *focus;
    VECTOR(struct logged_write) writes; /* their count is the generation */
    struct byte_range hull;             /* of all writes */
    const struct node *writer;          /* the latest */
    value_id storage;                   /* the value that began it */
    enum memory_format format;          /* that it was given on purpose, or 0 */
    uint32_t occurrences;        /* among the operands of one node, while that is being handled */
    const struct node *retainer; /* an operator that keeps this storage; see OP_RETAINS */
    struct doubt *doubt;
    const struct node *doubtful_write;     /* to another member of `doubt` */
    struct near_alias *near_alias;         /* that made this set */
    struct near_alias *written_near_alias; /* of which this set is the source */
};

/* The base of a new storage with this layout, which holds `value`. */
struct view *alias_set_create(struct builder *builder, value_id value,
                              const struct tensor_type *layout);

/* A view of `parent`. It emits nothing. `fits`, unless NULL, is set to whether a reshape has a
 * layout; if it has none, nothing is known of where the view's elements lie. */
struct view *view_derive(struct builder *builder, struct view *parent, const struct step *step,
                         enum answer *fits);

/* Whether two views of one set show the same elements in the same way. */
bool view_same_contents(const struct view *a, const struct view *b);

/* What the view holds now. */
value_id view_read(struct builder *builder, struct view *view);

/* `value` has the view's dtype and sizes. The writer is the builder's origin. */
void view_write(struct builder *builder, struct view *view, value_id value);

/* ---- doubt.c ---- */

/* Notes that `cause` may have made these two sets one storage. */
void alias_set_doubt(struct builder *builder, struct alias_set *a, struct alias_set *b,
                     const struct node *cause);

/* Whether the two are one set, or may be one storage. */
bool alias_sets_may_coincide(struct alias_set *a, struct alias_set *b);

/* Tells the sets that may be one with `set` that it was written. */
void alias_set_mark_maybe_written(struct alias_set *set, const struct node *writer);

/* To be called at each use. Refuses the program if a doubtful write may have reached the set. */
void alias_set_require_certain(const struct builder *builder, const struct alias_set *set);

/* ---- Addressing the storage itself (storage.c) ---- */

/* The nearest contiguous ancestor of `view`, or the view itself, that surely holds all of `layout`;
 * else the base. */
struct view *view_anchor(const struct program *program, struct view *view,
                         const struct tensor_type *layout);

/* A view with exactly this layout and the lazy bits of `like`, reached from its anchor by steps
 * that all have an inverse. Refuses a layout that reaches outside the base's elements. */
struct view *view_of_storage(struct builder *builder, struct view *like,
                             const struct tensor_type *layout);

/* Makes the storage long enough for `layout`, as `resize_` does. Returns whether it had to. */
bool alias_set_grow(struct builder *builder, struct alias_set *set,
                    const struct tensor_type *layout);

#endif
