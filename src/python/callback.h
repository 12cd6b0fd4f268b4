/* callback.h: Python's objects, callables and exceptions in the keeping of C, on any thread. */
#ifndef PLAIT_PYTHON_CALLBACK_H
#define PLAIT_PYTHON_CALLBACK_H

#include "ffi/function.h"
#include "ffi/raised.h"
#include "python/extension.h"

/* An object of PLAIT_PYTHON, whoever made it. */
typedef struct {
    plait_object header;
    PyObject *object;
} Box;

Box *box_object(PyObject *object);
FunctionObject *function_from_callable(PyObject *callable);

/* An exception that makes the trip both ways comes back as itself. */
Error *error_from_exception(PyObject *exception);
PyObject *exception_from_error(const Error *error);

/* Raise what the packed function that has just failed left for its caller. Returns NULL. */
PyObject *raise_in_python(void);

/* Takes the GIL, unless Python has ended: then it raises an error, and is false. */
bool enter_python(PyGILState_STATE *gil);

#endif
