#include "script/program.h"

static void destroy_space(void *object)
{
    Space *space = object;
    arena_free(&space->cx.arena);
    plait_release(space->parent);
}

static const Class space_class = {"a space", destroy_space};

Space *space_new(Space *parent)
{
    Space *space = object_new(&space_class, sizeof *space);
    if (parent) {
        plait_retain(space->parent = parent);
        space->cx = context_within(&parent->cx);
    }
    return space;
}

static void destroy_program(void *object)
{
    plait_release(((Program *)object)->space);
}

const Class program_class = {"a program", destroy_program};

Program *program_new(Space *space, Func func)
{
    Program *program = object_new(&program_class, sizeof *program);
    plait_retain(program->space = space);
    program->func = func;
    return program;
}
