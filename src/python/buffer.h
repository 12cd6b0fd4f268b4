/* buffer.h: a Tensor's memory as a Python buffer, and as a NumPy array. */
#ifndef PLAIT_PYTHON_BUFFER_H
#define PLAIT_PYTHON_BUFFER_H

#include "python/extension.h"

extern PyBufferProcs tensor_buffer;

/* Tensor.numpy and Tensor.__array__ */
PyObject *copy_to_numpy(PyObject *self, PyObject *unused);
PyObject *convert_to_numpy(PyObject *self, PyObject *args, PyObject *keywords);

#endif
