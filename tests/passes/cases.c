#include "tests/passes/cases.h"

#include <stdio.h>

#include "tests/support/sandbox.h"

struct span take_line(struct span *text) {
    const char *newline = memchr(text->data, '\n', text->size);
    struct span line = {text->data, newline ? (size_t)(newline + 1 - text->data) : text->size};
    *text = (struct span){text->data + line.size, text->size - line.size};
    return line;
}

static bool at_title(struct span text) {
    return span_starts_with(text, SPAN("==="));
}

/* The lines up to the next title, and with `to_rule`, no further than a `---`. */
static struct span take_part(struct span *text, bool to_rule) {
    struct span part = {text->data, 0};
    while (text->size && !at_title(*text) && !(to_rule && span_starts_with(*text, SPAN("---")))) {
        part.size += take_line(text).size;
    }
    return part;
}

static struct span without_blank_end(struct span text) {
    while (text.size > 1 && memcmp(text.data + text.size - 2, "\n\n", 2) == 0) {
        text.size--;
    }
    return text;
}

static uint32_t line_number(const char *start, const char *at) {
    uint32_t line = 1;
    for (; start < at; start++) {
        line += *start == '\n';
    }
    return line;
}

case_list cases_read(struct context *context, const char *path) {
    struct span file = sandbox_read_file(context, path);
    struct span rest = file;
    struct span shared = take_part(&rest, false);
    if (!rest.size) {
        rest = file;
        shared = SPAN("");
    }
    case_list cases = {0};
    while (rest.size) {
        struct pass_case found = {.shared = shared};
        found.title = at_title(rest) ? take_line(&rest) : SPAN("");
        found.input = without_blank_end(take_part(&rest, true));
        if (!at_title(rest)) {
            take_line(&rest);
            found.expected = without_blank_end(take_part(&rest, false));
        }
        int words =
            found.title.size > strlen("===") ? (int)(found.title.size - strlen("===\n")) : 0;
        found.name =
            context_format(context, "%s:%u%.*s", path, line_number(file.data, found.input.data),
                           words, words ? found.title.data + strlen("===") : "")
                .data;
        VECTOR_PUSH(context, &cases, found);
    }
    return cases;
}

void cases_write(struct context *context, const char *path, const case_list *cases) {
    FILE *file = fopen(path, "w");
    for (uint32_t i = 0; file && i < cases->count; i++) {
        const struct pass_case *written = &cases->items[i];
        fprintf(file, "%.*s%.*s%.*s---\n%.*s", SPAN_ARGS(i ? SPAN("\n") : written->shared),
                SPAN_ARGS(written->title), SPAN_ARGS(written->input), SPAN_ARGS(written->expected));
    }
    if (!file || fclose(file) != 0) {
        context_fail(context, ERROR_INTERNAL, "%s cannot be written.", path);
    }
}
