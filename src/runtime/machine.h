/* machine.h: what this machine and this process offer. */
#ifndef PLAIT_RUNTIME_MACHINE_H
#define PLAIT_RUNTIME_MACHINE_H

#include "base/target.h"

/* The best ISA that the CPU runs, lowered to PLAIT_ISA if that is set; its caches; and the
 * threads that a launch would get. Reads the environment at each call. Fails on a bad setting. */
Target machine_target(void);

#endif
