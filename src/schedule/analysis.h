/* analysis.h: what the primitives share: finding statements, dependences, refusals, the trace. */
#ifndef PLAIT_SCHEDULE_ANALYSIS_H
#define PLAIT_SCHEDULE_ANALYSIS_H

#include "base/text.h"
#include "schedule/schedule.h"

#define refuse(...) fail(PLAIT_ERR_SCHEDULE, __VA_ARGS__)

static inline const char *name_of(const Stmt *stmt)
{
    return stmt->kind == STMT_LOOP ? stmt->loop.var->var->name : stmt->block.name;
}

/* ---- Finding statements ---- */

typedef struct {
    Body loops; /* around the statement, outermost first */
    Body *siblings;
    int position;
} Place;

/* Refuses, in the name of `primitive`, a statement that is of another kind or was replaced. */
Place place_of(Schedule *s, const char *primitive, Stmt *stmt, StmtKind kind);

Body blocks_in(Context *cx, Body body);

/* The block's one store, or NULL if it has more or nests other statements. */
Stmt *sole_store(const Stmt *block);

/* The outermost of `loops` that holds nothing but `block`, else the block itself. */
Stmt *own_nest(Body loops, Stmt *block);

/* Give `block` an axis that is bound to `loop`, and return its variable. */
const Expr *add_axis(Context *cx, Stmt *block, const Stmt *loop, bool reduces);

void declare_buffer(Schedule *s, Buffer *buffer);
void drop_buffer(Schedule *s, const Buffer *buffer);

/* ---- Dependences ---- */

typedef struct {
    const Expr *element; /* a load, over loop variables */
    bool writes;
    Stmt *block;
    Exprs inner; /* the variables of the loops between the one analysed and the block */
} Access;

typedef LIST(Access) Accesses;

/* The loads that `store` makes, its targets aside, over its block's axes. */
Exprs loads_in(Schedule *s, const Stmt *store);

Accesses accesses_in(Schedule *s, Body body);

static inline bool conflict(const Access *a, const Access *b)
{
    return a->element->buffer == b->element->buffer && (a->writes || b->writes);
}

/* Whether `a` in one iteration of `loop` and `b` in another of `b_loop`, which has the same
 * extent, provably touch different elements. */
bool iterations_disjoint(Context *cx, const Access *a, const Stmt *loop, const Access *b,
                         const Stmt *b_loop);

/* Whether `access` is to the state of a reduction that `loop` reduces over. */
bool is_reduced_state(Context *cx, const Access *access, Stmt *loop);

/* ---- The trace ---- */

void record(Schedule *s, const char *primitive, const Operand *operands, int count, Body results);

#define RECORD(s, primitive, results, ...) \
    record(s, primitive, (Operand[]){__VA_ARGS__}, COUNT_OF(((Operand[]){__VA_ARGS__})), results)

/* Adds to the last step. */
void record_handles(Schedule *s, Body handles);

#endif
