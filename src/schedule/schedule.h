/* schedule.h: the primitives that rearrange a function's loops without changing what it computes.
 *
 * Loops and blocks are named by their statements. A primitive checks first and edits afterwards:
 * one that is refused fails with PLAIT_ERR_SCHEDULE and leaves the function as it was. Legality
 * follows from the accesses that blocks make, never from labels. Each primitive that succeeds is
 * recorded in the trace.
 */
#ifndef PLAIT_SCHEDULE_SCHEDULE_H
#define PLAIT_SCHEDULE_SCHEDULE_H

#include "ir/stmt.h"

typedef struct {
    Stmt *handle; /* one of these */
    const Expr *size;
    const char *text;
} Operand;

typedef struct {
    const char *primitive;
    LIST(Operand) operands;
    Body results;
} Step;

/* Start one as `Schedule s = {.cx = cx, .func = func}`. */
typedef struct {
    Context *cx;
    Func *func;
    LIST(Step) trace;
    Map loads; /* remembers the loads in each value */
} Schedule;

/* The trace, one line of Python a step. */
const char *trace_text(const Schedule *s);

Stmt *sch_get_block(Schedule *s, const char *name);
Body sch_get_loops(Schedule *s, Stmt *block);

/* ---- loops.c ---- */

typedef struct {
    Stmt *outer, *inner;
} LoopPair;

/* Iterations past the end are masked by a predicate, which lowering turns into loop bounds. */
LoopPair sch_split(Schedule *s, Stmt *loop, const Expr *inner_extent);

/* Put `loops`, which lie in one unbranched nest, in this order. */
void sch_reorder(Schedule *s, Body loops);

/* Directly nested parallel loops share threads as one. */
void sch_parallel(Schedule *s, Stmt *loop);

/* Any extent will do, and the loop may be a reduction's. Two nested vectorised loops around a
 * store make square tiles, in which a transposed operand is turned in registers. */
void sch_vectorize(Schedule *s, Stmt *loop);

/* Take `count` vectors in each step of a vectorised loop. */
void sch_interleave(Schedule *s, Stmt *loop, int count);

void sch_unroll(Schedule *s, Stmt *loop);

/* ---- fuse.c ---- */

/* Run the body of `second`, a later sibling of equal extent and kind, in the loop `first`. */
void sch_compute_with(Schedule *s, Stmt *first, Stmt *second);

/* Why that would be refused, or NULL. */
const char *compute_with_obstacle(Schedule *s, Stmt *first, Stmt *second);

/* Compute the block's value wherever it is read, and drop its buffer. */
void sch_compute_inline(Schedule *s, Stmt *block);

/* ---- reduce.c ---- */

/* Give each iteration of `loops`, which are reduce loops of `block`, a state of its own. Returns
 * the block that computes those, which takes over the loops; `block` then merges them. */
Stmt *sch_rfactor(Schedule *s, Stmt *block, Body loops);

/* Sum float32 values in float32 rather than float64. The error then grows with the length. */
void sch_narrow(Schedule *s, Stmt *block);
bool can_narrow(const Stmt *block);

/* ---- memory.c ---- */

/* In each iteration of `loop`, first copy what `block` reads of `buffer`, laid out in the order
 * of the loops below. Returns the block that copies. */
Stmt *sch_pack(Schedule *s, Stmt *block, Buffer *buffer, Stmt *loop);

/* Have the block's stores bypass the caches. */
void sch_stream(Schedule *s, Stmt *block);

/* As `block` runs, fetch the element of `buffer` at its own axes, `ahead` further along `axis`. */
void sch_prefetch(Schedule *s, Stmt *block, Buffer *buffer, int axis, const Expr *ahead);

#endif
