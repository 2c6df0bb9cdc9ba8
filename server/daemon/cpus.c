#include "server/daemon/cpus.h"

#include <limits.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The number at `index` on the file's first line. It is not positive if there is none, or no limit:
 * version 1 writes that as -1 and version 2 as "max". */
static long long read_number(const char *folder, const char *name, int index) {
    char path[2 * PATH_MAX];
    char line[64] = "";
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) {
        return 0;
    }
    char *at = fgets(line, sizeof line, file);
    (void)fclose(file);
    long long number = 0;
    for (int i = 0; at && i <= index; i++) {
        number = strtoll(at, &at, 10);
    }
    return number;
}

static size_t quota_of(const char *folder) {
    long long quota = read_number(folder, "cpu.max", 0);
    long long period = read_number(folder, "cpu.max", 1);
    if (quota <= 0) {
        quota = read_number(folder, "cpu.cfs_quota_us", 0);
        period = read_number(folder, "cpu.cfs_period_us", 0);
    }
    return quota > 0 && period > 0 ? (size_t)((quota - 1) / period + 1) : SIZE_MAX;
}

/* Walks up from `group`. In a container only the top may exist, and is then our own group. */
static size_t tighten(size_t cpus, const char *root, const char *controllers, char *group) {
    for (;;) {
        char folder[PATH_MAX];
        (void)snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root, controllers, group);
        size_t quota = quota_of(folder);
        cpus = quota < cpus ? quota : cpus;
        char *slash = strrchr(group, '/');
        if (!slash) {
            return cpus;
        }
        *slash = '\0';
    }
}

size_t cpus_in_quota(const char *root) {
    char line[1024];
    (void)snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    size_t cpus = SIZE_MAX;
    if (!groups) {
        return cpus;
    }
    while (fgets(line, sizeof line, groups)) { /* ID:CONTROLLERS:GROUP */
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        char *group = strsep(&rest, "\n");
        if (group) {
            cpus = tighten(cpus, root, controllers, group);
        }
    }
    (void)fclose(groups);
    return cpus;
}

size_t cpus_available(void) {
    cpu_set_t allowed;
    size_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    size_t quota = cpus_in_quota("");
    return quota < cpus ? quota : cpus;
}
