/* dispatcher.h: the base class of jitted functions and modules, whose warm call stays in C.
 *
 * `Dispatcher(table)` looks a call's key up in `table`, a dict that Python fills and bounds. An
 * entry is a list of plans to try in turn. It may end with a tuple that names the scalars whose
 * values extend the key for a second lookup. Python empties an entry that it evicts.
 *
 * Where no plan suits, `self._plan(key, (args, kwargs))` makes one. Where an argument is traced,
 * the call goes to `self._inline((args, kwargs))`.
 */
#ifndef PLAIT_PYTHON_DISPATCHER_H
#define PLAIT_PYTHON_DISPATCHER_H

#include "python/extension.h"

extern PyTypeObject DispatcherType;

#endif
