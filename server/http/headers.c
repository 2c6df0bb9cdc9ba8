/* The headers and the query of a request. */
#include "server/http/headers.h"

#include <stdlib.h>
#include <strings.h>

#include "proto/base/text.h"

const char *http_header(const struct http_request *request, const char *name) {
    return MHD_lookup_connection_value(connection_of(request)->handle, MHD_HEADER_KIND, name);
}

struct weight_search {
    const char *header;
    struct span item;
    double weight;
};

/* The text up to the next `separator`, trimmed. Moves `rest` past both. */
static struct span split(struct span *rest, char separator) {
    return text_trim(span_take_until(rest, separator));
}

static bool same_word(struct span a, struct span b) {
    return a.size == b.size && strncasecmp(a.data, b.data, a.size) == 0;
}

static enum MHD_Result note_weight(void *data, enum MHD_ValueKind kind, const char *name,
                                   const char *value) {
    (void)kind;
    struct weight_search *search = data;
    for (struct span list = span_of(value); list.size && strcasecmp(name, search->header) == 0;) {
        struct span element = split(&list, ',');
        if (!same_word(split(&element, ';'), search->item)) {
            continue;
        }
        search->weight = 1;
        while (element.size) {
            struct span parameter = split(&element, ';');
            if (same_word(split(&parameter, '='), SPAN("q"))) {
                double weight = strtod(parameter.data, NULL);
                search->weight = weight > 0 ? weight : 0;
            }
        }
    }
    return MHD_YES;
}

double http_weight(const struct http_request *request, const char *header, const char *item) {
    struct weight_search search = {header, span_of(item), -1};
    MHD_get_connection_values(connection_of(request)->handle, MHD_HEADER_KIND, note_weight,
                              &search);
    return search.weight;
}

struct parameter_walk {
    bool (*visit)(void *data, struct span name, struct span value);
    void *data;
    bool complete;
};

static enum MHD_Result visit_parameter(void *data, enum MHD_ValueKind kind, const char *name,
                                       size_t name_size, const char *value, size_t value_size) {
    (void)kind;
    struct parameter_walk *walk = data;
    if (name_size || value_size) {
        walk->complete = walk->visit(walk->data, (struct span){name, name_size},
                                     (struct span){value ? value : "", value_size});
    }
    return walk->complete ? MHD_YES : MHD_NO;
}

bool http_each_parameter(const struct http_request *request,
                         bool (*visit)(void *data, struct span name, struct span value),
                         void *data) {
    struct parameter_walk walk = {visit, data, true};
    MHD_get_connection_values_n(connection_of(request)->handle, MHD_GET_ARGUMENT_KIND,
                                visit_parameter, &walk);
    return walk.complete;
}

struct framing {
    const char *length;
    bool chunked;
    bool ambiguous;
    bool bad_name;
};

static enum MHD_Result note_framing(void *data, enum MHD_ValueKind kind, const char *name,
                                    const char *value) {
    (void)kind;
    struct framing *framing = data;
    for (const char *at = name; *at; at++) {
        framing->bad_name |= (unsigned char)*at <= ' ' || (unsigned char)*at >= 0x7F;
    }
    if (strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) == 0) {
        framing->ambiguous |= framing->chunked;
        framing->ambiguous |= framing->length && strcmp(framing->length, value) != 0;
        framing->length = value;
    } else if (strcasecmp(name, MHD_HTTP_HEADER_TRANSFER_ENCODING) == 0) {
        framing->ambiguous |= framing->chunked || framing->length;
        framing->ambiguous |= strcasecmp(value, "chunked") != 0;
        framing->chunked = true;
    }
    return MHD_YES;
}

bool headers_read_framing(struct http_request *request, uint64_t *length) {
    struct framing framing = {0};
    MHD_get_connection_values(connection_of(request)->handle, MHD_HEADER_KIND, note_framing,
                              &framing);
    *length = framing.length ? strtoull(framing.length, NULL, 10) : 0;
    request->has_body = *length > 0 || framing.chunked || framing.ambiguous || framing.bad_name;
    if (framing.bad_name) {
        return problem_set(&request->problem, PROBLEM_INVALID_REQUEST,
                           "A header's name may hold no space, not even before its colon.");
    }
    return !framing.ambiguous ||
           problem_set(&request->problem, PROBLEM_INVALID_REQUEST,
                       "Send one Content-Length or 'Transfer-Encoding: chunked', and not both.");
}
