#include "base/text.h"

#include <stdio.h>
#include <string.h>

static void reserve(Text *text, size_t more)
{
    if (text->size + more < text->capacity)
        return;
    size_t capacity = 2 * text->size + more + 1;
    char *data = arena_alloc(text->arena, capacity);
    text->data = text->size ? memcpy(data, text->data, text->size) : data;
    text->capacity = capacity;
}

void text_add_bytes(Text *text, const void *bytes, size_t size)
{
    reserve(text, size);
    memcpy(text->data + text->size, bytes, size);
    text->size += size;
    text->data[text->size] = '\0';
}

void text_add_list(Text *text, const char *format, va_list args)
{
    char brief[256];
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(brief, sizeof brief, format, again);
    va_end(again);
    if (size < sizeof brief) {
        text_add_bytes(text, brief, size);
        return;
    }
    reserve(text, size);
    text->size += (size_t)vsnprintf(text->data + text->size, size + 1, format, args);
}

void text_add(Text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_add_list(text, format, args);
    va_end(args);
}

const char *text_string(const Text *text)
{
    return text->data ? text->data : "";
}

const char *format(Arena *arena, const char *format, ...)
{
    Text text = {.arena = arena};
    va_list args;
    va_start(args, format);
    text_add_list(&text, format, args);
    va_end(args);
    return text.data;
}

void add_quoted(Text *text, const char *string)
{
    text_add_bytes(text, "\"", 1);
    for (const char *c = string; *c; c++) {
        if (*c == '"' || *c == '\\')
            text_add(text, "\\%c", *c);
        else if ((unsigned char)*c < ' ')
            text_add(text, "\\u%04x", (unsigned)*c);
        else
            text_add_bytes(text, c, 1);
    }
    text_add_bytes(text, "\"", 1);
}
