/* What the parts of the writer share. They keep to the key order and the spacing of PyTorch, so
 * that what no pass has changed has the bytes that it came with. */
#ifndef DEALIAS_PROTO_EXPORT_WRITE_H
#define DEALIAS_PROTO_EXPORT_WRITE_H

#include "proto/export/format.h"

enum {
    REMEMBERED_TYPES = 128
};

/* The JSON that was written for a type. */
struct written_type {
    const struct tensor_type *type;
    struct span text;
};

struct writer {
    struct context *context;
    const struct program *program;
    struct rope *out;
    bool strip_metadata;
    uint32_t tables_in_use; /* a bit for each enum value_kind that the program has */
    struct written_type types[REMEMBERED_TYPES]; /* by their hash */
};

ALWAYS_INLINE void write_text(struct writer *writer, struct span text) {
    rope_append(writer->context, writer->out, text);
}

#define WRITE(writer, literal) write_text(writer, SPAN(literal))

static inline void write_spliced(struct writer *writer, struct span text) {
    rope_splice(writer->context, writer->out, text);
}

static inline void write_string(struct writer *writer, struct span text) {
    json_quote(writer->context, writer->out, text);
}

static inline void write_integer(struct writer *writer, int64_t number) {
    rope_append_integer(writer->context, writer->out, number);
}

static inline void write_bool(struct writer *writer, bool truth) {
    write_text(writer, truth ? SPAN("true") : SPAN("false"));
}

/* What goes before the item at `index` of an array or object. */
static inline void write_comma(struct writer *writer, uint32_t index) {
    if (index) {
        WRITE(writer, ", ");
    }
}

/* Up to the value of a union, or of the first member of any object. The key needs no escapes. */
static inline void write_opening(struct writer *writer, struct span key) {
    WRITE(writer, "{\"");
    write_text(writer, key);
    WRITE(writer, "\": ");
}

/* ---- write_argument.c ---- */

void write_argument(struct writer *writer, const struct argument *argument);

/* What stands under the argument's key. */
void write_payload(struct writer *writer, const struct argument *argument);

void write_arguments(struct writer *writer, const struct argument *arguments, uint32_t count);
void write_name(struct writer *writer, value_id value);
void write_device(struct writer *writer, const struct device *device);

/* ---- write_records.c ---- */

/* The member of `graph` that records its values of one kind, with the comma before it. */
void write_table(struct writer *writer, const struct graph *graph, enum value_kind table);

/* ---- write_graph.c ---- */

void write_graph(struct writer *writer, const struct graph *graph);

#endif
