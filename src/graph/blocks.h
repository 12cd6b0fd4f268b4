/* blocks.h: stages as blocks of the loop IR, one loop nest a block.
 *
 * It serves translate.c, which makes a kernel of one group, and whole.c, which makes a program of
 * them all. They differ in what becomes of sizes, of the plan's buffers and of names.
 */
#ifndef PLAIT_GRAPH_BLOCKS_H
#define PLAIT_GRAPH_BLOCKS_H

#include "graph/plan.h"

/* Of a stage's blocks, and of the temporaries that they write. */
typedef struct {
    const char *reduction, *value;
} StageNames;

typedef struct Translator Translator;

struct Translator {
    /* Given. */
    Context *cx; /* the function's */
    const Plan *plan;
    /* What stands for an expression of the plan's that no axis changes. */
    const Expr *(*lift_fixed)(Translator *t, const Expr *value);
    /* What stands for the element of an argument, or of a stage that escapes its group. */
    const Expr *(*lift_access)(Translator *t, const Expr *load, const Expr *mask, bool writes);
    StageNames (*name_stage)(Translator *t, int position);
    Annotations annotations; /* for each block */

    /* Made. */
    Func func;
    int temporaries; /* their allocations open the body */
    Map targets;     /* by stage */

    /* Of the stage in hand. */
    const Stage *stage;
    Exprs shared;
    Map lifted;
};

/* `extents` are those of the group's shared axes, in the function's context. */
void add_blocks(Translator *t, const Group *group, Exprs extents);

/* An expression of the stage in hand, in the function's context. */
const Expr *lift(Translator *t, const Expr *e);

/* An extent is never negative, even where its formula does not show it. */
const Expr *extent_value(const Plan *plan, const Expr *axis);

Buffer *add_temporary(Translator *t, const char *name, Type type, Exprs shape);

/* Such as "sum" or "argmax". */
const char *reduction_name(const Node *node);

#endif
