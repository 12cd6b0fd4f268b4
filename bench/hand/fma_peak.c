/* fma_peak.c: prints the float32 FLOP/s of one core that does nothing but multiply and add. */
#include <stdio.h>
#include <time.h>

enum { LANES = __BIGGEST_ALIGNMENT__ / sizeof(float), CHAINS = 12, STEPS = 20000000, ROUNDS = 9 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double seconds_for_a_round(void)
{
    static volatile Vector source = {0.5F}, sink;
    Vector factor = source, sums[CHAINS];
    for (int c = 0; c < CHAINS; c++)
        sums[c] = source;
    double start = now();
    for (int step = 0; step < STEPS; step++) {
#pragma GCC unroll CHAINS
        for (int c = 0; c < CHAINS; c++)
            sums[c] = sums[c] * factor + factor;
    }
    for (int c = 0; c < CHAINS; c++)
        sink = sink + sums[c];
    return now() - start;
}

int main(void)
{
    double best = seconds_for_a_round();
    for (int round = 1; round < ROUNDS; round++) {
        double seconds = seconds_for_a_round();
        best = seconds < best ? seconds : best;
    }
    printf("%g\n", 2.0 * LANES * CHAINS * STEPS / best);
}
