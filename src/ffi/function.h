/* function.h: a packed function as a counted object, so that it can be an argument or a result. */
#ifndef PLAIT_FFI_FUNCTION_H
#define PLAIT_FFI_FUNCTION_H

#include "ffi/object.h"

/* How every object of PLAIT_FUNCTION begins, whoever made it. */
typedef struct {
    plait_object header;
    plait_function call; /* its handle is the object */
    void *cpp_call;
} FunctionObject;

/* What a function object of ours runs. */
typedef struct {
    plait_function call;
    void *handle;
    void (*release)(void *handle); /* may be NULL */
    bool may_block;                /* it may run long or wait for threads: let go of locks first */
} Callee;

/* Takes over the handle. NULL after a reported failure, which releases it. */
FunctionObject *function_new(Callee callee);

/* The shortest way to run `function`. It borrows from the object, so has nothing to release. */
Callee callee_of(FunctionObject *function);

static inline int function_call(FunctionObject *function, const plait_any *args, int32_t count,
                                plait_any *result)
{
    return function->call(function, args, count, result);
}

#endif
