/* Objects with known keys that do not come as Python writes them: in another order, with other
 * spacing, with some left out, or among unknown ones. */
#include "proto/base/json.h"

struct json_search {
    struct json_object object;
    const struct json_field *fields;
    uint32_t count;
    uint32_t seen;    /* a bit for each field, as in the next */
    uint32_t waiting; /* seen, but put off until the fields that they come after are read */
    const char *end;  /* set once the closing brace was reached */
    const char *waiting_at[JSON_MAX_FIELDS];
    VECTOR(char) extra;
    struct json_search *next_spare;
};

struct json_search *json_search_start(struct json *json, const char *start,
                                      const struct json_field *fields, uint32_t count,
                                      uint32_t seen) {
    struct json_search *search =
        json->spare_searches ? json->spare_searches : NEW(json->context, struct json_search);
    json->spare_searches = search->next_spare;
    *search = (struct json_search){
        .object = {.start = start, .first_key = json->keys.count, .begun = seen > 0},
        .fields = fields,
        .count = count,
        .seen = (1U << seen) - 1,
    };
    return search;
}

struct span json_search_finish(struct json *json, struct json_search *search) {
    search->next_spare = json->spare_searches;
    json->spare_searches = search;
    return (struct span){search->extra.items, search->extra.count};
}

static void keep_unknown_member(struct json *json, struct json_search *search) {
    json_remember_key(json, &search->object);
    json_skip(json);
    struct span member = json_since(json, search->object.key_start);
    VECTOR_PUSH(json->context, &search->extra, ',');
    VECTOR_PUSH(json->context, &search->extra, ' ');
    VECTOR_RESERVE(json->context, &search->extra, search->extra.count + member.size);
    memcpy(search->extra.items + search->extra.count, member.data, member.size);
    search->extra.count += (uint32_t)member.size;
}

/* Reads on to the next key that is one of the fields, and returns that; else their number. */
static uint32_t next_known_key(struct json *json, struct json_search *search) {
    while (json_next_key(json, &search->object)) {
        for (uint32_t i = 0; i < search->count; i++) {
            if (span_equal(json_field_key(&search->fields[i]), search->object.key)) {
                if (search->seen >> i & 1) {
                    json_fail_duplicate(json, &search->object);
                }
                return i;
            }
        }
        keep_unknown_member(json, search);
    }
    return search->count;
}

static inline bool is_ready(const struct json_search *search, uint32_t field) {
    return (search->fields[field].after & ~(search->seen & ~search->waiting)) == 0;
}

static void require_fields(struct json *json, const struct json_search *search) {
    for (uint32_t i = 0; i < search->count; i++) {
        if (search->fields[i].required && !(search->seen >> i & 1)) {
            json_fail(json, search->object.start, ERROR_INVALID_PROGRAM,
                      "The object lacks the key \"%.*s\".",
                      SPAN_ARGS(json_field_key(&search->fields[i])));
        }
    }
}

/* Goes back to a field that was put off, or else on to the end of the object. */
static uint32_t resume_waiting(struct json *json, struct json_search *search) {
    for (uint32_t i = 0; search->waiting >> i; i++) {
        if (search->waiting >> i & 1 && is_ready(search, i)) {
            search->waiting &= ~(1U << i);
            json->at = search->waiting_at[i];
            return i;
        }
    }
    json->at = search->end;
    return search->count;
}

uint32_t json_search_next(struct json *json, struct json_search *search) {
    while (!search->end) {
        uint32_t field = next_known_key(json, search);
        if (field == search->count) {
            require_fields(json, search);
            search->end = json->at;
            break;
        }
        search->seen |= 1U << field;
        if (is_ready(search, field)) {
            return field;
        }
        search->waiting |= 1U << field;
        search->waiting_at[field] = json_skip(json).data;
    }
    return resume_waiting(json, search);
}
