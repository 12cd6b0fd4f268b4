#include "interp/memory.h"

#include <inttypes.h>
#include <string.h>

struct Touch {
    int64_t writer;
    int64_t reader; /* the first in this parallel loop; iterations run in order */
};

static size_t element_size(const Memory *memory)
{
    return (size_t)dtype_size(memory->buffer->type.dtype);
}

void memory_watch(Arena *arena, Memory *memory)
{
    if (!memory->touches)
        memory->touches =
            NEW(arena, struct Touch,
                (size_t)(memory->span.high - memory->span.low) / element_size(memory));
}

static _Noreturn void fault(const Memory *memory, int64_t offset, const char *what)
{
    fail(PLAIT_ERR_INTERNAL, "interpreter: element %" PRId64 " of '%s' %s", offset,
         memory->buffer->name, what);
}

static char *touch(Memory *memory, int64_t offset, bool writes, Iteration now)
{
    int64_t size = (int64_t)element_size(memory),
            byte = memory->base - memory->span.low + offset * size;
    if (byte < 0 || byte + size > memory->span.high - memory->span.low)
        fault(memory, offset, "is out of bounds");
    if (memory->written && !writes && !memory->written[byte / size])
        fault(memory, offset, "is read before it is written");
    if (memory->written)
        memory->written[byte / size] = true;
    if (memory->touches && now.first && memory->owner < now.first) {
        struct Touch *last = &memory->touches[byte / size];
        if ((last->writer >= now.first && last->writer != now.current) ||
            (writes && last->reader >= now.first && last->reader != now.current))
            fault(memory, offset, "is raced for by two iterations of a parallel loop");
        if (writes)
            last->writer = now.current;
        else if (last->reader < now.first)
            last->reader = now.current;
    }
    return memory->span.low + byte;
}

Bits memory_read(Memory *memory, int64_t offset, Iteration now)
{
    Bits bits = 0;
    memcpy(&bits, touch(memory, offset, false, now), element_size(memory));
    return bits_wrap(memory->buffer->type.dtype, bits);
}

void memory_write(Memory *memory, int64_t offset, Bits value, Iteration now)
{
    memcpy(touch(memory, offset, true, now), &value, element_size(memory));
}
