/* Accepts connections and reads the one message of each, without ever waiting. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "model/app_wire.h"

struct incoming_call {
    int connection;
    int32_t pid;    /* by the kernel's word; 0 if it is outside the recorder's PID namespace */
    void *listener; /* as given to callers_listen; NULL if that has been forgotten */
    struct app_hello hello;
};

struct callers {
    int events; /* readable when there is work */
    ARRAY(struct incoming_call) listening;
    ARRAY(struct incoming_call) waiting; /* oldest first */
};

struct error *callers_init(struct callers *callers);
void callers_deinit(struct callers *callers);

/* The socket stays the caller's own. One of -1 is ignored. */
struct error *callers_listen(struct callers *callers, int socket, void *listener);
void callers_forget(struct callers *callers, const void *listener);

/* Makes the sockets refuse further connections. */
void callers_refuse(struct callers *callers);

/* Each connection is closed after its call has been handled. */
/* Takes a limited number of new calls. True if more may be waiting. */
bool callers_poll(struct callers *callers,
                  void (*handle)(void *context, const struct incoming_call *call), void *context);

/* The descriptor that came with the message, or -1. Until this, none has entered the process. */
int call_take_descriptor(const struct incoming_call *call);
