/*
 * Makes untrusted bytes safe to show. Every result is valid UTF-8 without control characters,
 * invisible characters or changes of direction. The rules are in docs/output.md.
 */
#pragma once

#include "base/buffer.h"

/* For a terminal, with C's escapes: \n, \\, \x1b, \u202e. */
void escape_terminal(struct buffer *out, const void *data, size_t size);

/* The same between double quotes, which are escaped too. */
void escape_quoted(struct buffer *out, const void *data, size_t size);

/* A JSON string with its quotes. A byte 0xNN that is not UTF-8 becomes U+EFNN, so none is lost. */
void escape_json(struct buffer *out, const void *data, size_t size);

/* Only that replacement of stray bytes, for formats that take any valid UTF-8, controls too. */
void escape_stray_bytes(struct buffer *out, const void *data, size_t size);

/* Puts entities in place of XML's special characters, in text that escape_terminal has made. */
void escape_xml(struct buffer *out, const char *safe_text);

static inline void escape_terminal_text(struct buffer *out, const char *text)
{
    escape_terminal(out, text, strlen(text));
}

/* NULL is written as null. */
static inline void escape_json_text(struct buffer *out, const char *text)
{
    if (text)
        escape_json(out, text, strlen(text));
    else
        buffer_append_text(out, "null");
}
