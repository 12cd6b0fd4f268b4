/* solve.h: questions about indices that their normal form does not settle. */
#ifndef PLAIT_IR_SOLVE_H
#define PLAIT_IR_SOLVE_H

#include "ir/stmt.h"

/* Whether `condition` can hold while each of `zeros` is 0, with every variable in its range.
 * False is certain; true is not. What loads from memory is taken to be anything. */
bool may_hold(Context *cx, const Expr *condition, Exprs zeros);

/* Whether `claim` holds wherever `given` does. True is certain; false is not. */
bool implies(Context *cx, const Expr *given, const Expr *claim);

/* `condition`, less the conjuncts that `given` implies. */
const Expr *simplified_given(Context *cx, const Expr *given, const Expr *condition);

/* A guess at the values of `unknowns` for which each of `indices` equals its target, reading sums
 * as digits. It is right for splits, fusions and shifts, but the caller must check it. An unknown
 * that the indices do not name is NULL. */
Exprs invert(Context *cx, Exprs unknowns, Exprs indices, Exprs targets);

/* The least or the greatest value of `e` as `loops` run, or NULL if it is not known. */
const Expr *extreme_over(Context *cx, const Expr *e, Body loops, bool greatest);

/* The n for which `condition` says var < n, or NULL. */
const Expr *limit_from(Context *cx, const Expr *condition, const Expr *var);

bool loads_from_memory(Context *cx, const Expr *e);
bool names_a_loop(Context *cx, const Expr *e); /* or an axis */

#endif
