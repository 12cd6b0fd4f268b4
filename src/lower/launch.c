/* launch.c: divide a function into launches.
 *
 * An outermost parallel loop, with any directly inside it, becomes one launch. Each run of other
 * statements becomes a launch of one iteration. A parallel loop deeper down runs serially.
 */
#include "lower/passes.h"

#include "ir/cost.h"
#include "ir/index.h"

static bool is_parallel(const Stmt *stmt)
{
    return stmt->kind == STMT_LOOP && stmt->loop.kind == LOOP_PARALLEL;
}

static Stmt *new_launch(Context *cx, const Expr *var, const Expr *extent, const Expr *work)
{
    return stmt_new(cx, (Stmt){.kind = STMT_LAUNCH, .launch = {var, extent, work, ix(cx, 0)}});
}

static Stmt *launch_of(Context *cx, Stmt *loop)
{
    Body loops = body_of(cx, loop);
    const Expr *count = loop->loop.extent;
    for (Body body = loop->body; body.count == 1 && is_parallel(body.at[0]);
         body = body.at[0]->body) {
        if (body.at[0]->loop.extent != body.at[0]->loop.var->var->extent)
            break;
        PUSH(&cx->arena, loops, body.at[0]);
        count = ix_mul(cx, count, body.at[0]->loop.extent);
    }
    const Expr *position = loops.count > 1 ? ex_loop_var(cx, "task", count) : loop->loop.var;
    Stmt *launch = new_launch(cx, position, count, body_work(cx, body_of(cx, loop)));
    for (int i = loops.count - 1; i >= 0 && loops.count > 1; i--) {
        const Expr *extent = loops.at[i]->loop.extent;
        const Expr *rest = i > 0 ? ix_div(cx, position, extent) : ix(cx, 0);
        const Expr *value = ix_sub(cx, position, ix_mul(cx, rest, extent));
        PUSH(&cx->arena, launch->body,
             stmt_new(cx, (Stmt){.kind = STMT_LET, .let = {loops.at[i]->loop.var, value}}));
        position = rest;
    }
    body_extend(cx, &launch->body, LAST(loops)->body);
    return launch;
}

void form_launches(Context *cx, const Target *target, Func *func)
{
    (void)target;
    Body launches = {0};
    Stmt *serial = NULL;
    EACH (each, func->body) {
        Stmt *stmt = *each;
        if (stmt->kind == STMT_ALLOCATE) {
            body_insert(cx, &launches, 0, stmt);
        } else if (is_parallel(stmt)) {
            PUSH(&cx->arena, launches, launch_of(cx, stmt));
            serial = NULL;
        } else {
            if (!serial) {
                serial = new_launch(cx, ex_loop_var(cx, "task", ix(cx, 1)), ix(cx, 1), ix(cx, 0));
                PUSH(&cx->arena, launches, serial);
            }
            PUSH(&cx->arena, serial->body, stmt);
            serial->launch.work = ix_add(cx, serial->launch.work, body_work(cx, body_of(cx, stmt)));
        }
    }
    func->body = launches;
}
