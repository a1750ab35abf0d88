#include "kernel/ftrace/render.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <inttypes.h>

#include "kernel/ftrace/conversion.h"

#define MESSAGE_SIZE_MAX 16384

/* The arguments of a trace_printk, as the kernel's vbin_printf packs them. */
struct arguments {
    struct ftrace_machine machine;
    const uint8_t *data;
    size_t size;
    size_t position;
    bool failed;
};

static uint64_t take_integer(struct arguments *arguments, size_t size)
{
    size_t start = ALIGN_UP(arguments->position, MIN(size, 4U));
    arguments->failed |= start + size > arguments->size;
    if (arguments->failed)
        return 0;
    arguments->position = start + size;
    return ftrace_read(arguments->machine, arguments->data + start, size);
}

static const char *take_text(struct arguments *arguments)
{
    const char *text = (const char *)arguments->data + arguments->position;
    size_t left = arguments->size - arguments->position;
    size_t length = strnlen(text, left);
    arguments->failed |= length == left;
    if (arguments->failed)
        return "";
    arguments->position += length + 1;
    return text;
}

static int take_amount(struct arguments *arguments, int amount, int unset)
{
    if (amount != CONVERSION_FROM_ARGUMENT)
        return amount == CONVERSION_UNSET ? unset : amount;
    amount = (int32_t)take_integer(arguments, 4);
    return MAX(MIN(amount, CONVERSION_WIDTH_MAX), -CONVERSION_WIDTH_MAX);
}

/* From Linux 4.16, a %p that follows its pointer is printed at once and stored as text. */
static bool is_stored_as_text(const struct conversion *conversion,
                              const struct arguments *arguments)
{
    return conversion->extension[0] && !conversion_is_symbol(conversion) &&
           !strchr("xKe", conversion->extension[0]) && arguments->position < arguments->size &&
           isprint(arguments->data[arguments->position]);
}

static void put_pointer(struct buffer *out, const struct ftrace_names *names,
                        const struct conversion *conversion, uint64_t address)
{
    const char *name = names->symbol && conversion_is_symbol(conversion)
                           ? names->symbol(names->context, address)
                           : NULL;
    if (name)
        buffer_append_text(out, name);
    else
        buffer_printf(out, "0x%" PRIx64, address);
}

static void put_argument(struct buffer *out, const struct ftrace_names *names,
                         const struct conversion *conversion, struct arguments *arguments)
{
    int width = take_amount(arguments, conversion->width, 0);
    int precision = take_amount(arguments, conversion->precision, -1);
    int text_width = strchr(conversion->flags, '-') ? -abs(width) : width;
    char letter = conversion->letter;
    if (letter == 's' || is_stored_as_text(conversion, arguments)) {
        buffer_printf(out, "%*.*s", text_width, precision, take_text(arguments));
    } else if (letter == 'c') {
        buffer_printf(out, "%*c", text_width, (int)take_integer(arguments, 1));
    } else if (letter == 'p') {
        put_pointer(out, names, conversion, take_integer(arguments, conversion->size));
    } else if (letter && strchr("diuxXo", letter)) {
        uint64_t number = take_integer(arguments, conversion->size);
        if (letter == 'd' || letter == 'i')
            number = ftrace_sign_extend(number, conversion->size);
        char format[16];
        snprintf(format, sizeof format, "%%%s*.*ll%c", conversion->flags, letter);
        buffer_printf(out, format, width, precision, (unsigned long long)number);
    } else {
        arguments->failed = true;
    }
}

static bool put_message(struct buffer *out, const struct ftrace_format *format,
                        const struct ftrace_place *place, const uint8_t *data, size_t size)
{
    const struct ftrace_names *names = format->names;
    struct arguments arguments = {format->machine, data, size};
    const char *text = names->constant(names->context, take_integer(&arguments, place->size));
    if (!text)
        return false;
    size_t start = out->size;
    for (struct conversion conversion;
         conversion_find(text, format->machine.long_size, &conversion); text = conversion.end) {
        buffer_append(out, text, (size_t)(conversion.start - text));
        if (conversion.letter == '%')
            buffer_append_text(out, "%");
        else
            put_argument(out, names, &conversion, &arguments);
        if (arguments.failed || out->size - start > MESSAGE_SIZE_MAX)
            return false;
    }
    buffer_append_text(out, text);
    if (out->size > start && out->data[out->size - 1] == '\n')
        out->size--;
    return !arguments.failed;
}

static bool put_address(struct buffer *out, int family, const uint8_t *data)
{
    char text[INET6_ADDRSTRLEN];
    uint32_t aligned[4];
    memcpy(aligned, data, family == AF_INET ? 4 : 16);
    buffer_append_text(out, inet_ntop(family, aligned, text, sizeof text));
    return true;
}

static bool put_socket_address(struct buffer *out, struct ftrace_machine machine,
                               const uint8_t *data, size_t size)
{
    uint64_t family = size >= 8 ? ftrace_read(machine, data, 2) : AF_UNSPEC;
    if (family == AF_INET) {
        put_address(out, AF_INET, data + offsetof(struct sockaddr_in, sin_addr));
    } else if (family == AF_INET6 && size >= offsetof(struct sockaddr_in6, sin6_scope_id)) {
        buffer_append_text(out, "[");
        put_address(out, AF_INET6, data + offsetof(struct sockaddr_in6, sin6_addr));
        buffer_append_text(out, "]");
    } else {
        return false;
    }
    buffer_printf(out, ":%u", data[2] << 8 | data[3]);
    return true;
}

/* `breaks` has a bit for each byte that a separator comes before. */
static bool put_grouped(struct buffer *out, const uint8_t *data, size_t size, unsigned breaks,
                        const char *separator)
{
    for (size_t i = 0; i < size; i++)
        buffer_printf(out, "%s%02x", breaks >> i & 1 ? separator : "", data[i]);
    return true;
}

bool ftrace_render(struct buffer *out, const struct ftrace_format *format,
                   const struct ftrace_place *place, const uint8_t *data, size_t size)
{
    switch (place->rendering) {
    case FTRACE_CONSTANT:
        /* One that the kernel does not list is shown by its address, as trace-cmd does. */
        buffer_printf(out, "%" PRIx64, ftrace_read(format->machine, data, size));
        return true;
    case FTRACE_MESSAGE:
        return put_message(out, format, place, data, size);
    case FTRACE_IPV4:
        return put_address(out, AF_INET, data);
    case FTRACE_IPV6:
        return put_address(out, AF_INET6, data);
    case FTRACE_SOCKET_ADDRESS:
        return put_socket_address(out, format->machine, data, size);
    case FTRACE_MAC:
        return put_grouped(out, data, size, 0x3e, ":");
    case FTRACE_UUID:
        return put_grouped(out, data, size, 0x550, "-");
    default:
        return false;
    }
}
