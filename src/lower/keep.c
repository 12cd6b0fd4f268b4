/* keep.c: hold a reduction's state in registers while a loop updates it.
 *
 * Needs: nothing in a loop that a block reduces over touches the state but its updates, which the
 * schedule's primitives see to.
 */
#include "lower/passes.h"

#include "base/text.h"

static bool stays_put(Context *cx, const Stmt *store, const Stmt *loop)
{
    if (store->kind != STMT_STORE || !store->store.reducer)
        return false;
    const Expr *state = store->store.targets.at[0];
    EACH (stmt, loop->body)
        if ((*stmt)->kind == STMT_ALLOCATE && (*stmt)->allocate.buffer == state->buffer)
            return false;
    return state->buffer->scope != SCOPE_REGISTER && !depends_on(cx, state, loop->loop.var);
}

static void keep_around(Context *cx, Stmt *loop, Body *done)
{
    Rewriter in_registers = {.cx = cx};
    Body after = {0};
    EACH (stmt, loop->body) {
        if (!stays_put(cx, *stmt, loop))
            continue;
        EACH (state, (*stmt)->store.targets) {
            if (map_get(&in_registers.done, *state))
                continue;
            const char *name = format(&cx->arena, "%s_%u", (*state)->buffer->name, cx->next_id);
            Buffer *buffer = buffer_new(cx, name, (*state)->type, SCOPE_REGISTER, NULL, 0);
            const Expr *kept = ex_load(cx, buffer, NULL, NULL);
            PUSH(&cx->arena, *done, stmt_allocate(cx, buffer));
            PUSH(&cx->arena, *done, stmt_store(cx, kept, *state));
            PUSH(&cx->arena, after, stmt_store(cx, *state, kept));
            rewrite_as(&in_registers, *state, kept);
        }
    }
    if (after.count > 0)
        body_rewrite(&in_registers, loop->body);
    PUSH(&cx->arena, *done, loop);
    body_extend(cx, done, after);
}

static Body keep_in(Context *cx, Body body)
{
    Body done = {0};
    EACH (each, body) {
        Stmt *stmt = *each;
        bool is_innermost = body_flatten(cx, stmt->body).count == stmt->body.count;
        if (stmt->kind == STMT_LOOP && is_innermost) {
            keep_around(cx, stmt, &done);
            continue;
        }
        stmt->body = keep_in(cx, stmt->body);
        stmt->otherwise = keep_in(cx, stmt->otherwise);
        PUSH(&cx->arena, done, stmt);
    }
    return done;
}

void keep_state_in_registers(Context *cx, const Target *target, Func *func)
{
    (void)target;
    func->body = keep_in(cx, func->body);
}
