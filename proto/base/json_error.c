/* Says where an error is. The scanner keeps no path, since that would slow down every good input;
 * the pointer is found by walking the text again, which is sound up to the error. */
#include "proto/base/json.h"

#include "proto/base/utf8.h"

/* An array or object that is open. */
struct level {
    bool is_object;
    const char *key; /* the quote of the current key; NULL between members */
    int64_t index;
};

/* The closing quote of the string that opens at `at`, or `stop`. */
static const char *string_end(const char *at, const char *stop) {
    for (at++; at < stop && *at != '"'; at++) {
        at += *at == '\\' && at + 1 < stop;
    }
    return at;
}

/* Fills in the levels that are open at `stop`, and returns how many there are. */
static uint32_t find_levels(const char *at, const char *stop, struct level *levels) {
    uint32_t depth = 0;
    for (; at < stop; at++) {
        struct level *level = &levels[depth];
        if (*at == '"') {
            const char *quote = at;
            at = string_end(at, stop);
            if (at == stop) {
                break;
            }
            level->key = level->key ? level->key : quote;
        } else if ((*at == '{' || *at == '[') && depth < JSON_MAX_DEPTH) {
            levels[++depth] = (struct level){.is_object = *at == '{'};
        } else if ((*at == '}' || *at == ']') && depth > 0) {
            depth--;
        } else if (*at == ',') {
            level->key = NULL;
            level->index++;
        }
    }
    return depth;
}

static void append_key(const struct json *json, const char *quote, struct rope *out) {
    struct json again =
        json_start(json->context, (struct span){quote, (size_t)(json->end - quote)});
    struct span key = json_string(&again);
    for (const char *at = key.data; at < key.data + key.size; at++) {
        struct span escaped = *at == '~' ? SPAN("~0") : SPAN("~1");
        rope_append(json->context, out, *at == '~' || *at == '/' ? escaped : (struct span){at, 1});
    }
}

/* If the whole pointer does not fit, that of the innermost enclosing value that does. */
static void set_pointer(const struct json *json, const char *at, struct error *error) {
    struct level levels[JSON_MAX_DEPTH + 1] = {0};
    uint32_t depth = find_levels(json->start, at, levels);
    struct rope pointer = {0};
    size_t fitting = 0;
    for (uint32_t d = 1; d <= depth && (levels[d].key || !levels[d].is_object); d++) {
        rope_append(json->context, &pointer, SPAN("/"));
        if (levels[d].is_object) {
            append_key(json, levels[d].key, &pointer);
        } else {
            rope_append_integer(json->context, &pointer, levels[d].index);
        }
        rope_finish(json->context, &pointer);
        if (pointer.size >= sizeof error->pointer) {
            break;
        }
        fitting = pointer.size;
    }
    utf8_copy(error->pointer, fitting + 1, rope_flatten(json->context, &pointer));
}

void json_fail(const struct json *json, const char *at, enum error_code code, const char *format,
               ...) {
    struct error *error = json->context->error;
    set_pointer(json, at, error);
    error->has_offset = true;
    error->offset = (size_t)(at - json->start);
    va_list arguments;
    va_start(arguments, format);
    error_set_list(error, code, format, arguments);
    va_end(arguments);
    utf8_copy(error->detail, sizeof error->detail, span_of(error->detail));
    context_unwind(json->context);
}

static const char *describe(char first) {
    switch (first) {
    case '{':
        return "an object";
    case '[':
        return "an array";
    case '"':
        return "a string";
    case 't':
    case 'f':
        return "a boolean";
    case 'n':
        return "null";
    default:
        return "a number";
    }
}

void json_mismatch(struct json *json, const char *wanted) {
    struct span found = json_skip(json);
    json_fail(json, found.data, ERROR_INVALID_PROGRAM, "Expected %s, but found %s.", wanted,
              describe(*found.data));
}
