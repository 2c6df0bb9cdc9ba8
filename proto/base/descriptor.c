#include "proto/base/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

bool descriptor_write(int descriptor, struct span bytes) {
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count = write(descriptor, bytes.data + done, bytes.size - done);
        if (count < 0 && errno != EINTR) {
            return false;
        }
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

bool descriptor_read_at(int descriptor, uint64_t offset, void *room, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(descriptor, (char *)room + done, size - done, (off_t)(offset + done));
        if (count == 0) {
            errno = ENODATA;
        }
        if (count <= 0 && errno != EINTR) {
            return false;
        }
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

int descriptor_open_scratch(const char *folder) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/.dealias-XXXXXX", folder);
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0) {
        unlink(path);
    }
    return descriptor;
}

const char *descriptor_scratch_folder(void) {
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : P_tmpdir;
    return access(folder, W_OK | X_OK) == 0 ? folder : NULL;
}
