/* Files that are built into the binary, and served to anyone as they are. */
#ifndef DEALIAS_SERVER_DAEMON_EMBEDDED_H
#define DEALIAS_SERVER_DAEMON_EMBEDDED_H

struct embedded_file {
    const char *route;
    const char *content_type;
    const char *text;
};

/* NULL if no file is served at `route`. */
const struct embedded_file *embedded_find(const char *route);

#endif
