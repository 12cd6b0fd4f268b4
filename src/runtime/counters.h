/* counters.h: the process-wide figures behind plait.stats(). */
#ifndef PLAIT_RUNTIME_COUNTERS_H
#define PLAIT_RUNTIME_COUNTERS_H

#include <stdatomic.h>
#include <stdint.h>

typedef enum { COMPILES, CACHE_HITS, LAUNCHES, FALLBACKS, COUNTER_COUNT } Counter;

extern _Atomic int64_t counters[COUNTER_COUNT];

static inline void count_events(Counter counter, int64_t events)
{
    atomic_fetch_add_explicit(&counters[counter], events, memory_order_relaxed);
}

/* Fails on an unknown name. */
int64_t counter_named(const char *name);

#endif
