#include "auto/survey.h"

#include "ir/cost.h"
#include "ir/index.h"
#include "schedule/analysis.h"

const Expr *count_of(Context *cx, Exprs axes)
{
    const Expr *count = ix(cx, 1);
    EACH (axis, axes)
        count = ix_mul(cx, count, (*axis)->var->extent);
    return count;
}

const Expr *step_along(Context *cx, const Expr *load, const Expr *axis)
{
    return ix_coefficient(cx, load_offset(cx, load), axis);
}

/* Blocks that share an axis have the same variable for it. */
static Exprs shared_axes(Context *cx, const Survey *survey)
{
    Exprs shared = {0};
    EACH (axis, survey->nests.at[0].axes) {
        int users = 0;
        EACH (nest, survey->nests)
            users += position_in(nest->axes, *axis) >= 0;
        if (users > 1 || survey->nests.count == 1)
            PUSH(&cx->arena, shared, *axis);
    }
    return shared;
}

static void classify(Context *cx, Survey *survey, Nest *nest)
{
    nest->is_main = survey->shared.count == 0 || position_in(nest->axes, survey->shared.at[0]) >= 0;
    EACH (axis, nest->block->block.axes) {
        if (position_in(survey->shared, axis->var) < 0)
            PUSH(&cx->arena, nest->own, axis->var);
        else
            nest->is_across |= axis->reduces;
    }
    survey->has_across |= nest->is_across;
    if (nest->is_main && nest->own.count > 0) {
        survey->has_own_axes = true;
        survey->by_columns = LAST(nest->axes) != LAST(nest->own);
    }
}

Survey survey_kernel(Schedule *s)
{
    Context *cx = s->cx;
    Survey survey = {.work = body_work(cx, s->func->body), .traffic = ix(cx, 0)};
    Body blocks = blocks_in(cx, s->func->body);
    EACH (block, blocks) {
        Nest nest = {.block = *block, .store = sole_store(*block)};
        EACH (axis, nest.block->block.axes)
            PUSH(&cx->arena, nest.axes, axis->var);
        PUSH(&cx->arena, survey.nests, nest);
    }
    survey.shared = shared_axes(cx, &survey);
    EACH (nest, survey.nests)
        classify(cx, &survey, nest);
    EACH (param, s->func->params)
        if (param->buffer)
            survey.traffic = ix_add(cx, survey.traffic, buffer_bytes(cx, param->buffer));
    return survey;
}
