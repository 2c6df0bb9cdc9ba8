#include "server/problem.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/base/utf8.h"

void document_add_text(cJSON *object, const char *key, const char *text) {
    char repaired[sizeof(struct error)];
    if (text && *text) {
        utf8_copy(repaired, sizeof repaired, span_of(text));
        cJSON_AddStringToObject(object, key, repaired);
    }
}

char *document_finish(cJSON *document) {
    char *text = cJSON_PrintUnformatted(document);
    char *line = NULL;
    if (text && asprintf(&line, "%s\n", text) < 0) {
        line = NULL;
    }
    cJSON_free(text);
    cJSON_Delete(document);
    return line;
}

char *problem_print(const struct error *error) {
    char type[96];
    (void)snprintf(type, sizeof type, "urn:dealias:error:%s", error_name(error->code));
    cJSON *problem = cJSON_CreateObject();
    document_add_text(problem, "type", type);
    document_add_text(problem, "title", error_title(error->code));
    cJSON_AddNumberToObject(problem, "status", error_status(error->code));
    document_add_text(problem, "code", error_name(error->code));
    document_add_text(problem, "detail", error->detail);
    if (error->has_offset) {
        cJSON_AddNumberToObject(problem, "offset", (double)error->offset);
    }
    document_add_text(problem, "pointer", error->pointer);
    document_add_text(problem, "node", error->node);
    document_add_text(problem, "source", error->source);
    return document_finish(problem);
}
