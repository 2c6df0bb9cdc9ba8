#include "server/daemon/log.h"

#include <time.h>

#include "proto/base/text.h"
#include "server/clock.h"
#include "server/daemon/log_stream.h"

enum {
    LONGEST_FIELD = 1024,
    LINE_SIZE = 4096, /* every field of a request, were all of its bytes escaped */
};

struct line {
    bool json;
    size_t size;
    char text[LINE_SIZE];
};

static void put(struct line *line, struct span text) {
    if (text.size <= sizeof line->text - line->size) {
        memcpy(line->text + line->size, text.data, text.size);
        line->size += text.size;
    }
}

static void put_key(struct line *line, const char *key) {
    if (line->json) {
        put(line, line->size ? SPAN(",\"") : SPAN("{\""));
    } else if (line->size) {
        put(line, SPAN(" "));
    }
    put(line, span_of(key));
    put(line, line->json ? SPAN("\":") : SPAN("="));
}

static void put_quoted(struct line *line, const char *text) {
    put(line, SPAN("\""));
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') {
            put(line, SPAN("\\"));
        }
        put(line, (struct span){text, 1});
    }
    put(line, SPAN("\""));
}

static void add_text(struct line *line, const char *key, const char *value) {
    if (!value || !*value) {
        return;
    }
    char text[LONGEST_FIELD];
    (void)snprintf(text, sizeof text, "%s", value);
    text_make_printable(text);
    put_key(line, key);
    if (line->json || strpbrk(text, " =\"\\")) {
        put_quoted(line, text);
    } else {
        put(line, span_of(text));
    }
}

static void add_number(struct line *line, const char *key, double number, int decimals) {
    char digits[32];
    (void)snprintf(digits, sizeof digits, "%.*f", decimals, number);
    put_key(line, key);
    put(line, span_of(digits));
}

static void begin(struct line *line, enum log_format format, const char *level) {
    struct timespec now;
    struct tm calendar;
    char time[48];
    clock_gettime(CLOCK_REALTIME, &now);
    size_t size = strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &calendar));
    (void)snprintf(time + size, sizeof time - size, ".%03dZ", (int)(now.tv_nsec / MILLISECOND));
    line->json = format == LOG_FORMAT_JSON;
    line->size = 0;
    add_text(line, "time", time);
    add_text(line, "level", level);
}

static void end(struct line *line, FILE *stream) {
    put(line, line->json ? SPAN("}\n") : SPAN("\n"));
    if (stream == stderr) {
        log_stream_write((struct span){line->text, line->size});
    } else {
        (void)fwrite(line->text, 1, line->size, stream);
        (void)fflush(stream);
    }
}

void log_request(enum log_format format, const struct http_request *request, const char *target,
                 uint64_t duration) {
    if (format == LOG_FORMAT_NONE) {
        return;
    }
    struct line line;
    begin(&line, format, request->status == 500 || request->status == 507 ? "error" : "info");
    add_text(&line, "id", request->id);
    add_text(&line, "peer", request->peer);
    add_text(&line, "method", request->method);
    add_text(&line, "path", request->path);
    add_number(&line, "status", request->status, 0);
    add_text(&line, "target", target);
    add_number(&line, "bytes_in", (double)request->bytes_received, 0);
    add_number(&line, "bytes_out", (double)request->bytes_sent, 0);
    add_number(&line, "duration_ms", clock_milliseconds(duration), 3);
    if (request->problem.code) {
        add_text(&line, "code", request->problem.code);
        add_text(&line, "detail", request->problem.detail);
    }
    end(&line, stderr);
}

void log_event(enum log_format format, FILE *stream, const char *level, const char *message) {
    struct line line = {0};
    if (format == LOG_FORMAT_JSON) {
        begin(&line, format, level);
        add_text(&line, "message", message);
    } else {
        put(&line, strcmp(level, "warning") == 0 ? SPAN("dealias: warning: ") : SPAN("dealias: "));
        put(&line, span_of(message));
    }
    end(&line, stream);
}
