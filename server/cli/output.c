#include "server/cli/output.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/files.h"

/* The temporary file that a fatal signal must not leave behind. */
static const char *_Atomic unfinished;

static void remove_unfinished(int number) {
    const char *path = unfinished;
    if (path) {
        unlink(path);
    }
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void guard_against_signals(void) {
    static const int fatal[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        if (signal(fatal[i], remove_unfinished) == SIG_IGN) {
            (void)signal(fatal[i], SIG_IGN);
        }
    }
}

/* The length of the folder that starts `path`, with its slash. */
static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

/* The one spelling of a path whose last part need not exist. */
static void resolve(const char *path, char resolved[PATH_MAX]) {
    if (realpath(path, resolved)) {
        return;
    }
    char folder[PATH_MAX];
    (void)snprintf(folder, sizeof folder, "%.*s.", folder_length(path), path);
    if (realpath(folder, resolved)) {
        size_t length = strlen(resolved);
        (void)snprintf(resolved + length, PATH_MAX - length, "/%s", path + folder_length(path));
    } else {
        (void)snprintf(resolved, PATH_MAX, "%s", path);
    }
}

/* The descriptor that `path` names, or -1. It is not replaced, even if it is a regular file. */
static int standard_stream(const char *path) {
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
        return STDOUT_FILENO;
    }
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

static bool find_file(const char *path, int standard, struct stat *status) {
    return (strcmp(path, "-") == 0 ? fstat(standard, status) : stat(path, status)) == 0;
}

bool output_is_same_file(const char *path, const char *other, int other_standard) {
    struct stat a;
    struct stat b;
    if (find_file(path, STDOUT_FILENO, &a) && find_file(other, other_standard, &b)) {
        return S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
    }
    char first[PATH_MAX];
    char second[PATH_MAX];
    resolve(path, first);
    resolve(other, second);
    return strcmp(first, second) == 0;
}

static int open_temporary(struct output *output, const struct stat *existing) {
    resolve(output->path, output->target);
    (void)snprintf(output->temporary, sizeof output->temporary, "%.*s.dealias-XXXXXX",
                   folder_length(output->target), output->target);
    guard_against_signals();
    unfinished = output->temporary;
    int descriptor = mkostemp(output->temporary, O_CLOEXEC);
    if (descriptor < 0) {
        unfinished = NULL;
        return -1;
    }
    mode_t mask = umask(0);
    umask(mask);
    (void)fchmod(descriptor, existing ? existing->st_mode & 0777 : 0666 & ~mask);
    return descriptor;
}

bool output_open(struct output *output, const char *path, struct problem *problem) {
    *output = (struct output){.path = path};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (standard_stream(path) >= 0) {
        output->descriptor = dup(standard_stream(path));
    } else if (exists && !S_ISREG(status.st_mode)) {
        output->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    } else {
        output->descriptor = open_temporary(output, exists ? &status : NULL);
    }
    return output->descriptor >= 0 || file_fail(problem, "write", path);
}

bool output_close(struct output *output, enum output_ending ending, struct problem *problem) {
    bool replaces = *output->temporary;
    bool synced = ending != OUTPUT_COMMIT_DURABLY || !replaces || fsync(output->descriptor) == 0;
    bool committed = close(output->descriptor) == 0 && synced && ending != OUTPUT_DISCARD &&
                     (!replaces || rename(output->temporary, output->target) == 0);
    if (!committed && ending != OUTPUT_DISCARD) {
        file_fail(problem, "write", output->path);
    }
    if (!committed && replaces) {
        unlink(output->temporary);
    }
    unfinished = NULL;
    return committed;
}
