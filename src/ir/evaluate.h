/* evaluate.h: what each op means on numbers. Constant folding and the interpreter share it. */
#ifndef PLAIT_IR_EVALUATE_H
#define PLAIT_IR_EVALUATE_H

#include "ir/expr.h"

/* One lane of the elementwise node `e`, given that lane of each operand. Elementary functions
 * come from the C library, in double precision. */
Bits evaluate_lane(const Expr *e, const Bits *in);

/* Whether evaluate_lane covers `op`: all but leaves, and the ops that cross lanes. */
bool is_elementwise(Op op);

#endif
