/* function.h: `plait.Function`, a packed function that Python calls. */
#ifndef PLAIT_PYTHON_FUNCTION_H
#define PLAIT_PYTHON_FUNCTION_H

#include "python/extension.h"

extern PyTypeObject FunctionType;

/* A Function that runs `call(handle, ...)` without the GIL. Arrays reach it as PLAIT_TENSOR.
 * `call` says why it fails by plait_set_error, by raise_text (ffi/raised.h), or to tvm-ffi.
 * `release(handle)`, unless NULL, runs once on any thread: after the last use, or on failure. */
PyObject *wrap_function(plait_function call, void *handle, void (*release)(void *handle));

/* Takes over a reference to an object of PLAIT_FUNCTION, even on failure. */
PyObject *wrap_function_object(void *object);

/* The object of PLAIT_FUNCTION that a Function holds, borrowed. */
void *function_object_of(PyObject *function);

/* The array that a call, still running on this thread, passed as `tensor`; else NULL. Borrowed. */
PyObject *array_behind(const void *tensor);

#endif
