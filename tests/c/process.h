/* process.h: child processes and scratch files for the tests of the runtime. */
#ifndef PLAIT_TESTS_PROCESS_H
#define PLAIT_TESTS_PROCESS_H

#include "check.h"

#include <ftw.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Run `test` in a forked child, which must neither fail nor hang. */
static inline void check_in_child(void (*test)(void))
{
    pid_t child = fork();
    if (child == 0) {
        alarm(60);
        test();
        _Exit(0);
    }
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static inline char *scratch_folder(void)
{
    static char path[] = "/tmp/plait-test-XXXXXX";
    return path;
}

static inline int remove_visited(const char *path, const struct stat *status, int kind,
                                 struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline void remove_tree(const char *path)
{
    CHECK(nftw(path, remove_visited, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

static inline void remove_scratch_folder(void)
{
    remove_tree(scratch_folder());
}

/* Work in a new folder, which is removed at exit. */
static inline void enter_scratch_folder(void)
{
    CHECK(mkdtemp(scratch_folder()) && chdir(scratch_folder()) == 0);
    atexit(remove_scratch_folder);
}

/* The file is executable, so that it can be a script. */
static inline void write_file(const char *path, const char *contents)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(contents, file) >= 0 && fclose(file) == 0 && chmod(path, 0700) == 0);
}

#endif
