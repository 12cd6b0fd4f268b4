#include "auto/planner.h"

#include "ir/cost.h"
#include "ir/evaluate.h"
#include "ir/index.h"

const Expr *share_of(const Planner *p, const Expr *extent, int64_t multiple)
{
    Context *cx = p->cx;
    const Expr *units = ix_ceil_div(cx, extent, ix(cx, p->target->threads * multiple));
    return ix_scale(cx, ix_max(cx, units, ix(cx, 1)), multiple);
}

bool is_plenty(const Planner *p, const Expr *count)
{
    int64_t threads = p->target->threads;
    if (!p->threaded || (is_const(count) && (int64_t)count->bits % threads == 0))
        return true;
    return !is_int(count, 1) && (estimate(p->cx, count) >= ROWS_A_THREAD * threads ||
                                 estimate(p->cx, p->survey.work) < WORK_FOR_A_THREAD);
}

bool is_float_sum(const Stmt *store)
{
    const Reducer *reducer = store->store.reducer;
    return reducer && reducer->merged[0]->op == OP_ADD &&
           dtype_is(reducer->merged[0]->type.dtype, KIND_FLOAT);
}

/* ---- Lists of loops ---- */

Body loops_for(Planner *p, const Nest *nest, Body loops, Exprs axes)
{
    Body chosen = {0};
    EACH (axis, axes)
        PUSH(&p->cx->arena, chosen, loops.at[position_in(nest->all_axes, *axis)]);
    return chosen;
}

Stmt *pop(Body *loops)
{
    return loops->at[--loops->count];
}

Stmt *split_off(Planner *p, Body *loops, int at, const Expr *inner_extent)
{
    LoopPair pair = sch_split(p->s, loops->at[at], inner_extent);
    loops->at[at] = pair.inner;
    return pair.outer;
}

void arrange_loops(Planner *p, const Body *lists, int count)
{
    Body all = {0};
    for (int i = 0; i < count; i++)
        body_extend(p->cx, &all, lists[i]);
    sch_reorder(p->s, all);
}

void parallelize(Planner *p, Body loops)
{
    EACH (loop, loops)
        if (p->threaded)
            sch_parallel(p->s, *loop);
}

const Expr *iterations_of(Planner *p, Body loops)
{
    return count_of(p->cx, loop_vars(p->cx, loops));
}

void unroll_all(Planner *p, Body loops)
{
    EACH (loop, loops)
        sch_unroll(p->s, *loop);
}
