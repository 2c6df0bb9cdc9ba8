#include "proto/base/json_writer.h"

#include "proto/base/text.h"

static void put(struct json_writer *out, struct span text) {
    rope_append(out->context, &out->text, text);
}

static void begin_value(struct json_writer *out, const char *key) {
    if (out->needs_comma) {
        put(out, SPAN(","));
    }
    if (key) {
        put(out, SPAN("\""));
        put(out, span_of(key));
        put(out, SPAN("\":"));
    }
    out->needs_comma = true;
}

static void put_bracket(struct json_writer *out, struct span bracket, bool ends_value) {
    put(out, bracket);
    out->needs_comma = ends_value;
}

void json_begin_object(struct json_writer *out, const char *key) {
    begin_value(out, key);
    put_bracket(out, SPAN("{"), false);
}

void json_end_object(struct json_writer *out) {
    put_bracket(out, SPAN("}"), true);
}

void json_begin_array(struct json_writer *out, const char *key) {
    begin_value(out, key);
    put_bracket(out, SPAN("["), false);
}

void json_end_array(struct json_writer *out) {
    put_bracket(out, SPAN("]"), true);
}

void json_put_key(struct json_writer *out, struct span key) {
    json_put_text(out, NULL, key);
    put(out, SPAN(":"));
    out->needs_comma = false;
}

void json_put_text(struct json_writer *out, const char *key, struct span text) {
    begin_value(out, key);
    text_quote(out->context, &out->text, text_mend(out->context, text));
}

void json_put_string(struct json_writer *out, const char *key, const char *string) {
    json_put_text(out, key, span_of(string));
}

void json_put_text_if_any(struct json_writer *out, const char *key, struct span text) {
    if (text.size) {
        json_put_text(out, key, text);
    }
}

void json_put_count(struct json_writer *out, const char *key, uint64_t count) {
    begin_value(out, key);
    rope_append_unsigned(out->context, &out->text, count);
}

void json_put_raw(struct json_writer *out, const char *key, struct span json) {
    begin_value(out, key);
    rope_splice(out->context, &out->text, json);
}
