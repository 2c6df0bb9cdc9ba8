#include "passes/verify/equivalence/check.h"

void check_give_up(struct check *check, const char *reason) {
    node_fail(check->program, check->node, ERROR_UNSUPPORTED_OPERATOR, "%s", reason);
}
