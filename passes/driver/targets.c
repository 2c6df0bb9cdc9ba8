#include "passes/driver/targets.h"

#include "passes/backends/portable/portable.h"
#include "passes/constants/fold.h"
#include "passes/decompose/decompose.h"
#include "passes/device/guards.h"
#include "passes/device/memory/memory.h"
#include "passes/eliminate/eliminate.h"
#include "passes/export/export.h"
#include "passes/functionalize/functionalize.h"
#include "passes/fuse/fuse.h"
#include "passes/fuse/widen.h"
#include "passes/quantize/quantize.h"

const struct target *const pipeline_targets[] = {
    &(const struct target){
        .name = "functional",
        .description = "No operator writes. Views stay views.",
        .views = VIEWS_ALLOWED,
    },
    &(const struct target){
        .name = "opaque",
        .description = "No operator writes or aliases: every view is its _copy variant.",
        .views = VIEWS_NONE,
        .prefers_splits = true,
        .prefers_unbind = true,
    },
    &(const struct target){
        .name = "executorch",
        .description = "As opaque, but a reshape that is no graph output is a free view.",
        .views = VIEWS_FREE_RESHAPES,
        .prefers_unbind = true,
    },
    &(const struct target){
        .name = "vulkan",
        .description = "As opaque, but a one-element integer tensor stands in for its scalar.",
        .views = VIEWS_NONE,
        .prefers_splits = true,
        .tensors_as_scalars = true,
    },
    NULL,
};

#define DELEGATE(enumerator, name) extern const struct backend name##_backend;
#include "passes/ops/delegates.def"
#undef DELEGATE

const struct backend *const delegate_backends[DELEGATE_COUNT] = {
#define DELEGATE(enumerator, name) [DELEGATE_##enumerator] = &name##_backend,
#include "passes/ops/delegates.def"
#undef DELEGATE
};

static bool lacks_views(const struct target *target) {
    return target->views != VIEWS_ALLOWED;
}

static bool has_free_reshapes(const struct target *target) {
    return target->views == VIEWS_FREE_RESHAPES;
}

static bool takes_tensors_as_scalars(const struct target *target) {
    return target->tensors_as_scalars;
}

const struct pass *const pipeline_passes[PASS_COUNT + 1] = {
    [PASS_FUNCTIONALIZE] =
        &(const struct pass){"functionalize",
                             "Removes every write, and reduces views to a few primitive ones.",
                             .run = functionalize},
    [PASS_WIDEN_BFLOAT16] =
        &(const struct pass){"widen-bfloat16",
                             "Computes in float32, which delegates have, in place of bfloat16.",
                             widen_bfloat16, .scope = FOR_EXECUTABLES},
    [PASS_DECOMPOSE] =
        &(const struct pass){
            "decompose",
            "Rewrites the operators that the consumer lacks in terms of those that it has.",
            .run = decompose, .is_required = true},
    [PASS_PROPAGATE_RESHAPES] =
        &(const struct pass){
            "propagate-reshapes",
            "Runs row-wise operators in the shapes of the products around them, so reshapes cancel.",
            .run = propagate_reshapes},
    [PASS_FORWARD_WRITES] =
        &(const struct pass){
            "forward-writes",
            "Gives a read the value that was written there; merges scatters, or turns them into cat.",
            .run = forward_writes},
    [PASS_SIMPLIFY_VIEWS] =
        &(const struct pass){
            "simplify-views",
            "Drops views, copies and conversions that change nothing; fuses chains of views.",
            .run = simplify_views},
    [PASS_FOLD_BITCASTS] = &(
        const struct pass){"fold-bitcasts",
                           "Fuses chains of view.dtype, and removes a trip to the host around one.",
                           .run = fold_bitcasts},
    [PASS_CSE] = &(const struct pass){"cse", "Computes equal pure expressions once.",
                                      .run = eliminate_common_subexpressions},
    [PASS_DCE] = &(const struct pass){"dce", "Removes dead values and assertions that are proven.",
                                      .run = eliminate_dead_code},
    [PASS_VIEWS_TO_COPIES] =
        &(const struct pass){"views-to-copies", "Turns every view into its _copy variant.",
                             views_to_copies, FOR_GRAPHS, .serves = lacks_views},
    [PASS_ELIDE_VIEW_COPIES] =
        &(const struct pass){"elide-view-copies",
                             "Turns each view_copy that is no graph output into a free view.",
                             elide_view_copies, FOR_GRAPHS, .serves = has_free_reshapes},
    [PASS_REMOVE_SCALAR_READS] =
        &(const struct pass){
            "remove-scalar-reads",
            "Passes a one-element integer tensor in place of the scalar read from it.",
            remove_scalar_reads, FOR_GRAPHS, .serves = takes_tensors_as_scalars},
    [PASS_LEGALIZE] =
        &(const struct pass){
            "legalize", "Adds the copies that memory layout and the rules for outputs require.",
            legalize, .scope = FOR_GRAPHS},
    [PASS_BIND_WEIGHTS] =
        &(const struct pass){
            "bind-weights",
            "Makes weights constants or state, and gives each dynamic size a maximum.",
            bind_weights, .is_required = true, .scope = FOR_EXECUTABLES},
    [PASS_FOLD_CONSTANTS] = &(
        const struct pass){"fold-constants",
                           "Computes what depends on no input; folds batch norm into convolution.",
                           fold_constants, .scope = FOR_EXECUTABLES},
    [PASS_GUARDS] =
        &(const struct pass){"guards", "Makes the file check what the export assumed.",
                             insert_guards, .is_required = true, .scope = FOR_EXECUTABLES},
    [PASS_FUSE] =
        &(const struct pass){
            "fuse",
            "Finds attention, norms and the like, where the delegate gains by having them whole.",
            fuse, .scope = FOR_EXECUTABLES},
    [PASS_QUANTIZE] =
        &(const struct pass){"quantize",
                             "Stores the weights of linear layers and embeddings in 8 or 4 bits.",
                             quantize_weights, .is_required = true, .scope = FOR_EXECUTABLES},
    [PASS_EXPAND] =
        &(const struct pass){
            "expand",
            "Rewrites the calls that the delegate turns down, and then those that it did not get.",
            decompose, .is_required = true, .scope = FOR_EXECUTABLES},
    [PASS_PARTITION] = &(const struct pass){"partition", "Hands groups of nodes to the delegate.",
                                            translate_partitions, .scope = FOR_EXECUTABLES},
    [PASS_REPAIR_KERNELS] =
        &(const struct pass){"repair-kernels",
                             "Keeps the runtime's kernels from the values that they get wrong.",
                             repair_kernels, .is_required = true, .scope = FOR_EXECUTABLES},
    [PASS_SCHEDULE] =
        &(const struct pass){"schedule", "Turns nodes into instructions of the runtime.",
                             schedule_program, .is_required = true, .scope = FOR_EXECUTABLES},
    [PASS_FREE_VIEWS] =
        &(const struct pass){"free-views",
                             "Lets reshapes and contiguous slices use the bytes of their operand.",
                             free_views, .scope = FOR_EXECUTABLES},
    [PASS_REINPLACE] =
        &(const struct pass){"reinplace", "Lets a result overwrite an operand that dies.",
                             reinplace, .scope = FOR_EXECUTABLES},
    [PASS_CAT_IN_PLACE] =
        &(const struct pass){"cat-in-place",
                             "Has the producers of a cat's pieces write into its result.",
                             cat_in_place, .scope = FOR_EXECUTABLES},
    [PASS_UPDATE_STATE] =
        &(const struct pass){"update-state",
                             "Computes the new contents of a buffer in the buffer itself.",
                             update_state, .scope = FOR_EXECUTABLES},
    [PASS_PLAN_MEMORY] =
        &(const struct pass){"plan-memory", "Gives each tensor its offset in the arena.",
                             plan_memory, .is_required = true, .scope = FOR_EXECUTABLES},
};

bool pass_serves(const struct pass *pass, const struct target *target) {
    return pass != pipeline_passes[PASS_DECOMPOSE] &&
           pass != pipeline_passes[PASS_PROPAGATE_RESHAPES] && pass->scope != FOR_EXECUTABLES &&
           (!pass->serves || pass->serves(target));
}
