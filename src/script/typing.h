/* typing.h: a script's values, and the rules by which operands of different dtypes meet.
 *
 * The rules are TVM's: a literal is an int32 or a float32, a float beats an integer, the wider
 * type beats the narrower, and unsigned beats signed.
 */
#ifndef PLAIT_SCRIPT_TYPING_H
#define PLAIT_SCRIPT_TYPING_H

#include "ffi/args.h"
#include "ir/stmt.h"

/* Every pass recurses over expressions, so their depth is bounded. */
enum { DEEPEST_VALUE = 2000 };

/* `dtype` is what the script sees, and `expr` may be more exact: an INDEX for arithmetic on loops
 * and sizes, float32 for arithmetic on narrower floats, float64 for a literal. */
typedef struct {
    const Expr *expr;
    Dtype dtype;
} Typed;

Typed typed(const Expr *e);
Typed typed_literal(Context *cx, const plait_any *number);
Typed typed_constant(Context *cx, Dtype dtype, const plait_any *number);

Dtype promoted(Dtype a, Dtype b);

/* Rounded or wrapped to `dtype`. */
const Expr *as_dtype(Context *cx, Dtype dtype, Typed a);

/* These fail, saying that `role` must be an integer, or a bool. */
const Expr *as_index(Context *cx, Typed a, const char *role);
const Expr *as_condition(Typed a, const char *role);

/* An op of ir/ops.h, on as many operands as it takes. */
Typed typed_op(Context *cx, Op op, const Typed *in);
Typed typed_select(Context *cx, const Expr *condition, Typed a, Typed b);

#endif
