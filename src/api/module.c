/* module.c: packed functions on modules and bindings. docs/c-api.md lists them. */
#include "api/registry.h"
#include "driver/binding.h"
#include "graph/apply.h"

static plait_any build_module(Context *cx, Args *args)
{
    Graph *graph = take_object(args, &graph_class);
    const char *target = take_text(args);
    Nodes outputs = {0};
    while (args_remain(args))
        PUSH(&cx->arena, outputs, take_node(graph, args));
    return any_from_object(module_of_graph(graph, outputs.at, outputs.count, target));
}

static plait_any build_program(Context *cx, Args *args)
{
    (void)cx;
    Program *program = take_object(args, &program_class);
    return any_from_object(module_of_program(program, take_text(args)));
}

static plait_any bind_dense(Context *cx, Args *args)
{
    (void)cx;
    return any_from_object(binding_new(take_object(args, &module_class), NULL, 0));
}

static plait_any is_fixed(Context *cx, Args *args)
{
    (void)cx;
    const Binding *binding = take_object(args, &binding_class);
    int64_t param = take_int(args);
    if (param < 0 || param >= binding->module->params.count)
        fail(PLAIT_ERR_INDEX, "binding.is_fixed: the module has %d parameters",
             binding->module->params.count);
    return (plait_any){PLAIT_BOOL, 0, {binding->is_fixed[param]}};
}

static plait_any explain(Context *cx, Args *args)
{
    return any_from_text(binding_explain(cx, take_object(args, &binding_class)));
}

static plait_any source(Context *cx, Args *args)
{
    return any_from_text(binding_source(cx, take_object(args, &binding_class)));
}

const plait_registered module_functions[] = {
    REGISTER("module.build", build_module),
    REGISTER("module.from_program", build_program),
    REGISTER("module.bind_dense", bind_dense),
    REGISTER("binding.is_fixed", is_fixed),
    REGISTER("binding.explain", explain),
    REGISTER("binding.source", source),
    {0},
};
