/* The reader refuses a request and says where, or else all that we write of it reads back the same.
 */
#include "proto/base/utf8.h"
#include "proto/export/reader.h"
#include "tests/fuzz/harness.h"
#include "tests/support/reprint.h"
#include "tests/support/text.h"

struct subject {
    struct context *context;
    struct span body;
    bool symbolic;
};

static void read_body(void *data) {
    struct subject *subject = data;
    subject->symbolic =
        sym_table_in_use(request_read(subject->context, subject->body).program->syms);
}

static bool is_utf8(const char *text) {
    char mended[sizeof(struct error)];
    utf8_copy(mended, sizeof mended, span_of(text));
    return strcmp(mended, text) == 0;
}

static void check_error(const struct error *error, struct span body) {
    FUZZ_REQUIRE(error->has_offset || error->code == ERROR_DEADLINE ||
                 error->code == ERROR_MEMORY_LIMIT);
    FUZZ_REQUIRE(error->offset <= body.size);
    FUZZ_REQUIRE(error->pointer[0] == '\0' || error->pointer[0] == '/');
    FUZZ_REQUIRE(is_utf8(error->detail) && is_utf8(error->pointer));
    FUZZ_REQUIRE(is_utf8(error->node) && is_utf8(error->source));
}

static void check_round_trips(void *data) {
    const struct subject *subject = data;
    struct context *context = subject->context;
    struct span listing = text_from_json(context, subject->body);
    for (enum reprint_way way = REPRINT_WHOLE; way <= REPRINT_STRIPPED; way++) {
        struct span written = reprint_request(context, subject->body, way);
        FUZZ_REQUIRE(span_equal(written, reprint_request(context, written, way)));
        /* The order in which a sum lists its symbols is that in which the tables first had them. */
        FUZZ_REQUIRE(subject->symbolic || span_equal(listing, text_from_json(context, written)));
    }
}

void fuzz_one(struct context *context, struct span input) {
    struct subject subject = {.context = context, .body = input};
    if (!context_run(context, read_body, &subject)) {
        check_error(context->error, input);
        context_unwind(context);
    }
    fuzz_must_succeed(context, check_round_trips, &subject);
}
