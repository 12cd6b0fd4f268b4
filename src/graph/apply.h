/* apply.h: ops by name, as front ends call them. docs/c-api.md lists their arguments. */
#ifndef PLAIT_GRAPH_APPLY_H
#define PLAIT_GRAPH_APPLY_H

#include "ffi/args.h"
#include "graph/graph.h"

/* Applies the op that `args->callee` names, after checking its arguments. */
Node *graph_apply(Graph *graph, Args *args);

Node *take_node(const Graph *graph, Args *args);

/* An int where it is known, else the operand of a symbolic size. */
plait_any extent_as_any(Node *node, int64_t axis);

#endif
