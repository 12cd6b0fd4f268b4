/* cost.h: rough instruction counts, for choosing how many threads and how much unrolling. */
#ifndef PLAIT_IR_COST_H
#define PLAIT_IR_COST_H

#include "ir/stmt.h"

/* Less work than this is done sooner than a second thread can be told about it. */
enum { WORK_FOR_A_THREAD = 250000 };

/* Of running every store in `body` once. Moving a byte counts as much as an op. */
int body_cost(Context *cx, Body body);

/* Of running `body`, one element at a time, with every loop at its variable's full extent. */
const Expr *body_work(Context *cx, Body body);

#endif
