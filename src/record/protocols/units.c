/* Walks a transfer unit by unit. A unit that is split across transfers is put together first. */
#include "record/protocols/conversation_state.h"

/* The most that is kept of a unit that is split across transfers. */
#define HELD_LIMIT 8192

/* The captured bytes of the transfer from `offset`, up to the first that was not captured. */
static inline struct wire_view view_at(const struct transfer *transfer, uint64_t offset)
{
    struct wire_view view = {(const uint8_t *)"", .begins_transfer = offset == 0,
                             .transfer_left = transfer->size - offset};
    uint64_t tail_offset = transfer->size - transfer->tail_size;
    if (offset >= tail_offset) {
        view.bytes = transfer->tail + (offset - tail_offset);
        view.size = view.transfer_left;
        return view;
    }
    if (offset < transfer->head_size) {
        view.bytes = transfer->head + offset;
        view.size = transfer->head_size - offset;
    }
    view.hidden = tail_offset - MIN(tail_offset, offset + view.size);
    view.is_cut = view.hidden > 0;
    return view;
}

/* Counts bytes of the current unit as passed. */
static inline void pass(struct conversation *conversation, struct wire_direction *direction,
                        uint64_t size)
{
    struct wire_unit *unit = &direction->unit;
    struct open_request *owner = unit->owner;
    unit->size -= size;
    if (owner && conversation->transfer->is_sent == conversation->is_client) {
        owner->found.request_bytes += size;
    } else if (owner) {
        owner->found.reply_bytes += size;
        found_request_extend(&owner->found, conversation->transfer);
        if (!unit->size && unit->kind == UNIT_LAST)
            pairing_finish(conversation, owner);
    }
    if (UNLIKELY(conversation->dialogue.sequel) && !unit->size)
        conversation_start_sequel(conversation);
}

/* Reads a unit that began in an earlier transfer. Returns how much of the view it had to hold. */
static size_t read_held_unit(struct conversation *conversation, struct wire_direction *direction,
                             struct wire_view view)
{
    struct buffer *held = &direction->held;
    size_t old_size = held->size, added = MIN(view.size, HELD_LIMIT - old_size);
    buffer_append(held, view.bytes, added);
    added = held->size - old_size;
    struct wire_view joined = {
        held->data,
        held->size,
        .is_cut = view.is_cut || held->size == HELD_LIMIT || held->failed,
        .begins_transfer = direction->held_begins_transfer,
        .hidden = added == view.size ? view.hidden : 0,
        .transfer_left = old_size + view.transfer_left,
    };
    conversation->unit_since = &direction->held_since;
    direction->unit = conversation_read_unit(conversation, direction, joined);
    if (direction->unit.kind == UNIT_INCOMPLETE)
        return added;
    size_t used = MIN(direction->unit.size, old_size);
    held->size = old_size - used;
    memmove(held->data, held->data + used, held->size);
    direction->held_begins_transfer = false;
    pass(conversation, direction, used);
    return 0;
}

/* Reads a unit that begins in this transfer. Returns how much of the view it had to hold. */
static size_t read_new_unit(struct conversation *conversation, struct wire_direction *direction,
                            struct wire_view view)
{
    view.is_cut |= view.size >= HELD_LIMIT && view.transfer_left > view.size;
    conversation->unit_since = conversation->transfer;
    direction->unit = conversation_read_unit(conversation, direction, view);
    if (LIKELY(direction->unit.kind != UNIT_INCOMPLETE))
        return 0;
    if (view.size < HELD_LIMIT)
        buffer_append(&direction->held, view.bytes, view.size);
    if (!direction->held.size) {
        view.is_cut = true;
        direction->unit = conversation_read_unit(conversation, direction, view);
        return 0;
    }
    direction->held_since = *conversation->transfer;
    direction->held_begins_transfer = view.begins_transfer;
    return view.size;
}

void conversation_read_units(struct conversation *conversation, const struct transfer *transfer)
{
    struct wire_direction *direction = &conversation->directions[transfer->is_sent];
    uint64_t offset = 0;
    while (offset < transfer->size && conversation->protocol != &no_more_requests) {
        if (direction->unit.size) {
            uint64_t size = MIN(direction->unit.size, transfer->size - offset);
            offset += size;
            pass(conversation, direction, size);
        } else if (direction->held.size) {
            offset += read_held_unit(conversation, direction, view_at(transfer, offset));
        } else {
            offset += read_new_unit(conversation, direction, view_at(transfer, offset));
        }
    }
}
