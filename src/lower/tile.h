/* tile.h: a copy under two vectorised loops, as square tiles transposed in registers. */
#ifndef PLAIT_LOWER_TILE_H
#define PLAIT_LOWER_TILE_H

#include "base/target.h"
#include "ir/stmt.h"

/* What replaces `outer`; empty unless it holds just another vectorised loop. That takes a copy
 * from elements contiguous along the outer loop to ones contiguous along the inner. For anything
 * else the outer loop becomes serial. */
Body lower_tile_copy(Context *cx, const Target *target, const Stmt *outer);

#endif
