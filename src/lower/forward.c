/* forward.c: where fused blocks run back to back, use a value in place of loading it again. */
#include "lower/passes.h"

static bool reads(Context *cx, const Expr *value, const Buffer *buffer)
{
    Exprs nodes = nodes_of(cx, value);
    EACH (node, nodes)
        if ((*node)->op == OP_LOAD && (*node)->buffer == buffer)
            return true;
    return false;
}

/* The index of the last store of `body` from `first` on that is still sure to find the value of
 * body[first] in its target, and to compute the same value from its expression. */
static int last_valid(Context *cx, Body body, int first)
{
    const Expr *target = body.at[first]->store.targets.at[0],
               *value = body.at[first]->store.values.at[0];
    int at = first + 1;
    for (; at < body.count && body.at[at]->kind == STMT_STORE; at++)
        EACH (written, body.at[at]->store.targets)
            if ((*written)->buffer == target->buffer || reads(cx, value, (*written)->buffer))
                return at - 1;
    return at - 1;
}

static void forward_in(Context *cx, Body body)
{
    for (int i = 0; i < body.count; i++) {
        const Stmt *stmt = body.at[i];
        forward_in(cx, stmt->body);
        if (stmt->kind != STMT_STORE || stmt->store.targets.count != 1)
            continue;
        const Expr *target = stmt->store.targets.at[0], *value = stmt->store.values.at[0];
        if (target->buffer->scope == SCOPE_REGISTER || !is_true(target->in[LOAD_MASK]) ||
            reads(cx, value, target->buffer))
            continue;
        Rewriter forwarder = {.cx = cx};
        rewrite_as(&forwarder, target, value);
        int count = last_valid(cx, body, i) - i;
        body_rewrite(&forwarder, (Body){body.at + i + 1, count, count});
    }
}

void forward_stores(Context *cx, const Target *target, Func *func)
{
    (void)target;
    forward_in(cx, func->body);
}
