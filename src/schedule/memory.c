/* memory.c: primitives that change how data moves, and not what is computed. */
#include "schedule/analysis.h"

#include "ir/index.h"

static Stmt *require_store(Schedule *s, const char *primitive, Stmt *block)
{
    place_of(s, primitive, block, STMT_BLOCK);
    if (!sole_store(block))
        refuse("%s: block '%s' must be a single store", primitive, name_of(block));
    return sole_store(block);
}

static const Expr *sole_load(Schedule *s, Stmt *block, const Buffer *buffer)
{
    const Expr *found = NULL;
    Exprs loads = loads_in(s, require_store(s, "pack", block));
    EACH (load, loads) {
        if ((*load)->buffer == buffer && found && found != *load)
            refuse("pack: block '%s' reads '%s' at more than one index", name_of(block),
                   buffer->name);
        found = (*load)->buffer == buffer ? *load : found;
    }
    if (!found)
        refuse("pack: block '%s' does not read '%s'", name_of(block), buffer->name);
    return found;
}

Stmt *sch_pack(Schedule *s, Stmt *block, Buffer *buffer, Stmt *loop)
{
    Context *cx = s->cx;
    const Expr *load = sole_load(s, block, buffer);
    Body loops = place_of(s, "pack", block, STMT_BLOCK).loops;
    int depth = place_of(s, "pack", loop, STMT_LOOP).loops.count;
    if (depth >= loops.count || loops.at[depth] != loop)
        refuse("pack: loop '%s' is not around block '%s'", name_of(loop), name_of(block));
    Accesses accesses = accesses_in(s, loop->body);
    EACH (access, accesses)
        if (access->writes && access->element->buffer == buffer)
            refuse("pack: block '%s' writes '%s' inside loop '%s'", name_of(access->block),
                   buffer->name, name_of(loop));

    /* The copy has a dimension for each loop around it, and each loop below that moves the load. */
    Rewriter binder = block_binder(cx, block), to_axes = {.cx = cx};
    const Expr *source = rewrite(&binder, load);
    const char *name = format(&cx->arena, "%s_%s", buffer->name, name_of(block));
    Stmt *copy = stmt_new(cx, (Stmt){.kind = STMT_BLOCK, .block = {.name = name}});
    Exprs shape = {0}, written = {0}, read = {0}, skipped = {0};
    Body copy_loops = {0};
    for (int i = 0; i < loops.count; i++) {
        Stmt *each = loops.at[i];
        if (i > depth && !depends_on(cx, source, each->loop.var)) {
            PUSH(&cx->arena, skipped, each->loop.var);
            continue;
        }
        PUSH(&cx->arena, shape, each->loop.extent);
        PUSH(&cx->arena, written, add_axis(cx, copy, each, false));
        PUSH(&cx->arena, read, add_axis(cx, block, each, false));
        rewrite_as(&to_axes, each->loop.var, LAST(written));
        if (i > depth)
            PUSH(&cx->arena, copy_loops, each);
    }
    Buffer *packed = buffer_new(cx, name, buffer->type, SCOPE_TEMPORARY, shape.at, shape.count);
    declare_buffer(s, packed);
    copy->body = body_of(
        cx, stmt_store(cx, ex_load(cx, packed, written.at, NULL), rewrite(&to_axes, source)));
    copy->block.predicate = conjuncts_without(cx, block->block.predicate, skipped);
    body_insert(cx, &loop->body, 0, copy_nest(cx, copy_loops, copy, "_pack"));

    Rewriter redirect = {.cx = cx};
    rewrite_as(&redirect, load, ex_load(cx, packed, read.at, NULL));
    body_rewrite(&redirect, block->body);
    RECORD(s, "pack", body_of(cx, copy), {.handle = block}, {.text = buffer->name},
           {.handle = loop});
    return copy;
}

void sch_stream(Schedule *s, Stmt *block)
{
    Stmt *store = require_store(s, "stream", block);
    if (store->store.reducer)
        refuse("stream: block '%s' is a reduction, which reads back what it writes",
               name_of(block));
    store->store.streams = true;
    RECORD(s, "stream", (Body){0}, {.handle = block});
}

void sch_prefetch(Schedule *s, Stmt *block, Buffer *buffer, int axis, const Expr *ahead)
{
    Context *cx = s->cx;
    require_store(s, "prefetch", block);
    Exprs indices = {0};
    EACH (each, block->block.axes)
        PUSH(&cx->arena, indices, each->var);
    if (buffer->rank != indices.count || axis < 0 || axis >= indices.count)
        refuse(
            "prefetch: '%s' must have the %d axes of block '%s', and axis %d must be one of them",
            buffer->name, indices.count, name_of(block), axis);
    indices.at[axis] = ix_add(cx, indices.at[axis], ahead);
    const Expr *element = ex_load(cx, buffer, indices.at, NULL);
    body_insert(cx, &block->body, 0,
                stmt_new(cx, (Stmt){.kind = STMT_PREFETCH, .prefetch = element}));
    RECORD(s, "prefetch", (Body){0}, {.handle = block}, {.text = buffer->name},
           {.size = ix(cx, axis)}, {.size = ahead});
}
