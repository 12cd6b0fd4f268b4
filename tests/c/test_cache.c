/* test_cache.c: the disk cache returns exactly what was stored, or nothing. */
#include "base/map.h"
#include "process.h"
#include "runtime/cache.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>

static Arena arena;

static Blob blob_of(const char *text)
{
    return (Blob){text, strlen(text)};
}

static void store(const char *key, const char *value)
{
    cache_store(blob_of(key), blob_of(value));
}

static bool holds(const char *key, const char *value)
{
    Blob found = cache_load(&arena, blob_of(key));
    CHECK(!found.size || (found.size == strlen(value) && !memcmp(found.data, value, found.size)));
    return found.size;
}

static bool description_has(const char *line)
{
    Text text = {.arena = &arena};
    cache_describe(&text);
    return strstr(text_string(&text), line);
}

/* Empty the cache, store one entry, and return its path. */
static const char *store_alone(const char *key, const char *value)
{
    cache_clear();
    store(key, value);
    glob_t files;
    CHECK(glob("deep/cache/*/*.plait", 0, NULL, &files) == 0 && files.gl_pathc == 1);
    const char *path = format(&arena, "%s", files.gl_pathv[0]);
    globfree(&files);
    return path;
}

static void any_damage_is_a_miss(void)
{
    const char *path = store_alone("key", "value");
    int file = open(path, O_RDWR);
    CHECK(file >= 0);
    off_t size = lseek(file, 0, SEEK_END);
    for (off_t at = 0; at < size; at++) {
        char byte;
        CHECK(pread(file, &byte, 1, at) == 1 && pwrite(file, &(char){byte ^ 1}, 1, at) == 1);
        CHECK(!holds("key", "value"));
        CHECK(pwrite(file, &byte, 1, at) == 1 && holds("key", "value"));
    }
    CHECK(ftruncate(file, (off_t)1 << 36) == 0 && !holds("key", "value"));
    while (size--)
        CHECK(ftruncate(file, size) == 0 && !holds("key", "value"));
    close(file);
    CHECK(unlink(path) == 0 && mkfifo(path, 0600) == 0 && !holds("key", "value"));
    store("key", "value");
    CHECK(holds("key", "value"));
}

static void another_key_in_the_same_file_is_a_miss(void)
{
    CHECK(rename(store_alone("one", "first"), "saved") == 0);
    CHECK(rename("saved", store_alone("two", "other")) == 0);
    CHECK(!holds("two", "other"));
}

static void what_others_could_write_is_ignored(void)
{
    const char *path = store_alone("key", "value");
    struct stat status;
    CHECK(stat("deep/cache", &status) == 0 && (status.st_mode & 0777) == 0700);
    CHECK(chmod(path, 0666) == 0 && !holds("key", "value"));
    CHECK(chmod(path, 0600) == 0 && holds("key", "value"));

    CHECK(chmod("deep/cache", 0770) == 0 && !holds("key", "value"));
    CHECK(description_has("cache state: ignored"));
    store("new", "value");
    CHECK(chmod("deep/cache", 0700) == 0 && !holds("new", "value"));
}

static void a_full_disk_leaves_nothing_behind(void)
{
    cache_clear();
    signal(SIGXFSZ, SIG_IGN);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){20, 20}) == 0);
    store("key", "more than there is room for");
    CHECK(description_has("cache entries: 0\n"));
}

static void the_least_recently_used_entry_goes(void)
{
    size_t size = CACHE_SHARD_BYTES * 2 / 5; /* two fit in a shard */
    const char *value = memset(arena_alloc(&arena, size + 1), 'v', size), *keys[3];
    for (int found = 0, i = 0; found < COUNT_OF(keys); i++) {
        keys[found] = format(&arena, "key %d", i);
        found += hash_bytes(0, keys[found], strlen(keys[found])) % CACHE_SHARDS == 0;
    }
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    const char *second = store_alone(keys[1], value);
    store(keys[0], value);
    CHECK(utimensat(AT_FDCWD, second, long_ago, 0) == 0 && holds(keys[1], value));
    struct stat status;
    CHECK(stat(second, &status) == 0 && status.st_mtime > 1); /* a load counts as a use */

    CHECK(utimensat(AT_FDCWD, second, long_ago, 0) == 0);
    store(keys[2], value);
    CHECK(holds(keys[0], value) && !holds(keys[1], value) && holds(keys[2], value));
}

static void clearing_spares_other_files(void)
{
    write_file("deep/cache/notes.plait", "mine");
    write_file("deep/cache/0/0123456789abcdef.txt", "mine");
    CHECK(description_has("cache entries: 2\n") && cache_clear() == 2 && cache_clear() == 0);
    CHECK(access("deep/cache/notes.plait", F_OK) == 0);
    CHECK(access("deep/cache/0/0123456789abcdef.txt", F_OK) == 0);
}

static void the_settings_choose_the_folder(void)
{
    setenv("PLAIT_CACHE_DIR", "/dev/null/cache", true);
    store("key", "value");
    CHECK(!holds("key", "value") && description_has("cache state: Not a directory"));
    unsetenv("PLAIT_CACHE_DIR");
    setenv("HOME", "home", true);
    setenv("XDG_CACHE_HOME", "xdg", true);
    CHECK(description_has("cache folder: xdg/plait\n"));
    unsetenv("XDG_CACHE_HOME");
    CHECK(description_has("cache folder: home/.cache/plait\n"));
    unsetenv("HOME");
    store("key", "value");
    CHECK(!holds("key", "value") && description_has("cache state: off"));
}

int main(void)
{
    enter_scratch_folder();
    setenv("PLAIT_CACHE_DIR", "deep/cache", true);
    CHECK(!holds("key", "value") && description_has("cache state: not created yet"));
    any_damage_is_a_miss();
    remove_tree("deep");
    another_key_in_the_same_file_is_a_miss();
    what_others_could_write_is_ignored();
    check_in_child(a_full_disk_leaves_nothing_behind);
    the_least_recently_used_entry_goes();
    clearing_spares_other_files();
    the_settings_choose_the_folder();
    arena_free(&arena);
}
