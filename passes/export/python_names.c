#include "passes/export/python_names.h"

/* Keywords, builtins, and what the code that FX generates imports. PyTorch puts the names of inputs
 * in lower case, so `True` and `ValueError` cannot occur. */
static const char reserved[] =
    "abs aiter all and anext any as ascii assert async await bin bool break breakpoint "
    "bytearray bytes callable chr class classmethod compile complex continue copyright credits "
    "def del delattr device dict dir divmod elif else enumerate eval except exec exit filter "
    "finally float for format from frozenset fx_pytree getattr global globals hasattr hash help "
    "hex id if import in inf input int is isinstance issubclass iter lambda len license list "
    "locals map max memoryview min nan next nonlocal not object oct open or ord pass pow print "
    "property pytree quit raise range repr return reversed round set setattr slice sorted "
    "staticmethod str sum super torch try tuple type vars while with yield zip ";

bool python_name_is_reserved(struct span name) {
    for (struct span words = span_of(reserved); words.size;) {
        if (span_equal(name, span_take_until(&words, ' '))) {
            return true;
        }
    }
    return false;
}
