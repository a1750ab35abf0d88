/* The members of a descriptor, in the order of their columns in a section of files. */
#pragma once

#include "model/descriptor.h"

struct descriptor_column {
    uint8_t offset;
    uint8_t size;
};

static const struct descriptor_column descriptor_columns[] = {
    {offsetof(struct descriptor, kind), 8},
    {offsetof(struct descriptor, identity), 8},
    {offsetof(struct descriptor, peer_identity), 8},
    {offsetof(struct descriptor, local.family), 2},
    {offsetof(struct descriptor, local.port), 2},
    {offsetof(struct descriptor, local.address), 8},
    {offsetof(struct descriptor, local.address) + 8, 8},
    {offsetof(struct descriptor, remote.family), 2},
    {offsetof(struct descriptor, remote.port), 2},
    {offsetof(struct descriptor, remote.address), 8},
    {offsetof(struct descriptor, remote.address) + 8, 8},
};
