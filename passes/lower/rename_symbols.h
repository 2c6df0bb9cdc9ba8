/* Makes symbols that are known to be equal one symbol, in every record of a program. */
#ifndef DEALIAS_PASSES_LOWER_RENAME_SYMBOLS_H
#define DEALIAS_PASSES_LOWER_RENAME_SYMBOLS_H

#include "proto/base/table.h"
#include "proto/ir/graph.h"

struct symbol_rename {
    struct span from;
    struct span to;
};

/* All zeros is an empty list. */
typedef struct {
    VECTOR(struct symbol_rename) list;
    struct table index;
} symbol_renames;

/* Returns false, and adds nothing, unless both are plain symbols that depend on data. */
bool symbol_renames_add(const struct program *program, symbol_renames *renames, sym from, sym to);

void program_rename_symbols(struct program *program, const symbol_renames *renames);

#endif
