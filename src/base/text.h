/* text.h: strings built in an arena. */
#ifndef PLAIT_BASE_TEXT_H
#define PLAIT_BASE_TEXT_H

#include "base/arena.h"
#include "base/error.h"

#include <stdarg.h>

/* Start one as `Text text = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    char *data;
    size_t size, capacity;
} Text;

void text_add(Text *text, const char *format, ...) PRINTF_LIKE(2);
void text_add_list(Text *text, const char *format, va_list args);
void text_add_bytes(Text *text, const void *bytes, size_t size);

/* `string` as a literal that is valid both as JSON and as Python. */
void add_quoted(Text *text, const char *string);

/* The terminated contents, which are "" for an empty text. */
const char *text_string(const Text *text);

const char *format(Arena *arena, const char *format, ...) PRINTF_LIKE(2);

#endif
