/* dtype.h: dtypes and devices, between their Python objects and DLPack's structs. */
#ifndef PLAIT_PYTHON_DTYPE_H
#define PLAIT_PYTHON_DTYPE_H

#include "python/extension.h"

/* Whether instances are dtypes: NumPy's, torch's, or any with `__dlpack_data_type__`, as
 * `plait.dtype` is. That one is also a str, so ask this first. 1, 0, or -1 after a failure. */
int is_dtype_class(PyTypeObject *type);

/* Takes whatever `plait.dtype(object)` does. */
bool dtype_from_python(PyObject *object, DLDataType *dtype);
PyObject *dtype_to_python(DLDataType dtype);

/* Takes any object with `__dlpack_device__`, and gives a `plait.Device`. */
bool device_from_python(PyObject *object, DLDevice *device);
PyObject *device_to_python(DLDevice device);

#endif
