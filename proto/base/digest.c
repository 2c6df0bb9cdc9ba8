#include "proto/base/digest.h"

/* Unlike OpenSSL's newer interface, this one allocates nothing that an error would leak. */
#define OPENSSL_API_COMPAT 10100
#include <openssl/sha.h>
#include <stdio.h>

static void add_bytes(void *state, struct span bytes) {
    SHA256_Update(state, bytes.data, bytes.size);
}

struct digest digest_of(void (*write)(const void *data, struct sink sink), const void *data) {
    struct digest digest;
    SHA256_CTX state;
    SHA256_Init(&state);
    write(data, (struct sink){add_bytes, &state});
    SHA256_Final(digest.bytes, &state);
    return digest;
}

const char *digest_text(struct context *context, struct digest digest) {
    char *text = NEW_ARRAY(context, char, 2 * sizeof digest.bytes + 1);
    for (size_t i = 0; i < sizeof digest.bytes; i++) {
        snprintf(text + 2 * i, 3, "%02x", digest.bytes[i]);
    }
    return text;
}
