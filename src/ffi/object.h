/* object.h: counted objects, with the header of tvm-ffi's ABI. */
#ifndef PLAIT_FFI_OBJECT_H
#define PLAIT_FFI_OBJECT_H

#include "plait/plait.h"

typedef struct {
    const char *name;
    void (*destroy)(void *object); /* frees what the object holds, not the object */
} Class;

/* The first member of every object but a string. */
typedef struct {
    plait_object header;
    const Class *class;
} Object;

/* Zeroed but for its header, with one reference. */
void *object_new(const Class *class, size_t size);

plait_any any_from_object(void *object);   /* takes over the reference */
plait_any any_from_text(const char *text); /* copies */

/* The object that `any` holds if it is of `class`, else NULL. */
void *object_of(const plait_any *any, const Class *class);

#endif
