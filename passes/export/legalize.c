/* legalize: turns a graph of logical contents back into a program that PyTorch loads and runs. */
#include "passes/export/autocast.h"
#include "passes/export/copies.h"
#include "passes/export/export.h"
#include "passes/export/names.h"
#include "passes/export/restore_splits.h"

void legalize(struct pass_run *run) {
    insert_copies(run);
    restore_splits(run);
    autocast_outline(run, run->program->graph);
    name_values(run);
}
