/* Metadata is two thirds of an export, and we only check that it is an object of strings. Most of
 * it has come before, and comparing is several times faster than checking, so this guesses. */
#include "proto/export/read.h"

/* A string is often that of the previous node, or else the one that followed that one the last
 * time, in the previous layer of the model. */
static void read_value(struct reader *reader, uint32_t position) {
    struct json *json = &reader->json;
    struct span *last = &reader->metadata.values[position % REMEMBERED_MEMBERS];
    struct span *next = &reader->metadata.successors[last->size % REMEMBERED_SUCCESSORS];
    const char *start = json_here(json);
    if (last->size && json_accept(json, *last)) {
        return;
    }
    if (!next->size || !json_accept(json, *next)) {
        json_skip_string(json);
        *next = json_since(json, start);
    }
    *last = *next;
}

/* Keys that are spelled as those of an earlier object are valid and distinct. */
static bool read_with_known_keys(struct reader *reader) {
    struct json *json = &reader->json;
    const struct metadata_guesses *guesses = &reader->metadata;
    for (uint32_t i = 0; i < guesses->key_count && json_accept(json, guesses->keys[i]); i++) {
        read_value(reader, i);
    }
    return json_leave(json, '}');
}

struct span read_metadata(struct reader *reader) {
    struct json *json = &reader->json;
    struct metadata_guesses *guesses = &reader->metadata;
    const char *start = json_here(json);
    json_enter(json, '{');
    if (read_with_known_keys(reader)) {
        return json_since(json, start);
    }
    json->at = start;
    json->depth--;
    guesses->key_count = 0;
    struct json_object object = json_open_object(json);
    const char *member = json->at;
    for (uint32_t i = 0; json_next_member(json, &object); i++, member = json->at) {
        if (i < REMEMBERED_MEMBERS) {
            guesses->keys[guesses->key_count++] = json_since(json, member);
        }
        read_value(reader, i);
    }
    return json_since(json, start);
}
