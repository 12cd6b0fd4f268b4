/* test_pool.c: alignment, reuse, the bound on idle memory, threads and fork. */
#include "process.h"
#include "runtime/pool.h"

#include <pthread.h>
#include <stdatomic.h>

enum { MB = 1 << 20, RESERVED = 5000 };

static void blocks_are_aligned_and_do_not_overlap(void)
{
    enum { COUNT = 60 };
    char *blocks[COUNT];
    size_t sizes[COUNT];
    for (size_t i = 0, size = 0; i < COUNT; i++, size += size / 4 + 3) {
        sizes[i] = size;
        blocks[i] = plait_alloc(size);
        CHECK(blocks[i] && (uintptr_t)blocks[i] % (size >= 2 * MB ? 2 * MB : 64) == 0);
        memset(blocks[i], (int)i, size);
    }
    CHECK(sizes[COUNT - 1] > 2 * MB);
    for (int i = 0; i < COUNT; i++) {
        CHECK(!sizes[i] || (blocks[i][0] == i && blocks[i][sizes[i] - 1] == i));
        plait_free(blocks[i], sizes[i]);
    }
}

static void the_newest_block_is_reused_first(size_t size)
{
    char *older = plait_alloc(size), *newer = plait_alloc(size);
    newer[size - 1] = 7;
    plait_free(older, size);
    plait_free(newer, size);
    CHECK(plait_alloc(size - 1) == newer && newer[size - 1] == 7);
    CHECK(plait_alloc(size) == older);
    plait_free(older, size);
    plait_free(newer, size - 1);
}

static void idle_memory_is_bounded_and_the_oldest_goes(void)
{
    enum { COUNT = 12, SIZE = 64 * MB, KEPT = POOL_IDLE_LIMIT / SIZE };
    void *blocks[COUNT];
    for (int i = 0; i < COUNT; i++)
        blocks[i] = plait_alloc(SIZE);
    for (int i = 0; i < COUNT; i++)
        plait_free(blocks[i], SIZE);
    CHECK(pool_idle_bytes() == POOL_IDLE_LIMIT);
    plait_free(plait_alloc(POOL_IDLE_LIMIT + 1), POOL_IDLE_LIMIT + 1); /* displaces nothing */
    for (int i = COUNT - 1; i >= COUNT - KEPT; i--)
        CHECK(plait_alloc(SIZE) == blocks[i]);
    CHECK(pool_idle_bytes() == 0);
}

static atomic_bool stop;

static void *churn(void *mark)
{
    for (size_t i = 0; !stop || i < 100000; i++) {
        size_t size = 64 + i % 5 * 100;
        void *volatile *block = plait_alloc(size);
        block[7] = mark;
        plait_free(plait_alloc(size), size);
        CHECK(block[7] == mark);
        plait_free((void *)block, size);
    }
    return NULL;
}

static void allocate_once(void)
{
    CHECK(plait_alloc(RESERVED));
}

static void threads_and_forks_share_the_pool(void)
{
    plait_free(plait_alloc(RESERVED), RESERVED); /* ASan's malloc may not survive such a fork */
    pthread_t threads[3];
    char marks[3];
    for (int i = 0; i < 3; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, &marks[i]) == 0);
    for (int i = 0; i < 20; i++)
        check_in_child(allocate_once);
    stop = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

int main(void)
{
    blocks_are_aligned_and_do_not_overlap();
    the_newest_block_is_reused_first(100);
    the_newest_block_is_reused_first(300000);
    the_newest_block_is_reused_first(256 * MB);
    idle_memory_is_bounded_and_the_oldest_goes();
    CHECK(!plait_alloc(SIZE_MAX) && !plait_alloc(((size_t)1 << 48) - 1));
    plait_free(NULL, 100);
    threads_and_forks_share_the_pool();
}
