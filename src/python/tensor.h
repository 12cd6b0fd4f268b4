/* tensor.h: `plait.Tensor`, and the way between any library's arrays and the core's counted ones,
 * which are the objects of type index 70. */
#ifndef PLAIT_PYTHON_TENSOR_H
#define PLAIT_PYTHON_TENSOR_H

#include "python/kind.h"

typedef struct {
    PyObject_HEAD plait_array *array;
} Tensor;

/* A Constant is a Tensor. */
extern PyTypeObject TensorType, ConstantType;

/* A new reference to an array that shares the memory of `object`, whose `kind` has the role NUMPY
 * or DLPACK. It may be released on any thread. */
plait_array *array_from_python(PyObject *object, const Kind *kind);

/* An array of the library that `table` belongs to, such as an argument's `kind->exchange`; or a
 * `plait.Tensor` if that is NULL. Takes over the reference, even on failure. */
PyObject *array_to_python(plait_array *array, const DLPackExchangeAPI *table);

#endif
