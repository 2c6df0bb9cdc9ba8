#include "server/settings_table.h"

#define FIELD(kind, name) SETTING_##kind, offsetof(struct settings, name)
#define SERVE COMMAND_SERVE
#define COMPILE COMMAND_COMPILE
#define HEALTH COMMAND_HEALTH
#define TERABYTE 0x1p40
#define DAY 86400

// clang-format off
const struct setting setting_table[] = {
    {"--listen", "HOST:PORT|unix:PATH", SERVE | HEALTH, FIELD(TEXT, listen), "127.0.0.1:8080", 0, 0,
     "The daemon's address. With port 0 it picks one."},
    {"--workers", "N", SERVE, FIELD(COUNT, workers), NULL, 1, 1024,
     "Compilations at once. The default follows the CPUs that the container may use."},
    {"--queue", "N", SERVE, FIELD(COUNT, queue), "256", 0, 1e6,
     "Requests that may wait for a worker."},
    {"--max-body", "BYTES", SERVE, FIELD(BYTES, max_body), "256M", 1, TERABYTE,
     "The largest body, before and after inflating. If given, it is also the default of\n"
     "        --max-archive."},
    {"--max-archive", "BYTES", SERVE, FIELD(BYTES, max_archive), "16G", 1, TERABYTE,
     "The largest .pt2 archive, packed and unpacked. It lies on disk."},
    {"--scratch-dir", "FOLDER", SERVE, FIELD(TEXT, scratch_dir), NULL, 0, 0,
     "Where large archives and results wait, in files without names (default $TMPDIR or /tmp)."},
    {"--max-scratch", "BYTES", SERVE, FIELD(BYTES, max_scratch), "64G", 1, TERABYTE,
     "The disk of all those files."},
    {"--max-request-memory", "BYTES", SERVE, FIELD(BYTES, max_request_memory), "1G", 1, TERABYTE,
     "The memory of one compilation, beside its body."},
    {"--max-total-memory", "BYTES", SERVE, FIELD(BYTES, max_total_memory), "1G", 1, TERABYTE,
     "The memory of all bodies and of all replies that wait to be sent."},
    {"--max-connections", "N", SERVE, FIELD(COUNT, max_connections), "1024", 1, 1e6,
     "Open connections."},
    {"--timeout", "SECONDS", SERVE, FIELD(SECONDS, timeout), "30", 1e-6, DAY,
     "The time of one compilation, for each gigabyte of its input that is begun."},
    {"--queue-timeout", "SECONDS", SERVE, FIELD(SECONDS, queue_timeout), "30", 1e-6, DAY,
     "The wait for a worker."},
    {"--idle-timeout", "SECONDS", SERVE, FIELD(SECONDS, idle_timeout), "75", 1e-3, DAY,
     "The wait for the headers of a connection's next request."},
    {"--transfer-timeout", "SECONDS", SERVE, FIELD(SECONDS, transfer_timeout), "120", 1e-3, DAY,
     "The time to upload a body, and again to download a reply, for each gigabyte begun."},
    {"--drain-delay", "SECONDS", SERVE, FIELD(SECONDS, drain_delay), "0", 0, DAY,
     "How long to keep serving after SIGTERM has turned readiness off."},
    {"--token-file", "FILE", SERVE, FIELD(TEXT, token_file), NULL, 0, 0,
     "Require the bearer token in this file."},
    {"--tls-cert", "FILE", SERVE | HEALTH, FIELD(TEXT, tls_certificate), NULL, 0, 0,
     "The daemon speaks HTTPS, with this PEM certificate chain."},
    {"--tls-key", "FILE", SERVE, FIELD(TEXT, tls_key), NULL, 0, 0,
     "The certificate's PEM private key."},
    {"--log-format", "text|json|none", SERVE, FIELD(CHOICE, log_format), "text", 0, 0,
     "The form of the line that each request leaves on standard error."},

    {"--ready", NULL, HEALTH, FIELD(SWITCH, ready), NULL, 0, 0,
     "Ask whether the daemon takes work, not just whether it is alive."},
    {"--wait", "SECONDS", HEALTH, FIELD(SECONDS, timeout), "3", 1e-3, DAY,
     "How long to wait for the answer."},

    {"-o", "OUT", COMPILE, FIELD(TEXT, output), "-", 0, 0,
     "Where the result goes. A file is replaced in one step; - is standard output."},
    {"--diagnostics", "FILE", COMPILE, FIELD(TEXT, diagnostics), NULL, 0, 0,
     "Write the diagnostics, or the reason for a refusal, as JSON."},
    {"--kernels", "FILE", COMPILE, FIELD(TEXT, kernels), NULL, 0, 0,
     "List the kernels of a .pte, for a selective build of the runtime."},
    {"--op-schema", "SCHEMA", COMPILE, FIELD(LIST, op_schemas), NULL, 0, 0,
     "A custom operator, such as 'mylib::bump(Tensor(a!) x) -> ()'. May be repeated."},
    {"--op-schemas", "FILE", COMPILE, FIELD(LIST, op_schema_files), NULL, 0, 0,
     "Custom operators, one a line or as a JSON array. May be repeated."},
    {"--quiet", NULL, COMPILE, FIELD(SWITCH, quiet), NULL, 0, 0,
     "Print warnings and errors, but no table of passes and no progress."},
    {"--max-request-memory", "BYTES", COMPILE, FIELD(BYTES, max_request_memory), "8G", 1, TERABYTE,
     "The memory of the compilation. The weights of an archive need none."},
    {"--timeout", "SECONDS", COMPILE, FIELD(SECONDS, timeout), NULL, 1e-6, DAY,
     "Give up if compiling takes longer."},

    {"--help", NULL, SERVE | COMPILE | HEALTH, FIELD(SWITCH, help), NULL, 0, 0,
     "Print this."},
    {0},
};
// clang-format on
