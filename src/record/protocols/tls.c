#include "record/protocols/tls.h"

#include "base/macros.h"

enum {
    RECORD_CHANGE_CIPHER = 20,
    RECORD_HANDSHAKE = 22,
    RECORD_DATA = 23,
    RECORD_LIMIT = 16384 + 2048,
    /* TLS 1.3 disguises an alert as data: two bytes, its true type, and a tag of 16. */
    DISGUISED_ALERT_SIZE = 19,
};

static bool begin_record(struct tls_records *records, struct tls_direction *direction,
                         bool is_from_client)
{
    const uint8_t *header = direction->header;
    uint8_t type = header[0];
    uint16_t size = (uint16_t)(header[3] << 8 | header[4]);
    if (type < RECORD_CHANGE_CIPHER || type > RECORD_DATA || header[1] != 3 || header[2] > 4 ||
        !size || size > RECORD_LIMIT)
        return false;
    if (!records->is_tls && is_from_client && type == RECORD_HANDSHAKE)
        records->has_handshake = records->awaits_finished = true;
    records->is_tls = true;
    direction->left = size;
    direction->is_data = type == RECORD_DATA && size != DISGUISED_ALERT_SIZE;
    if (!records->awaits_finished)
        return true;
    /* The client's Finished follows its change of cipher. In TLS 1.3 it too looks like data. */
    direction->is_data = false;
    if (is_from_client) {
        records->awaits_finished = type != RECORD_DATA && !records->has_changed_cipher;
        records->has_changed_cipher = type == RECORD_CHANGE_CIPHER;
    }
    return true;
}

bool tls_records_feed(struct tls_records *records, const struct transfer *transfer,
                      bool is_from_client)
{
    struct tls_direction *direction = &records->directions[is_from_client];
    bool has_data = false;
    for (uint64_t offset = 0; offset < transfer->size;) {
        if (direction->left) {
            uint16_t size = (uint16_t)MIN(direction->left, transfer->size - offset);
            direction->left -= size;
            offset += size;
            has_data |= direction->is_data;
            continue;
        }
        /* If a header is hidden or is none, the next transfer may begin with one. */
        if (offset >= transfer->head_size) {
            direction->header_size = 0;
            return is_from_client || !records->awaits_finished;
        }
        direction->header[direction->header_size++] = transfer->head[offset++];
        if (direction->header_size < TLS_HEADER_SIZE)
            continue;
        direction->header_size = 0;
        if (!begin_record(records, direction, is_from_client))
            return is_from_client || !records->awaits_finished;
        has_data |= direction->is_data;
    }
    if (!records->is_tls)
        direction->header_size = 0;
    return has_data || !records->is_tls;
}
