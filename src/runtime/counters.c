#include "runtime/counters.h"

#include "base/error.h"

#include <string.h>

_Atomic int64_t counters[COUNTER_COUNT];

int64_t counter_named(const char *name)
{
    static const char *const names[] = {"compiles", "cache_hits", "launches", "fallbacks"};
    for (Counter counter = 0; counter < COUNTER_COUNT; counter++)
        if (strcmp(name, names[counter]) == 0)
            return counters[counter];
    fail(PLAIT_ERR_VALUE, "no counter is named '%s'", name);
}
