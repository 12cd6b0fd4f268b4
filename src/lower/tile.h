/* tile.h: a store under two vectorised loops, as square tiles.
 *
 * An operand that is contiguous along the outer loop is loaded that way, and transposed in
 * registers. The last tile along each loop is shifted inwards, so some elements are stored twice.
 */
#ifndef PLAIT_LOWER_TILE_H
#define PLAIT_LOWER_TILE_H

#include "base/target.h"
#include "ir/stmt.h"

/* What replaces `outer`; empty unless it holds just another vectorised loop. If that is not a
 * single store of the right form, the outer loop becomes serial. */
Body lower_tiles(Context *cx, const Target *target, Func *func, const Stmt *outer);

#endif
