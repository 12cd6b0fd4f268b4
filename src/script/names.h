/* names.h: distinct Python identifiers for what is in scope in a printed script. */
#ifndef PLAIT_SCRIPT_NAMES_H
#define PLAIT_SCRIPT_NAMES_H

#include "base/map.h"

typedef struct {
    const char *identifier;
    int position; /* among those in scope */
} Name;

/* Start one as `Names names = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    bool anonymous; /* identifiers tell only their position */
    Map of_things, taken;
    LIST(const char *) in_scope;
} Names;

/* Names `thing`, as nearly as may be `wish`, until release_names. */
const char *declare_name(Names *names, const void *thing, const char *wish);

/* The latest name of `thing`, or NULL. */
const Name *name_for(const Names *names, const void *thing);

/* Frees all but the first `count` identifiers in scope. */
void release_names(Names *names, int count);

#endif
