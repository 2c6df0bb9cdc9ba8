/* Metadata is two thirds of an export, and we only check that it is an object of strings. Most of
 * it repeats that of the node before, and comparing with that saves 5% of a Llama's round trip. */
#include "proto/export/read.h"

static void read_value(struct reader *reader, uint32_t position) {
    struct json *json = &reader->json;
    struct span *last = &reader->metadata.values[position % REMEMBERED_MEMBERS];
    const char *start = json_here(json);
    if (!last->size || !json_accept(json, *last)) {
        json_skip_string(json);
        *last = json_since(json, start);
    }
}

/* Keys that are spelled as those of an earlier object are valid and distinct. */
static bool read_with_known_keys(struct reader *reader) {
    struct json *json = &reader->json;
    const struct earlier_metadata *earlier = &reader->metadata;
    for (uint32_t i = 0; i < earlier->key_count && json_accept(json, earlier->keys[i]); i++) {
        read_value(reader, i);
    }
    return json_leave(json, '}');
}

struct span read_metadata(struct reader *reader) {
    struct json *json = &reader->json;
    struct earlier_metadata *earlier = &reader->metadata;
    const char *start = json_here(json);
    json_enter(json, '{');
    if (read_with_known_keys(reader)) {
        return json_since(json, start);
    }
    json->at = start;
    json->depth--;
    earlier->key_count = 0;
    struct json_object object = json_open_object(json);
    const char *member = json->at;
    for (uint32_t i = 0; json_next_member(json, &object); i++, member = json->at) {
        if (i < REMEMBERED_MEMBERS) {
            earlier->keys[earlier->key_count++] = json_since(json, member);
        }
        read_value(reader, i);
    }
    return json_since(json, start);
}
