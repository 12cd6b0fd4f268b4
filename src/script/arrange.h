/* arrange.h: an expression in the form in which people write it. The result is only for printing.
 *
 * The normal form of an index follows the order in which its nodes were made. Here, terms go from
 * the greatest coefficient to the least and then by their variables' scopes, and those that are
 * negative are subtracted, so that equal indices of different programs print alike.
 */
#ifndef PLAIT_SCRIPT_ARRANGE_H
#define PLAIT_SCRIPT_ARRANGE_H

#include "ir/stmt.h"
#include "script/names.h"

/* Payloads that only arranged nodes have. */
enum {
    SELECT_IS_LAZY = 1, /* it stands for if_then_else, and its branches have lost their masks */
    DIVISOR_IS_TRUSTED, /* of an index: it is not negative, though its terms do not show that */
};

/* `lazily` looks for lazy SELECTs, in time that may be quadratic. */
Exprs arrange_exprs(Context *cx, const Names *names, Exprs exprs, bool lazily);

#endif
