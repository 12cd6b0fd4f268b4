/* constant.c: `plait.Constant`, a Tensor that never changes, and so compares by content. */
#include "python/dlpack.h"

static PyObject *new_constant(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", NULL};
    PyObject *source;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Constant", names, &source) ||
        !(source = from_dlpack(NULL, source)))
        return NULL;
    plait_array *constant;
    plait_status status = plait_constant_new(array_of(source), &constant);
    Py_DECREF(source);
    return status == PLAIT_OK ? wrap_array(type, constant) : raise_core_error();
}

static PyObject *compare(PyObject *self, PyObject *other, int op)
{
    if ((op != Py_EQ && op != Py_NE) || !Py_IS_TYPE(other, &ConstantType))
        Py_RETURN_NOTIMPLEMENTED;
    return PyBool_FromLong(plait_constant_equals(array_of(self), array_of(other)) == (op == Py_EQ));
}

static Py_hash_t hash(PyObject *self)
{
    const plait_array *constant = array_of(self);
    PyObject *bytes = PyMemoryView_FromMemory(constant->tensor.data,
                                              (Py_ssize_t)plait_array_bytes(constant), PyBUF_READ);
    PyObject *key = Py_BuildValue("(NN)", bytes, PyObject_GetAttrString(self, "shape"));
    Py_hash_t hashed = key ? PyObject_Hash(key) : -1;
    Py_XDECREF(key);
    return hashed;
}

PyTypeObject ConstantType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "plait.Constant",
    .tp_doc = "Constant(array, /)\n--\n\nAn immutable copy of an array. See plait.constant.",
    .tp_basicsize = sizeof(Tensor),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_base = &TensorType,
    .tp_new = new_constant,
    .tp_richcompare = compare,
    .tp_hash = hash,
};
