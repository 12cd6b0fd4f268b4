/* interp.h: the reference interpreter. It runs a function at any stage, and fails on an access out
 * of bounds, a read of a temporary that was not written, or a race between parallel iterations. */
#ifndef PLAIT_INTERP_INTERP_H
#define PLAIT_INTERP_INTERP_H

#include "ir/stmt.h"

/* The bytes that may be touched through a pointer. */
typedef struct {
    char *low, *high;
} Span;

/* One word, and for a buffer one span, for each parameter. All memory comes from `cx`, which is
 * the function's context or one within that. */
void interpret(Context *cx, const Func *func, const plait_word *args, const Span *spans);

#endif
