/* Holds the scanner against cJSON. What we accept, cJSON accepts with the same contents. What only
 * cJSON accepts must be one of the liberties that it is known to take. */
#include <cJSON.h>
#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>

#include "proto/base/json.h"
#include "tests/fuzz/harness.h"

enum {
    /* cJSON reads no more of a number than this. */
    LONGEST_NUMBER = 63
};

static void scan(void *data) {
    json_skip(data);
    json_finish(data);
}

/* ---- Contents ---- */

/* cJSON cuts a string at \u0000. */
static void compare_text(struct span ours, const char *theirs) {
    FUZZ_REQUIRE(
        span_equal((struct span){ours.data, strnlen(ours.data, ours.size)}, span_of(theirs)));
}

static void compare(struct json *json, const cJSON *item) {
    FUZZ_REQUIRE(item);
    const cJSON *child = item->child;
    if (cJSON_IsObject(item)) {
        for (struct json_object object = json_open_object(json); json_next_member(json, &object);) {
            FUZZ_REQUIRE(child);
            compare_text(object.key, child->string);
            compare(json, child);
            child = child->next;
        }
    } else if (cJSON_IsArray(item)) {
        for (bool more = json_first_item(json); more; more = json_next_item(json)) {
            compare(json, child);
            child = child->next;
        }
    } else if (cJSON_IsString(item)) {
        compare_text(json_string(json), item->valuestring);
    } else if (cJSON_IsNumber(item)) {
        struct span number = json_number(json);
        FUZZ_REQUIRE(strtod(context_format(json->context, "%.*s", SPAN_ARGS(number)).data, NULL) ==
                     item->valuedouble);
    } else if (cJSON_IsBool(item)) {
        FUZZ_REQUIRE(json_bool(json) == (cJSON_IsTrue(item) != 0));
    } else {
        FUZZ_REQUIRE(json_null(json));
    }
    FUZZ_REQUIRE(!child);
}

struct comparison {
    struct json json;
    const cJSON *tree;
};

static void compare_document(void *data) {
    struct comparison *comparison = data;
    compare(&comparison->json, comparison->tree);
}

/* ---- Liberties ---- */

static bool has_long_number(struct span text) {
    size_t run = 0;
    for (size_t i = 0; i < text.size && run <= LONGEST_NUMBER; i++) {
        run = text.data[i] && strchr("0123456789+-.eE", text.data[i]) ? run + 1 : 0;
    }
    return run > LONGEST_NUMBER;
}

static bool has_duplicate_key(const cJSON *item) {
    for (const cJSON *child = item->child; child; child = child->next) {
        if (has_duplicate_key(child) ||
            (child->string && cJSON_GetObjectItemCaseSensitive(item, child->string) != child)) {
            return true;
        }
    }
    return false;
}

static bool starts_with_character(struct span text) {
    iconv_t converter = iconv_open("UTF-32LE", "UTF-8");
    char character[4];
    char *in = (char *)text.data;
    char *out = character;
    size_t room = sizeof character;
    iconv(converter, &in, &text.size, &out, &room);
    iconv_close(converter);
    return room == 0;
}

/* `rest` is the text from where we refused it. */
static bool is_liberty(struct span text, struct span rest, const cJSON *tree) {
    unsigned char here = rest.size ? (unsigned char)rest.data[0] : ' ';
    int before = rest.size < text.size ? rest.data[-1] : ' ';
    if (here == '\\') {
        /* It reads \u with anything but four hexadecimal digits as \u0000. */
        bool hexadecimal = true;
        for (size_t i = 2; i < 6 && i < rest.size; i++) {
            hexadecimal &= isxdigit((unsigned char)rest.data[i]) != 0;
        }
        return !hexadecimal;
    }
    bool byte_order_mark = rest.size == text.size && span_starts_with(text, SPAN("\xEF\xBB\xBF"));
    bool loose_number =
        before == '.' || (before == '-' && here == '.') || (before == '0' && isdigit(here));
    return here < ' ' || byte_order_mark || (here >= 0x80 && !starts_with_character(rest)) ||
           loose_number || (here == '"' && has_duplicate_key(tree));
}

void fuzz_one(struct context *context, struct span input) {
    struct json json = json_start(context, input);
    bool accepted = context_run(context, scan, &json);
    const struct error *error = context->error;
    FUZZ_REQUIRE(accepted || (error->has_offset && error->offset <= input.size));
    if (has_long_number(input) || error->code == ERROR_NESTED_TOO_DEEP) {
        return;
    }
    char *copy = NEW_ARRAY(context, char, input.size + 1);
    memcpy(copy, json.start, input.size);
    cJSON *tree = cJSON_ParseWithLengthOpts(copy, input.size + 1, NULL, true);
    if (accepted) {
        FUZZ_REQUIRE(tree);
        fuzz_must_succeed(context, compare_document,
                          &(struct comparison){json_start(context, input), tree});
    } else if (tree) {
        struct span rest = {json.start + error->offset, input.size - error->offset};
        FUZZ_REQUIRE(is_liberty(input, rest, tree));
    }
    cJSON_Delete(tree);
}
