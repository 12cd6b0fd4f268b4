/* error.h: a failure unwinds to the nearest catch, and public entry points return its status.
 *
 * Memory lives in arenas, so unwinding leaks nothing. Code that holds anything else (a lock, a
 * file, a block of the pool) catches, lets go and calls rethrow().
 */
#ifndef PLAIT_BASE_ERROR_H
#define PLAIT_BASE_ERROR_H

#include "plait/plait.h"

#include <setjmp.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum { MAX_MESSAGE = 2047 }; /* bytes; a longer one is cut short */

typedef struct Catch {
    jmp_buf jump;
    struct Catch *outer;
} Catch;

/*     Catch catch;
 *     ON_FAILURE (catch)
 *         return plait_error_status();
 *     ...work that may fail...
 *     catch_end(&catch);
 *
 * The handler runs with the catch already ended. A local that the work changes and the handler
 * reads must be volatile. */
#define ON_FAILURE(catch) if (setjmp(*catch_begin(&(catch))))

jmp_buf *catch_begin(Catch *catch);
void catch_end(Catch *catch);

_Noreturn void fail(plait_status status, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void rethrow(void);

/* Record a failure without unwinding, and return its status. */
plait_status report(plait_status status, const char *format, ...) PRINTF_LIKE(2);

/* A broken invariant is an error like any other: the library never aborts. */
#define EXPECT(condition) \
    ((condition)          \
         ? (void)0        \
         : fail(PLAIT_ERR_INTERNAL, "internal error in %s: expected %s", __func__, #condition))

#endif
