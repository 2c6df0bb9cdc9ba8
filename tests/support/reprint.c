#include "tests/support/reprint.h"

#include "proto/export/reader.h"
#include "proto/export/writer.h"

static void forget_text(struct graph *graph) {
    graph->rewritten = true;
    for (uint32_t n = 0; n < graph->nodes.count; n++) {
        struct node *node = graph->nodes.items[n];
        for (uint32_t i = 0; i < node->argument_count; i++) {
            if (node->arguments[i].kind == ARGUMENT_GRAPH) {
                forget_text(node->arguments[i].graph);
            }
        }
    }
}

struct span reprint_program(struct program *program, enum reprint_way way) {
    if (way == REPRINT_ANEW) {
        forget_text(program->graph);
    }
    struct rope json = {0};
    program_write(program, way == REPRINT_STRIPPED, &json);
    return rope_flatten(program->context, &json);
}

struct span reprint_request(struct context *context, struct span body, enum reprint_way way) {
    return reprint_program(request_read(context, body).program, way);
}
