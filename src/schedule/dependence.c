/* dependence.c: which elements blocks touch, and when two iterations cannot touch the same one. */
#include "schedule/analysis.h"

#include "ir/index.h"

Exprs loads_in(Schedule *s, const Stmt *store)
{
    Context *cx = s->cx;
    Exprs all = {0};
    EACH (value, store->store.values) {
        Exprs *loads = map_get(&s->loads, *value);
        if (!loads) {
            map_put(&cx->arena, &s->loads, *value, loads = NEW(&cx->arena, Exprs, 1));
            Exprs nodes = nodes_of(cx, *value);
            EACH (node, nodes)
                if ((*node)->op == OP_LOAD)
                    PUSH(&cx->arena, *loads, *node);
        }
        EACH (load, *loads)
            PUSH(&cx->arena, all, *load);
    }
    return all;
}

static void add_accesses(Schedule *s, Accesses *accesses, Body body, Stmt *block, Exprs inner)
{
    Context *cx = s->cx;
    EACH (each, body) {
        Stmt *stmt = *each;
        if (stmt->kind == STMT_STORE) {
            Rewriter binder = block_binder(cx, block);
            Exprs loads = loads_in(s, stmt);
            EACH (load, loads)
                PUSH(&cx->arena, *accesses, (Access){rewrite(&binder, *load), false, block, inner});
            EACH (target, stmt->store.targets)
                PUSH(&cx->arena, *accesses,
                     (Access){rewrite(&binder, *target), true, block, inner});
            continue;
        }
        Exprs deeper = {inner.at, inner.count, inner.count};
        if (stmt->kind == STMT_LOOP)
            PUSH(&cx->arena, deeper, stmt->loop.var);
        add_accesses(s, accesses, stmt->body, stmt->kind == STMT_BLOCK ? stmt : block, deeper);
    }
}

Accesses accesses_in(Schedule *s, Body body)
{
    Accesses accesses = {0};
    add_accesses(s, &accesses, body, NULL, (Exprs){0});
    return accesses;
}

/* The k for which `slack` less k * `margin` loses the first of `vars` in `margin`, or NULL. */
static const Expr *cancelling_factor(Context *cx, const Expr *slack, const Expr *margin, Exprs vars)
{
    EACH (var, vars) {
        const Expr *ours = ix_coefficient(cx, slack, *var);
        const Expr *theirs = ix_coefficient(cx, margin, *var);
        if (!ours || !theirs || !is_int(theirs, 0))
            return ours && theirs ? ix_exact_div(cx, ours, theirs) : NULL;
    }
    return NULL;
}

/* Whether `slack` is not negative where `facts`, the predicates that splitting left, hold. */
static bool holds_given(Context *cx, const Expr *slack, Exprs facts, Exprs vars)
{
    if (prove_nonnegative(cx, slack))
        return true;
    for (int i = 0; i < facts.count; i++) {
        const Expr *fact = facts.at[i];
        if (fact->op != OP_LT || fact->in[0]->type.dtype != INDEX)
            continue;
        const Expr *margin = ix_offset(cx, ix_sub(cx, fact->in[1], fact->in[0]), -1);
        const Expr *factor = cancelling_factor(cx, slack, margin, vars);
        Exprs later = {facts.at + i + 1, facts.count - i - 1, 0};
        if (factor && factor->min > 0 &&
            holds_given(cx, ix_sub(cx, slack, ix_mul(cx, factor, margin)), later, vars))
            return true;
    }
    return false;
}

/* In iteration v, an index stays in [start + v*step, start + (v + 1)*step), up to multiples of
 * the whole loop's reach. */
typedef struct {
    const Expr *start, *step;
} Slab;

static bool slab_of(Context *cx, const Access *access, int dimension, const Stmt *loop, Slab *slab)
{
    const Expr *index = access->element->in[LOAD_INDICES + dimension], *var = loop->loop.var;
    const Expr *step = ix_coefficient(cx, index, var);
    if (!step || is_int(step, 0) || depends_on_any(cx, step, access->inner))
        return false;
    const Expr *inner = ix_terms_with(cx, index, access->inner);
    *slab = (Slab){ix_sub(cx, ix_sub(cx, index, inner), ix_mul(cx, step, var)), step};
    const Expr *width = step->max < 0 ? ix_scale(cx, step, -1) : step;
    const Expr *reach = ix_mul(cx, width, loop->loop.extent);
    Exprs terms = ix_terms(cx, inner);
    EACH (term, terms)
        if (!is_int(loop->loop.extent, 1) && ix_exact_div(cx, *term, reach))
            inner = ix_sub(cx, inner, *term);
    return prove_nonnegative(cx, inner) &&
           holds_given(cx, ix_offset(cx, ix_sub(cx, width, inner), -1),
                       conjuncts_of(cx, access->block->block.predicate), access->inner);
}

bool iterations_disjoint(Context *cx, const Access *a, const Stmt *loop, const Access *b,
                         const Stmt *b_loop)
{
    if (loop->loop.extent->max <= 1)
        return true;
    for (int dimension = 0; dimension < a->element->buffer->rank; dimension++) {
        Slab ours, theirs;
        if (slab_of(cx, a, dimension, loop, &ours) && slab_of(cx, b, dimension, b_loop, &theirs) &&
            ours.start == theirs.start && ours.step == theirs.step)
            return true;
    }
    return false;
}

bool is_reduced_state(Context *cx, const Access *access, Stmt *loop)
{
    const Stmt *store = sole_store(access->block);
    if (!store || !store->store.reducer || depends_on(cx, access->element, loop->loop.var) ||
        reduce_loops(cx, access->block, body_of(cx, loop)).count == 0)
        return false;
    Rewriter binder = block_binder(cx, access->block);
    EACH (target, store->store.targets)
        if (rewrite(&binder, *target) == access->element)
            return true;
    return false;
}
