/* What each command can be told. One table gives the flags, the environment variables, the
 * defaults, the bounds and the help. */
#ifndef DEALIAS_SERVER_SETTINGS_H
#define DEALIAS_SERVER_SETTINGS_H

#include <stdio.h>

#include "server/problem.h"

enum command {
    COMMAND_SERVE = 1 << 0,
    COMMAND_COMPILE = 1 << 1,
    COMMAND_HEALTH = 1 << 2,
};

enum log_format {
    LOG_FORMAT_TEXT,
    LOG_FORMAT_JSON,
    LOG_FORMAT_NONE,
};

enum {
    MAX_REPEATS = 256
};

/* The values of a flag that may be repeated. */
struct text_list {
    const char *items[MAX_REPEATS];
    size_t count;
};

/* Strings point into the arguments or the environment, and are NULL if not given. All numbers have
 * one type, so that the table can set them; durations are in nanoseconds. */
struct settings {
    const char *listen;
    uint64_t workers; /* 0: as many as there are CPUs */
    uint64_t queue;
    uint64_t max_body;
    uint64_t max_archive;
    const char *scratch_dir;
    uint64_t max_scratch;
    uint64_t max_request_memory;
    uint64_t max_total_memory;
    uint64_t max_connections;
    uint64_t timeout; /* 0: none */
    uint64_t queue_timeout;
    uint64_t idle_timeout;
    uint64_t transfer_timeout;
    uint64_t drain_delay;
    const char *token_file;
    const char *tls_certificate;
    const char *tls_key;
    uint64_t log_format;

    const char *input;
    const char *output;
    const char *diagnostics;
    const char *kernels;
    struct text_list op_schemas;
    struct text_list op_schema_files;
    struct text_list option_names; /* the library's options, in the order given */
    struct text_list option_values;
    bool quiet;

    bool ready;
    bool help;
};

/* `arguments` follow the command's name and end with NULL. */
bool settings_read(struct settings *settings, enum command command, char **arguments,
                   struct problem *problem);

void settings_print_help(enum command command, FILE *stream);

#endif
