/* trace.c: the record of a schedule's steps. */
#include "schedule/analysis.h"

#include "ir/print.h"

#include <string.h>

void record(Schedule *s, const char *primitive, const Operand *operands, int count, Body results)
{
    Step step = {.primitive = primitive, .results = results};
    for (int i = 0; i < count; i++)
        PUSH(&s->cx->arena, step.operands, operands[i]);
    PUSH(&s->cx->arena, s->trace, step);
}

void record_handles(Schedule *s, Body handles)
{
    EACH (handle, handles)
        PUSH(&s->cx->arena, LAST(s->trace).operands, (Operand){.handle = *handle});
}

/* A query matters only if a later step uses what it found. */
static bool *live_steps(const Schedule *s)
{
    Arena *arena = &s->cx->arena;
    bool *live = NEW(arena, bool, s->trace.count);
    Map wanted = {0};
    for (int i = s->trace.count - 1; i >= 0; i--) {
        const Step *step = &s->trace.at[i];
        live[i] = strncmp(step->primitive, "get_", 4) != 0;
        EACH (result, step->results) {
            live[i] |= map_get(&wanted, *result) != NULL;
            map_put(arena, &wanted, *result, NULL);
        }
        EACH (operand, step->operands)
            if (live[i] && operand->handle)
                map_put(arena, &wanted, operand->handle, operand->handle);
    }
    return live;
}

const char *trace_text(const Schedule *s)
{
    Arena *arena = &s->cx->arena;
    Text text = {.arena = arena};
    Map names = {0};
    int name_count = 0;
    const bool *live = live_steps(s);
    EACH (step, s->trace) {
        if (!live[step - s->trace.at])
            continue;
        Text call = {.arena = arena};
        EACH (operand, step->operands) {
            text_add(&call, operand == step->operands.at ? "%s" : ", %s",
                     operand->text ? "\"" : "");
            if (operand->text)
                text_add(&call, "%s\"", operand->text);
            else
                text_add(&call, "%s",
                         operand->size ? expr_text(s->cx, operand->size)
                                       : (const char *)map_get(&names, operand->handle));
        }
        EACH (result, step->results) {
            const char *name =
                format(arena, "%c%d", (*result)->kind == STMT_LOOP ? 'l' : 'b', name_count++);
            map_put(arena, &names, *result, name);
            text_add(&text, result == step->results.at ? "%s" : ", %s", name);
        }
        bool is_list_of_one = step->results.count == 1 && strcmp(step->primitive, "get_loops") == 0;
        text_add(&text, "%s%ssch.%s(%s)\n", is_list_of_one ? "," : "",
                 step->results.count ? " = " : "", step->primitive, text_string(&call));
    }
    return text_string(&text);
}
