/* packed.h: the core's packed functions, objects and graph values, as Python objects. */
#ifndef PLAIT_PYTHON_PACKED_H
#define PLAIT_PYTHON_PACKED_H

#include "python/extension.h"

/* An Object owns a reference to a graph, module or binding. A Value points into its graph. */
typedef struct {
    PyObject_HEAD void *pointer;
    PyObject *graph; /* the Object that a Value keeps alive */
} Handle;

extern PyTypeObject FunctionType, ObjectType, ValueType;

/* Takes over the caller's reference to `object`, even on failure. */
PyObject *wrap_object(void *object);

/* get_function(name, releases_gil=False) */
PyObject *get_function(PyObject *module, PyObject *args);

#endif
