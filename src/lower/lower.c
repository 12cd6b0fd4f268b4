#include "lower/lower.h"

#include "ir/print.h"
#include "ir/verify.h"
#include "lower/passes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// clang-format off
static const struct {
    const char *name;
    Pass *run;
} pipeline[] = {
    {"erase",     erase_blocks},
    {"tighten",   tighten_loops},
    {"unroll",    unroll_loops},
    {"launch",    form_launches},
    {"place",     place_buffers},   /* needs the dimensions that flattening loses */
    {"flatten",   flatten_buffers},
    {"expand",    expand_ops},      /* once for all lanes */
    {"forward",   forward_stores},
    {"peel",      peel_edges},
    {"vectorize", vectorize_loops},
    {"keep",      keep_state_in_registers},
    {"indices",   expand_indices},  /* vectorising reasons about division */
    {"hoist",     hoist_values},
};
// clang-format on

bool dump_wanted(const char *stage)
{
    const char *list = getenv("PLAIT_DUMP");
    while (list && *list) {
        size_t length = strcspn(list, ", ");
        if ((length == strlen(stage) && strncmp(list, stage, length) == 0) ||
            (length == 3 && strncmp(list, "all", length) == 0))
            return true;
        list += length + (list[length] != '\0');
    }
    return false;
}

void dump_func(Context *cx, const Func *func, const char *stage)
{
    if (dump_wanted(stage))
        fprintf(stderr, "# after %s\n%s\n", stage, func_text(cx, func));
}

void lower_func(Context *cx, const Target *target, Func *func, bool verifies)
{
    for (int i = 0; i < COUNT_OF(pipeline); i++) {
        pipeline[i].run(cx, target, func);
        dump_func(cx, func, pipeline[i].name);
        if (verifies || i + 1 == COUNT_OF(pipeline))
            verify_func(cx, func, pipeline[i].name);
    }
}
