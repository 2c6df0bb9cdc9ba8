#include "server/daemon/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

enum {
    GZIP_WINDOW_BITS = 16 + MAX_WBITS,
    MEMORY_LEVEL = 8,
    STEP_BYTES = 32 * 1024,
};

struct compressor {
    z_stream stream;
    struct spool *spool;
    struct problem *problem;
};

static bool drain(struct compressor *compressor, int flush) {
    char buffer[STEP_BYTES];
    z_stream *stream = &compressor->stream;
    bool kept = true;
    for (stream->avail_out = 0; kept && stream->avail_out == 0;) {
        stream->next_out = (Bytef *)buffer;
        stream->avail_out = sizeof buffer;
        (void)deflate(stream, flush);
        kept = spool_append(compressor->spool,
                            (struct span){buffer, sizeof buffer - stream->avail_out}, true,
                            compressor->problem);
    }
    stream->next_out = NULL;
    return kept;
}

static bool take(void *data, const void *bytes, size_t size) {
    struct compressor *compressor = data;
    bool kept = true;
    for (size_t done = 0; kept && done < size; done += STEP_BYTES) {
        compressor->stream.next_in = (const Bytef *)bytes + done;
        compressor->stream.avail_in =
            (unsigned)(size - done < STEP_BYTES ? size - done : STEP_BYTES);
        kept = drain(compressor, Z_NO_FLUSH);
    }
    return kept;
}

bool gzip_result(dealias_job *job, struct spool *spool, struct problem *problem) {
    struct compressor compressor = {.spool = spool, .problem = problem};
    if (deflateInit2(&compressor.stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK) {
        return problem_set(problem, PROBLEM_MEMORY_BUSY, "The server is out of memory. Try again.");
    }
    bool done = dealias_write(job, take, &compressor) && drain(&compressor, Z_FINISH);
    deflateEnd(&compressor.stream);
    return done;
}
