#include "driver/module.h"

#include "ir/evaluate.h"
#include "ir/index.h"

#include <stdlib.h>
#include <string.h>

/* After this many variants, a stride that follows from no extent becomes a parameter. */
enum { EXACT_VARIANTS = 4 };

static void free_variant(Variant *variant)
{
    release_kernels(&variant->kernels);
    Arena arena = variant->cx.arena; /* the variant lies in it */
    arena_free(&arena);
}

static void destroy_module(void *object)
{
    Module *module = object;
    for (Variant *variant = module->variants, *next; variant; variant = next) {
        next = variant->next;
        free_variant(variant);
    }
    plait_release(module->graph);
}

const Class module_class = {"a module", destroy_module};

static Backend backend_named(const char *target)
{
    static const char *const names[] = {"cpu", "cpu-sim", "interp", "reference"};
    for (int i = 0; i < COUNT_OF(names); i++)
        if (strcmp(target, names[i]) == 0)
            return (Backend)i;
    fail(PLAIT_ERR_VALUE, "no target is named '%s'; use cpu, cpu-sim, interp or reference", target);
}

static void require_sizes_known(const Graph *graph)
{
    EACH (size, graph->sizes) {
        bool is_known = false;
        EACH (argument, graph->arguments)
            is_known |= position_in((Exprs){argument->node->shape, argument->node->rank, 0},
                                    size->node->var) >= 0;
        if (!is_known)
            fail(PLAIT_ERR_VALUE,
                 "the size '%s' is not the extent of any input, so no call can tell its value; "
                 "give it to an input",
                 size->name);
    }
}

Module *module_new(Graph *graph, Node *const *outputs, int count, const char *target)
{
    Backend backend = backend_named(target);
    for (int i = 0; i < count; i++)
        if (outputs[i]->graph != graph)
            fail(PLAIT_ERR_VALUE,
                 "output %d belongs to another graph; build the graph that made it", i);
    require_sizes_known(graph);
    Nodes kept = {arena_copy(&graph->cx.arena, outputs, (size_t)count * sizeof *outputs), count,
                  count};
    Module *module = object_new(&module_class, sizeof *module);
    module->graph = graph;
    module->outputs = kept;
    module->backend = backend;
    graph->frozen = true;
    plait_retain(graph);
    return module;
}

const Node *param_node(const Module *module, int param)
{
    int arguments = module->graph->arguments.count;
    return param < arguments ? module->graph->arguments.at[param].node
                             : module->outputs.at[param - arguments];
}

Dtype param_dtype(const Module *module, int param)
{
    return output_dtype(param_node(module, param),
                        is_output(module, param) && module->backend == BACKEND_REFERENCE);
}

/* ---- Guards ---- */

/* Sizes of one class get the same kind of schedule. */
static int size_class(int64_t size)
{
    return size < 8 ? 0 : size < (1 << 16) ? 1 : size < (1 << 22) ? 2 : 3;
}

static bool is_empty(const DLTensor *tensor)
{
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (tensor->shape[axis] == 0)
            return true;
    return false;
}

static bool is_free_stride(const Expr *stride)
{
    return stride->op == OP_VAR && stride->min < 0;
}

static bool strides_fit(const Expr *const *strides, const DLTensor *tensor, Arena *arena,
                        Map *values)
{
    for (int axis = 0; axis < tensor->ndim; axis++)
        if (is_free_stride(strides[axis]) && !map_get(values, strides[axis]))
            assign_value(arena, values, strides[axis], (Bits)tensor->strides[axis]);
    for (int axis = 0; axis < tensor->ndim && !is_empty(tensor); axis++)
        if (tensor->shape[axis] > 1 &&
            evaluate(arena, values, strides[axis]) != tensor->strides[axis])
            return false;
    return true;
}

static bool fits(const Module *module, const Variant *variant, Layouts *layouts)
{
    EACH (size, module->graph->sizes) {
        const int64_t *planned_for = map_get(&variant->cx.hints, size->node->var);
        if (size_class(*planned_for) !=
            size_class(evaluate(layouts->arena, &layouts->sizes, size->node->var)))
            return false;
    }
    for (int param = 0; param < param_count(module); param++) {
        const DLTensor *tensor = &layouts->tensors[param];
        if (tensor->ndim == 0)
            continue;
        if (tensor->strides ? !strides_fit(variant->plan.strides[param], tensor, layouts->arena,
                                           &layouts->sizes)
                            : !variant->chosen[param])
            return false;
    }
    return true;
}

/* ---- New variants ---- */

/* Formulas for the tensor's strides. A stride that continues another axis is kept as that
 * product, so that the variant serves other sizes and the two axes can merge. */
static const Expr **stride_formulas(Context *cx, const Node *node, const DLTensor *tensor,
                                    bool exact)
{
    Order order = row_major(node);
    const Expr **strides = dense_strides(cx, node, &order);
    if (is_empty(tensor))
        return strides;
    Order known = {0};
    for (int i = order.count - 1; i >= 0; i--) {
        int axis = order.axes[i], at = known.count++;
        for (; at > 0 && tensor->shape[axis] > 1 &&
               llabs(tensor->strides[known.axes[at - 1]]) > llabs(tensor->strides[axis]) &&
               tensor->shape[known.axes[at - 1]] > 1;
             at--)
            known.axes[at] = known.axes[at - 1];
        known.axes[at] = (uint8_t)axis;
    }
    const Expr *continued = ix(cx, 1);
    for (int i = 0; i < known.count; i++) {
        int axis = known.axes[i];
        int64_t stride = tensor->strides[axis];
        if (tensor->shape[axis] == 1 || estimate(cx, continued) == stride)
            strides[axis] = continued;
        else
            strides[axis] = exact || llabs(stride) <= 1
                                ? ix(cx, stride)
                                : ex_size_var(cx, "stride", INT64_MIN, stride);
        if (!is_int(strides[axis], 0))
            continued = ix_mul(cx, strides[axis], node->shape[axis]);
    }
    return strides;
}

static void build_variant(const Module *module, Variant *variant, Layouts *layouts, bool exact)
{
    Context *cx = &variant->cx;
    int count = param_count(module);
    EACH (size, module->graph->sizes)
        assign_value(&cx->arena, &cx->hints, size->node->var,
                     (Bits)evaluate(layouts->arena, &layouts->sizes, size->node->var));
    Plan *plan = &variant->plan;
    *plan = (Plan){.cx = cx,
                   .graph = module->graph,
                   .outputs = module->outputs,
                   .wide = module->backend == BACKEND_REFERENCE};
    plan->strides = NEW(&cx->arena, const Expr **, count);
    variant->chosen = NEW(&cx->arena, bool, count);
    variant->in_place = NEW(&cx->arena, bool, count);
    for (int param = 0; param < count; param++) {
        const DLTensor *tensor = &layouts->tensors[param];
        variant->chosen[param] = !tensor->strides;
        if (tensor->strides)
            plan->strides[param] = stride_formulas(cx, param_node(module, param), tensor, exact);
    }
    plan_graph(plan);
    make_kernels(plan, module->backend, &variant->kernels);
    for (int param = 0; !is_output(module, param); param++)
        variant->in_place[param] = plan_allows_in_place(plan, param) &&
                                   !LAST(variant->kernels.of_groups)->func.repeats_stores;
}

static Variant *new_variant(const Module *module, Layouts *layouts, bool exact)
{
    Context cx = context_within(&module->graph->cx);
    Variant *variant = NEW(&cx.arena, Variant, 1);
    variant->cx = cx;
    Catch catch;
    ON_FAILURE (catch) {
        free_variant(variant);
        rethrow();
    }
    build_variant(module, variant, layouts, exact);
    EXPECT(fits(module, variant, layouts));
    catch_end(&catch);
    return variant;
}

const Variant *variant_for(Module *module, Layouts *layouts)
{
    int count = 0;
    for (const Variant *variant = module->variants; variant; variant = variant->next, count++)
        if (fits(module, variant, layouts))
            return variant;
    Variant *variant =
        new_variant(module, layouts, count < EXACT_VARIANTS && module->graph->sizes.count == 0);
    variant->next = module->variants;
    while (!atomic_compare_exchange_weak(&module->variants, &variant->next, variant))
        continue;
    return variant;
}
