/* find.c: locating statements, and the small edits that several primitives make. */
#include "schedule/analysis.h"

#include <string.h>

static bool search(Context *cx, Body *body, const Stmt *wanted, Place *place)
{
    for (int i = 0; i < body->count; i++) {
        Stmt *stmt = body->at[i];
        if (stmt == wanted) {
            place->siblings = body;
            place->position = i;
            return true;
        }
        if (stmt->kind == STMT_LOOP && search(cx, &stmt->body, wanted, place)) {
            body_insert(cx, &place->loops, 0, stmt);
            return true;
        }
    }
    return false;
}

Place place_of(Schedule *s, const char *primitive, Stmt *stmt, StmtKind kind)
{
    Place place = {0};
    if (stmt->kind != kind)
        refuse("%s: '%s' is not a %s", primitive, name_of(stmt),
               kind == STMT_LOOP ? "loop" : "block");
    if (!search(s->cx, &s->func->body, stmt, &place))
        refuse("%s: '%s' was replaced by an earlier primitive; use what that returned", primitive,
               name_of(stmt));
    return place;
}

Body blocks_in(Context *cx, Body body)
{
    Body blocks = {0}, all = body_flatten(cx, body);
    EACH (stmt, all)
        if ((*stmt)->kind == STMT_BLOCK)
            PUSH(&cx->arena, blocks, *stmt);
    return blocks;
}

Stmt *sole_store(const Stmt *block)
{
    Stmt *store = NULL;
    EACH (stmt, block->body) {
        if ((*stmt)->kind == STMT_PREFETCH)
            continue;
        if (store || (*stmt)->kind != STMT_STORE)
            return NULL;
        store = *stmt;
    }
    return store;
}

Stmt *own_nest(Body loops, Stmt *block)
{
    Stmt *nest = block;
    for (int i = loops.count - 1; i >= 0 && loops.at[i]->body.count == 1; i--)
        nest = loops.at[i];
    return nest;
}

const Expr *add_axis(Context *cx, Stmt *block, const Stmt *loop, bool reduces)
{
    const Expr *var = ex_loop_var(cx, format(&cx->arena, "v%s", name_of(loop)), loop->loop.extent);
    PUSH(&cx->arena, block->block.axes, (Axis){var, loop->loop.var, reduces});
    return var;
}

void declare_buffer(Schedule *s, Buffer *buffer)
{
    body_insert(s->cx, &s->func->body, 0, stmt_allocate(s->cx, buffer));
}

void drop_buffer(Schedule *s, const Buffer *buffer)
{
    Body *body = &s->func->body;
    for (int i = body->count - 1; i >= 0; i--)
        if (body->at[i]->kind == STMT_ALLOCATE && body->at[i]->allocate.buffer == buffer)
            body_remove(body, i);
}

Stmt *sch_get_block(Schedule *s, const char *name)
{
    Body blocks = blocks_in(s->cx, s->func->body);
    Text names = {.arena = &s->cx->arena};
    EACH (block, blocks) {
        if (strcmp(name_of(*block), name) == 0) {
            RECORD(s, "get_block", body_of(s->cx, *block), {.text = name_of(*block)});
            return *block;
        }
    }
    EACH (block, blocks)
        text_add(&names, block == blocks.at ? "%s" : ", %s", name_of(*block));
    refuse("get_block: no block is named '%s'; there are %s", name, text_string(&names));
}

Body sch_get_loops(Schedule *s, Stmt *block)
{
    Body loops = place_of(s, "get_loops", block, STMT_BLOCK).loops, results = {0};
    body_extend(s->cx, &results, loops);
    RECORD(s, "get_loops", results, {.handle = block});
    return loops;
}
