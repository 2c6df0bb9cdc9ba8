#include "server/cli/report.h"

#include <stdio.h>

#include "proto/base/text.h"
#include "server/clock.h"

#define PROGRESS_INTERVAL (100 * MILLISECOND)

/* One line, after the place that it is about. The name of a file may hold anything. */
__attribute__((format(printf, 3, 4))) static void say(const char *source, const char *input,
                                                      const char *format, ...) {
    char place[1024];
    const char *file = input && strcmp(input, "-") == 0 ? "<stdin>" : input;
    (void)snprintf(place, sizeof place, "%s", *source ? source : file ? file : "dealias");
    text_make_printable(place);
    (void)fprintf(stderr, "%s: ", place);
    va_list arguments;
    va_start(arguments, format);
    (void)vfprintf(stderr, format, arguments);
    va_end(arguments);
}

void report_problem(const struct problem *problem, const char *input) {
    if (input) {
        say(problem->source, input, "error: %s [%s]\n", problem->detail, problem->code);
    } else {
        say(problem->source, input, "error: %s\n", problem->detail);
    }
    if (*problem->node) {
        say(problem->source, input, "note: at node %s\n", problem->node);
    }
    if (*problem->pointer) {
        say("", input, "note: at %s\n", problem->pointer);
    }
    if (problem->has_offset) {
        say("", input, "note: at byte %ju of the JSON\n", (uintmax_t)problem->offset);
    }
}

void report_messages(dealias_job *job, const char *input, bool summaries) {
    const struct dealias_message *message;
    for (size_t i = 0; (message = dealias_message_at(job, i)); i++) {
        if (message->kind == DEALIAS_MESSAGE_WARNING) {
            say(message->source, input, "warning: %s [%s]\n", message->text, message->code);
        } else if (message->kind == DEALIAS_MESSAGE_LISTING || summaries) {
            (void)fputs(message->text, stderr);
        }
    }
}

void progress_show(void *data, const char *step, uint64_t done, uint64_t total) {
    struct progress *progress = data;
    uint64_t now = context_clock();
    if (done < total && now - progress->last_shown >= PROGRESS_INTERVAL) {
        progress->last_shown = now;
        progress->visible = true;
        (void)fprintf(stderr, "\r%s: %.0f of %.0f MB (%.0f%%)\033[K", step, (double)done / 1e6,
                      (double)total / 1e6, 100.0 * (double)done / (double)total);
    }
}

void progress_erase(struct progress *progress) {
    if (progress->visible) {
        (void)fputs("\r\033[K", stderr);
        progress->visible = false;
    }
}
