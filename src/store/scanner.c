#include "store/scanner.h"

#include <errno.h>
#include <poll.h>

#include "store/chunk.h"

#define READ_SIZE ((size_t)128 << 10)
#define HEADER_SIZE sizeof(struct chunk_header)

static size_t available(const struct scanner *scanner)
{
    return scanner->window.size - scanner->consumed;
}

static uint8_t *next_byte(const struct scanner *scanner)
{
    return scanner->window.data + scanner->consumed;
}

static void consume(struct scanner *scanner, size_t size)
{
    scanner->consumed += size;
    scanner->offset += size;
}

static bool wait_for(int fd, int milliseconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, milliseconds) > 0;
}

bool scanner_is_ready(const struct scanner *scanner, int milliseconds)
{
    return available(scanner) || scanner->ended || wait_for(scanner->fd, milliseconds);
}

static struct error *read_more(struct scanner *scanner, size_t size)
{
    uint8_t *room = buffer_room(&scanner->window, size);
    if (!room)
        return error_no_memory();
    if (scanner->wait)
        TRY(scanner->wait(scanner->context));
    ssize_t count;
    if (scanner->origin >= 0) {
        uint64_t position = (uint64_t)scanner->origin + scanner->offset + available(scanner);
        count = pread(scanner->fd, room, size, (off_t)position);
    } else {
        count = read(scanner->fd, room, size);
    }
    if (count < 0 && errno == EAGAIN)
        wait_for(scanner->fd, -1);
    else if (count < 0 && errno != EINTR)
        return error_system(errno, "cannot read %s", scanner->name);
    scanner->ended = count == 0;
    scanner->window.size += (size_t)MAX(count, 0);
    return NULL;
}

/* Afterwards `size` bytes are available, unless the input has ended. */
static struct error *fill(struct scanner *scanner, size_t size)
{
    while (available(scanner) < size && !scanner->ended) {
        /* Moving no more than was consumed keeps the total cost linear. */
        if (scanner->consumed && scanner->consumed >= available(scanner)) {
            memmove(scanner->window.data, next_byte(scanner), available(scanner));
            scanner->window.size -= scanner->consumed;
            scanner->consumed = 0;
        }
        TRY(read_more(scanner, MAX(size - available(scanner), READ_SIZE)));
    }
    return NULL;
}

struct error *scanner_peek(struct scanner *scanner, size_t size, struct cursor *bytes)
{
    TRY(fill(scanner, size));
    *bytes = (struct cursor){next_byte(scanner), MIN(size, available(scanner))};
    return NULL;
}

/* The position of the first whole, intact header in the bytes, or SIZE_MAX. */
static size_t find_header(const uint8_t *bytes, size_t size, struct chunk_header *header)
{
    for (size_t from = 0; size - from >= HEADER_SIZE; from++) {
        const uint8_t *magic = memmem(bytes + from, size - from, CHUNK_MAGIC, CHUNK_MAGIC_SIZE);
        if (!magic || (size_t)(magic - bytes) > size - HEADER_SIZE)
            break;
        from = (size_t)(magic - bytes);
        memcpy(header, magic, HEADER_SIZE);
        if (chunk_header_is_intact(header))
            return from;
    }
    return SIZE_MAX;
}

/* Sets `found` if the header, which is next, has its payload. */
static struct error *take_chunk(struct scanner *scanner, bool recovering, struct chunk *chunk)
{
    size_t size = chunk->header.size;
    if (chunk->header.version > FORMAT_VERSION) {
        chunk->found = true;
        consume(scanner, HEADER_SIZE);
        return NULL;
    }
    if (size > PAYLOAD_SIZE_MAX)
        return NULL;
    TRY(fill(scanner, HEADER_SIZE + size));
    if (available(scanner) < HEADER_SIZE + size)
        return NULL;
    uint8_t *payload = next_byte(scanner) + HEADER_SIZE;
    /* No payload contains a header. Without this, a run of false ones would take quadratic time. */
    struct chunk_header inner;
    if (recovering && find_header(payload, size, &inner) != SIZE_MAX)
        return NULL;
    if (!chunk_unseal(&chunk->header, payload))
        return NULL;
    chunk->found = true;
    chunk->payload = (struct cursor){payload, size};
    consume(scanner, HEADER_SIZE + size);
    return NULL;
}

struct error *scanner_next(struct scanner *scanner, uint64_t patience, struct chunk *chunk)
{
    uint64_t start = scanner->offset;
    *chunk = (struct chunk){0};
    while (scanner->offset - start <= patience) {
        TRY(fill(scanner, HEADER_SIZE));
        if (available(scanner) < HEADER_SIZE) {
            consume(scanner, available(scanner));
            break;
        }
        size_t position = find_header(next_byte(scanner), available(scanner), &chunk->header);
        if (position == SIZE_MAX) {
            consume(scanner, available(scanner) - (HEADER_SIZE - 1));
            continue;
        }
        consume(scanner, position);
        chunk->offset = scanner->offset;
        chunk->skipped = scanner->offset - start;
        TRY(take_chunk(scanner, chunk->skipped, chunk));
        if (chunk->found)
            return NULL;
        /* Not by its size: bytes may be missing, and then the next chunk starts sooner. */
        consume(scanner, 1);
    }
    *chunk = (struct chunk){.offset = scanner->offset, .skipped = scanner->offset - start};
    return NULL;
}

void scanner_seek(struct scanner *scanner, uint64_t offset)
{
    scanner->offset = offset;
    scanner->window.size = scanner->consumed = 0;
    scanner->ended = false;
}

void scanner_deinit(struct scanner *scanner)
{
    buffer_deinit(&scanner->window);
}
