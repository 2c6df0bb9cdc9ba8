#include "server/problem.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/text.h"

bool problem_set(struct problem *problem, enum problem_type type, const char *format, ...) {
    static const struct {
        const char *code;
        int status;
        const char *title;
    } types[] = {
#define PROBLEM(enumerator, code, status, title) {code, status, title},
#include "server/problems.def"
#undef PROBLEM
    };
    *problem = (struct problem){
        .code = types[type].code, .title = types[type].title, .status = types[type].status};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem->detail, sizeof problem->detail, format, arguments);
    va_end(arguments);
    text_make_printable(problem->detail);
    return false;
}

/* The library knows its limits, but not the flags that set them. */
static const char *advice_for(const char *code) {
    static const char *const advice[][2] = {
        {"memory_limit", " Split it, or raise --max-request-memory."},
        {"deadline_exceeded", " Try again, or raise --timeout."},
        {"body_too_large", " A daemon takes more with a higher --max-body or --max-archive."},
    };
    for (size_t i = 0; i < sizeof advice / sizeof *advice; i++) {
        if (strcmp(code, advice[i][0]) == 0) {
            return advice[i][1];
        }
    }
    return "";
}

bool problem_from_job(struct problem *problem, const dealias_job *job) {
    static const int statuses[] = {
        [DEALIAS_MALFORMED] = 400, [DEALIAS_REFUSED] = 422,  [DEALIAS_LIMIT] = 413,
        [DEALIAS_TIMEOUT] = 503,   [DEALIAS_INTERNAL] = 500, [DEALIAS_IO] = 500,
    };
    const struct dealias_failure *failure = dealias_error(job);
    *problem = (struct problem){
        .code = failure->code,
        .title = failure->title,
        .status = statuses[failure->cause],
        .has_offset = failure->offset >= 0,
        .offset = (uint64_t)failure->offset,
    };
    (void)snprintf(problem->detail, sizeof problem->detail, "%s%s", failure->detail,
                   advice_for(failure->code));
    (void)snprintf(problem->pointer, sizeof problem->pointer, "%s", failure->pointer);
    (void)snprintf(problem->node, sizeof problem->node, "%s", failure->node);
    (void)snprintf(problem->source, sizeof problem->source, "%s", failure->source);
    return false;
}

static void add_if_any(cJSON *object, const char *key, const char *text) {
    if (*text) {
        cJSON_AddStringToObject(object, key, text);
    }
}

char *problem_print(const struct problem *problem) {
    char type[96];
    (void)snprintf(type, sizeof type, "urn:dealias:error:%s", problem->code);
    cJSON *document = cJSON_CreateObject();
    add_if_any(document, "type", type);
    add_if_any(document, "title", problem->title);
    cJSON_AddNumberToObject(document, "status", problem->status);
    add_if_any(document, "code", problem->code);
    add_if_any(document, "detail", problem->detail);
    if (problem->has_offset) {
        cJSON_AddNumberToObject(document, "offset", (double)problem->offset);
    }
    add_if_any(document, "pointer", problem->pointer);
    add_if_any(document, "node", problem->node);
    add_if_any(document, "source", problem->source);
    char *text = cJSON_PrintUnformatted(document);
    char *line = NULL;
    if (text && asprintf(&line, "%s\n", text) < 0) {
        line = NULL;
    }
    cJSON_free(text);
    cJSON_Delete(document);
    return line;
}
