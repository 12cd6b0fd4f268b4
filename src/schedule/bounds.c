/* bounds.c: find an index that leaves its buffer, or a binding that leaves its axis's domain.
 *
 * Only what is shown by an example is refused, so a program that is right always passes. Indices
 * that come from memory, or depend on a size that is not known yet, are the author's care.
 */
#include "schedule/analysis.h"

#include "ir/evaluate.h"
#include "ir/index.h"
#include "ir/print.h"
#include "ir/solve.h"

#include <inttypes.h>

enum { MAX_CORNER_LOOPS = 12 };

static bool is_closed(Context *cx, const Expr *e, Exprs vars)
{
    Exprs nodes = nodes_of(cx, e);
    EACH (node, nodes)
        if ((*node)->op == OP_LOAD || ((*node)->op == OP_VAR && position_in(vars, *node) < 0))
            return false;
    return true;
}

static void check_index(Context *cx, const Access *access, int dimension, const char *what)
{
    const Buffer *buffer = access->element->buffer;
    const Expr *index = access->element->in[LOAD_INDICES + dimension];
    const Expr *inside = ix_within(cx, index, buffer->shape[dimension]);
    Exprs vars = loop_vars(cx, access->loops);
    bool is_testable = vars.count <= MAX_CORNER_LOOPS && is_closed(cx, inside, vars) &&
                       is_closed(cx, index, vars) && is_closed(cx, access->guard, vars);
    EACH (var, vars)
        is_testable &= is_const((*var)->var->extent) && (*var)->var->extent->min > 0;
    if (!is_testable || implies(cx, access->guard, inside))
        return;
    for (unsigned corner = 0; corner < 1u << vars.count; corner++) {
        Map values = {0};
        for (int i = 0; i < vars.count; i++)
            assign_value(&cx->arena, &values, vars.at[i],
                         corner >> i & 1 ? (Bits)vars.at[i]->max : 0);
        if (evaluate(&cx->arena, &values, access->guard) && !evaluate(&cx->arena, &values, inside))
            fail(PLAIT_ERR_INDEX,
                 "in block '%s', %s %d of '%s' is %s, which reaches %" PRId64
                 " where the extent is %s",
                 name_of(access->block), what, dimension, buffer->name, expr_text(cx, index),
                 evaluate(&cx->arena, &values, index), expr_text(cx, buffer->shape[dimension]));
    }
}

void check_bounds(Schedule *s)
{
    Body blocks = blocks_in(s->cx, s->func->body);
    EACH (block, blocks) {
        Access instances = all_instances_of(s, *block);
        for (int d = 0; d < (*block)->block.axes.count; d++)
            check_index(s->cx, &instances, d, "axis");
    }
    Accesses accesses = accesses_in(s, s->func->body);
    EACH (access, accesses)
        for (int d = 0; d < access->element->buffer->rank; d++)
            check_index(s->cx, access, d, "index");
}
