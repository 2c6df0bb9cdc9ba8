#include "proto/base/real.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Makes this thread use the C locale, and returns the one to go back to. */
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous) {
    freelocale(uselocale(previous));
}

double real_parse(struct context *context, struct span text) {
    const char *terminated = context_format(context, "%.*s", SPAN_ARGS(text)).data;
    locale_t previous = enter_c_locale();
    double real = strtod(terminated, NULL);
    leave_c_locale(previous);
    return real;
}

struct span real_format(double real, char text[REAL_TEXT_SIZE]) {
    if (!isfinite(real)) {
        return isnan(real) ? SPAN("nan") : real < 0 ? SPAN("-inf") : SPAN("inf");
    }
    locale_t previous = enter_c_locale();
    int digits = 15;
    int size = snprintf(text, REAL_TEXT_SIZE, "%.*g", digits, real);
    while (digits < 17 && strtod(text, NULL) != real) {
        size = snprintf(text, REAL_TEXT_SIZE, "%.*g", ++digits, real);
    }
    leave_c_locale(previous);
    if (!strpbrk(text, ".e")) {
        size += snprintf(text + size, REAL_TEXT_SIZE - (size_t)size, ".0");
    }
    return (struct span){text, (size_t)size};
}
