/* print.h: the loop IR as text, at any stage. Functions that print alike are alike. */
#ifndef PLAIT_IR_PRINT_H
#define PLAIT_IR_PRINT_H

#include "base/text.h"
#include "ir/stmt.h"

const char *expr_text(Context *cx, const Expr *e);
const char *func_text(Context *cx, const Func *func);

/* As Python writes a tuple: (3, n) or (3,). */
const char *shape_text(Context *cx, const Expr *const *shape, int rank);

/* A float as Python, in as few digits as give it back. One that is not finite is a string. */
const char *real_text(Arena *arena, Dtype dtype, Bits bits);

#endif
