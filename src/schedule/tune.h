/* tune.h: what a C compiler would do for the loops that a schedule left alone. */
#ifndef PLAIT_SCHEDULE_TUNE_H
#define PLAIT_SCHEDULE_TUNE_H

#include "base/target.h"
#include "schedule/schedule.h"

/* Give every loop the kind that it is lowered as. Needs: no block inside another. */
void tune_loops(Schedule *s, const Target *target);

#endif
