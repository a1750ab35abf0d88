#include "output/export/protobuf.h"

#include "base/escape.h"

void proto_string(struct buffer *out, uint32_t field, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t plain = 0;
    while (plain < size && bytes[plain] >= ' ' && bytes[plain] < 0x7f)
        plain++;
    if (plain == size)
        return proto_bytes(out, field, data, size);
    size_t start = proto_open(out, field);
    escape_terminal(out, data, size);
    proto_close(out, start);
}
