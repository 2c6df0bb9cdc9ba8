/* Makes symbols that are known to be equal one symbol.
 *
 * PyTorch gives a new symbol to each number that depends on data. Two reads of one tensor must end
 * up with one, or PyTorch loops forever when it traces the program again. */
#ifndef DEALIAS_PROTO_IR_SYMBOL_RENAMES_H
#define DEALIAS_PROTO_IR_SYMBOL_RENAMES_H

#include "proto/ir/graph.h"

/* In the program's scratch. */
struct symbol_renames;

struct symbol_renames *symbol_renames_create(struct program *program);

/* Given that `later` has the same value as `earlier`, tries to make it the same expression by
 * renaming one symbol in it. Only a symbol that none of the functions below has met can be renamed,
 * so what they have returned stays true. Returns whether the two are now one. */
bool symbol_renames_unify(struct symbol_renames *renames, sym later, sym earlier);

/* Each returns its argument if that names no renamed symbol. */
sym symbol_renames_in_sym(struct symbol_renames *renames, sym s);
const struct tensor_type *symbol_renames_in_type(struct symbol_renames *renames,
                                                 const struct tensor_type *type);

/* Updates the type and the expression of a value. */
void symbol_renames_in_value(struct symbol_renames *renames, value_id id);

#endif
