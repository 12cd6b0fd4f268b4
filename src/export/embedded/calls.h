/* ---- What a call needs: errors, checks, memory and threads ---- */

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __FAST_MATH__
#error "-ffast-math would change this code's results; compile it without"
#endif
#ifdef __clang__
#pragma clang fp contract(off)
#pragma clang diagnostic ignored "-Wuninitialized"
#else
#pragma GCC optimize("fp-contract=off", "wrapv", "no-strict-aliasing", "no-math-errno")
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"

enum { PLAIT_BAD_VALUE = 1, PLAIT_BAD_TYPE, PLAIT_BAD_INDEX, PLAIT_NO_MEMORY, PLAIT_WRONG_CPU };

#define PLAIT_TRY(...)              \
    do {                            \
        int status = (__VA_ARGS__); \
        if (status)                 \
            return status;          \
    } while (0)

static _Thread_local char plait_message[1024];

__attribute__((format(printf, 2, 3))) static int plait_fail(int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(plait_message, sizeof plait_message, format, args);
    va_end(args);
    return status;
}

static i64 plait_min(i64 a, i64 b)
{
    return a < b ? a : b;
}

static i64 plait_max(i64 a, i64 b)
{
    return a > b ? a : b;
}

static i64 plait_floor_divide(i64 a, i64 b)
{
    if (b == 0 || b == -1) /* both could trap */
        return (i64)((u64)a * (u64)b);
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static i64 plait_remainder(i64 a, i64 b)
{
    return b ? a - plait_floor_divide(a, b) * b : 0;
}

/* The CPU. Only what lies between these two macros may use its features. */

#ifndef PLAIT_FEATURES
#define PLAIT_BEGIN_KERNELS
#define PLAIT_END_KERNELS

static int plait_check_cpu(void)
{
    return 0;
}
#else
#include <cpuid.h>

#define PLAIT_QUOTE(...) #__VA_ARGS__
#define PLAIT_PRAGMA(...) _Pragma(PLAIT_QUOTE(__VA_ARGS__))
#ifdef __clang__
#define PLAIT_BEGIN_KERNELS \
    PLAIT_PRAGMA(clang attribute push(__attribute__((target(PLAIT_FEATURES))), apply_to = function))
#define PLAIT_END_KERNELS PLAIT_PRAGMA(clang attribute pop)
#else
#define PLAIT_BEGIN_KERNELS PLAIT_PRAGMA(GCC push_options) PLAIT_PRAGMA(GCC target(PLAIT_FEATURES))
#define PLAIT_END_KERNELS PLAIT_PRAGMA(GCC pop_options)
#endif

static int plait_check_cpu(void)
{
    static _Atomic bool is_fit; /* asking again is slow in a virtual machine */
    if (is_fit)
        return 0;
    unsigned a, b, features, d;
    __cpuid(1, a, b, features, d);
    __builtin_cpu_init();
    if (!PLAIT_HAS_FEATURES || !(features & bit_F16C))
        return plait_fail(PLAIT_WRONG_CPU, "this CPU lacks one of " PLAIT_FEATURES
                                           "; export the function again for a lower ISA");
    is_fit = true;
    return 0;
}
#endif

/* Arguments. */

static int plait_check_bounds(const char *title, i64 value, i64 low, i64 high)
{
    if (value >= low && value <= high)
        return 0;
    return plait_fail(PLAIT_BAD_VALUE, "%s is %lld; it must be at %s %lld", title, value,
                      value < low ? "least" : "most", value < low ? low : high);
}

typedef struct {
    const char *title;
    /* In step, an element is read only where the same one of the output is written. */
    enum { PLAIT_READ, PLAIT_READ_IN_STEP, PLAIT_WRITTEN } use;
    const void *data;
    int element_size, rank;
    const i64 *shape, *strides;
    u64 low, high; /* the addresses that it spans, once it is measured */
} plait_array;

static int plait_measure(plait_array *array)
{
    bool is_empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->shape[axis] < 0)
            return plait_fail(PLAIT_BAD_VALUE, "%s would have an extent of %lld; check the sizes",
                              array->title, array->shape[axis]);
        is_empty |= array->shape[axis] == 0;
    }
    if (is_empty)
        return 0;
    if (!array->data)
        return plait_fail(PLAIT_BAD_VALUE, "%s is NULL, but it is not empty", array->title);
    __int128 low = 0, high = array->element_size;
    for (int axis = 0; axis < array->rank; axis++) {
        i64 reach;
        bool overflows =
            __builtin_mul_overflow(array->strides[axis], array->shape[axis] - 1, &reach);
        *(reach < 0 ? &low : &high) += (__int128)reach * array->element_size;
        if (overflows || high - low > INT64_MAX)
            return plait_fail(PLAIT_BAD_VALUE, "%s would span over 2^63 bytes; check the sizes",
                              array->title);
    }
    array->low = (u64)array->data + (u64)low;
    array->high = (u64)array->data + (u64)high;
    return 0;
}

/* No two elements meet if each axis steps over all that the finer ones cover. */
static bool plait_may_overlap_itself(const plait_array *array)
{
    for (int axis = 0; axis < array->rank; axis++) {
        if (array->shape[axis] == 1)
            continue;
        i64 step = llabs(array->strides[axis]), covered = 1;
        for (int other = 0; other < array->rank; other++)
            if (other != axis && array->shape[other] > 1 && llabs(array->strides[other]) <= step)
                covered += llabs(array->strides[other]) * (array->shape[other] - 1);
        if (step < covered)
            return true;
    }
    return false;
}

static bool plait_is_in_place(const plait_array *input, const plait_array *output)
{
    bool same = input->use == PLAIT_READ_IN_STEP && input->data == output->data &&
                input->element_size == output->element_size && input->rank == output->rank;
    for (int axis = 0; same && axis < input->rank; axis++)
        same = input->shape[axis] == output->shape[axis];
    return same;
}

/* The list ends with a row of zeros. */
static int plait_check_arrays(plait_array *arrays)
{
    for (plait_array *a = arrays; a->title; a++)
        PLAIT_TRY(plait_measure(a));
    for (const plait_array *a = arrays; a->title; a++) {
        if (a->use != PLAIT_WRITTEN || a->low == a->high)
            continue;
        if (plait_may_overlap_itself(a))
            return plait_fail(PLAIT_BAD_VALUE,
                              "%s overlaps itself; pass an array whose elements are distinct",
                              a->title);
        for (const plait_array *b = arrays; b->title; b++)
            if (b != a && a->low < b->high && b->low < a->high && !plait_is_in_place(b, a))
                return plait_fail(PLAIT_BAD_VALUE,
                                  "%s is written, and overlaps %s; pass separate arrays", a->title,
                                  b->title);
    }
    return 0;
}

/* Memory. */

static int plait_allocate(char **block, i64 count, i64 size)
{
    i64 bytes;
    bool overflows = __builtin_mul_overflow(plait_max(count, 0), size, &bytes);
    if (!overflows && (bytes == 0 || (*block = aligned_alloc(64, ((u64)bytes + 63) / 64 * 64))))
        return 0;
    return plait_fail(PLAIT_NO_MEMORY,
                      "out of memory: could not allocate %lld times %lld bytes for intermediate "
                      "results",
                      count, size);
}

static void plait_let_go(char **block)
{
    free(*block);
    *block = NULL;
}

/* Declares a block that is freed when its scope ends. */
#define PLAIT_MEMORY(name, count, size)                       \
    __attribute__((cleanup(plait_let_go))) char *name = NULL; \
    PLAIT_TRY(plait_allocate(&name, count, size))

/* Threads: those of the program, if it defines these two names; else OpenMP's; else one. */

typedef void plait_task(void *state, int index);

#ifdef PLAIT_PARALLEL_FOR
int PLAIT_THREAD_COUNT(void);
void PLAIT_PARALLEL_FOR(int count, plait_task *task, void *state);
#else
#define PLAIT_THREAD_COUNT plait_thread_count
#define PLAIT_PARALLEL_FOR plait_parallel_for
#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

/* A child inherits the pool's state but not its threads, and would wait for them for ever. */
static bool plait_is_forked;

static void plait_note_fork(void)
{
    plait_is_forked = true;
}

__attribute__((constructor)) static void plait_watch_for_forks(void)
{
    pthread_atfork(NULL, NULL, plait_note_fork);
}
#endif

static int plait_thread_count(void)
{
#ifdef _OPENMP
    return plait_is_forked ? 1 : omp_get_max_threads();
#else
    return 1;
#endif
}

static void plait_parallel_for(int count, plait_task *task, void *state)
{
#ifdef _OPENMP
#pragma omp parallel for schedule(static)
#endif
    for (int index = 0; index < count; index++)
        task(state, index);
}
#endif

typedef void plait_kernel(const u64 *args, i64 begin, i64 end, char *scratch);

typedef struct {
    int threads;
    i64 pitch; /* from one thread's scratch to the next */
    char *scratch;

    /* The launch in hand. */
    plait_kernel *kernel;
    const u64 *args;
    i64 count, shares;
} plait_team;

/* Scratch lies pages apart, so that no prefetcher reaches into a neighbour's. */
#define PLAIT_TEAM(team, bytes)                                      \
    plait_team team = {(int)plait_max(PLAIT_THREAD_COUNT(), 1)};     \
    team.pitch = (bytes) + ((bytes) && team.threads > 1 ? 4096 : 0); \
    PLAIT_MEMORY(scratch, team.pitch, team.threads);                 \
    team.scratch = scratch

static void plait_run_share(void *state, int index)
{
    const plait_team *team = state;
    team->kernel(team->args, (i64)((__int128)team->count * index / team->shares),
                 (i64)((__int128)team->count * (index + 1) / team->shares),
                 team->pitch ? team->scratch + index * team->pitch : NULL);
}

static void plait_launch(plait_team *team, plait_kernel *kernel, const i64 *words, i64 count,
                         bool is_worth_threads)
{
    team->kernel = kernel;
    team->args = (const u64 *)words;
    team->count = count;
    team->shares = plait_min(count, is_worth_threads ? team->threads : 1);
    if (team->shares > 1)
        PLAIT_PARALLEL_FOR((int)team->shares, plait_run_share, team);
    else if (count > 0)
        kernel(team->args, 0, count, team->scratch);
}
