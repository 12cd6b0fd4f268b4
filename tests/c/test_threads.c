/* test_threads.c: shares, the floating-point mode, nesting, stalls and fork, on a team of three. */
#include "process.h"
#include "runtime/threads.h"

#include <fenv.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

enum { TEAM = 3, MOST_SHARES = 8 };

typedef struct {
    int64_t begin, end;
    int runs, rounding;
    pid_t thread;
} Share;

static void record(void *state, int thread, int64_t begin, int64_t end)
{
    Share *share = (Share *)state + thread;
    *share = (Share){begin, end, share->runs + 1, fegetround(), gettid()};
}

/* Checks the split, and returns how many threads took part. */
static int threads_used(int threads, int64_t count)
{
    Share shares[MOST_SHARES] = {0};
    parallel_for(threads, count, record, shares);
    int expected = count < threads ? (int)count : threads, used = 0;
    int64_t next = 0;
    for (int i = 0; i < MOST_SHARES; i++) {
        CHECK(shares[i].runs == (i < expected));
        if (i >= expected)
            continue;
        int64_t size = shares[i].end - shares[i].begin;
        CHECK(shares[i].begin == next &&
              (size == count / expected || size - 1 == count / expected));
        CHECK(shares[i].rounding == fegetround());
        next = shares[i].end;
        int first = 0;
        while (shares[first].thread != shares[i].thread)
            first++;
        used += first == i;
    }
    CHECK(next == count && (!count || shares[0].thread == gettid()));
    return used;
}

/* On a busy machine, a loop may rightly run alone for a while. */
static void check_spread(int threads, int64_t count, int expected)
{
    for (int used; (used = threads_used(threads, count)) != expected; usleep(1000))
        CHECK(used == 1);
}

static atomic_bool is_held_up;

static void hold_up(int signal)
{
    (void)signal;
    is_held_up = true;
    nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
}

static void a_stall_makes_the_caller_work_alone_for_a_while(void)
{
    Share shares[MOST_SHARES] = {0};
    do
        parallel_for(2, 2, record, shares);
    while (shares[1].thread == gettid());

    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = hold_up}, NULL);
    do { /* again if this thread was itself held up for long enough to miss it */
        is_held_up = false;
        tgkill(getpid(), shares[1].thread, SIGUSR1);
        while (!is_held_up)
            usleep(100);
        threads_used(TEAM, 100);
    } while (threads_used(TEAM, 100) != 1);
    check_spread(TEAM, 100, TEAM);
}

static void start_nested_loop(void *state, int thread, int64_t begin, int64_t end)
{
    (void)state, (void)thread, (void)begin, (void)end;
    CHECK(threads_used(TEAM, 10) == 1);
}

static void a_forked_child_runs_serially(void)
{
    CHECK(threads_available() == 1 && threads_used(TEAM, 100) == 1);
}

int main(void)
{
    alarm(120);
    setenv("OMP_NUM_THREADS", "3", true);
    check_in_child(a_forked_child_runs_serially);
    CHECK(threads_available() == TEAM);

    CHECK(threads_used(TEAM, 0) == 0);
    CHECK(threads_used(TEAM, 1) == 1);
    CHECK(threads_used(1, 100) == 1);
    check_spread(2, 101, 2);
    check_spread(TEAM, INT64_MAX, TEAM);
    check_spread(MOST_SHARES, 13, TEAM);
    parallel_for(TEAM, TEAM, start_nested_loop, NULL);

    fesetround(FE_UPWARD);
    check_spread(TEAM, 100, TEAM);
    fesetround(FE_TONEAREST);
    check_spread(TEAM, 100, TEAM);

    a_stall_makes_the_caller_work_alone_for_a_while();
    check_in_child(a_forked_child_runs_serially);
    check_spread(TEAM, 100, TEAM);
}
