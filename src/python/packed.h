/* packed.h: the core's packed functions, objects and graph values, as Python objects. */
#ifndef PLAIT_PYTHON_PACKED_H
#define PLAIT_PYTHON_PACKED_H

#include "python/frame.h"

/* An Object owns a reference to a graph, module or binding. A Value points into its graph. */
typedef struct {
    PyObject_HEAD void *pointer;
    PyObject *graph;    /* the Object that a Value keeps alive */
    const void *origin; /* what an Object was made from, as a module is from a graph */
} Handle;

extern PyTypeObject FunctionType, ObjectType, ValueType;

/* Takes over the caller's reference to `object`, even on failure. */
PyObject *wrap_object(void *object);

/* Takes over the reference in `any`. A value of a graph needs that `graph`. */
PyObject *unpack(plait_any any, PyObject *graph);

/* An array on its way to the core. */
typedef struct {
    PyObject *array;
    Layout layout;
    DLTensor tensor;
} Sample;

/* bind.c: `any` is valid while `frame` and `sample` are. */
bool pack_array(Frame *frame, PyObject *array, Sample *sample, plait_any *any);

/* The array that a packed call, still running on this thread, passed as `tensor`. */
PyObject *array_behind(const DLTensor *tensor);

/* callback.c: register(name) */
PyObject *register_name(PyObject *module, PyObject *args);

/* get_function(name, releases_gil=False) */
PyObject *get_function(PyObject *module, PyObject *args);

#endif
