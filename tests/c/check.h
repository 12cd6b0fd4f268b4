/* check.h: the assertions of the C tests. A test program ends at its first failed check. */
#ifndef PLAIT_TESTS_CHECK_H
#define PLAIT_TESTS_CHECK_H

#include "base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline _Noreturn void check_failed(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: expected %s\nlast error: %s\n", file, line, condition, plait_error());
    _Exit(1);
}

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))

/* The statement must unwind with `status` and a message that contains `text`. */
#define CHECK_FAILS(status, text, statement)                        \
    do {                                                            \
        Catch catch_;                                               \
        ON_FAILURE (catch_) {                                       \
            CHECK(plait_error_status() == (status));                \
            CHECK(strstr(plait_error(), text));                     \
            break;                                                  \
        }                                                           \
        statement;                                                  \
        check_failed(__FILE__, __LINE__, "failure of " #statement); \
    } while (0)

#endif
