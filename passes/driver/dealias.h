/* dealias as a library: PyTorch's exported programs in; rewritten programs or an ExecuTorch program
 * out. The command and the daemon use nothing else.
 *
 * A job goes: options and inputs in any order, `dealias_compile`, `dealias_write`. A function that
 * returns false or NULL for a failure leaves the reason in `dealias_error`, and all later steps of
 * that job fail too, so it is enough to test the last.
 *
 * Threads may share a compiler, but not a job. Strings are UTF-8, and are copied unless a comment
 * says otherwise. What a job returns lasts until it is reset or destroyed. Nothing here prints,
 * exits, handles a signal or depends on the locale. */
#ifndef DEALIAS_H
#define DEALIAS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define DEALIAS_VERSION "0.2.0"

/* That of the library, which may be newer than this header. */
const char *dealias_version(void);

/* ---- Compilers and jobs ---- */

/* The table of operators. It never changes. */
typedef struct dealias_compiler dealias_compiler;

/* One compilation and its memory. */
typedef struct dealias_job dealias_job;

/* Both return NULL when memory runs out. The compiler must outlive its jobs. `memory_limit` counts
 * neither weights nor input that lies in the caller's memory. */
dealias_compiler *dealias_compiler_create(void);
dealias_job *dealias_job_create(const dealias_compiler *compiler, size_t memory_limit);

/* Both take NULL. */
void dealias_compiler_destroy(dealias_compiler *compiler);
void dealias_job_destroy(dealias_job *job);

/* Makes the job as new, but keeps up to `keep` bytes of its memory, since fresh pages cost more
 * than compiling does. Returns how many it keeps. */
size_t dealias_job_reset(dealias_job *job, size_t keep);

/* The most bytes that the job has used at once. */
size_t dealias_job_memory(const dealias_job *job);

/* ---- Errors ---- */

enum dealias_cause {
    DEALIAS_MALFORMED, /* the input or an option */
    DEALIAS_REFUSED,   /* the program is valid, and cannot be compiled rightly */
    DEALIAS_LIMIT,
    DEALIAS_TIMEOUT, /* or the job was cancelled */
    DEALIAS_INTERNAL,
    DEALIAS_IO,
};

/* Each string is one line without control characters, and is empty where it does not apply. */
struct dealias_failure {
    enum dealias_cause cause;
    const char *code;    /* stable: "constant_written". It and the title are static. */
    const char *title;   /* the same for each error with this code */
    const char *detail;  /* what is wrong, and the way out */
    const char *node;    /* its name in the graph */
    const char *source;  /* "model.py:41" */
    const char *pointer; /* into the JSON, as in RFC 6901 */
    int64_t offset;      /* into the JSON, in bytes; -1 for none */
};

/* NULL while nothing has failed. */
const struct dealias_failure *dealias_error(const dealias_job *job);

/* ---- Options ---- */

struct dealias_option {
    const char *name; /* "print_after" */
    const char *values;
    const char *help;
};

/* Returns false past the last. The strings are static. */
bool dealias_describe_option(size_t index, struct dealias_option *option);

/* JSON: the targets, and the passes of each. */
const char *dealias_describe_targets(dealias_job *job);

/* A later value replaces an earlier one, and wins over that of an envelope. */
bool dealias_set_option(dealias_job *job, const char *name, const char *value);

/* A custom operator: "mylib::bump(Tensor(a!) x) -> ()". */
bool dealias_add_op_schema(dealias_job *job, const char *schema);

/* The contents of a file with one schema a line, or with a JSON array. `origin` is for errors. */
bool dealias_add_op_schemas(dealias_job *job, const char *origin, const void *bytes, size_t size);

/* ---- Limits and progress ---- */

/* Counted from now. 0, the default, is no limit. */
void dealias_set_timeout(dealias_job *job, double seconds);

/* How many threads may quantize. All jobs of the process share those beside their own. 0, the
 * default, is one for each processor. */
void dealias_set_threads(dealias_job *job, uint32_t threads);

/* Any thread may call this while the job exists. The step in progress fails soon after. */
void dealias_cancel(dealias_job *job);

/* What gzip may inflate to, and what the entries of an archive may add up to. */
void dealias_set_size_limits(dealias_job *job, uint64_t inflated, uint64_t unpacked);

/* Where compressed weights are unpacked, into a file without a name: by default $TMPDIR or /tmp,
 * and with NULL in the job's memory. The string must outlive the job. */
void dealias_set_scratch_folder(dealias_job *job, const char *folder);

/* Called often, on the job's thread, with the bytes of a step that depends on the weights' size. */
typedef void dealias_progress(void *data, const char *step, uint64_t done, uint64_t total);
void dealias_set_progress(dealias_job *job, dealias_progress *progress, void *data);

/* ---- Input: either one file's contents, or programs and weights one by one ---- */

/* A .pt2 archive, its models/model.json or an envelope; plain or in gzip. The bytes are not copied,
 * and must outlive the job. */
void dealias_set_input(dealias_job *job, const void *bytes, size_t size);

/* The same from a regular file, which stays the caller's and must outlive the job. Its weights are
 * read piece by piece, and the job fails if the file is written in the meantime. */
void dealias_set_input_file(dealias_job *job, int descriptor);

/* `name` is that of its method in an ExecuTorch program. The JSON must outlive the job. */
bool dealias_add_program(dealias_job *job, const char *name, const void *json, size_t size);

struct dealias_tensor {
    int32_t dtype; /* as the export format numbers it: 7 is float32 */
    uint32_t rank;
    const int64_t *sizes;
    const int64_t *strides; /* in elements, as is the offset */
    int64_t storage_offset;
    const void *storage; /* equal for tensors that share bytes; must outlive the job */
    size_t storage_size;
};

/* A parameter, buffer or constant of the program that was added last: "layers.0.weight". */
bool dealias_add_weight(dealias_job *job, const char *name, const struct dealias_tensor *tensor);

/* ---- Compiling, and the result ---- */

bool dealias_compile(dealias_job *job);

enum dealias_result {
    DEALIAS_PROGRAM,     /* JSON: the program, with its diagnostics under `output=full` */
    DEALIAS_DIAGNOSTICS, /* JSON */
    DEALIAS_LISTING,     /* text */
    DEALIAS_ARCHIVE,     /* a .pt2 file */
    DEALIAS_EXECUTABLE,  /* a .pte file */
};

enum dealias_result dealias_result_kind(const dealias_job *job);

/* In bytes. For an archive it is an estimate. */
uint64_t dealias_result_size(const dealias_job *job);

/* Gets the result piece by piece, and must not keep `bytes`. Returns false to give up. */
typedef bool dealias_sink(void *data, const void *bytes, size_t size);

/* Weights are read now, so this may fail after part of the result has been written. */
bool dealias_write(dealias_job *job, dealias_sink *sink, void *data);
bool dealias_write_file(dealias_job *job, int descriptor);

/* With the option `external_weights`, the .ptd file that goes with a .pte file. Without, its size
 * is 0. */
uint64_t dealias_external_size(const dealias_job *job);
bool dealias_write_external(dealias_job *job, dealias_sink *sink, void *data);
bool dealias_write_external_file(dealias_job *job, int descriptor);

/* For a caller that would rather pull a result that is JSON or text: copies its next bytes, and
 * returns how many; 0 at the end. */
size_t dealias_read(dealias_job *job, void *buffer, size_t room);

/* JSON, whatever the result; of several programs, {"programs": {NAME: ...}}. */
const char *dealias_diagnostics(const dealias_job *job);

enum dealias_message_kind {
    DEALIAS_MESSAGE_LISTING, /* lines that `print_after` asked for */
    DEALIAS_MESSAGE_WARNING, /* one line, without its end */
    DEALIAS_MESSAGE_SUMMARY, /* lines that say what each pass did */
};

/* What to tell a person. The strings are safe to print, and empty where they do not apply. */
struct dealias_message {
    enum dealias_message_kind kind;
    const char *text;
    const char *code;
    const char *node;
    const char *source;
};

/* NULL past the last. */
const struct dealias_message *dealias_message_at(dealias_job *job, size_t index);

/* The next two hold after a failure too, and their names are static. */

/* With the option of an envelope, once that has been read. */
const char *dealias_target(const dealias_job *job);

struct dealias_stage {
    const char *name; /* "decode", "read", the name of a pass, ... */
    uint64_t nanoseconds;
};

/* NULL past the last. */
const struct dealias_stage *dealias_stage_at(const dealias_job *job, size_t index);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
