/* native.h: from C source to functions in memory, through the disk cache and the C compiler. */
#ifndef PLAIT_RUNTIME_NATIVE_H
#define PLAIT_RUNTIME_NATIVE_H

#include "base/target.h"
#include "base/text.h"

typedef void NativeFunction(void);

/* Set functions[i] to the global function names[i] of `source`, which includes no header, has no
 * writable data and calls only the C library's maths and memory functions. The code stays loaded
 * for good. Counts a compile or a cache hit. `scratch` holds temporaries. */
void native_load(Arena *scratch, const Target *target, const char *source, int count,
                 const char *const *names, NativeFunction **functions);

/* `name: value` lines about the compiler. A missing one is described, not a failure. */
void native_describe(Text *text);

#endif
