/* callback.c: Python functions in the core's registry. plait/_functions.py holds them by name. */
#include "python/packed.h"

static PyObject *argument_from(plait_any any)
{
    if (any.type_index == PLAIT_DLTENSOR)
        return array_behind(any.as.pointer);
    if (any.type_index == PLAIT_TEXT)
        return PyUnicode_FromString(any.as.text);
    if (any.type_index >= PLAIT_OBJECT)
        plait_retain(any.as.pointer);
    return unpack(any, NULL);
}

static bool call_by_name(PyObject *name, const plait_any *args, int32_t count)
{
    PyObject *call = PyTuple_New(1 + count);
    for (int32_t i = 0; call && i <= count; i++) {
        PyObject *item = i == 0 ? Py_NewRef(name) : argument_from(args[i - 1]);
        if (item)
            PyTuple_SET_ITEM(call, i, item);
        else
            Py_CLEAR(call);
    }
    PyObject *result = call ? call_python("plait._functions", "call_registered", call) : NULL;
    Py_XDECREF(call);
    Py_XDECREF(result);
    return result;
}

/* An exception stays set on this thread, for the Python caller further up to find. */
static int call_back(void *name, const plait_any *args, int32_t count, plait_any *Py_UNUSED(result))
{
    PyGILState_STATE gil = PyGILState_Ensure();
    bool ok = call_by_name(name, args, count);
    PyGILState_Release(gil);
    if (!ok)
        plait_set_error(PLAIT_ERR_VALUE, "a registered Python function raised an exception");
    return ok ? 0 : -1;
}

PyObject *register_name(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *name;
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text) || !(name = PyUnicode_FromString(text)))
        return NULL;
    if (plait_register_function(text, call_back, name, true) == PLAIT_OK)
        Py_RETURN_NONE;
    Py_DECREF(name);
    return raise_core_error();
}
