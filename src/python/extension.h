/* extension.h: what the files of the CPython extension `plait._core` share.
 *
 * A function that returns bool or a pointer has set a Python exception when that is false or NULL.
 * All state is guarded by the GIL.
 */
#ifndef PLAIT_PYTHON_EXTENSION_H
#define PLAIT_PYTHON_EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL plait_numpy_api
#ifndef IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "plait/plait.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* The function `name` of a Python module, called on one argument. */
PyObject *call_python(const char *module, const char *name, PyObject *argument);

/* Takes the GIL. Once Python has ended, the object is left as it is. */
static inline void release_on_any_thread(void *object)
{
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    Py_DECREF((PyObject *)object);
    PyGILState_Release(gil);
}

/* Raise this thread's last failure in the core. Returns NULL. */
PyObject *raise_core_error(void);

#endif
