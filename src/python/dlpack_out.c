/* dlpack_out.c: lend an array to another library, in a capsule or through an exchange table. */
#include "python/dlpack.h"

/* Takes over the reference. */
static DLManagedTensorVersioned *lend(plait_array *array)
{
    DLManagedTensorVersioned *managed;
    if (plait_array_to_dlpack(array, &managed) == PLAIT_OK)
        return managed;
    raise_core_error();
    return NULL;
}

/* ---- Capsules. Each has a struct of its own, whose flags a consumer may change. ---- */

static void delete_versioned(DLManagedTensorVersioned *managed)
{
    plait_release(managed->manager_ctx);
    free(managed);
}

static void delete_legacy(DLManagedTensor *managed)
{
    plait_release(managed->manager_ctx);
    free(managed);
}

/* A consumer renames the capsule, and with that takes on the deleter. */
static void destroy_capsule(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE))
        delete_versioned(PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE));
    else if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE))
        delete_legacy(PyCapsule_GetPointer(capsule, LEGACY_CAPSULE));
}

static PyObject *new_capsule(plait_array *array, bool is_versioned, uint64_t flags)
{
    union {
        DLManagedTensorVersioned versioned;
        DLManagedTensor legacy;
    } *managed = malloc(sizeof *managed);
    if (!managed)
        return PyErr_NoMemory();
    DLTensor tensor = array->tensor;
    tensor.dtype = plait_array_dtype(array);
    if (is_versioned)
        managed->versioned = (DLManagedTensorVersioned){
            {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}, array, delete_versioned, flags, tensor};
    else
        managed->legacy = (DLManagedTensor){tensor, array, delete_legacy};
    PyObject *capsule =
        PyCapsule_New(managed, is_versioned ? VERSIONED_CAPSULE : LEGACY_CAPSULE, destroy_capsule);
    if (capsule)
        plait_retain(array);
    else
        free(managed);
    return capsule;
}

static bool check_placement(DLDevice own, PyObject *stream, PyObject *device)
{
    int type = own.device_type, id = own.device_id;
    if (device != Py_None && !PyArg_Parse(device, "(ii);dl_device must be (type, id)", &type, &id))
        return false;
    if (type != (int)own.device_type || id != own.device_id)
        return PyErr_Format(PyExc_BufferError,
                            "a tensor cannot move to the device %R; leave dl_device out", device);
    return type != kDLCPU || stream == Py_None ||
           PyErr_Format(PyExc_ValueError, "the CPU has no streams; pass stream=None");
}

PyObject *export_tensor(PyObject *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"stream", "max_version", "dl_device", "copy", NULL};
    PyObject *stream = Py_None, *version = Py_None, *device = Py_None, *copy = Py_None;
    plait_array *array = array_of(self), *copied;
    int major = 0, minor, wants_copy;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$OOOO:__dlpack__", names, &stream, &version,
                                     &device, &copy) ||
        (version != Py_None &&
         !PyArg_Parse(version, "(ii);max_version must be (major, minor)", &major, &minor)) ||
        !check_placement(array->tensor.device, stream, device) ||
        (wants_copy = PyObject_IsTrue(copy)) < 0)
        return NULL;
    bool is_versioned = major >= DLPACK_MAJOR_VERSION;
    uint64_t flags = plait_array_flags(array);
    if (!wants_copy && (is_versioned || !flags))
        return new_capsule(array, is_versioned, flags);
    if (!wants_copy && copy != Py_None)
        return PyErr_Format(PyExc_BufferError,
                            "a legacy capsule cannot say that a tensor is read-only or padded; "
                            "pass max_version=(1, 1), or allow a copy");
    flags &= is_versioned ? PADDED : 0;
    if (plait_array_clone(array, flags, &copied) != PLAIT_OK)
        return raise_core_error();
    PyObject *capsule = new_capsule(copied, is_versioned, flags | IS_COPIED);
    plait_release(copied);
    return capsule;
}

/* ---- Other libraries' tables ---- */

/* torch ignores flags, and ends the process at a negative stride. */
static bool suits_any_library(const plait_array *array)
{
    for (int axis = 0; array->tensor.strides && axis < array->tensor.ndim; axis++)
        if (array->tensor.strides[axis] < 0)
            return false;
    return !plait_array_flags(array);
}

PyObject *array_to_python(plait_array *array, const DLPackExchangeAPI *table)
{
    if (!table || table == &tensor_exchange || !suits_any_library(array))
        return wrap_array(&TensorType, array);
    DLManagedTensorVersioned *managed = lend(array);
    void *object;
    return managed && table->managed_tensor_to_py_object_no_sync(managed, &object) == 0 ? object
                                                                                        : NULL;
}

/* ---- Tensor's table ---- */

static int allocate_tensor(DLTensor *prototype, DLManagedTensorVersioned **managed, void *context,
                           void (*set_error)(void *, const char *, const char *))
{
    if (prototype->device.device_type != kDLCPU) {
        set_error(context, "ValueError", "Plait allocates tensors only on the CPU");
        return -1;
    }
    DLTensor like = *prototype;
    like.strides = NULL;
    plait_array *array;
    plait_status status = plait_array_new(&like, 0, &array);
    if (status == PLAIT_OK)
        status = plait_array_to_dlpack(array, managed);
    if (status != PLAIT_OK)
        set_error(context, status == PLAIT_ERR_MEMORY ? "MemoryError" : "ValueError",
                  plait_error());
    return status == PLAIT_OK ? 0 : -1;
}

static int managed_from_tensor(void *tensor, DLManagedTensorVersioned **managed)
{
    plait_retain(array_of(tensor));
    return (*managed = lend(array_of(tensor))) ? 0 : -1;
}

static int tensor_from_managed(DLManagedTensorVersioned *managed, void **tensor)
{
    plait_array *array;
    *tensor = plait_array_from_dlpack(managed, &array) == PLAIT_OK ? wrap_array(&TensorType, array)
                                                                   : raise_core_error();
    return *tensor ? 0 : -1;
}

static int view_of_tensor(void *tensor, DLTensor *view)
{
    if (plait_array_flags(array_of(tensor)) & PADDED) {
        PyErr_SetString(PyExc_BufferError, "a bare DLTensor cannot say that its elements are "
                                           "padded; copy them into a packed plait.Tensor");
        return -1;
    }
    *view = array_of(tensor)->tensor;
    return 0;
}

static int default_stream(DLDeviceType Py_UNUSED(type), int32_t Py_UNUSED(id), void **stream)
{
    *stream = NULL;
    return 0;
}

const DLPackExchangeAPI tensor_exchange = {
    .header = {.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION}},
    .managed_tensor_allocator = allocate_tensor,
    .managed_tensor_from_py_object_no_sync = managed_from_tensor,
    .managed_tensor_to_py_object_no_sync = tensor_from_managed,
    .dltensor_from_py_object_no_sync = view_of_tensor,
    .current_work_stream = default_stream,
};
