#include "api/registry.h"

#include <string.h>

static const plait_registered *const tables[] = {
    core_functions,
    module_functions,
};

static int call_in(Context *cx, const Handle *handle, Args *args, plait_any *result)
{
    Catch catch;
    ON_FAILURE (catch)
        return -1;
    *result = handle->implementation(cx, args);
    catch_end(&catch);
    return 0;
}

int call_packed(void *handle, const plait_any *items, int32_t count, plait_any *result)
{
    Context cx = {0};
    int status =
        call_in(&cx, handle, &(Args){((const Handle *)handle)->name, items, count, 0}, result);
    arena_free(&cx.arena);
    return status;
}

const plait_registered *plait_find_function(const char *name)
{
    for (int i = 0; i < COUNT_OF(tables); i++)
        for (const plait_registered *row = tables[i]; row->name; row++)
            if (strcmp(row->name, name) == 0)
                return row;
    return NULL;
}
