/* A strict JSON scanner (RFC 8259) that builds no tree: the caller asks for what its schema says
 * comes next, and gets spans of the text. Duplicate keys and malformed UTF-8 are refused.
 *
 * Every error unwinds, with its offset and pointer. Text that is not JSON is ERROR_INVALID_JSON;
 * something other than what was asked for is ERROR_INVALID_PROGRAM. */
#ifndef DEALIAS_PROTO_BASE_JSON_H
#define DEALIAS_PROTO_BASE_JSON_H

#include "proto/base/rope.h"
#include "proto/base/table.h"

enum {
    /* Each subgraph takes seven levels. This bounds all recursion over a program. */
    JSON_MAX_DEPTH = 256,
    JSON_MAX_FIELDS = 10,
};

struct json {
    struct context *context;
    const char *start;
    const char *at;
    const char *end;
    uint32_t depth;
    VECTOR(struct span) keys; /* of the open objects, outermost first, to find duplicates */
    struct json_search *spare_searches;
};

static inline struct json json_start(struct context *context, struct span text) {
    const char *start = text.data ? text.data : "";
    return (struct json){.context = context, .start = start, .at = start, .end = start + text.size};
}

/* Only white space may be left. */
void json_finish(struct json *json);

/* Fails the compilation, pointing to the value that starts at or encloses `at`. */
_Noreturn void json_fail(const struct json *json, const char *at, enum error_code code,
                         const char *format, ...) __attribute__((format(printf, 4, 5)));

/* Fails because the next value is not `wanted`: "an integer". */
_Noreturn void json_mismatch(struct json *json, const char *wanted);

/* ---- Position ---- */

void json_skip_space(struct json *json);

/* Where the next token starts. */
static inline const char *json_here(struct json *json) {
    if (json->at == json->end || *json->at <= ' ') {
        json_skip_space(json);
    }
    return json->at;
}

/* The next token's first byte, or NUL at the end. */
static inline char json_peek(struct json *json) {
    if (json_here(json) == json->end) {
        return '\0';
    }
    return *json->at;
}

/* Moves past `text` if exactly that comes next. With a literal, this is a few instructions. */
ALWAYS_INLINE bool json_accept(struct json *json, struct span text) {
    if ((size_t)(json->end - json->at) < text.size ||
        !bytes_equal(json->at, text.data, text.size)) {
        return false;
    }
    json->at += text.size;
    return true;
}

/* The first byte that is a quote, a backslash, a control character or not ASCII; else `end`. */
const char *json_plain_end(const char *at, const char *end);

/* A shortcut through text as Python writes it. `before` ends with the quote that opens a string,
 * and `after` starts with the one that closes it. If the two come next, around plain characters,
 * this gives those and moves past all three. Otherwise the caller takes the long way. Tensor
 * arguments alone gain 5% of a Llama's round trip by it. */
ALWAYS_INLINE bool json_accept_around(struct json *json, struct span before, struct span *string,
                                      struct span after) {
    const char *start = json->at;
    if (json_accept(json, before)) {
        const char *first = json->at;
        json->at = json_plain_end(first, json->end);
        *string = (struct span){first, (size_t)(json->at - first)};
        if (json_accept(json, after)) {
            return true;
        }
    }
    json->at = start;
    return false;
}

/* All that was read since `start`. */
static inline struct span json_since(const struct json *json, const char *start) {
    return (struct span){start, (size_t)(json->at - start)};
}

/* ---- Values ---- */

/* Checks any value, and returns its text. */
struct span json_skip(struct json *json);

/* Reads `null` if that comes next. */
bool json_null(struct json *json);
bool json_bool(struct json *json);
int64_t json_integer(struct json *json);

/* An integer from -2^63 to 2^64 - 1. */
uint64_t json_magnitude(struct json *json, bool *negative);

/* The text of any number. */
struct span json_number(struct json *json);

/* Decoded: a span of the text, or of the arena if the string holds an escape. */
struct span json_any_string(struct json *json);

/* The same, but faster for one with only plain characters. */
static inline struct span json_string(struct json *json) {
    struct span text;
    return json_accept_around(json, SPAN("\""), &text, SPAN("\"")) ? text : json_any_string(json);
}

/* Checks a string without decoding it. */
void json_skip_string(struct json *json);

/* ---- Brackets ---- */

/* Moves up to the bracket, and fails unless it comes next and may be entered. */
void json_find_bracket(struct json *json, char bracket);

/* Moves past the bracket that must come next. */
static inline void json_enter(struct json *json, char bracket) {
    if (json->at == json->end || *json->at != bracket || json->depth == JSON_MAX_DEPTH) {
        json_find_bracket(json, bracket);
    }
    json->depth++;
    json->at++;
}

/* Moves past the bracket if it comes next. */
static inline bool json_leave(struct json *json, char bracket) {
    bool closed = json_peek(json) == bracket;
    json->at += closed;
    json->depth -= closed;
    return closed;
}

/* ---- Arrays: for (bool more = json_first_item(json); more; more = json_next_item(json)) ---- */

static inline bool json_first_item(struct json *json) {
    json_enter(json, '[');
    return !json_leave(json, ']');
}

/* Moves past the comma or the bracket that must come next, and returns whether it is a comma. */
bool json_end_item(struct json *json);

static inline bool json_next_item(struct json *json) {
    context_poll(json->context);
    return json_accept(json, SPAN(", ")) || json_end_item(json);
}

/* Reads an array of strings, and appends them. */
void json_strings(struct json *json, span_vector *strings);

/* ---- Objects with any keys. After each `json_next_member`, the caller reads the value. ---- */

struct json_object {
    struct span key; /* decoded */
    const char *start;
    const char *key_start;
    uint32_t first_key; /* in the scanner's `keys` */
    bool begun;
    struct table index; /* of the keys, once they are many */
};

struct json_object json_open_object(struct json *json);
bool json_next_member(struct json *json, struct json_object *object);

/* The two halves of that, for a caller that can tell some repeated keys more cheaply itself. */
bool json_next_key(struct json *json, struct json_object *object);
void json_remember_key(struct json *json, struct json_object *object);
_Noreturn void json_fail_duplicate(struct json *json, const struct json_object *object);

/* Moves into the object that comes next, up to the value of `key`; or past it, returning false. */
bool json_find(struct json *json, struct span key);

/* ---- Objects with known keys ---- */

struct json_field {
    struct span spelling; /* as Python writes it after another member */
    bool required;
    uint32_t after; /* a bit for each required field that must be read first */
};

#define JSON_KEY(key)                                                                              \
    { ", \"" key "\": ", sizeof(key) + 5 }

static inline struct span json_field_key(const struct json_field *field) {
    return (struct span){field->spelling.data + 3, field->spelling.size - 6};
}

/* The inline functions keep this in registers, where a constant table of fields turns each key into
 * a few comparisons. */
struct json_record {
    uint32_t field;    /* whose value the caller must read now */
    const char *start; /* its opening brace */
    struct span extra; /* once it is read: the unknown members, with ", " before each */
    const struct json_field *fields;
    uint32_t count;
    uint32_t expected;
    struct json_search *search; /* NULL while all keys come as Python writes them */
};

/* Keys may come in any order, but that of `fields` is the fastest. */
static inline void json_open_record(struct json *json, struct json_record *record,
                                    const struct json_field *fields, uint32_t count) {
    json_enter(json, '{');
    *record = (struct json_record){.start = json->at - 1, .fields = fields, .count = count};
}

#define JSON_OPEN_RECORD(json, record, fields)                                                     \
    json_open_record(json, record, fields, sizeof(fields) / sizeof *(fields))

/* The long way (json_record.c), for an object of which the first `seen` fields have been read. */
struct json_search *json_search_start(struct json *json, const char *start,
                                      const struct json_field *fields, uint32_t count,
                                      uint32_t seen);

/* The next field, or the number of fields at the end of the object. */
uint32_t json_search_next(struct json *json, struct json_search *search);

/* Returns the unknown members. */
struct span json_search_finish(struct json *json, struct json_search *search);

/* Takes the key that Python would write next, without scanning it. */
ALWAYS_INLINE bool json_next_field(struct json *json, struct json_record *record) {
    if (!record->search) {
#pragma GCC unroll JSON_MAX_FIELDS
        for (uint32_t i = 0; i < JSON_MAX_FIELDS; i++) {
            if (i == record->expected && i < record->count && record->fields[i].after >> i == 0) {
                struct span key = record->fields[i].spelling;
                if (json_accept(json, i ? key : (struct span){key.data + 2, key.size - 2})) {
                    record->field = i;
                    record->expected = i + 1;
                    return true;
                }
            }
        }
        if (record->expected == record->count && json_accept(json, SPAN("}"))) {
            json->depth--;
            return false;
        }
        record->search =
            json_search_start(json, record->start, record->fields, record->count, record->expected);
    }
    record->field = json_search_next(json, record->search);
    if (record->field == record->count) {
        record->extra = json_search_finish(json, record->search);
    }
    return record->field < record->count;
}

/* ---- Unions: objects with one member, whose key tells the kind of its value ---- */

struct span json_open_union(struct json *json);
void json_close_union(struct json *json);

/* ---- Strings in bulk (json_string.c) ---- */

/* Appends `text` as a JSON string. */
void json_quote(struct context *context, struct rope *out, struct span text);

/* What `json_plain_end` does where the machine has no vector instructions. */
const char *json_plain_end_portable(const char *at, const char *end);

#endif
