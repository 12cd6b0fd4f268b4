#include "python/guard.h"

static bool dict_is(PyObject *dict, PyObject *items)
{
    if (2 * PyDict_GET_SIZE(dict) != PyTuple_GET_SIZE(items))
        return false;
    PyObject *key, *value, **expected = PySequence_Fast_ITEMS(items);
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value); expected += 2)
        if (key != expected[0] || value != expected[1])
            return false;
    return true;
}

static bool collection_is(PyObject *collection, PyObject *items)
{
    Py_ssize_t count = PyTuple_GET_SIZE(items);
    PyObject *list = PySequence_Fast(collection, "");
    if (!list) {
        PyErr_Clear();
        return false;
    }
    bool is_same = Py_SIZE(list) == count &&
                   (!count || memcmp(PySequence_Fast_ITEMS(list), PySequence_Fast_ITEMS(items),
                                     count * sizeof(PyObject *)) == 0);
    Py_DECREF(list);
    return is_same;
}

static bool guard_holds(PyObject *holder, PyObject *name, PyObject *expected)
{
    if (PyCell_Check(holder))
        return PyCell_GET(holder) == expected;
    if (name == Py_None)
        return PyDict_Check(holder) ? dict_is(holder, expected) : collection_is(holder, expected);
    PyObject *found = PyDict_Check(holder) ? Py_XNewRef(PyDict_GetItemWithError(holder, name))
                                           : PyObject_GetAttr(holder, name);
    if (!found) {
        PyErr_Clear();
        return expected == holder;
    }
    bool is_same = found == expected;
    Py_DECREF(found);
    return is_same;
}

bool guards_hold(PyObject *guards)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(guards); i++) {
        PyObject **guard = PySequence_Fast_ITEMS(PyTuple_GET_ITEM(guards, i));
        if (!guard_holds(guard[0], guard[1], guard[2]))
            return false;
    }
    return true;
}

PyObject *check_guards(PyObject *Py_UNUSED(module), PyObject *guards)
{
    if (!PyTuple_Check(guards))
        return PyErr_Format(PyExc_TypeError, "guards come in a tuple");
    return PyBool_FromLong(guards_hold(guards));
}
