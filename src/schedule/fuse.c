/* fuse.c: primitives that run sibling loops as one. */
#include "schedule/analysis.h"
#include "schedule/primitives.h"

#include "ir/solve.h"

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
    return FIRST(FROM(*first.siblings, first.position + 1), second.position - first.position - 1);
}

/* With `in_step`, only what the quick test proves is accepted. */
static const char *obstacle_to(Schedule *s, Stmt *first, Stmt *second, bool in_step)
{
    Context *cx = s->cx;
    Place early = place_of(s, first), late = place_of(s, second);
    if (early.siblings != late.siblings || early.position >= late.position)
        return "the second must come after the first, directly inside the same statement";
    if (first->loop.extent != second->loop.extent || first->loop.kind != second->loop.kind ||
        (!in_step && loads_from_memory(cx, first->loop.extent)))
        return "their extents or their kinds differ";
    Accesses ours = accesses_in(s, body_of(cx, first)),
             theirs = accesses_in(s, body_of(cx, second));
    EACH (a, ours)
        EACH (b, theirs)
            if (conflict(a, b) && !stay_apart(cx, a, b, 0) &&
                (in_step || may_meet(cx, a, b, (Relation[]){LATER}, 1)))
                return format(&cx->arena,
                              "block '%s' would touch '%s' before block '%s' is done with it",
                              name_of(b->block), b->element->buffer->name, name_of(a->block));
    if (!commute(s, second, between(early, late)) && !commute(s, first, between(early, late)))
        return "a block between them must run after the first and before the second";
    return NULL;
}

bool run_in_step(Schedule *s, Stmt *first, Stmt *second)
{
    return !obstacle_to(s, first, second, true);
}

void sch_compute_with(Schedule *s, Stmt *first, Stmt *second)
{
    const char *obstacle = obstacle_to(s, first, second, false);
    if (obstacle)
        refuse("loops '%s' and '%s' cannot run as one: %s", name_of(first), name_of(second),
               obstacle);
    Place early = place_of(s, first), late = place_of(s, second);
    bool moves_up = commute(s, second, between(early, late));
    late.siblings->at[late.position] = first;
    body_remove(late.siblings, moves_up ? late.position : early.position);
    body_substitute(s->cx, second->body, second->loop.var, first->loop.var);
    body_extend(s->cx, &first->body, second->body);
}

/* The loops around them are joined too, from the outside in. */
static Stmt *merge_pair(Schedule *s, Stmt *first, Stmt *second)
{
    Context *cx = s->cx;
    Body ours = place_of(s, first).loops, theirs = place_of(s, second).loops;
    PUSH(&cx->arena, ours, first);
    PUSH(&cx->arena, theirs, second);
    if (first == second || ours.count != theirs.count)
        refuse("loops '%s' and '%s' must be different, and equally deep", name_of(first),
               name_of(second));
    for (int i = 0; i < ours.count; i++) {
        if (ours.at[i] == theirs.at[i])
            continue;
        if (place_of(s, ours.at[i]).position > place_of(s, theirs.at[i]).position) {
            Body swapped = ours;
            ours = theirs;
            theirs = swapped;
        }
        sch_compute_with(s, ours.at[i], theirs.at[i]);
    }
    return LAST(ours);
}

Stmt *sch_merge(Schedule *s, Body loops)
{
    Context *cx = s->cx;
    if (loops.count < 2)
        refuse("it needs at least two loops");
    int shared = 0;
    Body first_path = place_of(s, loops.at[0]).loops, second_path = place_of(s, loops.at[1]).loops;
    while (shared < first_path.count && position_of(second_path, first_path.at[shared]) >= 0)
        shared++;
    Stmt *merged = loops.at[0];
    for (int i = 1; i < loops.count; i++)
        merged = merge_pair(s, merged, loops.at[i]);
    Body renamed = FROM(place_of(s, merged).loops, shared);
    PUSH(&cx->arena, renamed, merged);
    EACH (each, renamed) {
        Stmt *loop = *each;
        const Expr *old = loop->loop.var;
        loop->loop.var =
            ex_loop_var(cx, format(&cx->arena, "%s_m", old->var->name), old->var->extent);
        body_substitute(cx, loop->body, old, loop->loop.var);
    }
    return merged;
}
