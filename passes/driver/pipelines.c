/* The order of the passes. A pass that the options do not choose is left out wherever it stands. */
#include "passes/backends/opsets.h"
#include "passes/constants/fold.h"
#include "passes/driver/pipeline.h"
#include "passes/fuse/fuse.h"

// clang-format off
#define END {.is_end = true}

/* One rewrite uncovers another, which is why compiling an output again changes nothing. */
static const struct stage elimination[] = {
    {"elimination", .pass = PASS_FORWARD_WRITES},
    {"elimination", .pass = PASS_SIMPLIFY_VIEWS},
    {"elimination", .pass = PASS_FOLD_BITCASTS},
    {"elimination", .pass = PASS_CSE, .finds_all_at_once = true},
    {"elimination", .pass = PASS_DCE, .finds_all_at_once = true},
    END,
};

/* ---- To a graph ---- */

static const struct stage fitting_to_target[] = {
    {"legalization", .pass = PASS_VIEWS_TO_COPIES},
    {"legalization", .pass = PASS_ELIDE_VIEW_COPIES},
    {"legalization", .pass = PASS_REMOVE_SCALAR_READS},
    {"legalization", .pass = PASS_LEGALIZE},
    END,
};

static const struct stage starting_over[] = {
    {.action = pipeline_functionalize},
    {.fixed_point = elimination},
    END,
};

/* Merging scalar reads makes expressions equal, so the earlier passes then run again. */
static void fit_to_target(struct pipeline *pipeline) {
    for (uint32_t round = 1;; round++) {
        pipeline->run.start_over = false;
        pipeline_run(pipeline, fitting_to_target);
        if (!pipeline->run.start_over) {
            return;
        }
        if (round == MAX_ROUNDS) {
            pipeline_warn_unsettled(pipeline);
            return;
        }
        pipeline_run(pipeline, starting_over);
    }
}

static const struct stage decomposition[] = {
    {.action = check_equivalence},
    {"decomposition", .pass = PASS_DECOMPOSE},
    {"reshape propagation", .pass = PASS_PROPAGATE_RESHAPES},
    {.action = renew_reference},
    END,
};

static void decompose_if_asked(struct pipeline *pipeline) {
    if (pipeline->options->core_opset) {
        pipeline_run(pipeline, decomposition);
    }
}

const struct stage graph_pipeline[] = {
    {.action = pipeline_functionalize},
    {.action = decompose_if_asked},
    {.fixed_point = elimination},
    {.action = fit_to_target},
    {.action = check_final_equivalence},
    {.action = check_structure},
    END,
};

/* ---- To a method of an ExecuTorch program ---- */

static void add_states(struct pipeline *pipeline) {
    states_add(&pipeline->run);
}

static void select_weights(struct pipeline *pipeline) {
    const struct lowering *lowering = pipeline->run.lowering;
    selection_add(&lowering->shared->keep_float, pipeline->run.program, lowering->weights);
    selection_add(&lowering->shared->external_weights, pipeline->run.program, lowering->weights);
}

static const struct stage quantization[] = {
    {"quantization", .pass = PASS_QUANTIZE},
    {"folding", .pass = PASS_FOLD_CONSTANTS},
    END,
};

static void quantize_if_asked(struct pipeline *pipeline) {
    if (pipeline->options->quantize) {
        pipeline_run(pipeline, quantization);
    }
}

/* What one method writes is state in all. */
const struct stage method_start_pipeline[] = {
    {.action = pipeline_functionalize, .legal_calls = CALLS_DELEGATE_MAY_TAKE},
    {.action = add_states},
    {.action = select_weights},
    END,
};

const struct stage method_pipeline[] = {
    {.action = check_equivalence},
    {"decomposition", PASS_DECOMPOSE, .run = fuse_quantized_embeddings},
    {"widening", PASS_WIDEN_BFLOAT16, .needs_delegate = true},
    {"decomposition", .pass = PASS_DECOMPOSE},
    {"reshape propagation", .pass = PASS_PROPAGATE_RESHAPES},
    {.action = renew_reference},
    {.fixed_point = elimination},
    {.action = check_equivalence},

    /* Batch norms are folded into weights that may themselves be folded, as under weight norm. */
    {"binding", .pass = PASS_BIND_WEIGHTS},
    {"folding", .pass = PASS_FOLD_CONSTANTS},
    {"folding", PASS_FOLD_CONSTANTS, .run = fold_batch_norms},
    {"folding", .pass = PASS_FOLD_CONSTANTS},
    {"guards", .pass = PASS_GUARDS},
    {"late elimination", .pass = PASS_CSE},

    /* Constants are known now, so the delegate can answer for each call. */
    {"fusion", PASS_FUSE, .needs_delegate = true},
    {"fusion", PASS_FUSE, .run = fuse_quantized_layers, .legal_calls = CALLS_DELEGATE_TAKES,
     .needs_delegate = true},
    {.action = quantize_if_asked},
    {"fusion", PASS_FUSE, .run = fuse_around_layers, .needs_delegate = true},
    {"expansion", PASS_EXPAND, .needs_delegate = true},
    {"expansion", PASS_EXPAND, .legal_calls = CALLS_ONLY_DELEGATE_TAKES, .needs_delegate = true},
    {"late elimination", PASS_SIMPLIFY_VIEWS, .needs_delegate = true},
    {"late elimination", PASS_CSE, .needs_delegate = true},
    {"folding", PASS_FOLD_CONSTANTS, .needs_delegate = true},
    {"late elimination", PASS_DCE, .needs_delegate = true},
    {.action = check_structure},
    {"partitioning", PASS_PARTITION, .run = partition_graph, .needs_delegate = true},
    {"translation", .pass = PASS_PARTITION},

    /* What is in no partition runs on the runtime's own kernels. */
    {"expansion", PASS_EXPAND, .legal_calls = CALLS_RUNTIME_TAKES, .needs_delegate = true},
    {"late elimination", PASS_SIMPLIFY_VIEWS, .needs_delegate = true},
    {"folding", PASS_FOLD_CONSTANTS, .needs_delegate = true},
    {"late elimination", PASS_DCE, .needs_delegate = true},
    {"expansion", .pass = PASS_REPAIR_KERNELS},
    {"late elimination", .pass = PASS_DCE},
    {.action = check_structure},

    {.pass = PASS_SCHEDULE},
    {"memory plan", .pass = PASS_FREE_VIEWS},
    {"memory plan", .pass = PASS_REINPLACE},
    {"memory plan", .pass = PASS_CAT_IN_PLACE},
    {"memory plan", .pass = PASS_UPDATE_STATE},
    {"memory plan", .pass = PASS_PLAN_MEMORY},
    {.action = check_plan},
    END,
};
// clang-format on
