#include "tests/support/reprint.h"

#include "proto/export/reader.h"
#include "proto/export/writer.h"

struct span reprint_program(struct program *program, enum reprint_way way) {
    struct rope json = {0};
    program_write(program, way == REPRINT_STRIPPED, &json);
    return rope_flatten(program->context, &json);
}

struct span reprint_request(struct context *context, struct span body, enum reprint_way way) {
    return reprint_program(request_read(context, body).program, way);
}
