/* whole.h: all of a graph as one function of the loop IR, for people to schedule.
 *
 * Parameters and temporaries have the shapes of the graph's values, and loops follow their axes.
 * Each block's annotation "plait.kernel" numbers the group that the plan put it in.
 */
#ifndef PLAIT_GRAPH_WHOLE_H
#define PLAIT_GRAPH_WHOLE_H

#include "graph/plan.h"

/* The function lies in `cx` and needs nothing of `plan`, of which only cx, graph, outputs and
 * names are given. A named input or output gives its name to its parameter. */
Func translate_whole(Context *cx, Plan *plan);

#endif
