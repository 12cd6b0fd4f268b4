#include "ffi/function.h"

typedef struct {
    FunctionObject object;
    Callee callee;
} OwnFunction;

static int call_own(void *self, const plait_any *args, int32_t count, plait_any *result)
{
    const Callee *callee = &((OwnFunction *)self)->callee;
    return callee->call(callee->handle, args, count, result);
}

static void release_callee(const Callee *callee)
{
    if (callee->release)
        callee->release(callee->handle);
}

static void delete_function(void *self, int flags)
{
    if (flags & DESTROY_CONTENTS)
        release_callee(&((OwnFunction *)self)->callee);
    object_delete_plain(self, flags);
}

FunctionObject *function_new(Callee callee)
{
    OwnFunction *function = object_allocate(sizeof *function, PLAIT_FUNCTION, delete_function);
    if (!function) {
        release_callee(&callee);
        return NULL;
    }
    function->object.call = call_own;
    function->callee = callee;
    return &function->object;
}

Callee callee_of(FunctionObject *function)
{
    if (function->call != call_own)
        return (Callee){function->call, function, NULL, true};
    Callee callee = ((OwnFunction *)function)->callee;
    callee.release = NULL;
    return callee;
}
