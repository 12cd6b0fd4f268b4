/* check.c: match a call's arguments against a module, before anything is compiled or written. */
#include "driver/binding.h"

#include "driver/overlap.h"
#include "ffi/args.h"
#include "ir/evaluate.h"
#include "ir/print.h"

#include <inttypes.h>

static const char *param_text(Binding *binding, int param)
{
    const Module *module = binding->module;
    if (is_output(module, param))
        return format(&binding->cx.arena, "output %d", param - module->graph->arguments.count);
    return format(&binding->cx.arena, "argument '%s'", module->graph->arguments.at[param].name);
}

static const char *extents_text(Arena *arena, const DLTensor *tensor)
{
    Text text = {.arena = arena};
    for (int axis = 0; axis < tensor->ndim; axis++)
        text_add(&text, axis ? ", %" PRId64 : "%" PRId64, tensor->shape[axis]);
    return format(arena, "(%s%s)", text_string(&text), tensor->ndim == 1 ? "," : "");
}

static _Noreturn void fail_shape(Binding *binding, int param, const DLTensor *given)
{
    const Node *node = param_node(binding->module, param);
    Text known = {.arena = &binding->cx.arena};
    EACH (size, binding->module->graph->sizes) {
        const int64_t *value = map_get(&binding->layouts.sizes, size->node->var);
        if (value)
            text_add(&known, "%s %s = %" PRId64, known.size ? "," : " with", size->name, *value);
    }
    const char *wanted = shape_text(&binding->cx, node->shape, node->rank);
    fail(PLAIT_ERR_VALUE, "%s has shape %s; it must be %s%s", param_text(binding, param),
         extents_text(&binding->cx.arena, given), wanted, text_string(&known));
}

/* The tensor given for `param`, or NULL for a scalar or an output that was left open. */
static const DLTensor *given_tensor(Binding *binding, int param, const plait_any *arg)
{
    const Node *node = param_node(binding->module, param);
    if (!is_output(binding->module, param) && node->kind == NODE_SCALAR) {
        if (!is_number(arg) ||
            (arg->type_index == PLAIT_FLOAT && !dtype_is(node->dtype, KIND_FLOAT)))
            fail(PLAIT_ERR_TYPE, "%s must be a number that converts to %s",
                 param_text(binding, param), dtype_name(node->dtype));
        return NULL;
    }
    if (is_output(binding->module, param) && arg->type_index == PLAIT_NONE)
        return NULL;
    if (arg->type_index != PLAIT_DLTENSOR || !arg->as.pointer)
        fail(PLAIT_ERR_TYPE, "%s must be an array", param_text(binding, param));
    const DLTensor *tensor = arg->as.pointer;
    if (tensor->device.device_type != kDLCPU && tensor->device.device_type != kDLCUDAHost)
        fail(PLAIT_ERR_VALUE,
             "%s is on DLPack device type %d, but the module runs on the CPU; copy it there",
             param_text(binding, param), tensor->device.device_type);
    Dtype dtype = dtype_from_dlpack(tensor->dtype), wanted = param_dtype(binding->module, param);
    if (dtype != wanted)
        fail(PLAIT_ERR_TYPE, "%s has dtype %s; it must be %s", param_text(binding, param),
             dtype_name(dtype), dtype_name(wanted));
    if (tensor->ndim != node->rank)
        fail_shape(binding, param, tensor);
    return tensor;
}

/* The first input that has a size as an extent gives it its value. */
static void learn_sizes(Binding *binding, int param, const DLTensor *tensor)
{
    const Node *node = param_node(binding->module, param);
    for (int axis = 0; axis < node->rank; axis++) {
        if (tensor->shape[axis] < 0)
            fail_shape(binding, param, tensor);
        if (node->shape[axis]->op == OP_VAR && !map_get(&binding->layouts.sizes, node->shape[axis]))
            assign_value(&binding->cx.arena, &binding->layouts.sizes, node->shape[axis],
                         (Bits)tensor->shape[axis]);
    }
}

static int64_t *row_major_strides(Arena *arena, const DLTensor *tensor)
{
    int64_t *strides = NEW(arena, int64_t, tensor->ndim);
    for (int64_t axis = tensor->ndim - 1, stride = 1; axis >= 0; axis--) {
        strides[axis] = stride;
        stride = (int64_t)((uint64_t)stride * (uint64_t)tensor->shape[axis]);
    }
    return strides;
}

static void describe(Binding *binding, int param, const DLTensor *given, bool is_open)
{
    Arena *arena = &binding->cx.arena;
    const Node *node = param_node(binding->module, param);
    DLTensor *tensor = &binding->layouts.tensors[param];
    *tensor = (DLTensor){.device = {kDLCPU, 0},
                         .ndim = node->rank,
                         .shape = NEW(arena, int64_t, node->rank),
                         .dtype = dtype_to_dlpack(param_dtype(binding->module, param))};
    for (int axis = 0; axis < node->rank; axis++) {
        tensor->shape[axis] = evaluate(arena, &binding->layouts.sizes, node->shape[axis]);
        if (given && given->shape[axis] != tensor->shape[axis])
            fail_shape(binding, param, given);
    }
    if (is_open)
        return;
    tensor->strides = given && given->strides
                          ? arena_copy(arena, given->strides, (size_t)node->rank * sizeof(int64_t))
                          : row_major_strides(arena, tensor);
    if (is_output(binding->module, param) && may_overlap_itself(tensor))
        fail(PLAIT_ERR_VALUE,
             "%s overlaps itself, as a broadcast view does; pass an array whose elements are "
             "distinct",
             param_text(binding, param));
}

void check_arguments(Binding *binding, const plait_any *args, int count)
{
    const Module *module = binding->module;
    Layouts *layouts = &binding->layouts;
    int params = param_count(module);
    if (args && count != params)
        fail(PLAIT_ERR_TYPE,
             "the module takes %d inputs and then %d outputs, but was given %d arguments",
             module->graph->arguments.count, module->outputs.count, count);
    *layouts = (Layouts){.arena = &binding->cx.arena,
                         .tensors = NEW(&binding->cx.arena, DLTensor, params)};
    const DLTensor **given = NEW(&binding->cx.arena, const DLTensor *, params);
    for (int param = 0; args && param < params; param++) {
        given[param] = given_tensor(binding, param, &args[param]);
        if (given[param] && !is_output(module, param))
            learn_sizes(binding, param, given[param]);
    }
    EACH (size, module->graph->sizes)
        if (!args)
            assign_value(&binding->cx.arena, &layouts->sizes, size->node->var,
                         (Bits)size->node->var->var->hint);
    for (int param = 0; !is_output(module, param); param++)
        describe(binding, param, given[param], false);
    EACH (check, module->graph->checks)
        if (args && !evaluate(&binding->cx.arena, &layouts->sizes, check->condition))
            fail(check->status, "%s", check->message);
    for (int param = module->graph->arguments.count; param < params; param++)
        describe(binding, param, given[param], args && !given[param]);
}
