#include "server/cli/kernels.h"

#include <cjson/cJSON.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first name after `previous`, or NULL. A runtime has only a few hundred kernels. */
static const char *next_kernel(const cJSON *plans, const char *previous) {
    const char *next = NULL;
    for (const cJSON *plan = plans->child; plan; plan = plan->next) {
        const cJSON *kernels = cJSON_GetObjectItemCaseSensitive(plan, "kernels");
        for (const cJSON *kernel = kernels->child; kernel; kernel = kernel->next) {
            const char *name = kernel->valuestring;
            next = strcmp(name, previous) > 0 && (!next || strcmp(name, next) < 0) ? name : next;
        }
    }
    return next;
}

static char *join_kernels(const cJSON *plans) {
    char *line = NULL;
    size_t size;
    FILE *out = open_memstream(&line, &size);
    if (!out) {
        return NULL;
    }
    const char *separator = "";
    for (const char *name = ""; (name = next_kernel(plans, name)); separator = ",") {
        (void)fprintf(out, "%s%s", separator, name);
    }
    (void)fputc('\n', out);
    if (fclose(out) != 0) {
        free(line);
        return NULL;
    }
    return line;
}

char *kernels_line(const char *diagnostics, struct problem *problem) {
    cJSON *document = cJSON_Parse(diagnostics);
    const cJSON *plans = cJSON_GetObjectItemCaseSensitive(document, "plan");
    char *line = plans ? join_kernels(plans) : NULL;
    if (document && !plans) {
        problem_set(problem, PROBLEM_USAGE,
                    "--kernels needs an output that ends in .pte, or --format pte.");
    } else if (!line) {
        problem_set(problem, PROBLEM_INTERNAL, "There is no memory left.");
    }
    cJSON_Delete(document);
    return line;
}
