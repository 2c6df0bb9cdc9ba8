/* What a job compiles: operator schemas, and programs from a file or from the caller's memory. */
#include <errno.h>

#include "passes/driver/library/job.h"
#include "proto/archive/encoding.h"
#include "proto/base/descriptor.h"
#include "proto/base/json.h"
#include "proto/base/text.h"

struct named_bytes {
    const char *name;
    struct span bytes;
};

/* ---- Operator schemas ---- */

static void add_op_schema(dealias_job *job, const void *schema) {
    struct span copy = job_keep(job, span_of(schema));
    VECTOR_PUSH(&job->context, &job->op_schemas, copy);
}

bool dealias_add_op_schema(dealias_job *job, const char *schema) {
    return job_run(job, add_op_schema, schema);
}

struct schema_array {
    struct json json;
    span_vector *schemas;
};

static void read_schema_items(void *data) {
    struct schema_array *array = data;
    struct json *json = &array->json;
    json_strings(json, array->schemas);
    json_finish(json);
}

static void read_schema_array(dealias_job *job, const char *origin, struct span text) {
    struct schema_array array = {json_start(&job->context, text), &job->op_schemas};
    if (!context_run(&job->context, read_schema_items, &array)) {
        context_fail_within(&job->context, origin, ERROR_INVALID_SCHEMA);
    }
}

static void add_op_schemas(dealias_job *job, const void *argument) {
    const struct named_bytes *file = argument;
    struct span text = text_to_utf8(&job->context, job_keep(job, file->bytes));
    for (struct span lines = text; lines.size;) {
        struct span schema = text_trim(span_take_until(&lines, '\n'));
        if (span_starts_with(schema, SPAN("["))) {
            read_schema_array(job, file->name, text);
            return;
        }
        if (schema.size && schema.data[0] != '#') {
            VECTOR_PUSH(&job->context, &job->op_schemas, schema);
        }
    }
}

bool dealias_add_op_schemas(dealias_job *job, const char *origin, const void *bytes, size_t size) {
    return job_run(job, add_op_schemas, &(struct named_bytes){origin, {bytes, size}});
}

/* ---- Programs and weights in the caller's memory. A storage's number is its address. ---- */

static const void *read_in_place(struct weights *weights, uint64_t storage, uint64_t offset,
                                 size_t size, void *room) {
    (void)weights;
    return size ? (const char *)(uintptr_t)storage + offset : room; // NOLINT(*-no-int-to-ptr)
}

static void add_program(dealias_job *job, const void *argument) {
    const struct named_bytes *given = argument;
    struct context *context = &job->context;
    struct named_program *program = NEW(context, struct named_program);
    program->name = job_keep(job, span_of(given->name));
    for (uint32_t i = 0; i < job->programs.count; i++) {
        if (span_equal(job->programs.items[i]->name, program->name)) {
            context_fail(context, ERROR_INVALID_OPTION, "Two programs are named %s.", given->name);
        }
    }
    program->text = text_to_utf8(context, given->bytes);
    catalog_init(context, &program->catalog, "was not given. Add it with dealias_add_weight.");
    program->catalog.weights.read = read_in_place;
    VECTOR_PUSH(context, &job->programs, program);
}

bool dealias_add_program(dealias_job *job, const char *name, const void *json, size_t size) {
    return job_run(job, add_program, &(struct named_bytes){name, {json, size}});
}

struct named_tensor {
    const char *name;
    const struct dealias_tensor *tensor;
};

/* NULL if the numbers describe no tensor. */
static const struct tensor_type *type_of(struct context *context,
                                         const struct dealias_tensor *tensor) {
    bool valid = tensor->rank <= MAX_RANK && tensor->storage_offset >= 0 && tensor->dtype > 0 &&
                 tensor->dtype < DTYPE_COUNT;
    for (uint32_t d = 0; valid && d < tensor->rank; d++) {
        valid = tensor->sizes[d] >= 0 && tensor->strides[d] >= 0;
    }
    if (!valid) {
        return NULL;
    }
    struct tensor_type type = {
        .dtype = (enum dtype)tensor->dtype,
        .layout = LAYOUT_STRIDED,
        .rank = tensor->rank,
        .sizes = COPY_ARRAY(context, sym, tensor->sizes, tensor->rank),
        .strides = COPY_ARRAY(context, sym, tensor->strides, tensor->rank),
        .offset = tensor->storage_offset,
        .device = &catalog_device,
    };
    return tensor_type_is_countable(&type) ? COPY_ARRAY(context, struct tensor_type, &type, 1)
                                           : NULL;
}

static void add_weight(dealias_job *job, const void *argument) {
    const struct named_tensor *given = argument;
    struct context *context = &job->context;
    struct stored_tensor stored = {
        .name = job_keep(job, span_of(given->name)),
        .type = type_of(context, given->tensor),
        .storage = (uintptr_t)given->tensor->storage,
        .storage_size = given->tensor->storage ? given->tensor->storage_size : 0,
    };
    const char *problem = NULL;
    if (job->programs.count == 0) {
        problem = "comes before its program";
    } else if (!stored.type) {
        problem = "has a dtype, rank, size, stride or offset that is out of range";
    } else if (!catalog_add(&job->programs.items[job->programs.count - 1]->catalog, stored)) {
        problem = "is given twice";
    }
    if (problem) {
        context_fail(context, ERROR_INVALID_OPTION, "The weight `%s` %s.", given->name, problem);
    }
}

bool dealias_add_weight(dealias_job *job, const char *name, const struct dealias_tensor *tensor) {
    return job_run(job, add_weight, &(struct named_tensor){name, tensor});
}

/* ---- A file's contents ---- */

void dealias_set_input(dealias_job *job, const void *bytes, size_t size) {
    job->input = (struct zip_input){.bytes = size ? bytes : "", .size = size};
    job->has_input = true;
}

void dealias_set_input_file(dealias_job *job, int descriptor) {
    job->input = (struct zip_input){.descriptor = descriptor, .is_watched = true};
    job->has_input = true;
}

static _Noreturn void fail_to_read(dealias_job *job) {
    context_fail(&job->context, ERROR_IO, "Cannot read the input: %s.", strerror(errno));
}

/* Leaves an archive on disk, and reads anything else whole. */
static void load_unless_archive(dealias_job *job) {
    struct zip_input *input = &job->input;
    if (fstat(input->descriptor, &input->status) != 0) {
        fail_to_read(job);
    }
    if (!S_ISREG(input->status.st_mode)) {
        errno = ESPIPE;
        fail_to_read(job);
    }
    input->size = (uint64_t)input->status.st_size;
    char start[4];
    if (descriptor_read_at(input->descriptor, 0, start, sizeof start) &&
        zip_reader_recognizes((struct span){start, sizeof start})) {
        return;
    }
    char *bytes = context_alloc_raw(&job->context, input->size + 1, 1);
    if (!descriptor_read_at(input->descriptor, 0, bytes, input->size)) {
        fail_to_read(job);
    }
    zip_input_check_unchanged(&job->context, input);
    input->bytes = bytes;
}

static void note_checked_bytes(void *data, struct span bytes) {
    dealias_job *job = data;
    job->weight_bytes_checked += bytes.size;
    if (!job->writing) {
        job_report_progress(job, "reading weights", job->weight_bytes_checked,
                            job->archive.unpacked_size);
    }
}

static void open_archive(dealias_job *job) {
    struct archive_settings settings = {
        .max_unpacked_size = job->max_unpacked,
        .scratch_folder =
            job->has_scratch_folder ? job->scratch_folder : descriptor_scratch_folder(),
        .checked = {note_checked_bytes, job},
    };
    archive_open(&job->context, &job->archive, job->input, settings);
    job->programs = job->archive.programs;
    struct span schemas = archive_read_text(&job->archive, ARCHIVE_OP_SCHEMAS);
    if (schemas.data) {
        read_schema_array(job, ARCHIVE_OP_SCHEMAS, schemas);
    }
    if (job->options.executable && !job->constant_methods.size) {
        job->constant_methods = archive_read_text(&job->archive, ARCHIVE_CONSTANT_METHODS);
    }
    if (job->options.quantize == SCHEME_INT4 && !job->calibration.size) {
        job->calibration = archive_read_text(&job->archive, ARCHIVE_CALIBRATION);
    }
}

void job_decode_input(dealias_job *job) {
    struct context *context = &job->context;
    struct zip_input *input = &job->input;
    if (!input->bytes) {
        load_unless_archive(job);
    }
    struct span bytes = {0};
    if (input->bytes) {
        bytes =
            encoding_inflate(context, (struct span){input->bytes, input->size}, job->max_inflated);
        *input = (struct zip_input){.bytes = bytes.data, .size = bytes.size};
    }
    if (!input->bytes || zip_reader_recognizes(bytes)) {
        open_archive(job);
        return;
    }
    encoding_reject_foreign(context, bytes);
    if (job->options.executable) {
        context_fail(context, ERROR_WEIGHTS_NEEDED,
                     "A .pte file holds the weights, and this input is not an archive. Use the "
                     ".pt2 that torch.export.save writes, and not just its JSON.");
    }
    add_program(job, &(struct named_bytes){"model", bytes});
}
