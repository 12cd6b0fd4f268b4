/* threads.h: parallel loops, on the OpenMP runtime that the process already has, else libgomp. */
#ifndef PLAIT_RUNTIME_THREADS_H
#define PLAIT_RUNTIME_THREADS_H

#include <stdint.h>

/* How many threads a parallel loop may use now: 1 in a forked child or without OpenMP. */
int threads_available(void);

/* Runs [begin, end) of a loop. `thread` is below the count asked for. It must not fail. */
typedef void ThreadShare(void *state, int thread, int64_t begin, int64_t end);

/* Split [0, count) into equal contiguous shares, one for each of at most `threads` threads, of
 * which the caller is the first. Workers compute in the caller's floating-point mode. */
void parallel_for(int threads, int64_t count, ThreadShare *share, void *state);

#endif
