#include "probe/object.h"

const char reason_optimised_out[] = "the compiler optimised it out there";
const char reason_too_involved[] = "it takes too many steps to work out";

static const char reason_no_pointer[] =
    "the compiler kept what it points at, but not the pointer itself";

/* The part of a piece at which some bits of an object begin. */
struct object_stretch {
    const struct piece *piece;
    uint64_t skipped; /* bits of the piece before it */
    uint64_t size;
    const char *reason; /* if it cannot be read */
};

static struct object_stretch stretch_at(const struct evaluated_object *object, uint64_t offset,
                                        uint64_t size)
{
    offset += object->bit_offset;
    for (size_t i = 0; i < object->piece_count; i++) {
        const struct piece *piece = &object->pieces[i];
        uint64_t extent = piece->bit_size ? piece->bit_size : UINT64_MAX;
        if (piece->bit_size && offset >= extent) {
            offset -= extent;
            continue;
        }
        struct object_stretch stretch = {piece, offset,
                                         piece->bit_size ? MIN(size, extent - offset) : size};
        if (piece->kind == PIECE_MISSING)
            stretch.reason = piece->reason ? piece->reason : reason_optimised_out;
        else if (piece->kind == PIECE_POINTER)
            stretch.reason = reason_no_pointer;
        else if (piece->kind == PIECE_VALUE && offset >= 64)
            stretch.reason = reason_optimised_out;
        else if (piece->kind == PIECE_VALUE)
            stretch.size = MIN(stretch.size, 64 - offset);
        return stretch;
    }
    return (struct object_stretch){.size = size, .reason = reason_optimised_out};
}

static void shift(struct operation_list *list, enum operation_code code, uint64_t bits)
{
    if (bits) {
        EMIT(list, OP_CONSTANT, .value = (int64_t)bits);
        EMIT(list, code);
    }
}

/* Pushes the stretch, zero-extended. It may shorten it to what one load can hold. */
static void push_stretch(struct object_stretch *stretch, struct operation_list *list)
{
    uint64_t skipped = stretch->skipped;
    operation_list_append(list, stretch->piece->operations);
    if (stretch->piece->kind == PIECE_MEMORY) {
        EMIT(list, OP_OFFSET, .value = (int64_t)skipped >> 3);
        skipped %= 8;
        stretch->size = MIN(stretch->size, 64 - skipped);
        EMIT(list, OP_LOAD, (uint16_t)((skipped + stretch->size + 7) / 8));
    }
    shift(list, OP_SHIFT_RIGHT, skipped);
    if (stretch->size < 64)
        EMIT(list, OP_ZERO_EXTEND, (uint16_t)stretch->size);
}

/* Pushes those of up to 64 bits that can be read, in their places. False if there are none. */
static bool push_bits(const struct evaluated_object *object, uint64_t offset, uint64_t size,
                      struct operation_list *list)
{
    bool pushed = false;
    for (uint64_t done = 0; done < size;) {
        struct object_stretch stretch = stretch_at(object, offset + done, size - done);
        if (!stretch.reason) {
            push_stretch(&stretch, list);
            shift(list, OP_SHIFT_LEFT, done);
            if (pushed)
                EMIT(list, OP_OR);
            pushed = true;
        }
        done += stretch.size;
    }
    return pushed;
}

const char *object_push_value(const struct evaluated_object *object, struct operation_list *list)
{
    uint64_t size = object->bit_size ? object->bit_size : object->type->size * 8;
    if (!size || size > 64)
        return "its size is not that of a number";
    for (uint64_t done = 0; done < size;) {
        struct object_stretch stretch = stretch_at(object, done, size - done);
        if (stretch.reason)
            return stretch.reason;
        done += stretch.size;
    }
    push_bits(object, 0, size, list);
    if (object->type->is_signed && object->type->kind != CTYPE_FLOAT && size < 64)
        EMIT(list, OP_SIGN_EXTEND, (uint16_t)size);
    return list->overflowed ? reason_too_involved : NULL;
}

const char *object_push_address(const struct evaluated_object *object, struct operation_list *list)
{
    uint64_t size = MAX(object->type->size * 8, UINT64_C(1));
    struct object_stretch stretch = stretch_at(object, 0, size);
    if (stretch.reason && stretch.size == size)
        return stretch.reason;
    if (stretch.size != size || stretch.piece->kind != PIECE_MEMORY || stretch.skipped % 8)
        return "it is not in memory there, so it has no address";
    operation_list_append(list, stretch.piece->operations);
    EMIT(list, OP_OFFSET, .value = (int64_t)stretch.skipped >> 3);
    return list->overflowed ? reason_too_involved : NULL;
}

bool object_store(const struct evaluated_object *object, uint32_t size, struct operation_list *list,
                  gap_list *gaps)
{
    uint64_t bits = (uint64_t)size * 8;
    for (uint64_t done = 0; done < bits;) {
        struct object_stretch stretch = stretch_at(object, done, bits - done);
        if (stretch.reason &&
            !ARRAY_PUSH(gaps,
                        (struct slot_gap){(uint32_t)done, (uint32_t)stretch.size, stretch.reason}))
            return false;
        done += stretch.size;
    }
    for (uint32_t done = 0, step; done < size; done += step) {
        struct object_stretch stretch = stretch_at(object, done * 8, bits - done * 8);
        step = MIN(size - done, 8U);
        if (!stretch.reason && stretch.piece->kind == PIECE_MEMORY && stretch.skipped % 8 == 0 &&
            stretch.size >= step * 8) {
            step = (uint32_t)(stretch.size / 8);
            operation_list_append(list, stretch.piece->operations);
            EMIT(list, OP_OFFSET, .value = (int64_t)stretch.skipped >> 3);
            EMIT(list, OP_COPY, (uint16_t)step, done);
        } else if (push_bits(object, done * 8, step * 8, list)) {
            EMIT(list, OP_STORE, (uint16_t)step, done);
        }
    }
    return true;
}

static const char *beyond_emitter(const struct probe_plan *plan, struct operations operations)
{
    if (!plan->can_read_vectors && operations_use(operations, OP_VECTOR))
        return "it is in a vector register, which the kernel does not give to BPF";
    if (!plan->can_read_thread_pointer && operations_use(operations, OP_THREAD_POINTER))
        return "it is local to a thread, whose storage cannot be found here";
    if (!plan->can_read_entry_registers && operations_use(operations, OP_ENTRY_REGISTER))
        return "only the function's entry knew it";
    return NULL;
}

struct error *object_of_variable(struct lowering *lowering, const struct variable *variable,
                                 struct evaluated_object *object)
{
    struct piece *pieces =
        arena_allocate(&lowering->scratch, (variable->piece_count + 1) * sizeof *pieces);
    if (!pieces)
        return error_no_memory();
    for (size_t i = 0; i < variable->piece_count; i++) {
        const char *reason = beyond_emitter(lowering->plan, variable->pieces[i].operations);
        pieces[i] = variable->pieces[i];
        if (reason)
            pieces[i] = (struct piece){PIECE_MISSING, pieces[i].bit_size, .reason = reason};
    }
    *object = (struct evaluated_object){variable->type, pieces, variable->piece_count,
                                        .moment = variable->at_entry ? MOMENT_ENTRY : MOMENT_SITE,
                                        .hint = variable->hint};
    ctype_complete(object->type);
    return NULL;
}

struct error *object_dereference(struct lowering *lowering, struct evaluated_object *object)
{
    struct evaluated_object pointer = *object;
    struct object_stretch stretch = stretch_at(&pointer, 0, 64);
    if (stretch.reason == reason_no_pointer && !stretch.skipped) {
        TRY(object_of_variable(lowering, stretch.piece->target, object));
        object->bit_offset = (uint64_t)stretch.piece->target_offset * 8;
    } else {
        struct operation_list list = {0};
        struct piece piece = {.reason = object_push_value(&pointer, &list)};
        EMIT(&list, OP_NOT_NULL);
        if (!piece.reason && list.overflowed)
            piece.reason = reason_too_involved;
        if (!piece.reason) {
            piece.kind = PIECE_MEMORY;
            if (!operations_copy(operation_list_view(&list), &lowering->scratch, &piece.operations))
                return error_no_memory();
        }
        *object = (struct evaluated_object){
            .pieces = arena_copy(&lowering->scratch, &piece, sizeof piece),
            .piece_count = 1,
            .hint = pointer.hint};
    }
    object->type = pointer.type->target;
    object->moment = pointer.moment;
    ctype_complete(object->type);
    return object->pieces ? NULL : error_no_memory();
}

static struct variable *variable_of_piece(struct arena *arena, const char *name, struct ctype *type,
                                          const struct piece *piece)
{
    struct variable variable = {name, type, arena_copy(arena, piece, sizeof *piece), 1};
    return type && variable.pieces ? arena_copy(arena, &variable, sizeof variable) : NULL;
}

struct variable *variable_missing(struct arena *arena, const char *name, struct ctype *type,
                                  const char *reason)
{
    return variable_of_piece(arena, name, type, &(struct piece){.reason = reason});
}

struct variable *variable_create(struct arena *arena, const char *name, struct ctype *type,
                                 enum piece_kind kind, struct operations operations)
{
    struct piece piece = {kind};
    if (!operations_copy(operations, arena, &piece.operations))
        return NULL;
    return variable_of_piece(arena, name, type, &piece);
}
