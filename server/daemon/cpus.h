/* How many CPUs a container may use, which is often far fewer than the machine shows. */
#ifndef DEALIAS_SERVER_DAEMON_CPUS_H
#define DEALIAS_SERVER_DAEMON_CPUS_H

#include <stddef.h>

/* The tightest CPU quota of our control group and those above it, rounded up; SIZE_MAX if there is
 * none. /proc and /sys are looked for under `root`, which is "" except in tests. */
size_t cpus_in_quota(const char *root);

/* The same, but at most the CPUs that we may run on. */
size_t cpus_available(void);

#endif
