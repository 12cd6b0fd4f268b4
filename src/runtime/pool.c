/* pool.c: memory for outputs and scratch, kept for reuse so that its pages do not fault again.
 *
 * Sizes are rounded up to classes. A request takes the newest idle block of its class, which is
 * the likeliest to be in cache; past the limit, the oldest blocks of any class are given back.
 */
#include "runtime/pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    LINE_LOG = 6,
    LINE = 1 << LINE_LOG,
    STEPS_LOG = 3, /* eight classes between powers of two, so at most an eighth is wasted */
    LARGEST_LOG = 48,
    CLASS_COUNT = LARGEST_LOG << STEPS_LOG,
    HUGE_PAGE = 2 << 20,
};

typedef struct {
    int index;
    size_t size;
} SizeClass;

static SizeClass class_of(size_t size)
{
    size_t last = size ? size - 1 : 0;
    int step_log = 63 - __builtin_clzll(last | LINE << STEPS_LOG) - STEPS_LOG;
    size_t steps = last >> step_log;
    return (SizeClass){((step_log - LINE_LOG) << STEPS_LOG) + (int)steps, (steps + 1) << step_log};
}

/* ---- Blocks from the system ---- */

static void *acquire(size_t size)
{
    if (size < HUGE_PAGE)
        return aligned_alloc(LINE, size);
    char *mapping =
        mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
    if (lead)
        munmap(mapping, lead);
    munmap(mapping + lead + size, HUGE_PAGE - lead);
    madvise(mapping + lead, size, MADV_HUGEPAGE);
    return mapping + lead;
}

static void give_back(void *block, size_t size)
{
    if (size < HUGE_PAGE)
        free(block);
    else
        munmap(block, size);
}

/* ---- Idle blocks: each is in two lists, which are threaded through the blocks themselves ---- */

typedef enum { IN_CLASS, IN_POOL } Membership;

typedef struct Idle {
    struct Idle *newer[2], *older[2]; /* by Membership */
    SizeClass class;
} Idle;

_Static_assert(sizeof(Idle) <= LINE, "the smallest block must hold its links");

typedef struct {
    Idle *newest, *oldest;
} IdleList;

static struct {
    pthread_mutex_t lock;
    size_t idle_bytes;
    IdleList all, classes[CLASS_COUNT];
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void lock_pool(void)
{
    pthread_mutex_lock(&pool.lock);
}

static void unlock_pool(void)
{
    pthread_mutex_unlock(&pool.lock);
}

__attribute__((constructor)) static void guard_against_fork(void)
{
    pthread_atfork(lock_pool, unlock_pool, unlock_pool);
}

static void join(IdleList *list, Membership in, Idle *block)
{
    block->newer[in] = NULL;
    block->older[in] = list->newest;
    *(list->newest ? &list->newest->newer[in] : &list->oldest) = block;
    list->newest = block;
}

static void leave(IdleList *list, Membership in, const Idle *block)
{
    Idle *newer = block->newer[in], *older = block->older[in];
    *(newer ? &newer->older[in] : &list->newest) = older;
    *(older ? &older->newer[in] : &list->oldest) = newer;
}

static Idle *take(Idle *block)
{
    if (block) {
        leave(&pool.classes[block->class.index], IN_CLASS, block);
        leave(&pool.all, IN_POOL, block);
        pool.idle_bytes -= block->class.size;
    }
    return block;
}

/* Entered with the lock, and leaves without it: unmapping is too slow to hold it for. */
static void shrink_and_unlock(size_t limit)
{
    while (pool.idle_bytes > limit) {
        Idle *oldest = take(pool.all.oldest);
        unlock_pool();
        give_back(oldest, oldest->class.size);
        lock_pool();
    }
    unlock_pool();
}

void *plait_alloc(size_t size)
{
    if (size >> LARGEST_LOG)
        return NULL;
    SizeClass class = class_of(size);
    lock_pool();
    void *block = take(pool.classes[class.index].newest);
    unlock_pool();
    if (block || (block = acquire(class.size)))
        return block;
    lock_pool(); /* the idle blocks may be what fills the memory */
    shrink_and_unlock(0);
    return acquire(class.size);
}

void plait_free(void *block, size_t size)
{
    if (!block)
        return;
    SizeClass class = class_of(size);
    if (class.size > POOL_IDLE_LIMIT) {
        give_back(block, class.size);
        return;
    }
    Idle *idle = block;
    idle->class = class;
    lock_pool();
    join(&pool.classes[class.index], IN_CLASS, idle);
    join(&pool.all, IN_POOL, idle);
    pool.idle_bytes += class.size;
    shrink_and_unlock(POOL_IDLE_LIMIT);
}

size_t pool_idle_bytes(void)
{
    lock_pool();
    size_t bytes = pool.idle_bytes;
    unlock_pool();
    return bytes;
}
