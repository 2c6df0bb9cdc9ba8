#include "server/cli/report.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/archive/encoding.h"
#include "server/clock.h"

#define PROGRESS_INTERVAL (100 * MILLISECOND)

/* Names and source lines come from the input, and must not drive the terminal. */
__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *raw;
    int length = vasprintf(&raw, format, arguments);
    va_end(arguments);
    if (length < 0) {
        return;
    }
    encoding_make_printable(raw);
    (void)fputs(raw, stderr);
    free(raw);
}

static const char *place_of(const char *source, const char *input) {
    if (*source) {
        return source;
    }
    if (!input) {
        return "dealias";
    }
    return strcmp(input, "-") == 0 ? "<stdin>" : input;
}

void report_error(const struct error *error, const char *input) {
    const char *place = place_of(error->source, input);
    if (input) {
        say("%s: error: %s [%s]\n", place, error->detail, error_name(error->code));
    } else {
        say("%s: error: %s\n", place, error->detail);
    }
    if (*error->node) {
        say("%s: note: at node %s\n", place, error->node);
    }
    if (*error->pointer) {
        say("%s: note: at %s\n", place_of("", input), error->pointer);
    }
    if (error->has_offset) {
        say("%s: note: at byte %zu of the JSON\n", place_of("", input), error->offset);
    }
}

static const cJSON *member(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static const char *text_of(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(member(object, key));
    return text ? text : "";
}

static double number_of(const cJSON *object, const char *key) {
    return cJSON_GetNumberValue(member(object, key));
}

static void print_listings(const cJSON *diagnostics) {
    const char *input = text_of(member(diagnostics, "before"), "listing");
    if (*input) {
        say("# input\n%s\n", input);
    }
    const cJSON *pass;
    cJSON_ArrayForEach (pass, member(diagnostics, "passes")) {
        if (*text_of(pass, "listing")) {
            say("# after %s\n%s\n", text_of(pass, "name"), text_of(pass, "listing"));
        }
    }
}

static void print_warnings(const cJSON *pass, const char *input) {
    const cJSON *remark;
    cJSON_ArrayForEach (remark, member(pass, "remarks")) {
        if (strcmp(text_of(remark, "kind"), "warning") == 0) {
            say("%s: warning: %s [%s]\n", place_of(text_of(remark, "source"), input),
                text_of(remark, "message"), text_of(remark, "code"));
        }
    }
}

static void print_pass(const cJSON *pass) {
    say("%-20s %7.0f %7.0f", text_of(pass, "name"), number_of(pass, "nodes_before"),
        number_of(pass, "nodes_after"));
    const char *separator = "  ";
    const cJSON *counter;
    cJSON_ArrayForEach (counter, member(pass, "counters")) {
        if (counter->valuedouble != 0) {
            say("%s%s %.0f", separator, counter->string, counter->valuedouble);
            separator = ", ";
        }
    }
    say("\n");
}

static void print_table(const cJSON *diagnostics) {
    say("%-20s %7s %7s  %s\n", "pass", "nodes", "after", "did");
    const cJSON *pass;
    cJSON_ArrayForEach (pass, member(diagnostics, "passes")) {
        print_pass(pass);
    }
    say("%s", text_of(diagnostics, "target"));
    static const char *const counts[] = {"nodes", "writes", "views", "copied_bytes"};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
        say("%s %s %.0f -> %.0f", i ? "," : ":", counts[i],
            number_of(member(diagnostics, "before"), counts[i]),
            number_of(member(diagnostics, "after"), counts[i]));
    }
    say("\n");
    const cJSON *verification = member(diagnostics, "verification");
    if (verification) {
        const char *reason = text_of(verification, "reason");
        say("verification: %s%s%s\n", text_of(verification, "verdict"), *reason ? ": " : "",
            reason);
    }
}

static void print_program(const cJSON *diagnostics, const char *input, bool table) {
    print_listings(diagnostics);
    const cJSON *pass;
    cJSON_ArrayForEach (pass, member(diagnostics, "passes")) {
        print_warnings(pass, input);
    }
    if (table) {
        print_table(diagnostics);
    }
}

void report_diagnostics(struct span diagnostics, const char *input, bool table) {
    cJSON *document = cJSON_ParseWithLength(diagnostics.data, diagnostics.size);
    const cJSON *programs = member(document, "programs");
    if (document && !programs) {
        print_program(document, input, table);
    }
    const cJSON *program;
    cJSON_ArrayForEach (program, programs) {
        if (table) {
            say("# program %s\n", program->string);
        }
        print_program(program, input, table);
    }
    cJSON_Delete(document);
}

void progress_advance(struct progress *progress, uint64_t bytes) {
    progress->done += bytes;
    if (progress->done >= progress->total) {
        return;
    }
    uint64_t now = context_clock();
    if (now - progress->last_shown >= PROGRESS_INTERVAL) {
        progress->last_shown = now;
        progress->visible = true;
        (void)fprintf(stderr, "\rcopying weights: %.0f of %.0f MB (%.0f%%)",
                      (double)progress->done / 1e6, (double)progress->total / 1e6,
                      100.0 * (double)progress->done / (double)progress->total);
    }
}

void progress_erase(struct progress *progress) {
    if (progress->visible) {
        (void)fputs("\r\033[K", stderr);
        progress->visible = false;
    }
}
