/* intrinsics.h: the operators and functions that a script's expressions may call, by name. */
#ifndef PLAIT_SCRIPT_INTRINSICS_H
#define PLAIT_SCRIPT_INTRINSICS_H

#include "script/typing.h"

/* An op of ir/ops.h is named by its text, and those that intrinsics.c composes by its table. */
Typed call_intrinsic(Context *cx, const char *name, const Typed *in, int count);

/* The bits of `a`, as a `dtype` of the same width. */
Typed typed_reinterpret(Context *cx, Dtype dtype, Typed a);

/* The least or greatest finite value. */
Typed typed_limit(Context *cx, Dtype dtype, bool greatest);

#endif
