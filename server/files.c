#include "server/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/descriptor.h"

enum {
    BUFFER_BYTES = 64 << 10,
    LARGEST_SMALL_FILE = 64 << 20,
};

bool file_fail(struct problem *problem, const char *action, const char *path) {
    return problem_set(problem, PROBLEM_IO, "Cannot %s %s: %s.", action, path, strerror(errno));
}

static bool copy_all(int from, int to) {
    char buffer[BUFFER_BYTES];
    ssize_t size;
    while ((size = read(from, buffer, sizeof buffer)) > 0 &&
           descriptor_write(to, (struct span){buffer, (size_t)size})) {
    }
    return size == 0;
}

static int open_or_fail(const char *path, struct problem *problem) {
    int file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        file_fail(problem, "read", path);
    }
    return file;
}

/* From malloc and with a NUL after it; or NULL, and then `errno` says why. */
static char *read_all(int file, size_t limit, size_t *size) {
    char *bytes = NULL;
    size_t capacity = 0;
    *size = 0;
    while (*size <= limit) {
        if (*size == capacity) {
            capacity = 2 * capacity + BUFFER_BYTES;
            char *larger = realloc(bytes, capacity);
            if (!larger) {
                break;
            }
            bytes = larger;
        }
        ssize_t count = read(file, bytes + *size, capacity - *size);
        if (count == 0) {
            bytes[*size] = '\0';
            return bytes;
        }
        if (count < 0) {
            break;
        }
        *size += (size_t)count;
    }
    int reason = *size > limit ? EFBIG : errno;
    free(bytes);
    errno = reason;
    return NULL;
}

bool input_open(struct input *input, const char *path, size_t memory_limit,
                struct problem *problem) {
    int file = open_or_fail(path, problem);
    *input = (struct input){.descriptor = file};
    struct stat status;
    if (file < 0 || (fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
                     lseek(file, 0, SEEK_CUR) == 0)) {
        return file >= 0;
    }
    const char *folder = descriptor_scratch_folder();
    input->descriptor = folder ? descriptor_open_scratch(folder) : -1;
    input->bytes = folder ? NULL : read_all(file, memory_limit, &input->size);
    bool copied = input->bytes || (input->descriptor >= 0 && copy_all(file, input->descriptor));
    if (!copied) {
        file_fail(problem, "read", path);
        input_close(input);
    }
    close(file);
    return copied;
}

void input_close(struct input *input) {
    if (input->descriptor >= 0) {
        close(input->descriptor);
    }
    free(input->bytes);
}

char *file_read(const char *path, size_t *size, struct problem *problem) {
    int file = open_or_fail(path, problem);
    if (file < 0) {
        return NULL;
    }
    size_t unwanted;
    char *bytes = read_all(file, LARGEST_SMALL_FILE, size ? size : &unwanted);
    if (!bytes) {
        file_fail(problem, "read", path);
    }
    close(file);
    return bytes;
}
