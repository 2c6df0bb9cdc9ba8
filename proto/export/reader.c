/* The envelope, and the choice of the most helpful error. */
#include "proto/export/reader.h"

#include "proto/export/read.h"

struct reading {
    struct reader reader;
    struct span body;
    struct request request;
};

/* Whichever of the two telling keys comes first decides. Moves to the start of the program. */
static bool find_envelope(struct json *json) {
    struct json_object object = json_open_object(json);
    while (json_next_member(json, &object)) {
        if (span_equal(object.key, SPAN("program"))) {
            return true;
        }
        if (span_equal(object.key, SPAN("graph_module"))) {
            break;
        }
        json_skip(json);
    }
    json->at = object.start;
    return false;
}

static struct span read_option_value(struct json *json, struct span name) {
    char first = json_peek(json);
    if (first == '"') {
        return json_string(json);
    }
    if (first == 't' || first == 'f') {
        return json_skip(json);
    }
    struct rope joined = {0};
    if (first == '[') {
        bool more = json_first_item(json);
        while (more && json_peek(json) == '"') {
            rope_append(json->context, &joined, json_string(json));
            more = json_next_item(json);
            rope_append(json->context, &joined, more ? SPAN(",") : SPAN(""));
        }
        if (!more) {
            return rope_flatten(json->context, &joined);
        }
    }
    json_fail(json, json_skip(json).data, ERROR_INVALID_OPTION,
              "The option \"%.*s\" must be a string, a boolean or an array of strings.",
              SPAN_ARGS(name));
}

static void read_envelope(struct reader *reader, struct request *request) {
    struct json *json = &reader->json;
    for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
        if (span_equal(object.key, SPAN("program"))) {
            read_program(reader);
        } else if (span_equal(object.key, SPAN("op_schemas"))) {
            json_strings(json, &request->op_schemas);
        } else if (span_equal(object.key, SPAN("shared_state"))) {
            request->tied_weights = json_null(json) ? TIED_WEIGHTS_HIDDEN : TIED_WEIGHTS_LISTED;
            if (request->tied_weights == TIED_WEIGHTS_LISTED) {
                json_strings(json, &request->shared_state);
            }
        } else if (span_equal(object.key, SPAN("diagnostics"))) {
            json_skip(json); /* our own reply, sent back in */
        } else {
            struct request_option option = {object.key, read_option_value(json, object.key)};
            VECTOR_PUSH(reader->context, &request->options, option);
        }
    }
}

static void read_request(void *data) {
    struct reading *reading = data;
    struct reader *reader = &reading->reader;
    struct json ahead = reader->json = json_start(reader->context, reading->body);
    if (find_envelope(&ahead)) {
        read_envelope(reader, &reading->request);
    } else {
        read_program(reader);
    }
    json_finish(&reader->json);
    reading->request.program = reader->program;
}

/* ---- After an error. Each step may fail in its turn. ---- */

static void check_syntax(void *data) {
    struct reading *reading = data;
    struct json json = json_start(reading->reader.context, reading->body);
    json_skip(&json);
    json_finish(&json);
}

static void check_version(void *data) {
    struct reading *reading = data;
    struct json json = json_start(reading->reader.context, reading->body);
    find_envelope(&json);
    if (json_find(&json, SPAN("schema_version"))) {
        read_schema_version(&json);
    }
}

/* The value of a member of the node in which reading stopped, if it starts with `first`. */
static bool find_node_member(const struct reader *reader, struct span key, char first,
                             struct json *json) {
    const char *start = reader->node_start;
    if (!start) {
        return false;
    }
    *json = json_start(reader->context, (struct span){start, (size_t)(reader->json.end - start)});
    return json_find(json, key) && json_peek(json) == first;
}

/* A node's name and metadata come after most of what can be wrong with it. */
static void locate_node(void *data) {
    const struct reader *reader = &((struct reading *)data)->reader;
    struct json json;
    if (find_node_member(reader, SPAN("name"), '"', &json)) {
        reader->node->name = json_string(&json);
    }
    if (find_node_member(reader, SPAN("metadata"), '{', &json)) {
        reader->node->metadata = json_skip(&json);
    }
    node_locate(reader->program, reader->node);
}

/* What looks like a broken program may be broken JSON, or another version of the format, further on
 * in the text. Those are the better answers. */
static void improve_error(struct context *context, struct reading *reading) {
    struct error first = *context->error;
    if (first.code == ERROR_INVALID_JSON || !first.has_offset ||
        !context_run(context, check_syntax, reading)) {
        return;
    }
    if (!context_run(context, check_version, reading) &&
        context->error->code == ERROR_UNSUPPORTED_VERSION) {
        return;
    }
    *context->error = first;
    if (reading->reader.node) {
        context_run(context, locate_node, reading);
    }
}

struct request request_read(struct context *context, struct span body) {
    struct reading reading = {.reader = {.context = context}, .body = body};
    if (!context_run(context, read_request, &reading)) {
        improve_error(context, &reading);
        context_unwind(context);
    }
    return reading.request;
}
