/* loader.h: link a relocatable ELF object into this process. */
#ifndef PLAIT_RUNTIME_LOADER_H
#define PLAIT_RUNTIME_LOADER_H

#include "runtime/blob.h"
#include "runtime/native.h"

/* Map `object` for good, and set functions[i] to its function names[i]. Fails, leaving nothing
 * mapped, unless it is only code and constants that need nothing beyond libm and libc. */
void load_object(Arena *scratch, Blob object, int count, const char *const *names,
                 NativeFunction **functions);

#endif
