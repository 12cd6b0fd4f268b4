/* fuse.c: primitives that bring blocks together. */
#include "schedule/analysis.h"

static bool commute(Schedule *s, Stmt *moved, Body passed)
{
    if (passed.count == 0)
        return true;
    Accesses ours = accesses_in(s, body_of(s->cx, moved)), theirs = accesses_in(s, passed);
    EACH (a, ours)
        EACH (b, theirs)
            if (conflict(a, b))
                return false;
    return true;
}

static Body between(Place first, Place second)
{
    int count = second.position - first.position - 1;
    return (Body){first.siblings->at + first.position + 1, count, count};
}

const char *compute_with_obstacle(Schedule *s, Stmt *first, Stmt *second)
{
    Context *cx = s->cx;
    Place early = place_of(s, "compute_with", first, STMT_LOOP);
    Place late = place_of(s, "compute_with", second, STMT_LOOP);
    if (early.siblings != late.siblings || early.position >= late.position)
        return "the second must come after the first, directly inside the same loop";
    if (first->loop.extent != second->loop.extent || first->loop.kind != second->loop.kind)
        return "their extents or their kinds differ";
    Accesses ours = accesses_in(s, first->body), theirs = accesses_in(s, second->body);
    EACH (a, ours)
        EACH (b, theirs)
            if (conflict(a, b) &&
                (!iterations_disjoint(cx, a, first, b, second) || is_reduced_state(cx, a, first) ||
                 is_reduced_state(cx, b, second)))
                return format(&cx->arena,
                              "block '%s' needs '%s' from other iterations of block '%s'",
                              name_of(b->block), b->element->buffer->name, name_of(a->block));
    if (!commute(s, second, between(early, late)) && !commute(s, first, between(early, late)))
        return "a block between them must run after the first and before the second";
    return NULL;
}

void sch_compute_with(Schedule *s, Stmt *first, Stmt *second)
{
    const char *obstacle = compute_with_obstacle(s, first, second);
    if (obstacle)
        refuse("compute_with: loops '%s' and '%s' cannot run as one: %s", name_of(first),
               name_of(second), obstacle);
    Place early = place_of(s, "compute_with", first, STMT_LOOP);
    Place late = place_of(s, "compute_with", second, STMT_LOOP);
    bool moves_up = commute(s, second, between(early, late));
    late.siblings->at[late.position] = first;
    body_remove(late.siblings, moves_up ? late.position : early.position);
    body_substitute(s->cx, second->body, second->loop.var, first->loop.var);
    body_extend(s->cx, &first->body, second->body);
    RECORD(s, "compute_with", (Body){0}, {.handle = first}, {.handle = second});
}

/* ---- Inlining ---- */

typedef struct {
    const Expr *target, *value;
} Definition;

static const Expr *add_mask(Rewriter *rewriter, const Expr *e)
{
    if (e->op != OP_LOAD)
        return e;
    const Expr *mask = ex_and(rewriter->cx, rewriter->state, e->in[LOAD_MASK]);
    return ex_load(rewriter->cx, e->buffer, e->in + LOAD_INDICES, mask);
}

static const Expr *expand_definition(Rewriter *rewriter, const Expr *e)
{
    Context *cx = rewriter->cx;
    const Definition *definition = rewriter->state;
    if (e->op != OP_LOAD || e->buffer != definition->target->buffer)
        return e;
    const Expr *mask = e->in[LOAD_MASK];
    Rewriter at_indices = {.cx = cx, .visit = add_mask, .state = (void *)mask};
    for (int i = LOAD_INDICES; i < e->arity; i++)
        rewrite_as(&at_indices, definition->target->in[i], e->in[i]);
    return ex_select(cx, mask, rewrite(&at_indices, definition->value), ex_const(cx, e->type, 0));
}

/* Whether the block writes one temporary at exactly its own axes. */
static bool is_definition(const Stmt *block, const Stmt *store)
{
    if (!store || store->store.reducer || store->store.targets.count != 1)
        return false;
    const Expr *target = store->store.targets.at[0];
    bool plain =
        target->buffer->scope == SCOPE_TEMPORARY && target->buffer->rank == block->block.axes.count;
    for (int i = 0; plain && i < block->block.axes.count; i++)
        plain = target->in[LOAD_INDICES + i] == block->block.axes.at[i].var;
    return plain;
}

void sch_compute_inline(Schedule *s, Stmt *block)
{
    Context *cx = s->cx;
    Place place = place_of(s, "compute_inline", block, STMT_BLOCK);
    const Stmt *store = sole_store(block);
    if (!is_definition(block, store))
        refuse(
            "compute_inline: block '%s' must write one temporary, at its own axes, and not reduce",
            name_of(block));
    Definition definition = {store->store.targets.at[0], store->store.values.at[0]};
    Exprs loads = loads_in(s, store);
    Accesses accesses = accesses_in(s, s->func->body);
    bool is_later = false;
    EACH (access, accesses) {
        const Buffer *buffer = access->element->buffer;
        is_later |= access->block == block;
        bool changes = buffer == definition.target->buffer && access->block != block;
        EACH (load, loads)
            changes |= is_later && buffer == (*load)->buffer;
        if (changes && access->writes)
            refuse("compute_inline: block '%s' changes '%s', on which block '%s' depends",
                   name_of(access->block), buffer->name, name_of(block));
    }
    Stmt *nest = own_nest(place.loops, block);
    place = place_of(s, "compute_inline", nest, nest->kind);
    body_remove(place.siblings, place.position);
    drop_buffer(s, definition.target->buffer);
    body_rewrite(&(Rewriter){.cx = cx, .visit = expand_definition, .state = &definition},
                 s->func->body);
    RECORD(s, "compute_inline", (Body){0}, {.handle = block});
}
