/* guard.h: check that what a trace read from outside its arguments is still bound as it was.
 *
 * A guard is a tuple (holder, name, expected), compared by identity:
 *   (dict, key, value)      an item; the dict itself stands for "absent"
 *   (object, name, value)   an attribute; likewise
 *   (cell, None, value)     a closure variable
 *   (list, None, items)     all of a list, set or deque
 *   (dict, None, items)     all of a dict, as key, value, key, value...
 */
#ifndef PLAIT_PYTHON_GUARD_H
#define PLAIT_PYTHON_GUARD_H

#include "python/extension.h"

/* Takes a tuple of guards, and never raises. */
bool guards_hold(PyObject *guards);

/* guards_hold(guards) */
PyObject *check_guards(PyObject *module, PyObject *guards);

#endif
