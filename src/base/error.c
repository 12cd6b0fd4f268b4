#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local struct {
    Catch *innermost;
    plait_status status;
    char message[MAX_MESSAGE + 1];
} failure;

jmp_buf *catch_begin(Catch *catch)
{
    catch->outer = failure.innermost;
    failure.innermost = catch;
    return &catch->jump;
}

void catch_end(Catch *catch)
{
    failure.innermost = catch->outer;
}

static void record(plait_status status, const char *format, va_list args)
{
    char message[sizeof failure.message]; /* an argument may be the previous message */
    vsnprintf(message, sizeof message, format, args);
    memcpy(failure.message, message, strlen(message) + 1);
    failure.status = status;
}

void rethrow(void)
{
    Catch *catch = failure.innermost;
    catch_end(catch);
    longjmp(catch->jump, 1);
}

void fail(plait_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    record(status, format, args);
    va_end(args);
    rethrow();
}

plait_status report(plait_status status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    record(status, format, args);
    va_end(args);
    return status;
}

const char *plait_error(void)
{
    return failure.message;
}

plait_status plait_error_status(void)
{
    return failure.status;
}
