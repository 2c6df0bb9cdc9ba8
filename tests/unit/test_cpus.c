#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "server/daemon/cpus.h"

static int make_root(void **root) {
    *root = strdup("/tmp/dealias-cpus-XXXXXX");
    return mkdtemp(*root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status;
    (void)kind;
    (void)walk;
    return remove(path);
}

static int remove_root(void **root) {
    int status = nftw(*root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*root);
    return status;
}

static void put_file(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void no_quota(void **root) {
    assert_int_equal(cpus_in_quota(*root), SIZE_MAX);
    put_file(*root, "proc/self/cgroup", "0::/\n");
    put_file(*root, "sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_int_equal(cpus_in_quota(*root), SIZE_MAX);
}

static void quota_is_rounded_up(void **root) {
    put_file(*root, "proc/self/cgroup", "0::/\n");
    put_file(*root, "sys/fs/cgroup/cpu.max", "250000 100000\n");
    assert_int_equal(cpus_in_quota(*root), 3);
    put_file(*root, "sys/fs/cgroup/cpu.max", "10000 100000\n");
    assert_int_equal(cpus_in_quota(*root), 1);
}

static void tightest_ancestor_counts(void **root) {
    put_file(*root, "proc/self/cgroup", "0::/build.slice/dealias.service\n");
    put_file(*root, "sys/fs/cgroup/build.slice/dealias.service/cpu.max", "800000 100000\n");
    put_file(*root, "sys/fs/cgroup/build.slice/cpu.max", "400000 100000\n");
    assert_int_equal(cpus_in_quota(*root), 4);
}

static void version_1_in_a_container(void **root) {
    put_file(*root, "proc/self/cgroup", "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n");
    put_file(*root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put_file(*root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cpus_in_quota(*root), SIZE_MAX);
    put_file(*root, "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(cpus_in_quota(*root), 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(no_quota, make_root, remove_root),
        cmocka_unit_test_setup_teardown(quota_is_rounded_up, make_root, remove_root),
        cmocka_unit_test_setup_teardown(tightest_ancestor_counts, make_root, remove_root),
        cmocka_unit_test_setup_teardown(version_1_in_a_container, make_root, remove_root),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
