/* verify.h: check that a function is well formed, at any stage. */
#ifndef PLAIT_IR_VERIFY_H
#define PLAIT_IR_VERIFY_H

#include "ir/stmt.h"

/* Fails, naming `stage`, unless operands have the right types and every variable and buffer is in
 * scope where it is used. */
void verify_func(Context *cx, const Func *func, const char *stage);

#endif
