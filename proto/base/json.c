/* Tokens, arrays and objects. Strings, records and errors have files of their own. */
#include "proto/base/json.h"

enum {
    /* Up to this many keys of an object are compared one by one. */
    FEW_KEYS = 8
};

void json_skip_space(struct json *json) {
    const char *at = json->at;
    while (at < json->end && (*at == ' ' || *at == '\n' || *at == '\t' || *at == '\r')) {
        at++;
    }
    json->at = at;
}

static _Noreturn void fail_syntax(struct json *json, const char *wanted) {
    json_fail(json, json->at, ERROR_INVALID_JSON, "%s %s.",
              json->at == json->end ? "The text is cut short: expected" : "Expected", wanted);
}

void json_finish(struct json *json) {
    if (json_here(json) != json->end) {
        fail_syntax(json, "nothing more after the document");
    }
}

static inline bool take(struct json *json, char token) {
    bool found = json_peek(json) == token;
    json->at += found;
    return found;
}

/* ---- Scalars ---- */

static inline bool at_digit(const struct json *json) {
    return json->at < json->end && *json->at >= '0' && *json->at <= '9';
}

static void skip_digits(struct json *json) {
    if (!at_digit(json)) {
        fail_syntax(json, "a digit");
    }
    while (at_digit(json)) {
        json->at++;
    }
}

struct span json_number(struct json *json) {
    const char *start = json_here(json);
    if (!json_accept(json, SPAN("-")) && !at_digit(json)) {
        json_mismatch(json, "a number");
    }
    if (!json_accept(json, SPAN("0"))) {
        skip_digits(json);
    }
    if (json_accept(json, SPAN("."))) {
        skip_digits(json);
    }
    if (json_accept(json, SPAN("e")) || json_accept(json, SPAN("E"))) {
        (void)(json_accept(json, SPAN("+")) || json_accept(json, SPAN("-")));
        skip_digits(json);
    }
    return json_since(json, start);
}

/* Tools that hold every number as a double write 2^63 - 1, the end of an open slice, like this. */
#define ROUNDED_INT64_MAX UINT64_C(9223372036854776000)

static _Noreturn void fail_rounded(const struct json *json, const char *at, const char *problem) {
    json_fail(json, at, ERROR_INVALID_PROGRAM,
              "%s A tool that rounds large integers, such as jq or JavaScript, may have saved this "
              "file. Send the JSON as PyTorch wrote it.",
              problem);
}

uint64_t json_magnitude(struct json *json, bool *negative) {
    *negative = json_peek(json) == '-';
    if (!*negative && !at_digit(json)) {
        json_mismatch(json, "an integer");
    }
    const char *start = json->at;
    json->at += *negative;
    if (!json_accept(json, SPAN("0"))) {
        skip_digits(json);
    }
    uint64_t magnitude = 0;
    bool fits = true;
    for (const char *digit = start + *negative; digit < json->at; digit++) {
        fits &= !__builtin_mul_overflow(magnitude, 10, &magnitude) &&
                !__builtin_add_overflow(magnitude, (unsigned)(*digit - '0'), &magnitude);
    }
    if (json->at < json->end && (*json->at == '.' || (*json->at | ' ') == 'e')) {
        json->at = start;
        fail_rounded(json, json_number(json).data,
                     "Expected an integer, with no fraction or exponent.");
    }
    if (!fits || (*negative && magnitude > (uint64_t)INT64_MAX + 1) ||
        magnitude == ROUNDED_INT64_MAX) {
        fail_rounded(json, start, "The integer does not fit in 64 bits with a sign.");
    }
    return magnitude;
}

int64_t json_integer(struct json *json) {
    const char *start = json_here(json);
    bool negative;
    uint64_t magnitude = json_magnitude(json, &negative);
    if (!negative && magnitude > INT64_MAX) {
        fail_rounded(json, start, "The integer does not fit in 64 bits with a sign.");
    }
    return (int64_t)(negative ? 0 - magnitude : magnitude);
}

bool json_null(struct json *json) {
    return json_peek(json) == 'n' && json_accept(json, SPAN("null"));
}

bool json_bool(struct json *json) {
    json_here(json);
    if (json_accept(json, SPAN("true"))) {
        return true;
    }
    if (!json_accept(json, SPAN("false"))) {
        json_mismatch(json, "true or false");
    }
    return false;
}

/* ---- Arrays and objects ---- */

void json_find_bracket(struct json *json, char bracket) {
    if (json_peek(json) != bracket) {
        json_mismatch(json, bracket == '[' ? "an array" : "an object");
    }
    if (json->depth == JSON_MAX_DEPTH) {
        json_fail(json, json->at, ERROR_NESTED_TOO_DEEP,
                  "Arrays and objects may nest at most %d deep.", JSON_MAX_DEPTH);
    }
}

bool json_end_item(struct json *json) {
    if (take(json, ',')) {
        return true;
    }
    if (!json_leave(json, ']')) {
        fail_syntax(json, "',' or ']'");
    }
    return false;
}

void json_strings(struct json *json, span_vector *strings) {
    for (bool more = json_first_item(json); more; more = json_next_item(json)) {
        struct span string = json_string(json);
        VECTOR_PUSH(json->context, strings, string);
    }
}

struct json_object json_open_object(struct json *json) {
    json_enter(json, '{');
    return (struct json_object){.start = json->at - 1, .first_key = json->keys.count};
}

static inline struct span read_key(struct json *json) {
    struct span key;
    if (json_accept_around(json, SPAN("\""), &key, SPAN("\": "))) {
        return key;
    }
    if (json_peek(json) != '"') {
        fail_syntax(json, "a key in double quotes");
    }
    key = json_string(json);
    if (!take(json, ':')) {
        fail_syntax(json, "':'");
    }
    return key;
}

bool json_next_key(struct json *json, struct json_object *object) {
    if (json_leave(json, '}')) {
        json->keys.count = object->first_key;
        return false;
    }
    if (object->begun && !json_accept(json, SPAN(", ")) && !take(json, ',')) {
        fail_syntax(json, "',' or '}'");
    }
    context_poll(json->context);
    object->begun = true;
    object->key_start = json_here(json);
    object->key = read_key(json);
    return true;
}

void json_fail_duplicate(struct json *json, const struct json_object *object) {
    json_fail(json, object->key_start, ERROR_INVALID_JSON, "The key \"%.*s\" appears twice.",
              SPAN_ARGS(object->key));
}

static bool key_is_known(struct json *json, struct json_object *object) {
    uint32_t count = json->keys.count - object->first_key;
    if (count <= FEW_KEYS) {
        for (uint32_t i = object->first_key; i < json->keys.count; i++) {
            if (span_equal(json->keys.items[i], object->key)) {
                return true;
            }
        }
        return false;
    }
    const struct span *keys = json->keys.items + object->first_key;
    for (uint32_t i = object->index.count; i < count; i++) {
        table_insert(json->context, &object->index, span_hash(keys[i]), i + 1);
    }
    struct table_probe probe = table_probe(&object->index, span_hash(object->key));
    for (uint32_t index; (index = table_next(&probe));) {
        if (span_equal(keys[index - 1], object->key)) {
            return true;
        }
    }
    return false;
}

void json_remember_key(struct json *json, struct json_object *object) {
    if (key_is_known(json, object)) {
        json_fail_duplicate(json, object);
    }
    VECTOR_PUSH(json->context, &json->keys, object->key);
}

bool json_next_member(struct json *json, struct json_object *object) {
    if (!json_next_key(json, object)) {
        return false;
    }
    json_remember_key(json, object);
    return true;
}

bool json_find(struct json *json, struct span key) {
    for (struct json_object object = json_open_object(json); json_next_key(json, &object);) {
        if (span_equal(object.key, key)) {
            return true;
        }
        json_skip(json);
    }
    return false;
}

struct span json_skip(struct json *json) {
    char first = json_peek(json);
    const char *start = json->at;
    if (first == '"') {
        json_skip_string(json);
    } else if (first == '{') {
        for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
            json_skip(json);
        }
    } else if (first == '[') {
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            json_skip(json);
        }
    } else if (first == '-' || at_digit(json)) {
        json_number(json);
    } else if (!json_accept(json, SPAN("null")) && !json_accept(json, SPAN("true")) &&
               !json_accept(json, SPAN("false"))) {
        fail_syntax(json, "a value");
    }
    return json_since(json, start);
}

/* ---- Unions ---- */

struct span json_open_union(struct json *json) {
    const char *start = json_here(json);
    json_enter(json, '{');
    if (json_peek(json) == '}') {
        json_fail(json, start, ERROR_INVALID_PROGRAM,
                  "The object is empty, but needs one key that tells its kind.");
    }
    return read_key(json);
}

void json_close_union(struct json *json) {
    if (!json_leave(json, '}')) {
        json_fail(json, json->at, ERROR_INVALID_PROGRAM,
                  "Expected '}': the object may have only one key, which tells its kind.");
    }
}
