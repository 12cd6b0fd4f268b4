/* pool.h: the bound on what plait_free keeps for plait_alloc. */
#ifndef PLAIT_RUNTIME_POOL_H
#define PLAIT_RUNTIME_POOL_H

#include "plait/plait.h"

#define POOL_IDLE_LIMIT ((size_t)512 << 20)

/* The total size of the blocks that await reuse. */
size_t pool_idle_bytes(void);

#endif
