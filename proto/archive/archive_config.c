/* The small JSON entries of an archive. */
#include "proto/archive/archive_internal.h"

#include "proto/base/json.h"

struct document {
    struct json json;
    span_vector *found;
};

/* Errors say which file is meant, since their offset and pointer are not in the program. */
static void read_document(struct context *context, struct span text, const char *origin,
                          void (*read)(void *document), span_vector *found, enum error_code code) {
    struct document document = {json_start(context, text), found};
    if (!context_run(context, read, &document)) {
        const struct error cause = *context->error;
        context_fail(context, error_status(cause.code) == 400 ? code : cause.code, "In %s: %s",
                     origin, cause.detail);
    }
}

static void read_schemas(void *data) {
    struct document *document = data;
    struct json *json = &document->json;
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        VECTOR_PUSH(json->context, document->found, json_string(json));
    }
    json_finish(json);
}

void archive_read_op_schemas(struct context *context, struct span text, const char *origin,
                             span_vector *schemas) {
    read_document(context, text, origin, read_schemas, schemas, ERROR_INVALID_SCHEMA);
}

struct payload {
    struct span name;
    struct span path;
    bool empty; /* a tensor without elements shares nothing, wherever it is stored */
    bool shared;
};

static bool read_is_empty(struct json *json) {
    bool empty = false;
    for (struct json_object meta = json_open_object(json); json_next_member(json, &meta);) {
        if (!span_equal(meta.key, SPAN("sizes"))) {
            json_skip(json);
            continue;
        }
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            json_open_union(json);
            empty |= span_equal(json_skip(json), SPAN("0"));
            json_close_union(json);
        }
    }
    return empty;
}

static struct payload read_payload(struct json *json, struct span name) {
    struct payload payload = {.name = name};
    for (struct json_object fields = json_open_object(json); json_next_member(json, &fields);) {
        if (span_equal(fields.key, SPAN("path_name"))) {
            payload.path = json_string(json);
        } else if (span_equal(fields.key, SPAN("tensor_meta")) && json_peek(json) == '{') {
            payload.empty = read_is_empty(json);
        } else {
            json_skip(json);
        }
    }
    return payload;
}

/* The first payload at each path. */
struct owners {
    VECTOR(struct payload) payloads;
    struct table by_path;
};

static void note_payload(struct document *document, struct owners *owners, struct payload payload) {
    struct context *context = document->json.context;
    struct table_probe probe = table_probe(&owners->by_path, span_hash(payload.path));
    for (uint32_t index; (index = table_next(&probe));) {
        struct payload *owner = &owners->payloads.items[index - 1];
        if (span_equal(owner->path, payload.path)) {
            if (!owner->shared) {
                VECTOR_PUSH(context, document->found, owner->name);
            }
            owner->shared = true;
            VECTOR_PUSH(context, document->found, payload.name);
            return;
        }
    }
    VECTOR_PUSH(context, &owners->payloads, payload);
    table_insert(context, &owners->by_path, span_hash(payload.path), owners->payloads.count);
}

static void read_config(void *data) {
    struct document *document = data;
    struct json *json = &document->json;
    if (!json_find(json, SPAN("config"))) {
        return;
    }
    struct owners owners = {0};
    for (struct json_object config = json_open_object(json); json_next_member(json, &config);) {
        struct payload payload = read_payload(json, config.key);
        if (payload.path.size && !payload.empty) {
            note_payload(document, &owners, payload);
        }
    }
}

void archive_read_shared_state(struct context *context, struct span config, const char *origin,
                               span_vector *names) {
    read_document(context, config, origin, read_config, names, ERROR_INVALID_ARCHIVE);
}
