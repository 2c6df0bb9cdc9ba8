#include "tests/support/executable.h"

#include "passes/ops/layout.h"
#include "proto/export/reader.h"

enum {
    MOST_BYTES = 4 << 20
};

struct made_up {
    struct weights weights;
    struct context *context;
    struct span body;
    enum made_up_values values;
    const struct program *program;
};

/* Each input has a storage of its own. */
static struct weight find(struct weights *weights, const struct input_spec *spec) {
    struct made_up *made_up = (struct made_up *)weights;
    if (!made_up->program) {
        made_up->program = request_read(made_up->context, made_up->body).program;
    }
    const struct program *program = made_up->program;
    uint32_t input = 0;
    while (program->input_specs.items[input].kind != spec->kind ||
           !span_equal(program->input_specs.items[input].target, spec->target)) {
        input++;
    }
    const struct tensor_type *type =
        program_type(program, program->graph->inputs.items[input].value);
    sym count = type ? tensor_type_count(program->syms, type) : -1;
    if (count < 0 || count > MOST_BYTES || !dtype_width(type->dtype)) {
        context_fail(made_up->context, ERROR_WEIGHTS_NEEDED, "No such weight is made up.");
    }
    return (struct weight){layout_contiguous(program, type, type->sizes, type->rank), input};
}

/* The byte at `position` of a tensor. A float is positive and at most 2, since only its highest
 * byte is fixed; an integer that may be an index, or a boolean, is 0 or 1. */
static unsigned char plausible_byte(enum dtype dtype, uint64_t position, unsigned char arbitrary) {
    uint64_t width = (uint64_t)dtype_width(dtype_to_real(dtype));
    if (dtype_category(dtype) >= CATEGORY_FLOATING) {
        return position % width == width - 1 ? 0x3F : arbitrary;
    }
    if (dtype == DTYPE_INT8 || dtype == DTYPE_UINT8) {
        return arbitrary;
    }
    return position % width == 0 && arbitrary % 2;
}

static const void *read(struct weights *weights, uint64_t storage, uint64_t offset, size_t size,
                        void *room) {
    const struct made_up *made_up = (struct made_up *)weights;
    const struct program *program = made_up->program;
    enum dtype dtype = program_type(program, program->graph->inputs.items[storage].value)->dtype;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)hash_mix(storage, offset + i);
        ((unsigned char *)room)[i] =
            made_up->values == PLAUSIBLE_NUMBERS ? plausible_byte(dtype, offset + i, byte) : byte;
    }
    return room;
}

struct output {
    struct context *context;
    const struct executable *executable;
    struct rope bytes;
    struct span *file;
};

static void append(void *data, struct span bytes) {
    struct output *output = data;
    rope_append(output->context, &output->bytes, bytes);
}

static void write_file(void *data) {
    struct output *output = data;
    output->executable->program->write(output->executable->program, (struct sink){append, output});
    *output->file = rope_flatten(output->context, &output->bytes);
    if (output->file->size != output->executable->program->size) {
        context_fail(output->context, ERROR_INTERNAL, "The file is not as long as was said.");
    }
}

bool lower_with_made_up_weights(const struct compiler *compiler, struct context *context,
                                struct compile_job job, enum made_up_values values,
                                struct compile_result *result, struct span *file) {
    struct made_up made_up = {{find, read}, context, .body = job.body, .values = values};
    job.weights = &made_up.weights;
    job.method_name = SPAN("forward");
    struct executable_job methods = {&job, .method_count = 1};
    struct output output = {context, compile_executable(compiler, context, &methods, result),
                            .file = file};
    *file = SPAN("");
    return output.executable && (output.executable->program->size > MOST_BYTES ||
                                 context_run(context, write_file, &output));
}
