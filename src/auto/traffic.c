/* traffic.c: choices about what goes through the caches. */
#include "auto/planner.h"

#include "ir/cost.h"
#include "ir/evaluate.h"
#include "ir/index.h"
#include "schedule/analysis.h"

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

void inline_long_temporaries(Planner *p)
{
    int kept = 0;
    EACH (nest, p->survey.nests) {
        if (is_long_temporary(p, nest))
            sch_compute_inline(p->s, block_of(p, nest));
        else
            p->survey.nests.at[kept++] = *nest;
    }
    p->survey.nests.count = kept;
}

/* An output that cannot stay in cache should not be read into it just to be overwritten. */
void stream_large_outputs(Planner *p)
{
    if (!p->target->has_streaming || estimate(p->cx, p->survey.traffic) <= p->target->l3_bytes)
        return;
    EACH (nest, p->survey.nests) {
        const Expr *target = nest->store->store.targets.at[0];
        if (target->buffer->scope == SCOPE_ARGUMENT && nest->axes.count > 0 &&
            estimate(p->cx, buffer_bytes(p->cx, target->buffer)) > p->target->l3_bytes / 4 &&
            estimate(p->cx, LAST(nest->axes)->var->extent) >= NARROWEST_TILE)
            sch_stream(p->s, block_of(p, nest));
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
void prefetch_inputs(Planner *p)
{
    const Survey *survey = &p->survey;
    const Nest *host = NULL;
    int best = 0, passes = 0;
    EACH (nest, survey->nests) {
        if (!nest->is_main || nest->own.count != 1 || nest->unrolled.count > 0 ||
            LAST(nest->axes) != LAST(nest->own))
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
            sch_prefetch(p->s, block_of(p, host), buffer, row,
                         p->row_batch ? p->row_batch : ix(p->cx, 1));
        }
    }
}
