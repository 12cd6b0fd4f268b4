/* module.h: a frozen graph, and the variants of it that were compiled for its arguments' layouts.
 */
#ifndef PLAIT_DRIVER_MODULE_H
#define PLAIT_DRIVER_MODULE_H

#include "driver/kernel.h"

#include <stdatomic.h>

typedef struct plait_module Module;

/* A variant changes no more once it is in its module's list, so readers need no lock. */
typedef struct Variant {
    struct Variant *next;
    Context cx;
    Plan plan;
    KernelSet kernels;
    bool *chosen;   /* for each parameter: an output whose dense layout the plan chose */
    bool *in_place; /* for each parameter: an input that may also be the output */
} Variant;

struct plait_module {
    Object object;
    Graph *graph;
    Nodes outputs;
    Backend backend;
    _Atomic(Variant *) variants;
};

extern const Class module_class;

Module *module_new(Graph *graph, Node *const *outputs, int count, const char *target);

static inline int param_count(const Module *module)
{
    return module->graph->arguments.count + module->outputs.count;
}

static inline bool is_output(const Module *module, int param)
{
    return param >= module->graph->arguments.count;
}

const Node *param_node(const Module *module, int param);
Dtype param_dtype(const Module *module, int param);

/* The layouts of one call. */
typedef struct {
    Arena *arena;
    Map sizes;         /* the value of each symbolic size, and of what was computed from them */
    DLTensor *tensors; /* for each parameter, with no data; strides are NULL where not given */
} Layouts;

/* A variant that fits `layouts`, compiled if there is none. Gives its stride symbols their values.
 */
const Variant *variant_for(Module *module, Layouts *layouts);

#endif
