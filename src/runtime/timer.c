#include "runtime/timer.h"

#include "base/error.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { CACHE_LINE = 64 };

int64_t nanoseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void sleep_for(double milliseconds)
{
    double seconds = fmin(milliseconds / 1e3, INT32_MAX);
    struct timespec left = {(time_t)seconds, (long)(1e9 * (seconds - floor(seconds)))};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

/* `ballast` has twice cache_flush_bytes. */
static double time_batch(const Timing *timing, Subject subject, char *ballast)
{
    if (ballast)
        memcpy(ballast + timing->cache_flush_bytes, ballast, (size_t)timing->cache_flush_bytes);
    int64_t start = nanoseconds(CLOCK_MONOTONIC);
    for (int64_t i = 0; i < timing->number; i++)
        subject.call(subject.state);
    return (double)(nanoseconds(CLOCK_MONOTONIC) - start) / 1e6;
}

static double time_repeat(Timing *timing, Subject subject, char *ballast)
{
    const double least_growth = 1.618;
    for (int64_t zeros = 0;;) {
        double milliseconds = time_batch(timing, subject, ballast), number = (double)timing->number;
        zeros += milliseconds == 0;
        if (milliseconds >= timing->min_repeat_ms ||
            (milliseconds == 0 && zeros >= timing->limit_zero_time_iterations))
            return milliseconds / 1e3 / number;
        if (milliseconds > 0) {
            double enough = number * timing->min_repeat_ms / milliseconds + 1;
            timing->number = (int64_t)fmin(fmax(enough, least_growth * number), 0x1p62);
        }
    }
}

static void time_repeats(Timing *timing, Subject subject, char *ballast, double *seconds)
{
    for (int64_t i = 0; i < timing->repeat; i++) {
        if (subject.prepare)
            subject.prepare(subject.state);
        seconds[i] = time_repeat(timing, subject, ballast);
        if (timing->cooldown_interval_ms > 0 && i % timing->repeats_to_cooldown == 0)
            sleep_for(timing->cooldown_interval_ms);
    }
}

void time_calls(Timing *timing, Subject subject, double *seconds)
{
    const size_t bytes = 2 * (size_t)timing->cache_flush_bytes;
    char *const ballast = bytes ? plait_alloc(bytes) : NULL;
    if (bytes && !ballast)
        fail(PLAIT_ERR_MEMORY,
             "out of memory: could not allocate twice cache_flush_bytes, %" PRId64,
             timing->cache_flush_bytes);
    if (!ballast) {
        time_repeats(timing, subject, NULL, seconds);
        return;
    }
    /* Pages that were never written are all one page, which would push nothing out. */
    memset(ballast, 1, bytes);
    Catch catch;
    ON_FAILURE (catch) {
        plait_free(ballast, bytes);
        rethrow();
    }
    time_repeats(timing, subject, ballast, seconds);
    catch_end(&catch);
    plait_free(ballast, bytes);
}

#if defined(__x86_64__)
#define EVICT_LINE "clflush (%0)"
#define AWAIT_EVICTIONS "mfence"
#elif defined(__aarch64__)
#define EVICT_LINE "dc civac, %0"
#define AWAIT_EVICTIONS "dsb ish"
#endif

void evict_from_caches(const void *start, size_t size)
{
#ifdef EVICT_LINE
    uintptr_t end = (uintptr_t)start + size;
    for (uintptr_t line = (uintptr_t)start & -(uintptr_t)CACHE_LINE; size && line < end;
         line += CACHE_LINE)
        __asm__ volatile(EVICT_LINE : : "r"(line) : "memory");
    __asm__ volatile(AWAIT_EVICTIONS : : : "memory");
#else
    (void)start, (void)size;
    fail(PLAIT_ERR_VALUE, "this processor's cache lines cannot be evicted; use cache_flush_bytes");
#endif
}
