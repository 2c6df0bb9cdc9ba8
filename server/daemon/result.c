#include "server/daemon/result.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/daemon/gzip.h"

static const struct form {
    const char *type;
    const char *file;
} forms[] = {
    [DEALIAS_PROGRAM] = {"application/json", "model.json"},
    [DEALIAS_DIAGNOSTICS] = {"application/json", "diagnostics.json"},
    [DEALIAS_LISTING] = {"text/plain; charset=utf-8", "model.txt"},
    [DEALIAS_ARCHIVE] = {"application/zip", "model.pt2"},
    [DEALIAS_EXECUTABLE] = {"application/octet-stream", "model.pte"},
};

/* RFC 9110, 12.5.3. A client that is indifferent gets the plain bytes, which are faster. */
static bool prefers_gzip(const struct http_request *request) {
    const char *header = "Accept-Encoding";
    double any = http_weight(request, header, "*");
    double gzip = http_weight(request, header, "gzip");
    double identity = http_weight(request, header, "identity");
    gzip = gzip < 0 ? http_weight(request, header, "x-gzip") : gzip;
    identity = identity < 0 ? any : identity;
    return gzip < 0 ? any > 0 && any > identity : gzip > 0 && gzip >= identity;
}

struct result result_negotiate(const struct http_request *request) {
    static const char *const types[] = {"multipart/form-data", "multipart/mixed"};
    struct result result = {.gzip = prefers_gzip(request)};
    for (size_t i = 0; i < sizeof types / sizeof *types && !result.multipart; i++) {
        result.multipart = http_weight(request, "Accept", types[i]) > 0 ? types[i] : NULL;
    }
    return result;
}

struct encoder {
    struct spool *reply;
    struct problem *problem;
};

static bool put_bytes(void *data, const void *bytes, size_t size) {
    const struct encoder *encoder = data;
    return spool_append(encoder->reply, (struct span){bytes, size}, true, encoder->problem);
}

static bool put_text(struct encoder *encoder, const char *text) {
    return put_bytes(encoder, text, strlen(text));
}

static bool open_part(struct encoder *encoder, const char *boundary, const char *name,
                      struct form form) {
    char head[256];
    (void)snprintf(head, sizeof head,
                   "--%s\r\nContent-Disposition: form-data; name=\"%s\"; filename=\"%s\"\r\n"
                   "Content-Type: %s\r\n\r\n",
                   boundary, name, form.file, form.type);
    return put_text(encoder, head);
}

static bool put_external(struct encoder *encoder, const char *boundary, dealias_job *job) {
    struct form form = {"application/octet-stream", "model.ptd"};
    return !dealias_external_size(job) ||
           (put_text(encoder, "\r\n") && open_part(encoder, boundary, "external_weights", form) &&
            dealias_write_external(job, put_bytes, encoder));
}

/* The boundary is random, since weights may hold any bytes. */
static bool put_parts(struct encoder *encoder, struct result *result, dealias_job *job) {
    uint64_t random[2] = {0};
    (void)uv_random(NULL, NULL, random, sizeof random, 0, NULL);
    (void)snprintf(result->boundary, sizeof result->boundary, "dealias-%016" PRIx64 "%016" PRIx64,
                   random[0], random[1]);
    return open_part(encoder, result->boundary, "diagnostics", forms[DEALIAS_DIAGNOSTICS]) &&
           put_text(encoder, dealias_diagnostics(job)) && put_text(encoder, "\r\n") &&
           open_part(encoder, result->boundary, "result", forms[dealias_result_kind(job)]) &&
           dealias_write(job, put_bytes, encoder) && put_external(encoder, result->boundary, job) &&
           put_text(encoder, "\r\n--") && put_text(encoder, result->boundary) &&
           put_text(encoder, "--\r\n");
}

bool result_encode(struct result *result, struct workspace *workspace, struct problem *problem) {
    struct encoder encoder = {&workspace->reply, problem};
    enum dealias_result kind = dealias_result_kind(workspace->job);
    bool has_weights = kind == DEALIAS_ARCHIVE || kind == DEALIAS_EXECUTABLE;
    /* Weights take long to compress, and hardly shrink. */
    result->gzip &= !has_weights && !result->multipart;
    if (result->multipart) {
        result->spooled = put_parts(&encoder, result, workspace->job);
    } else if (dealias_external_size(workspace->job)) {
        problem_set(
            problem, PROBLEM_NOT_ACCEPTABLE,
            "With external_weights the reply is two files. Send `Accept: multipart/mixed`.");
    } else if (result->gzip) {
        result->spooled = gzip_result(workspace->job, &workspace->reply, problem);
    } else if (has_weights) {
        result->spooled = dealias_write(workspace->job, put_bytes, &encoder);
    }
    return result->spooled;
}

static bool read_spool(void *spool, uint64_t offset, char *room, size_t size) {
    return spool_read(spool, offset, room, size);
}

static bool read_text(void *job, uint64_t offset, char *room, size_t size) {
    (void)offset;
    return dealias_read(job, room, size) == size;
}

void result_send(const struct result *result, struct http_request *request) {
    struct workspace *workspace = request->workspace;
    const char *type = forms[dealias_result_kind(workspace->job)].type;
    char multipart[128];
    if (result->multipart) {
        (void)snprintf(multipart, sizeof multipart, "%s; boundary=%s", result->multipart,
                       result->boundary);
        type = multipart;
    }
    if (result->spooled) {
        spool_clear(&workspace->body); /* its disk is free while the client downloads */
        http_reply_stream(request, type, workspace->reply.size, read_spool, &workspace->reply);
    } else {
        http_reply_stream(request, type, dealias_result_size(workspace->job), read_text,
                          workspace->job);
    }
    http_add_header(request, "Vary", "Accept-Encoding");
    http_add_header(request, "Vary", "Accept");
    if (result->gzip) {
        http_add_header(request, "Content-Encoding", "gzip");
    }
}
