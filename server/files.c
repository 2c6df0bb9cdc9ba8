#include "server/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    BUFFER_BYTES = 128 * 1024
};

void file_fail(struct context *context, const char *action, const char *path) {
    context_fail(context, ERROR_IO, "Cannot %s %s: %s.", action, path, strerror(errno));
}

static bool is_standard(const char *path) {
    return strcmp(path, "-") == 0;
}

bool file_is_same(const char *first, const char *second) {
    struct stat a;
    struct stat b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && S_ISREG(a.st_mode) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool copy_all(int from, int to, char *buffer) {
    ssize_t size;
    while ((size = read(from, buffer, BUFFER_BYTES)) > 0) {
        for (ssize_t done = 0, written; done < size; done += written) {
            written = write(to, buffer + done, (size_t)(size - done));
            if (written < 0) {
                return false;
            }
        }
    }
    return size == 0;
}

/* Without a folder for temporary files, as in a minimal container, the copy is kept in memory. */
static int open_unnamed(void) {
    const char *folder = getenv("TMPDIR");
    int descriptor = open(folder ? folder : P_tmpdir, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return descriptor >= 0 ? descriptor : memfd_create("dealias", MFD_CLOEXEC);
}

void file_open(struct context *context, const char *path, int *descriptor) {
    struct stat status;
    *descriptor = is_standard(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0 || fstat(*descriptor, &status) != 0) {
        file_fail(context, "read", path);
    }
    if (S_ISREG(status.st_mode) && status.st_size > 0 && lseek(*descriptor, 0, SEEK_CUR) == 0) {
        return;
    }
    char *buffer = context_alloc_raw(context, BUFFER_BYTES, 1);
    int stream = *descriptor;
    *descriptor = open_unnamed();
    bool copied = *descriptor >= 0 && copy_all(stream, *descriptor, buffer);
    close(stream);
    if (!copied) {
        file_fail(context, "read", path);
    }
}

struct span file_read_start(struct context *context, int descriptor, const char *path,
                            size_t limit) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) {
        file_fail(context, "read", path);
    }
    size_t wanted = (size_t)status.st_size < limit ? (size_t)status.st_size : limit;
    char *bytes = context_alloc_raw(context, wanted + 1, 1);
    size_t size = 0;
    for (ssize_t got;
         size < wanted && (got = pread(descriptor, bytes + size, wanted - size, (off_t)size));) {
        if (got < 0) {
            file_fail(context, "read", path);
        }
        size += (size_t)got;
    }
    bytes[size] = '\0';
    return (struct span){bytes, size};
}

struct whole_file {
    struct context *context;
    const char *path;
    int descriptor;
    struct span bytes;
};

static void read_whole(void *data) {
    struct whole_file *file = data;
    file_open(file->context, file->path, &file->descriptor);
    file->bytes = file_read_start(file->context, file->descriptor, file->path, SIZE_MAX);
}

struct span file_read(struct context *context, const char *path) {
    struct whole_file file = {.context = context, .path = path, .descriptor = -1};
    bool complete = context_run(context, read_whole, &file);
    if (file.descriptor >= 0) {
        close(file.descriptor);
    }
    if (!complete) {
        context_unwind(context);
    }
    return file.bytes;
}

/* The temporary file that a fatal signal must not leave behind. One is written at a time. */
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
    static const int fatal[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) {
        if (signal(fatal[i], remove_unfinished) == SIG_IGN) {
            (void)signal(fatal[i], SIG_IGN);
        }
    }
    (void)signal(SIGXFSZ, SIG_IGN); /* so that the write fails instead */
}

static FILE *open_temporary(struct output *output, const struct stat *existing) {
    char *resolved = context_alloc_raw(output->context, PATH_MAX, 1);
    output->target = realpath(output->path, resolved) ? resolved : output->path;
    const char *slash = strrchr(output->target, '/');
    int folder = slash ? (int)(slash + 1 - output->target) : 0;
    char *name =
        (char *)context_format(output->context, "%.*s.dealias-XXXXXX", folder, output->target).data;
    guard_against_signals();
    unfinished = name;
    int descriptor = mkostemp(name, O_CLOEXEC);
    if (descriptor < 0) {
        return NULL;
    }
    output->temporary = name;
    mode_t mask = umask(0);
    umask(mask);
    (void)fchmod(descriptor, existing ? existing->st_mode & 0777 : 0666 & ~mask);
    return fdopen(descriptor, "wb");
}

/* /dev/stdout must not be replaced, even when it leads to a regular file. */
static bool names_standard_output(const char *path) {
    return is_standard(path) || strcmp(path, "/dev/stdout") == 0;
}

void output_open(struct context *context, struct output *output, const char *path) {
    *output = (struct output){.context = context, .path = path};
    char *buffer = context_alloc_raw(context, BUFFER_BYTES, 1);
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (names_standard_output(path)) {
        output->stream = fdopen(dup(STDOUT_FILENO), "wb");
    } else if (strcmp(path, "/dev/stderr") == 0) {
        output->stream = fdopen(dup(STDERR_FILENO), "wb");
    } else if (exists && !S_ISREG(status.st_mode)) {
        output->stream = fopen(path, "wbe");
    } else {
        output->stream = open_temporary(output, exists ? &status : NULL);
    }
    if (!output->stream) {
        file_fail(context, "write", path);
    }
    (void)setvbuf(output->stream, buffer, _IOFBF, BUFFER_BYTES);
}

void output_write(struct output *output, struct span bytes) {
    if (fwrite(bytes.data, 1, bytes.size, output->stream) != bytes.size) {
        file_fail(output->context, "write", output->path);
    }
}

void output_commit(struct output *output, bool durable) {
    FILE *stream = output->stream;
    if (fflush(stream) != 0 || (durable && output->temporary && fsync(fileno(stream)) != 0)) {
        file_fail(output->context, "write", output->path);
    }
    output->stream = NULL;
    if (fclose(stream) != 0 || (output->temporary && rename(output->temporary, output->target))) {
        file_fail(output->context, "write", output->path);
    }
    unfinished = output->temporary = NULL;
}

void output_close(struct output *output) {
    if (output->stream) {
        (void)fclose(output->stream);
    }
    if (output->temporary) {
        unlink(output->temporary);
    }
    unfinished = NULL;
    *output = (struct output){0};
}
