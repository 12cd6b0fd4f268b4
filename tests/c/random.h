/* random.h: seeded random numbers that are the same on every machine. */
#ifndef PLAIT_TESTS_RANDOM_H
#define PLAIT_TESTS_RANDOM_H

#include "base/map.h"

#include <stdlib.h>

static uint64_t random_state;

/* In [0, count). */
static inline int random_below(int count)
{
    return (int)(hash_mix(0, hash_mix(0, ++random_state)) % (uint64_t)count);
}

static inline void random_seed(int seed)
{
    random_state = (uint64_t)seed << 32;
}

/* PLAIT_TEST_ROUNDS multiplies the number of seeds that a test tries. */
static inline int seed_count(int usual)
{
    const char *rounds = getenv("PLAIT_TEST_ROUNDS");
    return rounds ? (int)(usual * strtod(rounds, NULL)) : usual;
}

#endif
