/* The passes that put one buffer inside another, so that an instruction copies less or not at all.
 *
 * Each has a rule: a function that shares the buffers and returns NULL, or says why it may not. */
#include "passes/device/memory/memory.h"

struct site {
    struct schedule *schedule;
    struct instruction *instruction;
    uint32_t time;
};

/* The root is NULL for a constant. */
static struct location locate(const struct site *site, slot_id slot) {
    struct buffer *buffer = schedule_tensor(site->schedule, slot)->buffer;
    return buffer ? buffer_locate(buffer) : (struct location){0};
}

static uint64_t bytes_of(const struct site *site, slot_id slot) {
    return schedule_tensor(site->schedule, slot)->bytes;
}

static bool fills_its_buffer(const struct site *site, slot_id slot) {
    return bytes_of(site, slot) == locate(site, slot).root->size;
}

static struct buffer *result_root(const struct site *site) {
    return locate(site, site->instruction->writes.items[0]).root;
}

/* Returned by a rule whose failure is no news. */
static const char unremarkable[] = "";

static void apply(struct pass_run *run, enum byte_sharing sharing,
                  const char *(*rule)(const struct site *site), const char *code) {
    struct schedule *schedule = run->schedule;
    for (uint32_t i = 0; i < schedule->instructions.count; i++) {
        struct instruction *instruction = &schedule->instructions.items[i];
        if (instruction->sharing != sharing || instruction->is_shared) {
            continue;
        }
        context_poll(schedule->context);
        const char *obstacle = rule(&(struct site){schedule, instruction, i + 1});
        instruction->is_shared = !obstacle;
        if (!obstacle) {
            report_count(run->report, code, 1);
        } else if (obstacle != unremarkable) {
            report_count(run->report, "kept", 1);
            pass_remark(run, REMARK_MISSED, "copy", instruction->node, "a copy stays: %s",
                        obstacle);
        }
    }
}

/* ---- free-views ---- */

static const char *share_view(const struct site *site) {
    struct location place = locate(site, site->instruction->reads.items[0]);
    struct buffer *result = result_root(site);
    if (!place.root) {
        return unremarkable;
    }
    if (site->instruction->sharing == SHARE_SNAPSHOT && place.root->role != BUFFER_TEMPORARY) {
        return "its operand is about to be assigned a new value";
    }
    if (result->holds_output) {
        return "it is a graph output, which the runtime may point at other memory";
    }
    place.offset += site->instruction->offset;
    if (place.offset % result->alignment) {
        return "its elements would not be aligned";
    }
    /* A call that is given the operand points the result at it; any other only sets its sizes. */
    const struct call *call = &site->instruction->if_shared;
    if (call->kernel && call->arguments.items[0] == site->instruction->reads.items[0]) {
        /* The maxima of its sizes may multiply to more than its operand can ever hold. */
        struct tensor_slot *view =
            schedule_tensor(site->schedule, site->instruction->writes.items[0]);
        uint64_t most = bytes_of(site, site->instruction->reads.items[0]);
        view->bytes = view->bytes < most ? view->bytes : most;
        view->is_pointed = true;
    }
    result->last_write = 0;
    buffer_merge(result, place);
    return NULL;
}

void free_views(struct pass_run *run) {
    apply(run, SHARE_VIEW, share_view, "views");
    apply(run, SHARE_SNAPSHOT, share_view, "views");
}

/* ---- reinplace ---- */

/* Whether nothing reads `root` later, and the instruction reads it only through operands that the
 * result may overwrite element for element. */
static bool may_overwrite(const struct site *site, const struct buffer *root) {
    const struct instruction *instruction = site->instruction;
    if (root->last != site->time || root->size != result_root(site)->size) {
        return false;
    }
    bool is_read = false;
    for (uint32_t i = 0; i < instruction->reads.count; i++) {
        slot_id operand = instruction->reads.items[i];
        if (locate(site, operand).root == root) {
            is_read = true;
            if (i >= 32 || !(instruction->overwritable >> i & 1) ||
                !fills_its_buffer(site, operand)) {
                return false;
            }
        }
    }
    return is_read;
}

/* The caller may pass an output to the next call, whose inputs are copied in one after another. */
static bool would_join_input_and_output(const struct buffer *operand, const struct buffer *result) {
    return operand->holds_input && result->holds_output;
}

static const char *overwrite_operand(const struct site *site) {
    const struct instruction *instruction = site->instruction;
    struct buffer *dying = NULL;
    for (uint32_t i = 0; i < instruction->reads.count; i++) {
        struct buffer *root = locate(site, instruction->reads.items[i]).root;
        if (root && root->role != BUFFER_VARIABLE && may_overwrite(site, root)) {
            if (root->role == BUFFER_STATE) {
                return unremarkable; /* `update-state` may do better */
            }
            dying = dying || would_join_input_and_output(root, result_root(site)) ? dying : root;
        }
    }
    if (!dying) {
        bool only_updates = instruction->if_shared.kernel != instruction->call.kernel;
        return only_updates
                   ? "the tensor that it updates is a constant, is still needed, or is an input while the result is an output"
                   : unremarkable;
    }
    buffer_merge(result_root(site), (struct location){dying, 0});
    return NULL;
}

void reinplace(struct pass_run *run) {
    apply(run, SHARE_OVERWRITE, overwrite_operand, "overwritten");
}

/* ---- cat-in-place ---- */

static const char *piece_obstacle(const struct site *site, slot_id piece, uint64_t offset) {
    const struct buffer *root = locate(site, piece).root;
    if (!root || root->role != BUFFER_TEMPORARY || root->holds_output) {
        return "a piece is a constant, state, an output or a variable of control flow";
    }
    if (would_join_input_and_output(root, result_root(site))) {
        return "a piece lies in an input, and the result is an output";
    }
    if (!fills_its_buffer(site, piece)) {
        return "a piece is part of a larger tensor";
    }
    if (root->last_write > site->time ||
        (root->last > site->time && result_root(site)->last_write > site->time)) {
        return "a piece and the result are both needed after one of them is overwritten";
    }
    return offset % root->alignment ? "a piece would not be aligned" : NULL;
}

static const char *join_in_place(const struct site *site) {
    const slot_list *pieces = &site->instruction->reads;
    struct buffer *result = result_root(site);
    uint64_t offset = 0;
    for (uint32_t i = 0; i < pieces->count; offset += bytes_of(site, pieces->items[i++])) {
        const char *obstacle = piece_obstacle(site, pieces->items[i], offset);
        if (obstacle) {
            return obstacle;
        }
    }
    /* A root has no offset yet, so the field is free to mark the buffers that were seen. */
    bool repeats = false;
    for (uint32_t i = 0; i < pieces->count; i++) {
        repeats |= locate(site, pieces->items[i]).root->offset++ > 0;
    }
    offset = 0;
    for (uint32_t i = 0; i < pieces->count; offset += bytes_of(site, pieces->items[i++])) {
        struct buffer *root = locate(site, pieces->items[i]).root;
        root->offset = 0;
        if (!repeats) {
            buffer_merge(root, (struct location){result, offset});
        }
    }
    return repeats ? "one piece stands in it twice" : NULL;
}

void cat_in_place(struct pass_run *run) {
    apply(run, SHARE_JOIN, join_in_place, "joined");
}

/* ---- update-state ---- */

static const char *compute_in_state(const struct site *site) {
    slot_id contents = site->instruction->reads.items[0];
    struct buffer *source = locate(site, contents).root;
    struct buffer *state = result_root(site);
    if (!source || source->role != BUFFER_TEMPORARY || source->holds_input ||
        source->holds_output || !fills_its_buffer(site, contents)) {
        return "the new contents are also an input, an output, a constant or part of another tensor";
    }
    struct site first = {site->schedule, &site->schedule->instructions.items[source->first - 1],
                         source->first};
    if (state->last >= source->first) {
        if (first.instruction->sharing != SHARE_OVERWRITE || !may_overwrite(&first, state) ||
            !fills_its_buffer(site, first.instruction->writes.items[0])) {
            return "the old contents are read after the new ones begin to be computed";
        }
        first.instruction->is_shared = true;
    }
    buffer_merge(source, (struct location){state, 0});
    return NULL;
}

void update_state(struct pass_run *run) {
    apply(run, SHARE_WRITE_BACK, compute_in_state, "updated");
}
