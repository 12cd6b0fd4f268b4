#include "ir/cost.h"

#include "ir/index.h"

int body_cost(Context *cx, Body body)
{
    int cost = 0;
    Exprs nodes = body_nodes(cx, body);
    EACH (node, nodes) {
        const Expr *e = *node;
        if (e->op == OP_LOAD && e->buffer->scope == SCOPE_ARGUMENT)
            cost += dtype_size(e->type.dtype);
        else if (e->type.dtype != INDEX)
            cost += op_info[e->op].cost;
    }
    return cost;
}

const Expr *body_work(Context *cx, Body body)
{
    const Expr *work = ix(cx, 0);
    EACH (each, body) {
        Stmt *stmt = *each;
        const Expr *part = stmt->kind == STMT_STORE ? ix(cx, body_cost(cx, body_of(cx, stmt)))
                                                    : body_work(cx, stmt->body);
        if (stmt->kind == STMT_LOOP)
            part = ix_mul(cx, part, stmt->loop.var->var->extent);
        work = ix_add(cx, work, part);
    }
    return work;
}
