/* reduce.c: primitives that regroup a reduction. */
#include "schedule/analysis.h"

static void keep_spatial_axes(Stmt *block)
{
    int kept = 0;
    EACH (axis, block->block.axes)
        if (!axis->reduces)
            block->block.axes.at[kept++] = *axis;
    block->block.axes.count = kept;
}

/* The element of `buffer` at `first`, and then at the indices of `state`. */
static const Expr *partial_state(Context *cx, Buffer *buffer, Exprs first, const Expr *state)
{
    first.capacity = first.count;
    for (int i = LOAD_INDICES; i < state->arity; i++)
        PUSH(&cx->arena, first, state->in[i]);
    return ex_load(cx, buffer, first.at, NULL);
}

static Buffer *partial_buffer(Schedule *s, Body loops, const Buffer *state)
{
    Exprs shape = {0};
    EACH (loop, loops)
        PUSH(&s->cx->arena, shape, (*loop)->loop.extent);
    for (int i = 0; i < state->rank; i++)
        PUSH(&s->cx->arena, shape, state->shape[i]);
    const char *name = format(&s->cx->arena, "%s_rf", state->name);
    Buffer *buffer = buffer_new(s->cx, name, state->type, SCOPE_TEMPORARY, shape.at, shape.count);
    declare_buffer(s, buffer);
    return buffer;
}

/* The loops of the block's own nest, which must hold all its reduce loops and those in `loops`. */
static Body factorable_nest(Schedule *s, Stmt *block, Body loops)
{
    Context *cx = s->cx;
    Body nest = place_of(s, "rfactor", block, STMT_BLOCK).loops;
    const Stmt *store = sole_store(block), *root = own_nest(nest, block);
    if (!store || !store->store.reducer)
        refuse("rfactor: block '%s' is not a reduction", name_of(block));
    Exprs reducing = reduce_loops(cx, block, nest);
    for (; nest.count > 0 && nest.at[0] != root; nest.at++, nest.count--)
        if (position_in(reducing, nest.at[0]->loop.var) >= 0)
            refuse("rfactor: block '%s' shares its reduce loop '%s'; rfactor before fusing",
                   name_of(block), name_of(nest.at[0]));
    Exprs chosen = {0};
    EACH (loop, loops) {
        place_of(s, "rfactor", *loop, STMT_LOOP);
        const Expr *var = (*loop)->loop.var;
        if (position_in(reducing, var) < 0 || position_in(chosen, var) >= 0)
            refuse("rfactor: '%s' is given twice, or is not a reduce loop of block '%s'",
                   name_of(*loop), name_of(block));
        PUSH(&cx->arena, chosen, var);
    }
    EACH (axis, block->block.axes)
        if (!axis->reduces && depends_on_any(cx, axis->binding, reducing))
            refuse("rfactor: a loop of block '%s' feeds both spatial and reduce axes",
                   name_of(block));
    return nest;
}

Stmt *sch_rfactor(Schedule *s, Stmt *block, Body loops)
{
    Context *cx = s->cx;
    Body nest = factorable_nest(s, block, loops), merge_loops = {0};
    Exprs reducing = reduce_loops(cx, block, nest), factored = loop_vars(cx, loops),
          remaining = {0};

    /* The partial block has an axis for each reduce loop, in place of the old reduce axes. */
    Stmt *partial = stmt_copy(cx, block);
    partial->block.name = format(&cx->arena, "%s_rf", name_of(block));
    keep_spatial_axes(partial);
    Rewriter to_axes = {.cx = cx}, to_partial = {.cx = cx};
    Exprs partial_axes = {0}, merge_axes = {0};
    EACH (loop, loops) {
        PUSH(&cx->arena, partial_axes, add_axis(cx, partial, *loop, false));
        rewrite_as(&to_axes, (*loop)->loop.var, LAST(partial_axes));
    }
    EACH (loop, nest) {
        const Expr *var = (*loop)->loop.var;
        if (position_in(reducing, var) < 0 || position_in(factored, var) >= 0) {
            PUSH(&cx->arena, merge_loops, *loop);
            continue;
        }
        PUSH(&cx->arena, remaining, var);
        rewrite_as(&to_axes, var, add_axis(cx, partial, *loop, true));
    }
    EACH (axis, block->block.axes)
        if (axis->reduces)
            rewrite_as(&to_partial, axis->var, rewrite(&to_axes, axis->binding));

    /* The block itself is left to merge the partial states. */
    keep_spatial_axes(block);
    EACH (loop, loops)
        PUSH(&cx->arena, merge_axes, add_axis(cx, block, *loop, true));
    const Stmt *store = sole_store(block);
    Exprs parts = {0};
    EACH (state, store->store.targets) {
        Buffer *buffer = partial_buffer(s, loops, (*state)->buffer);
        rewrite_as(&to_partial, *state, partial_state(cx, buffer, partial_axes, *state));
        PUSH(&cx->arena, parts, partial_state(cx, buffer, merge_axes, *state));
    }
    body_rewrite(&to_partial, partial->body);
    partial->otherwise =
        body_of(cx, reducer_init(cx, store->store.reducer, sole_store(partial)->store.targets));
    block->body =
        body_of(cx, reducer_update(cx, store->store.reducer, store->store.targets, parts.at));
    block->block.predicate = conjuncts_without(cx, block->block.predicate, remaining);

    Place place = place_of(s, "rfactor", nest.at[0], STMT_LOOP);
    LAST(nest)->body = body_of(cx, partial);
    body_insert(cx, place.siblings, place.position + 1, copy_nest(cx, merge_loops, block, ""));
    RECORD(s, "rfactor", body_of(cx, partial), {.handle = block});
    record_handles(s, loops);
    return partial;
}

/* ---- Narrowing ---- */

/* The float32 term of a sum that is kept in float64, or NULL. */
static const Expr *narrow_term(const Stmt *block)
{
    const Stmt *store = sole_store(block);
    if (!store || !store->store.reducer || !store->store.reducer->may_narrow)
        return NULL;
    const Expr *state = store->store.targets.at[0], *sum = store->store.values.at[0];
    bool is_wide_sum = state->buffer->scope == SCOPE_TEMPORARY && sum->op == OP_ADD &&
                       sum->in[0] == state && is_widened(sum->in[1]) &&
                       sum->in[1]->in[0]->type.dtype == F32;
    return is_wide_sum ? sum->in[1]->in[0] : NULL;
}

bool can_narrow(const Stmt *block)
{
    return narrow_term(block) != NULL;
}

static const Expr *read_narrow(Rewriter *rewriter, const Expr *e)
{
    Buffer **wide_and_narrow = rewriter->state;
    if (e->op != OP_LOAD || e->buffer != wide_and_narrow[0])
        return e;
    const Expr *load =
        ex_load(rewriter->cx, wide_and_narrow[1], e->in + LOAD_INDICES, e->in[LOAD_MASK]);
    return ex_cast(rewriter->cx, F64, load);
}

void sch_narrow(Schedule *s, Stmt *block)
{
    Context *cx = s->cx;
    place_of(s, "narrow", block, STMT_BLOCK);
    const Expr *term = narrow_term(block);
    if (!term)
        refuse("narrow: block '%s' does not sum float32 values into a float64 temporary",
               name_of(block));
    const Expr *wide = sole_store(block)->store.targets.at[0];
    Buffer *buffers[2] = {wide->buffer, arena_copy(&cx->arena, wide->buffer, sizeof(Buffer))};
    buffers[1]->type = term->type;
    const Expr *state = ex_load(cx, buffers[1], wide->in + LOAD_INDICES, NULL);
    const Reducer *sum = reducer_new(cx, OP_ADD, ex_real(cx, F32, 0));
    *sole_store(block) = *reducer_update(cx, sum, (Exprs){&state, 1, 1}, &term);
    block->otherwise = body_of(cx, reducer_init(cx, sum, (Exprs){&state, 1, 1}));
    body_rewrite(&(Rewriter){.cx = cx, .visit = read_narrow, .state = buffers}, s->func->body);
    drop_buffer(s, buffers[0]);
    declare_buffer(s, buffers[1]);
    RECORD(s, "narrow", (Body){0}, {.handle = block});
}
