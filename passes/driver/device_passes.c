#include "passes/driver/device_passes.h"

#include "passes/backends/portable/portable.h"
#include "passes/decompose/decompose.h"
#include "passes/eliminate/eliminate.h"
#include "passes/fold/fold.h"
#include "passes/memory/memory.h"

/* Batch norms are folded into weights that may themselves be folded, as under weight norm. */
void device_fold(struct pass_run *run) {
    fold_constants(run);
    fold_batch_norms(run);
    run->repeating = true;
    fold_constants(run);
}

/* What was kept whole for the delegate, and is in no partition after all, is decomposed now. */
void device_partition(struct pass_run *run) {
    const struct backend *delegate = run->lowering->delegate;
    run->repeating = true; /* only the partitioner has news */
    if (delegate->prepare) {
        delegate->prepare(run);
        decompose(run);
        simplify_views(run);
        eliminate_common_subexpressions(run);
        fold_constants(run);
        eliminate_dead_code(run);
    }
    run->repeating = false;
    partition_graph(run);
    run->repeating = true;
    run->opset = portable_opset(run->program->context, run->lowering, NULL);
    decompose(run);
    simplify_views(run);
    fold_constants(run);
    eliminate_dead_code(run);
    run->repeating = false;
}

void device_schedule(struct pass_run *run) {
    run->repeating = true;
    repair_kernels(run);
    eliminate_dead_code(run);
    run->repeating = false;
    schedule_program(run);
    memory_find_lifetimes(run->schedule);
}
