/* legalize: turns a graph of logical contents back into a program that PyTorch loads and runs. */
#include "passes/lower/autocast.h"
#include "passes/lower/copies.h"
#include "passes/lower/lower.h"
#include "passes/lower/names.h"
#include "passes/lower/restore_splits.h"

void legalize(struct pass_run *run) {
    insert_copies(run);
    restore_splits(run);
    autocast_outline(run, run->program->graph);
    name_values(run);
}
