#include "base/json.h"

#include <math.h>

#include "base/escape.h"
#include "base/put.h"

static void separate(struct json *json)
{
    if (json->follows_value)
        PUT_LITERAL(json->out, ", ");
    json->follows_value = false;
}

void json_key(struct json *json, const void *data, size_t size)
{
    separate(json);
    escape_json(json->out, data, size);
    PUT_LITERAL(json->out, ": ");
}

struct buffer *json_raw(struct json *json, const char *key)
{
    if (key)
        json_key(json, key, strlen(key));
    else
        separate(json);
    json->follows_value = true;
    return json->out;
}

void json_open_object(struct json *json, const char *key)
{
    put_char(json_raw(json, key), '{');
    json->follows_value = false;
}

void json_close_object(struct json *json)
{
    put_char(json->out, '}');
    json->follows_value = true;
}

void json_open_array(struct json *json, const char *key)
{
    put_char(json_raw(json, key), '[');
    json->follows_value = false;
}

void json_close_array(struct json *json)
{
    put_char(json->out, ']');
    json->follows_value = true;
}

void json_null(struct json *json, const char *key)
{
    buffer_append_text(json_raw(json, key), "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
    buffer_append_text(json_raw(json, key), value ? "true" : "false");
}

void json_signed(struct json *json, const char *key, int64_t number)
{
    put_signed(json_raw(json, key), number);
}

void json_unsigned(struct json *json, const char *key, uint64_t number)
{
    put_unsigned(json_raw(json, key), number);
}

void json_unsigned_if(struct json *json, const char *key, uint64_t number, bool is_known)
{
    if (is_known)
        json_unsigned(json, key, number);
    else
        json_null(json, key);
}

void json_real(struct json *json, const char *key, double number)
{
    if (isfinite(number))
        put_float(json_raw(json, key), number, false);
    else
        json_null(json, key);
}

void json_text(struct json *json, const char *key, const char *text)
{
    escape_json_text(json_raw(json, key), text);
}

void json_string(struct json *json, const char *key, const void *data, size_t size)
{
    escape_json(json_raw(json, key), data, size);
}

void json_break_line(struct json *json, unsigned indent)
{
    buffer_printf(json->out, "%s\n%*s", json->follows_value ? "," : "", (int)indent, "");
    json->follows_value = false;
}

void json_end_line(struct json *json)
{
    put_char(json->out, '\n');
    json->follows_value = false;
}
