/* raised.h: the error that a packed function leaves for its caller when it returns -1.
 *
 * Each thread has one slot for it: tvm-ffi's if that is in the process, so that errors pass either
 * way whoever calls whom, and else our own. Raising also sets plait_error() and its status.
 */
#ifndef PLAIT_FFI_RAISED_H
#define PLAIT_FFI_RAISED_H

#include "ffi/object.h"

/* How every object of PLAIT_ERROR begins, whoever made it. */
typedef struct {
    plait_object header;
    plait_span kind; /* the name of a Python exception class */
    plait_span message;
    plait_span backtrace; /* the innermost call first */
    void (*update_backtrace)(void *self, const plait_span *backtrace, int32_t appends);
    void *cause, *context;
} Error;

/* Copies the texts, and takes over `origin`: NULL, or an object from which a front end can recover
 * the exception itself. NULL after a reported failure. */
Error *error_new(plait_span kind, plait_span message, plait_span backtrace, void *origin);

/* Each NULL or PLAIT_OK unless the error was made from one. The origin is borrowed. */
void *error_origin(const Error *error);
plait_status error_status(const Error *error);

/* Each returns -1. */
int raise_error(Error *error); /* takes over the reference, which may be a failure's NULL */
int raise_text(const char *kind, const char *message);
int raise_failure(void); /* this thread's last failure in the core */

/* Empty the slot. The caller owns the error, if there was one. */
Error *take_raised(void);

#endif
