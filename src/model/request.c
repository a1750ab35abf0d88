#include "model/request.h"

const struct label request_protocol_labels[] = {
    {"tcp", PROTOCOL_TCP},           {"unix", PROTOCOL_UNIX},   {"tls", PROTOCOL_TLS},
    {"http", PROTOCOL_HTTP},         {"http2", PROTOCOL_HTTP2}, {"redis", PROTOCOL_REDIS},
    {"postgres", PROTOCOL_POSTGRES}, {"mysql", PROTOCOL_MYSQL},
};
const struct label request_role_labels[] = {{"server", REQUEST_SERVED}, {"client", REQUEST_MADE}};
static const struct field request_fields[REQUEST_FIELD_COUNT] = {
    {"protocol", KIND_ENUM, LABELS(request_protocol_labels)},
    {"role", KIND_ENUM, LABELS(request_role_labels)},
    {"name", KIND_STRING},
    {"status", KIND_STRING},
    {"dur", KIND_UNSIGNED, DISPLAY_DURATION},
    {"queued", KIND_UNSIGNED, DISPLAY_DURATION},
    {"peer", KIND_STRING},
    {"request_bytes", KIND_UNSIGNED},
    {"reply_bytes", KIND_UNSIGNED},
    {"failed", KIND_BOOL},
    {"fd", KIND_SIGNED, DISPLAY_HIDDEN},
    {"first_tid", KIND_SIGNED, DISPLAY_HIDDEN},
    {"late", KIND_UNSIGNED, DISPLAY_DURATION},
};
static const struct field throttled_fields[] = {
    {"duration", KIND_UNSIGNED, DISPLAY_DURATION},
    {"cgroup", KIND_STRING},
};

const struct event_type request_type = {"request", FIELDS(request_fields)};
const struct event_type unanswered_request_type = {"unanswered_request", FIELDS(request_fields)};
const struct event_type throttled_type = {"throttled", FIELDS(throttled_fields)};
const struct event_type retransmission_type = {"tcp_retransmission"};
