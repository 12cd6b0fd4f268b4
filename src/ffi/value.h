/* value.h: owning the values that packed functions exchange, and the containers among them.
 *
 * Nothing here unwinds: false or NULL means that a failure has been reported.
 */
#ifndef PLAIT_FFI_VALUE_H
#define PLAIT_FFI_VALUE_H

#include "ffi/object.h"

static inline void any_release(plait_any any)
{
    if (any.type_index >= PLAIT_OBJECT)
        plait_release(any.as.pointer);
}

/* An owned value from a borrowed one, such as an argument. */
bool any_copy(const plait_any *view, plait_any *owned);

/* A copy of `span` as PLAIT_STRING or PLAIT_BYTES, or as the short form of that. */
bool any_from_span(plait_span span, plait_type_index index, plait_any *any);

/* The caller fills in `*extents`. */
plait_shape *shape_new(size_t rank, int64_t **extents);

/* The caller fills in `*items`, which start as None, with values that the sequence then owns. */
plait_sequence *sequence_new(int64_t count, plait_any **items);

/* A map is made from, and read as, a sequence in which keys and values take turns. Only tvm-ffi
 * knows the layout of PLAIT_MAP, so without it in the process a map is an object of our own.
 * These two fail as packed functions do, by raising an error. */
plait_object *map_from_pairs(plait_sequence *pairs);
plait_sequence *pairs_of_map(const plait_any *map);

bool is_map(const plait_any *any);

#endif
