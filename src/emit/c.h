/* c.h: lowered functions as C for gcc and clang. The source includes no header, and no name in
 * it comes from the user. */
#ifndef PLAIT_EMIT_C_H
#define PLAIT_EMIT_C_H

#include "base/target.h"
#include "base/text.h"
#include "ir/stmt.h"

/* What each launch becomes. `args` holds the arguments that lower/launch.h lists.
 * It runs the iterations [begin, end), of which there is at least one. */
typedef void LaunchFunction(const plait_word *args, int64_t begin, int64_t end, char *scratch);

/* Once at the top of a file. */
const char *c_preamble(void);

/* The name of the function for launch number `launch`. */
const char *c_launch_name(Arena *arena, const char *kernel, int launch);

const char *emit_c(Context *cx, const Target *target, const Func *func, const char *kernel);

#endif
