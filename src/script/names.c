#include "script/names.h"

#include "base/text.h"

#include <string.h>

static const char reserved[] =
    " False I None T True __debug__ and as assert async await break class continue def del elif "
    "else except finally for from global if import in is lambda nonlocal not or pass raise range "
    "return try while with yield ";

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *as_identifier(Arena *arena, const char *wish)
{
    char *identifier = (char *)format(arena, "%s%s", !*wish || is_digit(*wish) ? "_" : "", wish);
    for (char *c = identifier; *c; c++)
        if (!is_digit(*c) && !((*c | ' ') >= 'a' && (*c | ' ') <= 'z'))
            *c = '_';
    return strstr(reserved, format(arena, " %s ", identifier)) ? format(arena, "%s_", identifier)
                                                               : identifier;
}

static void set_taken(Names *names, const char *identifier, bool taken)
{
    struct MapEntry *entry = map_text_entry(names->arena, &names->taken, identifier);
    entry->key = identifier;
    entry->value = taken ? identifier : NULL;
}

const char *declare_name(Names *names, const void *thing, const char *wish)
{
    Arena *arena = names->arena;
    int position = names->in_scope.count;
    const char *stem =
        names->anonymous ? format(arena, "_%d", position) : as_identifier(arena, wish);
    Name name = {stem, position};
    /* After a few tries the position serves, so that many namesakes take linear time. */
    for (int tries = 1; map_text_get(&names->taken, name.identifier); tries++)
        name.identifier = format(arena, "%s_%d", stem, tries < 10 ? tries : position + tries);
    set_taken(names, name.identifier, true);
    PUSH(arena, names->in_scope, name.identifier);
    map_put(arena, &names->of_things, thing, arena_copy(arena, &name, sizeof name));
    return name.identifier;
}

const Name *name_for(const Names *names, const void *thing)
{
    return map_get(&names->of_things, thing);
}

void release_names(Names *names, int count)
{
    while (names->in_scope.count > count)
        set_taken(names, names->in_scope.at[--names->in_scope.count], false);
}
