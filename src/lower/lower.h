/* lower.h: from a scheduled function to one that a renderer only has to spell.
 *
 * What is left is launches, the host's loops and ifs around them, and the buffers that they share.
 * Inside a launch are serial loops, ifs, stores, and lets whose operands are all variables or
 * constants. Buffers are flat, vectors and masks are explicit, and every op is one that the target
 * has.
 */
#ifndef PLAIT_LOWER_LOWER_H
#define PLAIT_LOWER_LOWER_H

#include "base/target.h"
#include "ir/stmt.h"

/* With `verifies`, the function is checked after every pass and not only the last. */
void lower_func(Context *cx, const Target *target, Func *func, bool verifies);

/* Print the function to stderr if PLAIT_DUMP names `stage`, or says "all". */
void dump_func(Context *cx, const Func *func, const char *stage);
bool dump_wanted(const char *stage);

#endif
