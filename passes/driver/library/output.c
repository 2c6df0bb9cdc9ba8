/* Hands the result of a job to its caller. */
#include <errno.h>

#include "passes/driver/library/job.h"
#include "proto/base/descriptor.h"

enum {
    /* Results come in many small pieces, and each call of a sink may be a system call. */
    BATCH_BYTES = 64 * 1024
};

enum dealias_result dealias_result_kind(const dealias_job *job) {
    return job->kind;
}

uint64_t dealias_result_size(const dealias_job *job) {
    switch (job->kind) {
    case DEALIAS_ARCHIVE:
        return job->archive.unpacked_size;
    case DEALIAS_EXECUTABLE:
        return job->executable->program->size;
    default:
        return job->text.size;
    }
}

uint64_t dealias_external_size(const dealias_job *job) {
    return job->kind == DEALIAS_EXECUTABLE && job->executable->external
               ? job->executable->external->size
               : 0;
}

const char *dealias_diagnostics(const dealias_job *job) {
    return job->diagnostics.data;
}

struct output {
    dealias_job *job;
    dealias_sink *sink;
    void *data;
    bool is_external;
    uint64_t written;
    char *batch;
    size_t batch_size;
};

static void deliver(struct output *output, struct span bytes) {
    dealias_job *job = output->job;
    context_check_deadline(&job->context);
    errno = 0;
    if (bytes.size && !output->sink(output->data, bytes.data, bytes.size)) {
        context_fail(&job->context, ERROR_IO, "Cannot write the result: %s.",
                     errno ? strerror(errno) : "its receiver gave up");
    }
    output->written += bytes.size;
    if (job->kind >= DEALIAS_ARCHIVE) {
        job_report_progress(
            job, job->kind == DEALIAS_ARCHIVE ? "copying weights" : "writing", output->written,
            (output->is_external ? dealias_external_size : dealias_result_size)(job));
    }
}

static void flush(struct output *output) {
    deliver(output, (struct span){output->batch, output->batch_size});
    output->batch_size = 0;
}

static void put(void *data, struct span bytes) {
    struct output *output = data;
    if (bytes.size > BATCH_BYTES - output->batch_size) {
        flush(output);
    }
    if (bytes.size > BATCH_BYTES) {
        deliver(output, bytes);
    } else {
        bytes_copy(output->batch + output->batch_size, bytes.data, bytes.size);
        output->batch_size += bytes.size;
    }
}

static void write_result(dealias_job *job, const void *argument) {
    if (!job->compiled) {
        context_fail(&job->context, ERROR_INVALID_OPTION, "The job has not been compiled.");
    }
    struct output output = *(const struct output *)argument;
    if (output.is_external && !dealias_external_size(job)) {
        context_fail(&job->context, ERROR_INVALID_OPTION, "The job has no external weights.");
    }
    output.batch = context_alloc_raw(&job->context, BATCH_BYTES, 1);
    job->writing = true;
    if (job->kind == DEALIAS_ARCHIVE) {
        archive_write(&job->archive, job->diagnostics, (struct sink){put, &output});
    } else if (job->kind == DEALIAS_EXECUTABLE) {
        const struct payload *file =
            output.is_external ? job->executable->external : job->executable->program;
        file->write(file, (struct sink){put, &output});
    }
    archive_check_unchanged(&job->archive);
    for (uint32_t i = 0; i < job->text.pieces.count; i++) {
        put(&output, job->text.pieces.items[i]);
    }
    flush(&output);
}

bool dealias_write(dealias_job *job, dealias_sink *sink, void *data) {
    return job_run(job, write_result, &(struct output){.job = job, .sink = sink, .data = data});
}

bool dealias_write_external(dealias_job *job, dealias_sink *sink, void *data) {
    return job_run(job, write_result, &(struct output){job, sink, data, .is_external = true});
}

static bool write_to_descriptor(void *descriptor, const void *bytes, size_t size) {
    return descriptor_write(*(int *)descriptor, (struct span){bytes, size});
}

bool dealias_write_file(dealias_job *job, int descriptor) {
    return dealias_write(job, write_to_descriptor, &descriptor);
}

bool dealias_write_external_file(dealias_job *job, int descriptor) {
    return dealias_write_external(job, write_to_descriptor, &descriptor);
}

size_t dealias_read(dealias_job *job, void *buffer, size_t room) {
    size_t filled = 0;
    while (filled < room && job->pieces_read < job->text.pieces.count) {
        struct span piece = job->text.pieces.items[job->pieces_read];
        size_t rest = piece.size - job->bytes_read;
        size_t size = rest < room - filled ? rest : room - filled;
        memcpy((char *)buffer + filled, piece.data + job->bytes_read, size);
        filled += size;
        job->bytes_read = size == rest ? 0 : job->bytes_read + size;
        job->pieces_read += size == rest;
    }
    return filled;
}
