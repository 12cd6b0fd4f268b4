/* launch.h: how a lowered function's host program and its launches meet. */
#ifndef PLAIT_LOWER_LAUNCH_H
#define PLAIT_LOWER_LAUNCH_H

#include "ir/stmt.h"

typedef struct {
    Body launches; /* in the order that numbers them */
    /* What each launch is passed: the function's parameters, the shared buffers, and the
     * variables of the host's loops. */
    LIST(Param) arguments;
} Launches;

Launches launches_of(Context *cx, const Func *func);

#endif
