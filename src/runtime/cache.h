/* cache.h: compiled objects on disk. The cache is only ever a shortcut: when it is damaged, full,
 * read-only or open to other users, a load misses and a store does nothing. */
#ifndef PLAIT_RUNTIME_CACHE_H
#define PLAIT_RUNTIME_CACHE_H

#include "base/text.h"
#include "runtime/blob.h"

/* Entries are spread over shards by hash, and each shard keeps to its part of the bound. */
enum { CACHE_SHARDS = 16, CACHE_SHARD_BYTES = 16 << 20 };

/* What was stored under exactly `key`, aligned as the arena aligns. Empty on a miss. */
Blob cache_load(Arena *arena, Blob key);
void cache_store(Blob key, Blob value);

/* `name: value` lines: the folder, whether it is in use, and what it holds. */
void cache_describe(Text *text);

/* Remove Plait's entries and nothing else. Returns how many there were. */
int64_t cache_clear(void);

#endif
