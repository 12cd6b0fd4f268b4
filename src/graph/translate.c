#include "graph/translate.h"

#include "base/text.h"
#include "graph/compute.h"
#include "graph/stage.h"
#include "ir/evaluate.h"
#include "ir/index.h"

#include <math.h>
#include <string.h>

/* One way of walking one of the host's buffers. Each is a parameter of its own. */
typedef struct {
    const Expr *first; /* a load of the element where every axis is 0 */
    Exprs extents, steps;
    Buffer *buffer;
} View;

typedef struct {
    Context *cx, *host;
    const Plan *plan;
    const Group *group;
    const bool *pinned;
    Translation result;
    Map slot_values; /* by the host's expression */
    LIST(Param) slot_params;
    Exprs slot_args;
    LIST(View) views;
    Map targets; /* by stage */
    Exprs shared;
    int temporaries; /* their allocations open the body */

    /* Of the stage in hand. */
    const Stage *stage;
    Map lifted;
} Translator;

static const Expr *lift(Translator *t, const Expr *e);

/* ---- Slots ---- */

/* The name tells what the function may assume of the value, so that its text tells too. */
static const Expr *slot_variable(Translator *t, const Expr *value, int slot)
{
    Arena *arena = &t->cx->arena;
    if (value->type.dtype != INDEX)
        return ex_var(t->cx, format(arena, "c%d", slot), value->type);
    int known = value->min > 0 ? 2 : value->min == 0;
    const char *name = format(arena, "%c%d", "smn"[known], slot);
    return ex_size_var(t->cx, name, known ? known - 1 : INT64_MIN, estimate(t->host, value));
}

static const Expr *new_slot(Translator *t, const Expr *value)
{
    int slot = t->result.slots.count;
    PUSH(&t->host->arena, t->result.slots, value);
    if (t->pinned && t->pinned[slot])
        return ex_const(t->cx, value->type, value->bits);
    const Expr *var = slot_variable(t, value, slot);
    PUSH(&t->cx->arena, t->slot_params, (Param){.var = var});
    PUSH(&t->cx->arena, t->slot_args, value);
    return var;
}

/* Equal values share a slot, so that the kernel knows them to be equal. */
static const Expr *slot_for(Translator *t, const Expr *value)
{
    if (value->type.dtype == INDEX && value->min >= -1 && value->max <= 1 && is_const(value))
        return ix(t->cx, (int64_t)value->bits);
    if (value->type.dtype == INDEX && value->max < 0)
        return ix_scale(t->cx, slot_for(t, ix_scale(t->host, value, -1)), -1);
    const Expr *lifted = map_get(&t->slot_values, value);
    if (!lifted)
        map_put(&t->cx->arena, &t->slot_values, value, lifted = new_slot(t, value));
    return lifted;
}

/* An extent is never negative, even where its formula does not show it. */
static const Expr *extent_value(const Translator *t, const Expr *axis)
{
    const Expr *extent = extent_of(axis);
    return extent->min >= 0 ? extent
                            : ex_intern(t->host, OP_MAX, extent->type, 0,
                                        (const Expr *[]){extent, ix(t->host, 0)}, 2);
}

/* ---- Buffers ---- */

static bool same_exprs(Exprs a, Exprs b)
{
    return a.count == b.count &&
           (a.count == 0 || memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0);
}

static Buffer *buffer_for(Translator *t, View view, const char *kind)
{
    EACH (known, t->views)
        if (known->first == view.first && same_exprs(known->extents, view.extents) &&
            same_exprs(known->steps, view.steps))
            return known->buffer;
    const char *name = format(&t->cx->arena, "%s%d", kind, t->views.count);
    view.buffer = buffer_new(t->cx, name, view.first->type, SCOPE_ARGUMENT, view.extents.at,
                             view.extents.count);
    for (int i = 0; i < view.steps.count; i++)
        view.buffer->strides[i] = view.steps.at[i];
    PUSH(&t->cx->arena, t->views, view);
    PUSH(&t->cx->arena, t->result.func.params, (Param){.buffer = view.buffer});
    PUSH(&t->host->arena, t->result.args, view.first);
    return view.buffer;
}

/* An access to the host's `buffer`, indexed by the axes that move it. An address that is not
 * affine in them stays one flat index. */
static const Expr *access(Translator *t, Buffer *buffer, const Expr *address, const Expr *mask,
                          const char *kind)
{
    Context *host = t->host;
    Arena *arena = &t->cx->arena;
    View view = {0};
    Exprs indices = {0}, axes = t->stage->axes;
    const Expr *offset = address;
    for (int i = 0; i < axes.count && offset; i++) {
        const Expr *step = ix_coefficient(host, offset, axes.at[i]);
        offset = step && !depends_on_any(host, step, axes)
                     ? ix_sub(host, offset, ix_mul(host, step, axes.at[i]))
                     : NULL;
    }
    for (int i = 0; i < axes.count && offset; i++) {
        const Expr *step = ix_coefficient(host, address, axes.at[i]);
        if (is_int(step, 0))
            continue;
        PUSH(arena, indices, lift(t, axes.at[i]));
        PUSH(arena, view.extents, extent_of(LAST(indices)));
        PUSH(arena, view.steps, slot_for(t, step));
    }
    if (!offset) {
        offset = ix(host, 0);
        PUSH(arena, indices, lift(t, address));
        PUSH(arena, view.extents, slot_for(t, buffer->shape[0]));
        PUSH(arena, view.steps, ix(t->cx, 1));
    }
    view.first = ex_load(host, buffer, &offset, NULL);
    return ex_load(t->cx, buffer_for(t, view, kind), indices.at, mask);
}

static const Expr *lift_load(Translator *t, const Expr *load)
{
    const Expr *mask = lift(t, load->in[LOAD_MASK]), *address = load->in[LOAD_INDICES];
    const Stage *producer = map_get(&t->plan->producers, load->buffer);
    if (!producer || producer->group != t->group)
        return access(t, load->buffer, address, mask, "in");
    Exprs indices = indices_at(t->host, producer, address);
    EACH (index, indices)
        *index = lift(t, *index);
    return ex_load(t->cx, map_get(&t->targets, producer), indices.at, mask);
}

/* ---- Expressions ---- */

/* Powers such as 2, -1 and 0.5 have forms of their own that are many times faster. */
static bool is_small_power(const Expr *e)
{
    double halves = is_const(e) ? 2 * bits_to_real(e->type.dtype, e->bits) : NAN;
    return fabs(halves) <= 16 && halves == rint(halves);
}

static const Expr *lift_anew(Translator *t, const Expr *e)
{
    if (is_const(e) && e->type.dtype == BOOL)
        return ex_const(t->cx, e->type, e->bits);
    if (e->arity == 0 || (e->type.dtype == INDEX && !depends_on_any(t->host, e, t->stage->axes)))
        return slot_for(t, e);
    if (e->op == OP_LOAD)
        return lift_load(t, e);
    const Expr *in[4];
    for (int i = 0; i < e->arity; i++) {
        bool is_structure = e->op == OP_POW && i == 1 && is_small_power(e->in[i]);
        in[i] = is_structure ? ex_const(t->cx, e->type, e->in[i]->bits) : lift(t, e->in[i]);
    }
    return ex_make(t->cx, e->op, e->type, e->bits, in, e->arity);
}

static const Expr *lift(Translator *t, const Expr *e)
{
    const Expr *lifted = map_get(&t->lifted, e);
    if (!lifted)
        map_put(&t->cx->arena, &t->lifted, e, lifted = lift_anew(t, e));
    return lifted;
}

/* ---- Blocks ---- */

Reducer *position_reducer(Context *cx, Op op, Dtype dtype, Dtype position_dtype)
{
    const Expr **parts = NEW(&cx->arena, const Expr *, 8);
    const Expr **identity = parts, **a = parts + 2, **b = parts + 4, **merged = parts + 6;
    identity[0] = ex_const(cx, scalar_type(dtype), reduce_identity(op, dtype));
    identity[1] = ex_const(cx, scalar_type(position_dtype), bits_highest(position_dtype));
    for (int i = 0; i < 4; i++)
        a[i] = ex_var(cx, "part", identity[i % 2]->type);
    const Expr *better =
        op == OP_MIN ? ex_binary(cx, OP_LT, b[0], a[0]) : ex_binary(cx, OP_LT, a[0], b[0]);
    const Expr *as_good = ex_binary(cx, OP_EQ, a[0], b[0]);
    if (dtype_is(dtype, KIND_FLOAT)) {
        const Expr *b_is_nan = ex_binary(cx, OP_NE, b[0], b[0]);
        better =
            ex_binary(cx, OP_OR, better, ex_and(cx, b_is_nan, ex_binary(cx, OP_EQ, a[0], a[0])));
        as_good = ex_binary(cx, OP_OR, as_good, b_is_nan);
    }
    const Expr *wins =
        ex_binary(cx, OP_OR, better, ex_and(cx, as_good, ex_binary(cx, OP_LT, b[1], a[1])));
    for (int i = 0; i < 2; i++)
        merged[i] = ex_select(cx, wins, b[i], a[i]);
    Reducer reducer = {2, identity, a, b, merged, false};
    return arena_copy(&cx->arena, &reducer, sizeof reducer);
}

static const Expr *new_temporary(Translator *t, const char *name, Type type, Exprs axes)
{
    const Expr *shape[axes.count + 1];
    for (int i = 0; i < axes.count; i++)
        shape[i] = extent_of(axes.at[i]);
    Buffer *buffer = buffer_new(t->cx, name, type, SCOPE_TEMPORARY, shape, axes.count);
    body_insert(t->cx, &t->result.func.body, t->temporaries++, stmt_allocate(t->cx, buffer));
    return ex_load(t->cx, buffer, axes.at, NULL);
}

static void add_nest(Translator *t, const char *name, Exprs axes, Exprs reduced, Stmt *init,
                     Stmt *store)
{
    Context *cx = t->cx;
    Stmt *nest = stmt_new(cx, (Stmt){STMT_BLOCK, body_of(cx, store),
                                     .block = {.name = name, .predicate = ex_bool(cx, true)}});
    if (init)
        nest->otherwise = body_of(cx, init);
    Stmt *block = nest;
    EACH (axis, axes) {
        const Expr *loop = ex_loop_var(cx, (*axis)->var->name + 1, extent_of(*axis));
        PUSH(&cx->arena, block->block.axes, (Axis){*axis, loop, position_in(reduced, *axis) >= 0});
    }
    for (int i = axes.count - 1; i >= 0; i--)
        nest = stmt_loop(cx, block->block.axes.at[i].binding, body_of(cx, nest));
    PUSH(&cx->arena, t->result.func.body, nest);
}

static Exprs lift_all(Translator *t, Exprs list)
{
    Exprs lifted = {0};
    EACH (e, list)
        PUSH(&t->cx->arena, lifted, lift(t, *e));
    return lifted;
}

static const char *reduction_name(const Node *node)
{
    if (node->finds_position)
        return node->op == OP_MIN ? "argmin" : "argmax";
    return node->op == OP_ADD   ? "sum"
           : node->op == OP_MUL ? "prod"
           : node->op == OP_MIN ? "min"
                                : "max";
}

/* Returns the finished value. A float32 sum is kept in float64, so that it is accurate however
 * it is scheduled; a schedule narrows the partial sums that it knows to be short. */
static const Expr *add_reduction(Translator *t, const char *name, Exprs values, Exprs spatial)
{
    Context *cx = t->cx;
    const Node *node = t->stage->node;
    bool widens = node->op == OP_ADD && values.at[0]->type.dtype == F32;
    if (widens)
        values.at[0] = ex_cast(cx, F64, values.at[0]);
    Type type = values.at[0]->type;
    Reducer *reducer =
        node->finds_position
            ? position_reducer(cx, node->op, type.dtype, values.at[1]->type.dtype)
            : reducer_new(cx, node->op, ex_const(cx, type, reduce_identity(node->op, type.dtype)));
    reducer->may_narrow = widens;
    Exprs state = {0};
    for (int i = 0; i < values.count; i++)
        PUSH(&cx->arena, state,
             new_temporary(t, format(&cx->arena, "%s%s", name, i ? "_position" : ""),
                           values.at[i]->type, spatial));
    add_nest(t, name, lift_all(t, t->stage->axes), lift_all(t, t->stage->reduced),
             reducer_init(cx, reducer, state), reducer_update(cx, reducer, state, values.at));
    return ex_cast(cx, t->stage->target->type.dtype, LAST(state));
}

/* Shared axes are i0, i1, ...; a stage's own count outwards from j, the innermost. */
static void enter_stage(Translator *t, const Stage *stage)
{
    t->stage = stage;
    t->lifted = (Map){0};
    for (int i = stage->axes.count - 1, own = 0; i >= 0; i--) {
        const Expr *axis = stage->axes.at[i];
        int k = position_in(t->group->shared, axis);
        const Expr *var = k >= 0 ? t->shared.at[k] : NULL;
        if (!var) {
            const char *name = format(&t->cx->arena, "vj%.0d", own++);
            var = ex_loop_var(t->cx, name, slot_for(t, extent_value(t, axis)));
        }
        map_put(&t->cx->arena, &t->lifted, axis, var);
    }
}

static void add_stage(Translator *t, const Stage *stage, int position)
{
    Context *cx = t->cx;
    enter_stage(t, stage);
    Exprs values = lift_all(t, stage->values), spatial = lift_all(t, spatial_axes(t->host, stage));
    const char *name = format(
        &cx->arena, "%s%d", stage->target->scope == SCOPE_ARGUMENT ? "output" : "value", position);
    const Expr *value = values.at[0];
    if (stage->is_reduction)
        value = add_reduction(t, format(&cx->arena, "%s%d", reduction_name(stage->node), position),
                              values, spatial);
    const Expr *target = stage->escapes ? access(t, stage->target, stage->address, NULL, "out")
                                        : new_temporary(t, name, stage->target->type, spatial);
    map_put(&cx->arena, &t->targets, stage, target->buffer);
    add_nest(t, name, spatial, (Exprs){0}, NULL, stmt_store(cx, target, value));
}

Translation translate_group(Context *cx, const Plan *plan, const Group *group, const bool *pinned)
{
    Translator t = {.cx = cx, .host = plan->cx, .plan = plan, .group = group, .pinned = pinned};
    EACH (axis, group->shared) {
        const char *name = format(&cx->arena, "vi%d", t.shared.count);
        PUSH(&cx->arena, t.shared, ex_loop_var(cx, name, new_slot(&t, extent_value(&t, *axis))));
    }
    for (int i = 0; i < group->stages.count; i++)
        add_stage(&t, group->stages.at[i], i);
    for (int i = 0; i < t.slot_params.count; i++) {
        PUSH(&cx->arena, t.result.func.params, t.slot_params.at[i]);
        PUSH(&plan->cx->arena, t.result.args, t.slot_args.at[i]);
    }
    return t.result;
}
