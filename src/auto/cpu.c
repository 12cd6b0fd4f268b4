/* cpu.c: the automatic schedule for CPUs.
 *
 * Every nest is tiled alike, by the role of its axes, and then loops of the same name are fused
 * wherever that is legal. A kernel has one of these shapes, with || for a parallel loop:
 *
 *   pointwise   || outer axes  || chunks                 lanes
 *   rows        || rows        a pass for each nest:     lanes
 *   columns     || outer axes  || tiles   each nest:     rows     lanes
 *   in parts    for each nest: || parts of a long axis   rows     lanes;   then merge the parts
 *   across      || parts of the rows      rows   each nest:       lanes;   then merge the parts
 */
#include "auto/auto.h"

#include "auto/survey.h"
#include "ir/cost.h"
#include "ir/evaluate.h"
#include "ir/index.h"
#include "schedule/analysis.h"

#include <string.h>

enum {
    SUM_STEPS = 64,       /* additions into one float32 before it joins a float64 total */
    ACCUMULATORS = 4,     /* vectors that hide the latency of a reduction's op */
    JAMMED_ROWS = 8,      /* rows that a column reduction takes while its state is in registers */
    COLUMN_TILE = 2048,   /* elements; their state stays in the first cache */
    NARROWEST_TILE = 256, /* of columns; less would waste the memory system's prefetching */
    CHUNK_MULTIPLE = 64,  /* elements; no vector straddles two threads' chunks */
    ROWS_A_THREAD = 4,    /* enough that an uneven share matters little */
    UNROLL_BUDGET = 100,  /* the cost of a loop body after interleaving */
    SHORT_ROW = 128,      /* elements */
    TILE_ROWS = 64,       /* of a transposed tile */
    TILE_COLUMNS = 128,
    SMALLEST_TILE = 8,
};

typedef struct {
    Schedule *s;
    Context *cx;
    const Target *target;
    Survey survey;
    bool threaded; /* it may be large enough for a second thread */
    bool in_parts; /* there are too few rows, so threads share each one */
    bool has_sums;
    const Expr *row_batch;   /* NULL if rows go through the passes one at a time */
    const Expr *column_tile; /* NULL if the columns are not tiled */
} Planner;

static int64_t lanes_of(const Planner *p)
{
    return p->target->vector_bytes / dtype_size(F32);
}

static bool may_exceed(const Expr *size, int64_t limit)
{
    return size->max > limit;
}

/* One thread's share of `extent`, a multiple of `multiple`. */
static const Expr *share_of(const Planner *p, const Expr *extent, int64_t multiple)
{
    Context *cx = p->cx;
    const Expr *units = ix_ceil_div(cx, extent, ix(cx, p->target->threads * multiple));
    return ix_scale(cx, ix_max(cx, units, ix(cx, 1)), multiple);
}

/* Whether `count` iterations keep the threads busy, or the job is too small for that to matter. */
static bool is_plenty(const Planner *p, const Expr *count)
{
    int64_t threads = p->target->threads;
    if (!p->threaded || (is_const(count) && (int64_t)count->bits % threads == 0))
        return true;
    return !is_int(count, 1) && (estimate(p->cx, count) >= ROWS_A_THREAD * threads ||
                                 estimate(p->cx, p->survey.work) < WORK_FOR_A_THREAD);
}

static bool is_float_sum(const Stmt *store)
{
    const Reducer *reducer = store->store.reducer;
    return reducer && reducer->merged[0]->op == OP_ADD &&
           dtype_is(reducer->merged[0]->type.dtype, KIND_FLOAT);
}

/* ---- Lists of loops ---- */

static Body loops_for(Planner *p, const Nest *nest, Body loops, Exprs axes)
{
    Body chosen = {0};
    EACH (axis, axes)
        PUSH(&p->cx->arena, chosen, loops.at[position_in(nest->axes, *axis)]);
    return chosen;
}

static Stmt *pop(Body *loops)
{
    return loops->at[--loops->count];
}

/* Split loops[at], leave its inner loop there, and return its outer loop. */
static Stmt *split_off(Planner *p, Body *loops, int at, const Expr *inner_extent)
{
    LoopPair pair = sch_split(p->s, loops->at[at], inner_extent);
    loops->at[at] = pair.inner;
    return pair.outer;
}

static void arrange(Planner *p, const Body *lists, int count)
{
    Body all = {0};
    for (int i = 0; i < count; i++)
        body_extend(p->cx, &all, lists[i]);
    sch_reorder(p->s, all);
}

#define ARRANGE(p, ...) arrange(p, (Body[]){__VA_ARGS__}, COUNT_OF(((Body[]){__VA_ARGS__})))

static void parallelize(Planner *p, Body loops)
{
    EACH (loop, loops)
        if (p->threaded)
            sch_parallel(p->s, *loop);
}

static const Expr *iterations_of(Planner *p, Body loops)
{
    return count_of(p->cx, loop_vars(p->cx, loops));
}

/* ---- Pointwise nests ---- */

static bool is_dense(const Expr *step)
{
    return step && step->min >= -1 && step->max <= 1;
}

static bool is_sole_load(Planner *p, const Nest *nest, const Expr *load)
{
    Exprs loads = loads_in(p->s, nest->store);
    EACH (other, loads)
        if (*other != load && (*other)->buffer == load->buffer)
            return false;
    return true;
}

/* The axis along which `load` is contiguous, if that is not the nest's innermost; else NULL. */
static const Expr *transposed_axis(Planner *p, const Nest *nest, const Expr *load)
{
    Context *cx = p->cx;
    if (load->buffer->scope != SCOPE_ARGUMENT || is_dense(step_along(cx, load, LAST(nest->axes))) ||
        !may_exceed(LAST(nest->axes)->var->extent, SMALLEST_TILE - 1) ||
        !is_true(load->in[LOAD_MASK]) || !is_sole_load(p, nest, load))
        return NULL;
    EACH (axis, nest->axes) {
        const Expr *step = step_along(cx, load, *axis);
        if (step && is_int(step, 1) && may_exceed((*axis)->var->extent, SMALLEST_TILE - 1))
            return *axis;
    }
    return NULL;
}

/* An axis of `nest` along which some nest with the same axes reads a transposed array. */
static const Expr *tiling_axis(Planner *p, const Nest *nest)
{
    EACH (other, p->survey.nests) {
        if (other->axes.count == 0 || LAST(other->axes) != LAST(nest->axes) ||
            other->store->store.reducer)
            continue;
        Exprs loads = loads_in(p->s, other->store);
        EACH (load, loads) {
            const Expr *axis = transposed_axis(p, other, *load);
            if (axis && position_in(nest->axes, axis) >= 0)
                return axis;
        }
    }
    return NULL;
}

static const Expr *at_most(Planner *p, const Stmt *loop, int64_t limit)
{
    return loop->loop.extent->min > 0 && !may_exceed(loop->loop.extent, limit) ? loop->loop.extent
                                                                               : ix(p->cx, limit);
}

/* Each transposed operand is first copied, a tile at a time, into the layout of the others. */
static void schedule_transposed(Planner *p, const Nest *nest, Body loops, const Expr *axis)
{
    Exprs loads = loads_in(p->s, nest->store);
    Body tile = body_of(p->cx, loops.at[position_in(nest->axes, axis)]);
    PUSH(&p->cx->arena, tile, pop(&loops));
    body_remove(&loops, position_in(nest->axes, axis));
    for (int i = 0; i < 2; i++)
        PUSH(&p->cx->arena, loops,
             split_off(p, &tile, i, at_most(p, tile.at[i], i ? TILE_COLUMNS : TILE_ROWS)));
    ARRANGE(p, loops, tile);
    EACH (load, loads) {
        if (transposed_axis(p, nest, *load) != axis)
            continue;
        Body copy = sch_get_loops(p->s, sch_pack(p->s, nest->block, (*load)->buffer, LAST(loops)));
        sch_vectorize(p->s, pop(&copy));
        sch_vectorize(p->s, pop(&copy));
    }
    sch_vectorize(p->s, LAST(tile));
    parallelize(p, loops);
}

static void schedule_pointwise(Planner *p, const Nest *nest, Body loops)
{
    if (loops.count == 0)
        return;
    const Expr *axis = tiling_axis(p, nest);
    if (axis) {
        schedule_transposed(p, nest, loops, axis);
        return;
    }
    Body lanes = body_of(p->cx, pop(&loops));
    if (!is_plenty(p, iterations_of(p, loops)))
        PUSH(&p->cx->arena, loops,
             split_off(p, &lanes, 0, share_of(p, lanes.at[0]->loop.extent, CHUNK_MULTIPLE)));
    sch_vectorize(p->s, lanes.at[0]);
    parallelize(p, loops);
}

/* ---- Nests of a kernel with reductions ---- */

/* The loops of a nest, from the outside in. */
typedef struct {
    Body parts;  /* shared among threads, though a reduction may run over them */
    Body outer;  /* the kernel's shared axes */
    Body batch;  /* short rows, which take each pass together */
    Body blocks; /* a sum starts afresh in each iteration of these */
    Body inner;
    Body lanes;
    Body jammed; /* inside the vector loop */
} Tiling;

static int longest(Planner *p, Body loops)
{
    int best = 0;
    for (int i = 1; i < loops.count; i++)
        if (estimate(p->cx, loops.at[i]->loop.extent) >
            estimate(p->cx, loops.at[best]->loop.extent))
            best = i;
    return best;
}

/* Move the outer ones of `loops` to `blocks`, until at most `limit` iterations are left. */
static void cut_into_blocks(Planner *p, Body *loops, Body *blocks, int64_t limit)
{
    while (loops->count > 1 && may_exceed(iterations_of(p, *loops), limit)) {
        PUSH(&p->cx->arena, *blocks, loops->at[0]);
        body_remove(loops, 0);
    }
    if (loops->count == 1 && may_exceed(loops->at[0]->loop.extent, limit))
        PUSH(&p->cx->arena, *blocks, split_off(p, loops, 0, ix(p->cx, limit)));
}

static void tile_columns(Planner *p, const Nest *nest, Tiling *t)
{
    t->lanes = body_of(p->cx, pop(&t->outer));
    if (p->column_tile)
        PUSH(&p->cx->arena, t->outer, split_off(p, &t->lanes, 0, p->column_tile));
    if (!nest->store->store.reducer)
        return;
    if (is_float_sum(nest->store))
        cut_into_blocks(p, &t->inner, &t->blocks, SUM_STEPS);
    t->jammed = body_of(p->cx, pop(&t->inner));
    if (may_exceed(t->jammed.at[0]->loop.extent, JAMMED_ROWS))
        PUSH(&p->cx->arena, t->inner, split_off(p, &t->jammed, 0, ix(p->cx, JAMMED_ROWS)));
}

/* Nests that do not sum are cut into the same blocks, so that their loops still fuse. */
static void tile_rows(Planner *p, Tiling *t)
{
    if (p->row_batch) {
        t->batch = body_of(p->cx, pop(&t->outer));
        PUSH(&p->cx->arena, t->outer, split_off(p, &t->batch, 0, p->row_batch));
    }
    if (t->inner.count == 0) {
        t->lanes = t->batch;
        t->batch = (Body){0};
        return;
    }
    t->lanes = body_of(p->cx, pop(&t->inner));
    if (!p->has_sums)
        return;
    int64_t step = lanes_of(p) * ACCUMULATORS;
    const Expr *steps = ix_ceil_div(p->cx, t->lanes.at[0]->loop.extent, ix(p->cx, step));
    if (may_exceed(ix_mul(p->cx, steps, iterations_of(p, t->inner)), SUM_STEPS)) {
        t->blocks = t->inner;
        t->inner = (Body){0};
        cut_into_blocks(p, &t->lanes, &t->blocks, SUM_STEPS * step);
    }
}

static void schedule_reducing(Planner *p, const Nest *nest, Body loops)
{
    Context *cx = p->cx;
    const Survey *survey = &p->survey;
    Tiling t = {.outer = loops_for(p, nest, loops, survey->shared),
                .inner = loops_for(p, nest, loops, nest->own)};
    Body row_blocks = {0};
    if (survey->has_across) {
        int at = longest(p, t.outer);
        if (p->threaded)
            t.parts = body_of(
                cx, split_off(p, &t.outer, at, share_of(p, t.outer.at[at]->loop.extent, 1)));
        cut_into_blocks(p, &t.outer, &row_blocks, SUM_STEPS);
    } else if (p->in_parts && t.inner.count > 0) {
        int at = longest(p, t.inner);
        int64_t multiple = survey->by_columns || at + 1 < t.inner.count ? 1 : CHUNK_MULTIPLE;
        t.parts = body_of(
            cx, split_off(p, &t.inner, at, share_of(p, t.inner.at[at]->loop.extent, multiple)));
    }
    if (survey->by_columns)
        tile_columns(p, nest, &t);
    else
        tile_rows(p, &t);
    ARRANGE(p, t.parts, row_blocks, t.outer, t.batch, t.blocks, t.inner, t.lanes, t.jammed);
    if (t.lanes.count > 0)
        sch_vectorize(p->s, t.lanes.at[0]);
    if (!survey->has_across && !p->in_parts)
        parallelize(p, t.outer);

    Stmt *block = nest->block;
    bool reduces = nest->store->store.reducer, sums = is_float_sum(nest->store);
    if (reduces && t.parts.count > 0 && nest->is_across == survey->has_across)
        block = sch_rfactor(p->s, block, t.parts);
    parallelize(p, t.parts);
    Body blocks = nest->is_across ? row_blocks : t.blocks;
    if (sums && blocks.count > 0)
        block = sch_rfactor(p->s, block, blocks);
    if (can_narrow(block))
        sch_narrow(p->s, block);
}

/* ---- The whole kernel ---- */

/* Passes over one short row wait for each other. Over several, they overlap, and what is computed
 * once a row runs in the lanes of a vector. */
static const Expr *choose_row_batch(Planner *p)
{
    Context *cx = p->cx;
    const Survey *survey = &p->survey;
    if (survey->shared.count == 0 || !survey->has_own_axes || p->in_parts)
        return NULL;
    const Expr *length = ix(cx, 1);
    EACH (nest, survey->nests)
        if (nest->is_main)
            length = ix_max(cx, length, count_of(cx, nest->own));
    if (may_exceed(length, SHORT_ROW))
        return NULL;
    const Expr *batch = ix(cx, lanes_of(p));
    const Expr *rows = LAST(survey->shared)->var->extent;
    batch = ix_min(
        cx, batch,
        p->threaded ? ix_div(cx, rows, ix(cx, (int64_t)ROWS_A_THREAD * p->target->threads)) : rows);
    return batch->max > 1 ? ix_max(cx, batch, ix(cx, 1)) : NULL;
}

static void choose_shape(Planner *p)
{
    Context *cx = p->cx;
    const Survey *survey = &p->survey;
    p->threaded = p->target->threads > 1 && may_exceed(survey->work, WORK_FOR_A_THREAD - 1);
    EACH (nest, survey->nests)
        p->has_sums |= is_float_sum(nest->store) && !nest->is_across;
    Exprs outer = survey->shared;
    outer.count -= survey->by_columns;
    p->in_parts = survey->has_own_axes && !survey->has_across && !is_plenty(p, count_of(cx, outer));
    if (!survey->by_columns) {
        p->row_batch = choose_row_batch(p);
        return;
    }
    const Expr *width = LAST(survey->shared)->var->extent, *tile = ix(cx, COLUMN_TILE);
    if (p->in_parts && estimate(cx, width) >= (int64_t)NARROWEST_TILE * p->target->threads) {
        const Expr *tiles = ix_max(cx, ix_ceil_div(cx, share_of(p, width, 1), tile), ix(cx, 1));
        p->column_tile = share_of(p, ix_ceil_div(cx, width, tiles), lanes_of(p));
        p->in_parts = false;
    } else if (may_exceed(width, COLUMN_TILE)) {
        p->column_tile = tile;
    }
}

/* A temporary that would not stay in cache is cheaper to recompute. */
static bool is_long_temporary(Planner *p, const Nest *nest)
{
    Context *cx = p->cx;
    const Buffer *buffer = nest->store->store.targets.at[0]->buffer;
    if (!nest->is_main || nest->own.count == 0 || nest->store->store.reducer ||
        buffer->scope != SCOPE_TEMPORARY)
        return false;
    int64_t bytes = estimate(cx, count_of(cx, nest->own)) * dtype_size(buffer->type.dtype);
    if (p->survey.by_columns)
        bytes *=
            estimate(cx, p->column_tile ? p->column_tile : LAST(p->survey.shared)->var->extent);
    return p->in_parts || bytes > p->target->l2_bytes;
}

static void inline_long_temporaries(Planner *p)
{
    int kept = 0;
    EACH (nest, p->survey.nests) {
        if (is_long_temporary(p, nest))
            sch_compute_inline(p->s, sch_get_block(p->s, nest->block->block.name));
        else
            p->survey.nests.at[kept++] = *nest;
    }
    p->survey.nests.count = kept;
}

static void fuse_siblings(Planner *p, Body *body)
{
    for (int late = 1; late < body->count; late++) {
        Stmt *second = body->at[late];
        for (int early = late - 1; early >= 0 && second->kind == STMT_LOOP; early--) {
            Stmt *first = body->at[early];
            if (first->kind != STMT_LOOP || strcmp(name_of(first), name_of(second)) != 0 ||
                compute_with_obstacle(p->s, first, second))
                continue;
            sch_compute_with(p->s, first, second);
            late--;
            break;
        }
    }
    EACH (stmt, *body)
        if ((*stmt)->kind == STMT_LOOP)
            fuse_siblings(p, &(*stmt)->body);
}

static void interleave_vector_loops(Planner *p)
{
    Body all = body_flatten(p->cx, p->s->func->body);
    EACH (each, all) {
        Stmt *loop = *each;
        if (loop->kind != STMT_LOOP || loop->loop.kind != LOOP_VECTORIZED)
            continue;
        bool reduces = false;
        Body blocks = blocks_in(p->cx, loop->body);
        EACH (block, blocks)
            reduces |= sole_store(*block)->store.reducer &&
                       sole_store(*block)->store.values.at[0]->type.dtype != F64;
        int count = ACCUMULATORS, cost = body_cost(p->cx, loop->body, loop->loop.var);
        while (count > 1 && (count * cost > UNROLL_BUDGET ||
                             !may_exceed(loop->loop.extent, count * lanes_of(p) - 1)))
            count /= 2;
        if (count > 1 && reduces)
            sch_interleave(p->s, loop, count);
    }
}

/* An output that cannot stay in cache should not be read into it just to be overwritten. */
static void stream_large_outputs(Planner *p)
{
    if (!p->target->has_streaming || estimate(p->cx, p->survey.traffic) <= p->target->l3_bytes)
        return;
    EACH (nest, p->survey.nests) {
        const Expr *target = nest->store->store.targets.at[0];
        if (target->buffer->scope == SCOPE_ARGUMENT && nest->axes.count > 0 &&
            estimate(p->cx, buffer_bytes(p->cx, target->buffer)) > p->target->l3_bytes / 4 &&
            estimate(p->cx, LAST(nest->axes)->var->extent) >= NARROWEST_TILE)
            sch_stream(p->s, sch_get_block(p->s, nest->block->block.name));
    }
}

static bool is_read_by_rows(const Nest *nest, const Expr *element)
{
    bool matches = element->buffer->scope == SCOPE_ARGUMENT &&
                   element->buffer->rank == nest->axes.count &&
                   is_int(element->buffer->strides[nest->axes.count - 1], 1);
    for (int i = 0; matches && i < nest->axes.count; i++)
        matches = element->in[LOAD_INDICES + i] == nest->axes.at[i];
    return matches;
}

/* A row's first pass waits for memory and its later ones for arithmetic. So the dearest of those
 * fetches the next row. */
static void prefetch_next_row(Planner *p)
{
    const Survey *survey = &p->survey;
    const Nest *host = NULL;
    int best = 0, passes = 0;
    EACH (nest, survey->nests) {
        if (!nest->is_main || nest->own.count != 1 || LAST(nest->axes) != LAST(nest->own))
            continue;
        int cost = body_cost(p->cx, body_of(p->cx, nest->store), LAST(nest->axes));
        if (passes > 0 && cost > best) {
            host = nest;
            best = cost;
        }
        passes += nest->store->store.reducer != NULL;
    }
    if (!host || survey->shared.count == 0 || p->in_parts)
        return;
    Map done = {0};
    int row = host->axes.count - 2;
    EACH (nest, survey->nests) {
        if (nest->axes.count != host->axes.count ||
            LAST(nest->axes)->var->extent != LAST(host->axes)->var->extent)
            continue;
        Exprs elements = loads_in(p->s, nest->store);
        EACH (element, elements) {
            Buffer *buffer = (*element)->buffer;
            if (!is_read_by_rows(nest, *element) || map_get(&done, buffer))
                continue;
            map_put(&p->cx->arena, &done, buffer, buffer);
            sch_prefetch(p->s, sch_get_block(p->s, host->block->block.name), buffer, row,
                         p->row_batch ? p->row_batch : ix(p->cx, 1));
        }
    }
}

void schedule_for_cpu(Schedule *s, const Target *target)
{
    Planner p = {.s = s, .cx = s->cx, .target = target, .survey = survey_kernel(s)};
    choose_shape(&p);
    inline_long_temporaries(&p);
    stream_large_outputs(&p);
    prefetch_next_row(&p);
    EACH (nest, p.survey.nests) {
        Body loops = sch_get_loops(s, sch_get_block(s, nest->block->block.name));
        if (nest->is_main && p.survey.has_own_axes)
            schedule_reducing(&p, nest, loops);
        else
            schedule_pointwise(&p, nest, loops);
    }
    Body blocks = blocks_in(s->cx, s->func->body);
    EACH (block, blocks)
        sch_get_loops(s, *block);
    fuse_siblings(&p, &s->func->body);
    interleave_vector_loops(&p);
}
