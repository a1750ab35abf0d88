/*
 * What an Arm or Thumb instruction does to a frame. Only what prologues and epilogues use is worked
 * out: moves, adding a constant, and loads and stores of the stack. Other instructions make their
 * result unknown. One that is overlooked does no harm, since a function restores from the stack
 * each register that its caller counts on.
 */
#include "binary/arm_frame.h"

enum {
    ALWAYS = 14 /* a condition */
};

struct arm_decoding {
    struct arm_frame *frame;
    uint32_t address;
    struct arm_instruction result;
};

/* How a load or store finds its address. */
struct arm_access {
    unsigned base;
    uint32_t offset;
    bool is_up;
    bool is_before; /* the offset applies before the access */
    bool writes_back;
    bool is_load;
};

static unsigned field(uint32_t bits, unsigned lowest, unsigned width)
{
    return bits >> lowest & ((1U << width) - 1);
}

static uint32_t rotate(uint32_t value, unsigned count)
{
    return value >> count | value << (-count & 31);
}

static void set(struct arm_decoding *decoding, unsigned number, struct arm_value value)
{
    if (number == ARM_PC)
        decoding->result.effect = ARM_IS_LOST;
    else
        decoding->frame->registers[number] = value;
}

static void forget(struct arm_decoding *decoding, unsigned number)
{
    set(decoding, number, (struct arm_value){ARM_UNKNOWN});
}

static void add(struct arm_decoding *decoding, unsigned to, unsigned from, uint32_t amount)
{
    set(decoding, to, arm_add(decoding->frame->registers[from], amount));
}

static void return_to(struct arm_decoding *decoding, struct arm_value address)
{
    decoding->frame->registers[ARM_PC] = address;
    decoding->result.effect = ARM_RETURNS;
}

static void jump(struct arm_decoding *decoding, int64_t distance)
{
    decoding->result.effect = ARM_JUMPS;
    decoding->result.target =
        decoding->address + (decoding->address & 1 ? 4 : 8) + (uint32_t)distance;
}

static void move(struct arm_decoding *decoding, unsigned to, unsigned from)
{
    const struct arm_value *registers = decoding->frame->registers;
    /* Once the link register has been popped, a jump through another register is a tail call. */
    if (to == ARM_PC && (from == ARM_LR || registers[ARM_LR].kind == ARM_LOADED))
        return_to(decoding, registers[ARM_LR]);
    else
        set(decoding, to, registers[from]);
}

static void store(struct arm_decoding *decoding, struct arm_value address, unsigned number,
                  bool is_push)
{
    struct arm_frame *frame = decoding->frame;
    size_t i = 0;
    while (i < frame->store_count && !arm_equal(frame->stores[i].address, address))
        i++;
    /* Local variables get only half of the room. */
    if (address.kind != ARM_SUM ||
        (i == frame->store_count && i >= ARM_STORES_MAX / 2 && !is_push && number != ARM_LR))
        return;
    if (i == ARM_STORES_MAX) {
        decoding->result.effect = ARM_IS_LOST;
        return;
    }
    frame->store_count += i == frame->store_count;
    frame->stores[i].address = address;
    frame->stores[i].value = frame->registers[number];
}

static void transfer_word(struct arm_decoding *decoding, const struct arm_access *access,
                          struct arm_value address, unsigned number)
{
    struct arm_frame *frame = decoding->frame;
    bool is_stack = access->base == ARM_SP;
    if (!access->is_load) {
        if (is_stack)
            store(decoding, address, number, access->writes_back);
    } else if (number == ARM_PC && is_stack) {
        return_to(decoding, arm_load(frame, address));
    } else if (number == ARM_PC && access->base == ARM_SCRATCH) { /* the end of a PLT entry */
        return_to(decoding, frame->registers[ARM_LR]);
    } else {
        set(decoding, number,
            is_stack ? arm_load(frame, address) : (struct arm_value){ARM_UNKNOWN});
    }
}

/* Of one register, or of two if `second` is not negative. */
static void transfer(struct arm_decoding *decoding, struct arm_access access, unsigned first,
                     int second)
{
    struct arm_value base = decoding->frame->registers[access.base];
    struct arm_value moved = arm_add(base, access.is_up ? access.offset : -access.offset);
    struct arm_value address = access.is_before ? moved : base;
    if (access.writes_back)
        set(decoding, access.base, moved);
    transfer_word(decoding, &access, address, first);
    if (second >= 0)
        transfer_word(decoding, &access, arm_add(address, 4), (unsigned)second);
}

static void transfer_many(struct arm_decoding *decoding, struct arm_access access, unsigned mask)
{
    uint32_t size = 4 * (uint32_t)__builtin_popcount(mask);
    struct arm_value base = decoding->frame->registers[access.base];
    struct arm_value address =
        arm_add(base, (access.is_up ? 0 : -size) + (access.is_up == access.is_before ? 4 : 0));
    if (access.writes_back)
        set(decoding, access.base, arm_add(base, access.is_up ? size : -size));
    for (; mask; mask &= mask - 1, address = arm_add(address, 4))
        transfer_word(decoding, &access, address, (unsigned)__builtin_ctz(mask));
}

/* Arm and Thumb-2 keep these flags in the same bits. */
static struct arm_access access_of(uint32_t bits, uint32_t offset)
{
    return (struct arm_access){field(bits, 16, 4), offset,
                               field(bits, 23, 1), field(bits, 24, 1),
                               field(bits, 21, 1), field(bits, 20, 1)};
}

/* Such as vpush and vpop. */
static void transfer_floats(struct arm_decoding *decoding, uint32_t bits)
{
    struct arm_access access = access_of(bits, 4 * field(bits, 0, 8));
    if (access.writes_back)
        add(decoding, access.base, access.base, access.is_up ? access.offset : -access.offset);
}

static void execute_thumb_short(struct arm_decoding *decoding, unsigned bits)
{
    struct arm_instruction *result = &decoding->result;
    unsigned low = field(bits, 0, 3), upper = field(bits, 8, 3), byte = field(bits, 0, 8);
    unsigned any = low | field(bits, 7, 1) << 3, source = field(bits, 3, 4);
    switch (bits >> 8) {
    case 0x00 ... 0x1b:
    case 0x40 ... 0x41:
    case 0x43:
    case 0x56 ... 0x5f:
    case 0x68 ... 0x6f:
    case 0x78 ... 0x7f:
    case 0x88 ... 0x8f:
        forget(decoding, low);
        break;
    case 0x1c ... 0x1f:
        add(decoding, low, source & 7, bits & 0x200 ? -field(bits, 6, 3) : field(bits, 6, 3));
        break;
    case 0x20 ... 0x27:
    case 0x48 ... 0x4f:
    case 0xa0 ... 0xa7:
        forget(decoding, upper);
        break;
    case 0x30 ... 0x3f:
        add(decoding, upper, upper, bits & 0x800 ? -byte : byte);
        break;
    case 0x44:
        forget(decoding, any);
        break;
    case 0x46:
        move(decoding, any, source);
        break;
    case 0x47:
        if (bits & 0x80) {
            result->effect = ARM_CALLS;
        } else if (source == ARM_PC) { /* goes on in Arm code */
            jump(decoding, 0);
            result->target &= ~3U;
        } else {
            move(decoding, ARM_PC, source);
        }
        break;
    case 0x90 ... 0x9f:
        transfer(decoding, (struct arm_access){ARM_SP, 4 * byte, true, true, false, bits & 0x800},
                 upper, -1);
        break;
    case 0xa8 ... 0xaf:
        add(decoding, upper, ARM_SP, 4 * byte);
        break;
    case 0xb0:
        add(decoding, ARM_SP, ARM_SP, 4 * (byte & 0x80 ? -(byte & 0x7f) : byte));
        break;
    case 0xb1: /* cbz and cbnz */
    case 0xb3:
    case 0xb9:
    case 0xbb:
        jump(decoding, field(bits, 9, 1) << 6 | field(bits, 3, 5) << 1);
        result->is_conditional = true;
        break;
    case 0xb4 ... 0xb5:
        transfer_many(decoding, (struct arm_access){ARM_SP, 0, false, true, true, false},
                      byte | (upper & 1) << ARM_LR);
        break;
    case 0xbc ... 0xbd:
        transfer_many(decoding, (struct arm_access){ARM_SP, 0, true, false, true, true},
                      byte | (upper & 1) << ARM_PC);
        break;
    case 0xbf:
        result->guarded_count = bits & 15 ? (uint8_t)(4 - __builtin_ctz(bits)) : 0;
        break;
    case 0xd0 ... 0xdd:
        jump(decoding, 2 * sign_extend(byte, 8));
        result->is_conditional = true;
        break;
    case 0xbe:
    case 0xde:
        result->effect = ARM_IS_LOST;
        break;
    case 0xe0 ... 0xe7:
        jump(decoding, 2 * sign_extend(field(bits, 0, 11), 11));
        break;
    default:
        break;
    }
}

static void execute_thumb_branch(struct arm_decoding *decoding, uint32_t bits)
{
    unsigned sign = field(bits, 26, 1), first = field(bits, 13, 1), second = field(bits, 11, 1);
    unsigned low = field(bits, 0, 11) << 1;
    if (bits & 0x4000) {
        decoding->result.effect = ARM_CALLS;
    } else if (bits & 0x1000) {
        unsigned high = sign << 2 | (unsigned)(first == sign) << 1 | (second == sign);
        jump(decoding, sign_extend(high << 22 | field(bits, 16, 10) << 12 | low, 25));
    } else if (field(bits, 22, 4) < ALWAYS) {
        unsigned high = sign << 2 | second << 1 | first;
        jump(decoding, sign_extend(high << 18 | field(bits, 16, 6) << 12 | low, 21));
        decoding->result.is_conditional = true;
    } else if (bits >> 20 == 0xf7f) {
        decoding->result.effect = ARM_IS_LOST;
    }
}

static void execute_thumb_constant(struct arm_decoding *decoding, uint32_t bits)
{
    static const uint32_t patterns[] = {1, 0x10001, 0x1000100, 0x1010101};
    unsigned to = field(bits, 8, 4), operation = field(bits, 21, 5), byte = field(bits, 0, 8);
    uint32_t plain = field(bits, 26, 1) << 11 | field(bits, 12, 3) << 8 | byte;
    uint32_t spread = plain < 0x400 ? byte * patterns[plain >> 8] : rotate(byte | 0x80, plain >> 7);
    uint32_t amount = operation & 0x10 ? plain : spread;
    if (to == ARM_PC) /* a comparison */
        return;
    if (operation == 0x08 || operation == 0x10)
        add(decoding, to, field(bits, 16, 4), amount);
    else if (operation == 0x0d || operation == 0x15)
        add(decoding, to, field(bits, 16, 4), -amount);
    else
        forget(decoding, to);
}

static void execute_thumb_single(struct arm_decoding *decoding, uint32_t bits)
{
    struct arm_access access = {field(bits, 16, 4), field(bits, 0, 12), true, true, false,
                                field(bits, 20, 1)};
    unsigned number = field(bits, 12, 4);
    bool is_word = (field(bits, 21, 4) & 0xb) == 2;
    bool is_short = !field(bits, 23, 1) && access.base != ARM_PC;
    if (!is_word || (is_short && !field(bits, 11, 1))) {
        if (access.is_load && (is_word || number != ARM_PC))
            forget(decoding, number);
        return;
    }
    if (is_short)
        access = (struct arm_access){access.base,        field(bits, 0, 8), field(bits, 9, 1),
                                     field(bits, 10, 1), field(bits, 8, 1), access.is_load};
    transfer(decoding, access, number, -1);
}

/* The first half of the instruction is in the high bits. */
static void execute_thumb_long(struct arm_decoding *decoding, uint32_t bits)
{
    unsigned group = bits >> 25, to = field(bits, 8, 4);
    if (group == 0x74 && !field(bits, 22, 1))
        transfer_many(decoding, access_of(bits, 0), field(bits, 0, 16));
    else if (group == 0x74 && bits & 0x01200000)
        transfer(decoding, access_of(bits, 4 * field(bits, 0, 8)), field(bits, 12, 4), (int)to);
    else if ((bits & 0xfff0ffe0) == 0xe8d0f000) /* a jump through a table */
        decoding->result.effect = ARM_IS_LOST;
    else if ((bits & 0xffef70f0) == 0xea4f0000)
        move(decoding, to, field(bits, 0, 4));
    else if ((group == 0x75 || group == 0x7d) && to != ARM_PC)
        forget(decoding, to);
    else if (group == 0x76)
        transfer_floats(decoding, bits);
    else if (group >> 2 == 0x1e && bits & 0x8000)
        execute_thumb_branch(decoding, bits);
    else if (group >> 2 == 0x1e)
        execute_thumb_constant(decoding, bits);
    else if (group == 0x7c)
        execute_thumb_single(decoding, bits);
}

static void execute_arm_data(struct arm_decoding *decoding, uint32_t bits)
{
    unsigned to = field(bits, 12, 4), operation = field(bits, 21, 5);
    uint32_t amount = rotate(field(bits, 0, 8), 2 * field(bits, 8, 4));
    if ((bits & 0x0ffffff0) == 0x012fff10 || (bits & 0x0fef0ff0) == 0x01a00000) {
        move(decoding, to, field(bits, 0, 4));
    } else if ((bits & 0x0ffffff0) == 0x012fff30) {
        decoding->result.effect = ARM_CALLS;
    } else if ((bits & 0x0e5000d0) == 0x004000d0) { /* of two registers */
        struct arm_access access = access_of(bits, field(bits, 8, 4) << 4 | field(bits, 0, 4));
        access.writes_back |= !access.is_before;
        access.is_load = !field(bits, 5, 1);
        transfer(decoding, access, to, (int)(to | 1));
    } else if (operation == 0x14 || operation == 0x12) {
        add(decoding, to, field(bits, 16, 4), operation == 0x14 ? amount : -amount);
    } else if ((operation & 0xc) != 8 && (bits & 0x02000090) != 0x90) {
        forget(decoding, to);
    }
}

static void execute_arm(struct arm_decoding *decoding, uint32_t bits)
{
    unsigned group = field(bits, 25, 3);
    struct arm_access access = access_of(bits, field(bits, 0, 12));
    decoding->result.is_conditional = bits >> 28 < ALWAYS;
    if (group == 5 && (bits >> 28 > ALWAYS || field(bits, 24, 1))) {
        decoding->result.effect = ARM_CALLS;
    } else if (bits >> 28 > ALWAYS) {
        return;
    } else if (group < 2) {
        execute_arm_data(decoding, bits);
    } else if (group == 2 && !field(bits, 22, 1)) {
        access.writes_back |= !access.is_before;
        transfer(decoding, access, field(bits, 12, 4), -1);
    } else if ((bits & 0xfff000f0) == 0xe7f000f0) {
        decoding->result.effect = ARM_IS_LOST;
    } else if (group < 4 && access.is_load && (group == 2 || !field(bits, 4, 1))) {
        forget(decoding, field(bits, 12, 4));
    } else if (group == 4) {
        transfer_many(decoding, access, field(bits, 0, 16));
    } else if (group == 5) {
        jump(decoding, 4 * sign_extend(field(bits, 0, 24), 24));
    } else if (group == 6) {
        transfer_floats(decoding, bits);
    }
}

struct arm_instruction arm_execute(struct arm_frame *frame, uint32_t address, uint32_t bits)
{
    struct arm_decoding decoding = {frame, address, {ARM_GOES_ON, 4}};
    if (!(address & 1)) {
        execute_arm(&decoding, bits);
    } else if (field(bits, 0, 16) >= 0xe800) {
        execute_thumb_long(&decoding, rotate(bits, 16));
    } else {
        decoding.result.size = 2;
        execute_thumb_short(&decoding, field(bits, 0, 16));
    }
    return decoding.result;
}
