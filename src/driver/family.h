/* family.h: what the process remembers of kernels, so that it compiles few.
 *
 * A family is all the kernels of one structure. Its first member has every size and constant
 * compiled in. A slot that is then seen to change becomes a parameter, and once sizes have
 * changed in two ways, or in a new way for a caller who knows them to vary, they all do.
 */
#ifndef PLAIT_DRIVER_FAMILY_H
#define PLAIT_DRIVER_FAMILY_H

#include "driver/kernel.h"

/* Set pinned[i] if slots[i] should be compiled in. `varies` says that sizes are known to change. */
void choose_pinned(const char *structure, Exprs slots, bool varies, bool *pinned);

Kernel *find_kernel(const char *key);
void share_kernel(Kernel *kernel);

#endif
