#include "python/packed.h"

typedef struct {
    PyObject_HEAD vectorcallfunc vectorcall;
    const plait_registered *registered;
    int releases_gil;
} Function;

/* What one call's arguments borrow. */
typedef struct Packing {
    struct Packing *outer; /* a call that led to this one */
    PyObject *graph;       /* the call's first object, which must own any values among them */
    Frame frame;           /* a register for each array */
    Sample *samples;       /* likewise */
    Py_ssize_t count;
} Packing;

static _Thread_local Packing *innermost;

static void free_handle(PyObject *self)
{
    Handle *handle = (Handle *)self;
    if (handle->graph)
        Py_DECREF(handle->graph);
    else
        plait_release(handle->pointer);
    PyObject_Free(self);
}

static PyObject *new_handle(PyTypeObject *type, void *pointer, PyObject *graph)
{
    Handle *handle = PyObject_New(Handle, type);
    if (handle) {
        handle->pointer = pointer;
        handle->graph = Py_XNewRef(graph);
        handle->origin = NULL;
    }
    return (PyObject *)handle;
}

PyObject *wrap_object(void *object)
{
    PyObject *wrapper = new_handle(&ObjectType, object, NULL);
    if (!wrapper)
        plait_release(object);
    return wrapper;
}

static bool pack_handle(Handle *handle, plait_any *any, PyObject **graph)
{
    if (!*graph)
        *graph = handle->graph ? handle->graph : (PyObject *)handle;
    if (handle->graph && handle->graph != *graph &&
        ((Handle *)handle->graph)->pointer != ((Handle *)*graph)->origin) {
        PyErr_SetString(PyExc_ValueError, "a value can be used only in the graph that made it");
        return false;
    }
    *any = (plait_any){handle->graph ? PLAIT_POINTER : PLAIT_OBJECT, 0, {0}};
    any->as.pointer = handle->pointer;
    return true;
}

static bool pack_other(Packing *packing, PyObject *object, plait_any *any)
{
    const Kind *kind = kind_of(Py_TYPE(object));
    if (!kind)
        return false;
    if (kind->role != NUMPY && kind->role != DLPACK)
        return PyErr_Format(PyExc_TypeError,
                            "a packed function cannot take a '%s'; pass None, a number, a string, "
                            "an array, or an object that another one returned",
                            Py_TYPE(object)->tp_name);
    if (!packing->samples && !(packing->samples = PyMem_New(Sample, packing->count)))
        return PyErr_NoMemory();
    return pack_array(&packing->frame, object, &packing->samples[packing->frame.count], any);
}

PyObject *array_behind(const DLTensor *tensor)
{
    for (const Packing *packing = innermost; packing; packing = packing->outer)
        for (Py_ssize_t i = 0; i < packing->frame.count; i++)
            if (&packing->samples[i].tensor == tensor)
                return Py_NewRef(packing->samples[i].array);
    return PyErr_Format(PyExc_TypeError,
                        "a Python function can take only tensors that Python passed");
}

static bool pack(Packing *packing, PyObject *object, plait_any *any)
{
    if (Py_IS_TYPE(object, &ValueType) || Py_IS_TYPE(object, &ObjectType))
        return pack_handle((Handle *)object, any, &packing->graph);
    if (object == Py_None)
        *any = (plait_any){PLAIT_NONE, 0, {0}};
    else if (PyBool_Check(object))
        *any = (plait_any){PLAIT_BOOL, 0, {object == Py_True}};
    else if (PyLong_Check(object))
        *any = plait_int(PyLong_AsLongLong(object));
    else if (PyFloat_Check(object))
        *any = plait_float(PyFloat_AS_DOUBLE(object));
    else if (PyUnicode_Check(object))
        *any = plait_text(PyUnicode_AsUTF8(object));
    else
        return pack_other(packing, object, any);
    return !PyErr_Occurred();
}

PyObject *unpack(plait_any any, PyObject *graph)
{
    switch (any.type_index) {
    case PLAIT_NONE: Py_RETURN_NONE;
    case PLAIT_BOOL: return PyBool_FromLong(any.as.integer != 0);
    case PLAIT_INT: return PyLong_FromLongLong(any.as.integer);
    case PLAIT_FLOAT: return PyFloat_FromDouble(any.as.real);
    case PLAIT_OBJECT: {
        PyObject *object = wrap_object(any.as.pointer);
        if (object && graph)
            ((Handle *)object)->origin = ((Handle *)graph)->pointer;
        return object;
    }
    case PLAIT_STRING: {
        plait_string *string = any.as.pointer;
        PyObject *text = PyUnicode_DecodeUTF8(string->data, string->size, "replace");
        plait_release(string);
        return text;
    }
    }
    if (any.type_index == PLAIT_POINTER && graph)
        return new_handle(&ValueType, any.as.pointer, graph);
    return PyErr_Format(PyExc_TypeError, "a result of type index %d has no Python form",
                        any.type_index);
}

static PyObject *call_packed(const Function *function, Packing *packing, PyObject *const *args,
                             plait_any *packed)
{
    int32_t count = (int32_t)packing->count;
    for (int32_t i = 0; i < count; i++)
        if (!pack(packing, args[i], &packed[i]))
            return NULL;
    packing->outer = innermost;
    innermost = packing;
    plait_any result = {PLAIT_NONE, 0, {0}};
    PyThreadState *thread = function->releases_gil ? PyEval_SaveThread() : NULL;
    int failed = function->registered->call(function->registered->handle, packed, count, &result);
    if (thread)
        PyEval_RestoreThread(thread);
    innermost = packing->outer;
    if (failed)
        return PyErr_Occurred() ? NULL : raise_core_error();
    return unpack(result, packing->graph);
}

static PyObject *call_function(PyObject *self, PyObject *const *args, size_t nargsf,
                               PyObject *kwnames)
{
    if (kwnames && PyTuple_GET_SIZE(kwnames))
        return PyErr_Format(PyExc_TypeError, "a packed function takes no keywords");
    Py_ssize_t count = PyVectorcall_NARGS(nargsf);
    plait_any *packed = PyMem_New(plait_any, count);
    if (!packed)
        return PyErr_NoMemory();
    Packing packing; /* its frame is too large to zero */
    packing.graph = NULL;
    packing.samples = NULL;
    packing.count = count;
    open_frame(&packing.frame);
    PyObject *result = call_packed((Function *)self, &packing, args, packed);
    close_frame(&packing.frame);
    PyMem_Free(packing.samples);
    PyMem_Free(packed);
    return result;
}

PyObject *get_function(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *name;
    int releases_gil = false;
    if (!PyArg_ParseTuple(args, "s|p", &name, &releases_gil))
        return NULL;
    const plait_registered *registered = plait_find_function(name);
    if (!registered)
        return PyErr_Format(PyExc_ValueError, "no packed function is named '%s'", name);
    Function *function = PyObject_New(Function, &FunctionType);
    if (function) {
        function->vectorcall = call_function;
        function->registered = registered;
        function->releases_gil = releases_gil;
    }
    return (PyObject *)function;
}

PyTypeObject FunctionType = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "plait._core.Function",
    .tp_basicsize = sizeof(Function),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Function, vectorcall),
    .tp_call = PyVectorcall_Call,
};

#define HANDLE_TYPE(name)                        \
    PyTypeObject name##Type = {                  \
        .ob_base = {PyObject_HEAD_INIT(NULL) 0}, \
        .tp_name = "plait._core." #name,         \
        .tp_basicsize = sizeof(Handle),          \
        .tp_dealloc = free_handle,               \
    }
HANDLE_TYPE(Object);
HANDLE_TYPE(Value);
