#include "server/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/descriptor.h"

enum {
    LARGEST_SMALL_FILE = 64 << 20
};

bool file_fail(struct problem *problem, const char *action, const char *path) {
    return problem_set(problem, PROBLEM_IO, "Cannot %s %s: %s.", action, path, strerror(errno));
}

static bool copy_all(int from, int to) {
    char buffer[64 * 1024];
    ssize_t size;
    while ((size = read(from, buffer, sizeof buffer)) > 0 &&
           descriptor_write(to, (struct span){buffer, (size_t)size})) {
    }
    return size == 0;
}

int file_open(const char *path, struct problem *problem) {
    int file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (file < 0) {
        file_fail(problem, "read", path);
        return -1;
    }
    if (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
        lseek(file, 0, SEEK_CUR) == 0) {
        return file;
    }
    int copy = descriptor_open_scratch(descriptor_scratch_folder());
    if (copy < 0 || !copy_all(file, copy)) {
        file_fail(problem, "read", path);
        if (copy >= 0) {
            close(copy);
        }
        copy = -1;
    }
    close(file);
    return copy;
}

char *file_read(const char *path, size_t *size, struct problem *problem) {
    int file = file_open(path, problem);
    if (file < 0) {
        return NULL;
    }
    size_t length = (size_t)lseek(file, 0, SEEK_END);
    errno = EFBIG;
    char *bytes = length <= LARGEST_SMALL_FILE ? calloc(length + 1, 1) : NULL;
    if (!bytes || !descriptor_read_at(file, 0, bytes, length)) {
        file_fail(problem, "read", path);
        free(bytes);
        bytes = NULL;
    }
    close(file);
    if (size) {
        *size = length;
    }
    return bytes;
}
