/* Writes the JSON that we answer with: the diagnostics, and what the compiler says of itself.
 *
 * A value in an object comes with its `key`, a literal that needs no escapes. Any other value has
 * NULL there: an item of an array, the whole document, or what follows `json_put_key`. */
#ifndef DEALIAS_PROTO_BASE_JSON_WRITER_H
#define DEALIAS_PROTO_BASE_JSON_WRITER_H

#include "proto/base/rope.h"

/* It needs only its context to start. */
struct json_writer {
    struct context *context;
    struct rope text;
    bool needs_comma;
};

void json_begin_object(struct json_writer *out, const char *key);
void json_end_object(struct json_writer *out);
void json_begin_array(struct json_writer *out, const char *key);
void json_end_array(struct json_writer *out);

/* A key that may hold any text. */
void json_put_key(struct json_writer *out, struct span key);

/* With '?' for each NUL and each byte that is not UTF-8. */
void json_put_text(struct json_writer *out, const char *key, struct span text);
void json_put_string(struct json_writer *out, const char *key, const char *string);

/* Leaves the member out if the text is empty. */
void json_put_text_if_any(struct json_writer *out, const char *key, struct span text);

void json_put_count(struct json_writer *out, const char *key, uint64_t count);

/* A value that is JSON already. It must outlive the writer's text. */
void json_put_raw(struct json_writer *out, const char *key, struct span json);

/* The document, with a NUL after it. */
static inline struct span json_written(struct json_writer *out) {
    return rope_flatten(out->context, &out->text);
}

#endif
