/* linux.c: read cache sizes, CPU quotas and process flags. A missing file is an unknown fact. */
#include "runtime/linux.h"

#include "base/error.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAGE = 4096 }; /* the most that one of these files holds */

/* Returns `contents`, which is empty if the file cannot be read. */
PRINTF_LIKE(2) static char *read_page(char contents[PAGE], const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list args;
    va_start(args, path_format);
    vsnprintf(path, sizeof path, path_format, args);
    va_end(args);

    ssize_t size = 0;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        size = read(file, contents, PAGE - 1);
        close(file);
    }
    contents[size > 0 ? size : 0] = '\0';
    return contents;
}

/* sysconf is no substitute: it gives 0 on Arm, and on AMD the sum of every chiplet's L3. */
int64_t linux_cache_bytes(int level)
{
    const char *folder = "/sys/devices/system/cpu/cpu0/cache/index";
    char page[PAGE];
    for (int index = level - 1; *read_page(page, "%s%d/level", folder, index); index++)
        if (atoi(page) == level && *read_page(page, "%s%d/type", folder, index) != 'I')
            return atoll(read_page(page, "%s%d/size", folder, index)) << 10;
    return 0;
}

/* One group's own quota: "max" or -1 means that it has none. */
static int group_quota(const char *root, const char *group)
{
    char page[PAGE], *rest;
    int64_t quota = strtoll(read_page(page, "%s/sys/fs/cgroup%s/cpu.max", root, group), &rest, 10);
    int64_t period = atoll(rest);
    if (quota <= 0) {
        quota = atoll(read_page(page, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", root, group));
        period = atoll(read_page(page, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", root, group));
    }
    return quota > 0 && period > 0 ? (int)((quota + period - 1) / period) : INT_MAX;
}

/* The line is "0::/group" in version 2, and "4:cpu,cpuacct:/group" in version 1. */
static char *cpu_group(char *line)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    for (char *name; (name = strsep(&controllers, ","));)
        if (!*name || strcmp(name, "cpu") == 0)
            return line;
    return NULL;
}

int linux_cpu_quota(const char *root)
{
    int least = INT_MAX;
    char page[PAGE], *lines = read_page(page, "%s/proc/self/cgroup", root);
    for (char *line; (line = strsep(&lines, "\n"));) {
        char *group = cpu_group(line);
        while (group) { /* each ancestor's quota binds too */
            int quota = group_quota(root, group);
            least = quota < least ? quota : least;
            char *slash = strrchr(group, '/');
            if (!slash)
                break;
            *slash = '\0';
        }
    }
    return least;
}

bool linux_is_forked(void)
{
    enum { PF_FORKNOEXEC = 0x40 };
    char page[PAGE];
    const char *after_name = strrchr(read_page(page, "/proc/self/stat"), ')');
    unsigned flags = 0;
    return after_name && sscanf(after_name, ") %*c %*d %*d %*d %*d %*d %u", &flags) == 1 &&
           (flags & PF_FORKNOEXEC);
}
