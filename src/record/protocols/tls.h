/* Tells a TLS connection's data from its handshake and alerts, by the headers of its records. */
#pragma once

#include "record/protocols/conversation.h"

#define TLS_HEADER_SIZE 5

struct tls_direction {
    uint8_t header[TLS_HEADER_SIZE];
    uint8_t header_size;
    bool is_data;
    uint16_t left; /* of the record's body */
};

/* Zero at first. */
struct tls_records {
    bool is_tls;
    bool has_handshake;
    bool awaits_finished, has_changed_cipher; /* of the client */
    struct tls_direction directions[2];
};

/* False if the transfer holds nothing but TLS's own messages. True on any other connection. */
bool tls_records_feed(struct tls_records *records, const struct transfer *transfer,
                      bool is_from_client);
