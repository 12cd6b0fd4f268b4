#include "ffi/value.h"

#include "ffi/peer.h"
#include "ffi/raised.h"

const char *plait_as_text(const plait_any *any)
{
    switch (any->type_index) {
    case PLAIT_TEXT: return any->as.text;
    case PLAIT_SHORT_STRING: return any->as.bytes;
    case PLAIT_STRING: return ((const plait_string *)any->as.pointer)->data;
    default: return NULL;
    }
}

const DLTensor *plait_as_tensor(const plait_any *any)
{
    if (any->type_index == PLAIT_TENSOR)
        return &((const plait_array *)any->as.pointer)->tensor;
    return any->type_index == PLAIT_DLTENSOR ? any->as.pointer : NULL;
}

bool any_from_span(plait_span span, plait_type_index index, plait_any *any)
{
    if (span.size < sizeof any->as.bytes) {
        int32_t short_form = index == PLAIT_STRING ? PLAIT_SHORT_STRING : PLAIT_SHORT_BYTES;
        *any = (plait_any){short_form, (uint32_t)span.size, {0}};
        for (size_t i = 0; i < span.size; i++)
            any->as.bytes[i] = span.data[i];
        return true;
    }
    plait_string *string = string_new(span, index);
    if (string)
        *any = any_from_object(string);
    return string;
}

bool any_copy(const plait_any *view, plait_any *owned)
{
    switch (view->type_index) {
    case PLAIT_TEXT: return any_from_span(span_of(view->as.text), PLAIT_STRING, owned);
    case PLAIT_SPAN: return any_from_span(*(plait_span *)view->as.pointer, PLAIT_BYTES, owned);
    case PLAIT_MOVED: *owned = any_from_object(*(void **)view->as.pointer); break;
    default: *owned = *view;
    }
    if (owned->type_index >= PLAIT_OBJECT)
        plait_retain(owned->as.pointer);
    return true;
}

/* ---- Shapes and sequences: their items follow them in one block ---- */

plait_shape *shape_new(size_t rank, int64_t **extents)
{
    plait_shape *shape =
        object_allocate(sizeof *shape + rank * sizeof **extents, PLAIT_SHAPE, object_delete_plain);
    if (shape) {
        shape->extents = *extents = (int64_t *)(shape + 1);
        shape->rank = rank;
    }
    return shape;
}

/* tvm-ffi's code may edit a sequence that it alone holds, within its capacity. */
typedef struct {
    plait_sequence public;
    int64_t capacity;
    void (*delete_items)(void *items);
    plait_any items[];
} Sequence;

static void delete_sequence(void *self, int flags)
{
    const plait_sequence *sequence = self;
    for (int64_t i = 0; flags & DESTROY_CONTENTS && i < sequence->count; i++)
        any_release(sequence->items[i]);
    object_delete_plain(self, flags);
}

plait_sequence *sequence_new(int64_t count, plait_any **items)
{
    Sequence *sequence = object_allocate(sizeof *sequence + (size_t)count * sizeof **items,
                                         PLAIT_SEQUENCE, delete_sequence);
    if (!sequence)
        return NULL;
    sequence->public.items = *items = sequence->items;
    sequence->public.count = sequence->capacity = count;
    return &sequence->public;
}

/* ---- Maps ---- */

typedef struct {
    Object object;
    plait_sequence *pairs;
} OwnMap;

static void destroy_map(void *map)
{
    plait_release(((OwnMap *)map)->pairs);
}

static const Class map_class = {"a map", destroy_map};

bool is_map(const plait_any *any)
{
    return any->type_index == PLAIT_MAP || object_of(any, &map_class);
}

plait_object *map_from_pairs(plait_sequence *pairs)
{
    if (find_peer()) {
        plait_any made = {0};
        call_peer("ffi.Map", pairs->items, (int32_t)pairs->count, &made);
        return made.as.pointer;
    }
    OwnMap *map = object_try_new(&map_class, sizeof *map);
    if (!map) {
        raise_failure();
        return NULL;
    }
    plait_retain(map->pairs = pairs);
    return &map->object.header;
}

/* tvm-ffi's cursor is a function, whose argument asks for the key, the value or a step. */
static bool read_pairs(const plait_any *map, plait_any *items, int64_t count)
{
    const plait_any key = plait_int(0), value = plait_int(1), step = plait_int(2);
    plait_any cursor = {0}, has_more = {0};
    bool ok = call_peer("ffi.MapForwardIterFunctor", map, 1, &cursor);
    for (int64_t i = 0; ok && i < count; i += 2)
        ok = function_call(cursor.as.pointer, &key, 1, &items[i]) == 0 &&
             function_call(cursor.as.pointer, &value, 1, &items[i + 1]) == 0 &&
             function_call(cursor.as.pointer, &step, 1, &has_more) == 0;
    any_release(cursor);
    return ok;
}

plait_sequence *pairs_of_map(const plait_any *map)
{
    const OwnMap *own = object_of(map, &map_class);
    if (own) {
        plait_retain(own->pairs);
        return own->pairs;
    }
    plait_any size = {0}, *items;
    if (!call_peer("ffi.MapSize", map, 1, &size))
        return NULL;
    plait_sequence *pairs = sequence_new(2 * size.as.integer, &items);
    if (!pairs)
        raise_failure();
    else if (read_pairs(map, items, pairs->count))
        return pairs;
    plait_release(pairs);
    return NULL;
}
