/* memory.h: the interpreter's checked memory. */
#ifndef PLAIT_INTERP_MEMORY_H
#define PLAIT_INTERP_MEMORY_H

#include "interp/interp.h"

/* Iterations of parallel loops are numbered from 1, and never reuse a number. */
typedef struct {
    int64_t first; /* of the parallel loop that is running, or 0 */
    int64_t current;
} Iteration;

typedef struct {
    const Buffer *buffer;
    char *base;
    Span span;
    bool *written;         /* for each element of a temporary */
    int64_t owner;         /* the iteration that allocated it, in which it cannot race */
    struct Touch *touches; /* for each element, once a parallel loop may write some */
} Memory;

/* Start to note which iterations touch which elements. */
void memory_watch(Arena *arena, Memory *memory);

Bits memory_read(Memory *memory, int64_t offset, Iteration now);
void memory_write(Memory *memory, int64_t offset, Bits value, Iteration now);

#endif
