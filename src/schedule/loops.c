/* loops.c: primitives that split, order and mark loops. */
#include "schedule/analysis.h"

#include "ir/index.h"
#include "ir/print.h"

static void require_serial(const char *primitive, const Stmt *loop)
{
    if (loop->loop.kind != LOOP_SERIAL)
        refuse("%s: loop '%s' is already parallel, vectorised or unrolled; mark loops last",
               primitive, name_of(loop));
}

LoopPair sch_split(Schedule *s, Stmt *loop, const Expr *inner_extent)
{
    Context *cx = s->cx;
    Place place = place_of(s, "split", loop, STMT_LOOP);
    require_serial("split", loop);
    if (inner_extent->min < 1)
        refuse("split: the factor %s of loop '%s' may be below 1; use a positive one",
               expr_text(cx, inner_extent), name_of(loop));
    const Expr *extent = loop->loop.extent;
    const Expr *outer = ex_loop_var(cx, format(&cx->arena, "%s_0", name_of(loop)),
                                    ix_ceil_div(cx, extent, inner_extent));
    const Expr *inner = ex_loop_var(cx, format(&cx->arena, "%s_1", name_of(loop)), inner_extent);
    const Expr *joined = ix_add(cx, ix_mul(cx, outer, inner_extent), inner);
    body_substitute(cx, loop->body, loop->loop.var, joined);
    Body blocks = blocks_in(cx, loop->body);
    /* For an empty loop the test would be plain false, and stop the init of a reduction too. */
    const Expr *inside = extent->max > 0 ? ix_less(cx, joined, extent) : ex_bool(cx, true);
    EACH (block, blocks)
        (*block)->block.predicate = ex_and(cx, (*block)->block.predicate, inside);
    LoopPair pair = {.inner = stmt_loop(cx, inner, loop->body)};
    pair.outer = place.siblings->at[place.position] = stmt_loop(cx, outer, body_of(cx, pair.inner));
    Body results = body_of(cx, pair.outer);
    PUSH(&cx->arena, results, pair.inner);
    RECORD(s, "split", results, {.handle = loop}, {.size = inner_extent});
    return pair;
}

/* Refuses unless the iterations of `loop` may run in any order. */
static void require_independent(Schedule *s, const char *primitive, Stmt *loop, bool may_reduce)
{
    Context *cx = s->cx;
    Accesses accesses = accesses_in(s, loop->body);
    EACH (a, accesses) {
        if (!a->writes)
            continue;
        bool is_state = is_reduced_state(cx, a, loop);
        EACH (b, accesses) {
            if (!conflict(a, b) || iterations_disjoint(cx, a, loop, b, loop))
                continue;
            bool is_own_state = is_state && a->block == b->block && a->element == b->element;
            if (is_own_state && !may_reduce)
                refuse("%s: block '%s' reduces over loop '%s'; rfactor that loop first", primitive,
                       name_of(a->block), name_of(loop));
            if (!is_own_state)
                refuse("%s: block '%s' writes %s, which '%s' may touch in another iteration of "
                       "loop '%s'",
                       primitive, name_of(a->block), expr_text(cx, a->element), name_of(b->block),
                       name_of(loop));
        }
    }
}

static int position_of(Body loops, const Stmt *loop)
{
    for (int i = 0; i < loops.count; i++)
        if (loops.at[i] == loop)
            return i;
    return -1;
}

/* The nest from the outermost of `loops` to the innermost. */
static Body nest_through(Schedule *s, Body loops)
{
    Body path = {0};
    EACH (loop, loops) {
        Body around = place_of(s, "reorder", *loop, STMT_LOOP).loops;
        PUSH(&s->cx->arena, around, *loop);
        path = around.count > path.count ? around : path;
    }
    int first = path.count;
    EACH (loop, loops) {
        int position = position_of(path, *loop);
        if (position < 0 || position_of(loops, *loop) != loop - loops.at)
            refuse("reorder: loop '%s' is given twice, or is not nested with the others",
                   name_of(*loop));
        first = position < first ? position : first;
    }
    Body nest = {path.at + first, path.count - first, path.count - first};
    for (int i = 0; i + 1 < nest.count; i++)
        if (nest.at[i]->body.count != 1)
            refuse("reorder: loop '%s' holds more than the next loop; reorder before fusing",
                   name_of(nest.at[i]));
    return nest;
}

void sch_reorder(Schedule *s, Body loops)
{
    Context *cx = s->cx;
    Body nest = loops.count > 0 ? nest_through(s, loops) : loops, wanted = {0};
    bool changes = false;
    for (int i = 0, next = 0; i < nest.count; i++) {
        PUSH(&cx->arena, wanted,
             position_of(loops, nest.at[i]) < 0 ? nest.at[i] : loops.at[next++]);
        changes |= LAST(wanted) != nest.at[i];
    }
    if (!changes)
        return;
    for (int i = 0; i < nest.count; i++) {
        if (depends_on_any(cx, nest.at[i]->loop.extent, loop_vars(cx, nest)))
            refuse("reorder: the extent of loop '%s' depends on another of the loops",
                   name_of(nest.at[i]));
        require_independent(s, "reorder", nest.at[i], true);
    }
    Place place = place_of(s, "reorder", nest.at[0], STMT_LOOP);
    Body innermost = LAST(nest)->body;
    place.siblings->at[place.position] = wanted.at[0];
    for (int i = 0; i < wanted.count; i++)
        wanted.at[i]->body = i + 1 < wanted.count ? body_of(cx, wanted.at[i + 1]) : innermost;
    record(s, "reorder", NULL, 0, (Body){0});
    record_handles(s, loops);
}

static void mark(Schedule *s, const char *primitive, Stmt *loop, LoopKind kind)
{
    place_of(s, primitive, loop, STMT_LOOP);
    require_serial(primitive, loop);
    if (kind != LOOP_UNROLLED)
        require_independent(s, primitive, loop, kind == LOOP_VECTORIZED);
    else if (!is_const(loop->loop.extent))
        refuse("unroll: the extent of loop '%s' is %s, not a constant; split it first",
               name_of(loop), expr_text(s->cx, loop->loop.extent));
    loop->loop.kind = kind;
    RECORD(s, primitive, (Body){0}, {.handle = loop});
}

void sch_parallel(Schedule *s, Stmt *loop)
{
    mark(s, "parallel", loop, LOOP_PARALLEL);
}

void sch_vectorize(Schedule *s, Stmt *loop)
{
    mark(s, "vectorize", loop, LOOP_VECTORIZED);
}

void sch_unroll(Schedule *s, Stmt *loop)
{
    mark(s, "unroll", loop, LOOP_UNROLLED);
}

void sch_interleave(Schedule *s, Stmt *loop, int count)
{
    place_of(s, "interleave", loop, STMT_LOOP);
    if (loop->loop.kind != LOOP_VECTORIZED || count < 1)
        refuse("interleave: vectorize loop '%s' first, and give a positive count", name_of(loop));
    loop->loop.interleave = count;
    RECORD(s, "interleave", (Body){0}, {.handle = loop}, {.size = ix(s->cx, count)});
}
