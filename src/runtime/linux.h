/* linux.h: facts that Linux publishes as files under /proc and /sys. */
#ifndef PLAIT_RUNTIME_LINUX_H
#define PLAIT_RUNTIME_LINUX_H

#include <stdbool.h>
#include <stdint.h>

/* The size of the first CPU's data cache at `level`, or 0 if it is not known. */
int64_t linux_cache_bytes(int level);

/* The CPUs, rounded up, that this process's control groups allow it, or INT_MAX. `root` is put
 * before each path: "" for the real files. */
int linux_cpu_quota(const char *root);

/* Whether this process came from a fork with no exec after it. */
bool linux_is_forked(void);

#endif
