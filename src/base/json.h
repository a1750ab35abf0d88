/*
 * Writes JSON to a buffer, in the style {"a": 1, "b": [2, 3]}, and places the commas.
 *
 * Each call that takes a key writes a member of the open object. With a NULL key it writes an
 * element of the open array, the outermost value, or the value that follows json_key. The writer
 * never looks at what it has written, so the buffer may be flushed between any two calls.
 */
#pragma once

#include "base/buffer.h"

/* Starts as {out}. A lack of memory shows in `out->failed`. */
struct json {
    struct buffer *out;
    bool follows_value; /* so the next member or element needs a comma */
};

void json_open_object(struct json *json, const char *key);
void json_close_object(struct json *json);
void json_open_array(struct json *json, const char *key);
void json_close_array(struct json *json);

void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_signed(struct json *json, const char *key, int64_t number);
void json_unsigned(struct json *json, const char *key, uint64_t number);

/* Each writes null for what is not known: a false `is_known`, NaN or infinity, a NULL text. */
void json_unsigned_if(struct json *json, const char *key, uint64_t number, bool is_known);
void json_real(struct json *json, const char *key, double number);
void json_text(struct json *json, const char *key, const char *text);

void json_string(struct json *json, const char *key, const void *data, size_t size);

/* For a key that is not a C string. Its value is written next, with a NULL key. */
void json_key(struct json *json, const void *data, size_t size);

/* Begins a value that is JSON already; the caller appends it to the buffer that this returns. */
struct buffer *json_raw(struct json *json, const char *key);

/* Puts the next member or element, which must follow, on a new line. */
void json_break_line(struct json *json, unsigned indent);

/* Ends the outermost value with a newline. Another may follow, as in JSON Lines. */
void json_end_line(struct json *json);
