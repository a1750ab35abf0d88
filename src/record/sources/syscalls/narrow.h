/*
 * Makes a call of a 32-bit program look like any other, for both the kernel programs and the
 * tracer.
 *
 * i386 reaches the socket calls through socketcall, and those of System V IPC through ipc, with the
 * real call in the first argument. Its old mmap and select take their arguments in memory. Each of
 * these is turned into the call that it stands for, with that call's arguments in their places.
 */
#pragma once

#include "record/sources/syscalls/wire.h"

/* The includer defines it. `words` has room for ARGUMENTS_MAX. Returns whether they were read. */
static inline int read_narrow_words(const void *reader, __u64 address, __u32 *words, __u32 count);

#define NARROW_INLINE static inline __attribute__((always_inline))

#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
enum {
    I386_OLD_SELECT = 82,
    I386_OLD_MMAP = 90,
    I386_SOCKETCALL = 102,
    I386_IPC = 117,
};

enum ipc_call {
    IPC_CALL_SEMOP = 1,
    IPC_CALL_SEMGET,
    IPC_CALL_SEMCTL,
    IPC_CALL_SEMTIMEDOP,
    IPC_CALL_MSGSND = 11,
    IPC_CALL_MSGRCV,
    IPC_CALL_MSGGET,
    IPC_CALL_MSGCTL,
    IPC_CALL_SHMAT = 21,
    IPC_CALL_SHMDT,
    IPC_CALL_SHMGET,
    IPC_CALL_SHMCTL,
};

/* An octal digit for each call of socketcall, the first at the right: how many arguments it has. */
#define SOCKETCALL_COUNTS 0454335526644433323330ULL

NARROW_INLINE int unpack_arguments(const void *reader, __u64 *operands, __u64 address, __u32 count)
{
    __u32 words[ARGUMENTS_MAX] = {0};
    if (!read_narrow_words(reader, address, words, count))
        return 0;
    for (int i = 0; i < ARGUMENTS_MAX; i++)
        operands[i] = words[i];
    return 1;
}

/* From ipc(call, first, second, third, pointer, fifth). Returns whether it is a known call. */
NARROW_INLINE int unpack_ipc(const void *reader, __u64 *operands)
{
    __u32 call = (__u16)operands[0], words[ARGUMENTS_MAX] = {operands[4], operands[5]};
    __u32 first = operands[1], second = operands[2], third = operands[3], fourth = 0, fifth = 0;
    int is_first_version = operands[0] == call;
    if ((call == IPC_CALL_SEMCTL || (call == IPC_CALL_MSGRCV && is_first_version)) &&
        !read_narrow_words(reader, operands[4], words, call == IPC_CALL_SEMCTL ? 1 : 2))
        return 0;
    switch (call) {
    case IPC_CALL_SEMGET:
    case IPC_CALL_MSGGET:
    case IPC_CALL_SHMGET:
    case IPC_CALL_SEMCTL:
        fourth = words[0];
        break;
    case IPC_CALL_MSGCTL:
    case IPC_CALL_SHMCTL:
        third = words[0];
        break;
    case IPC_CALL_SHMDT:
        first = words[0];
        break;
    case IPC_CALL_SHMAT:
        /* It returns 0, and leaves the address in memory. */
        fourth = third, third = second, second = words[0];
        if (!operands[OPERAND_RESULT] && read_narrow_words(reader, fourth, words, 1))
            operands[OPERAND_RESULT] = words[0];
        break;
    case IPC_CALL_SEMOP:
    case IPC_CALL_SEMTIMEDOP:
    case IPC_CALL_MSGSND:
    case IPC_CALL_MSGRCV:
        fourth = call == IPC_CALL_MSGSND ? third : words[1];
        fifth = third, third = second, second = words[0];
        break;
    default:
        return 0;
    }
    operands[0] = first, operands[1] = second, operands[2] = third;
    operands[3] = fourth, operands[4] = fifth;
    return 1;
}

NARROW_INLINE __u32 narrow_slot(const void *reader, __u32 number, __u64 *operands)
{
    __u64 first = operands[0];
    if (number == I386_IPC)
        return unpack_ipc(reader, operands) ? SLOT_IPC + (first & 0xffff) : number;
    if (number == I386_SOCKETCALL) {
        __u32 count = first < SLOT_IPC - SLOT_SOCKETCALL ? SOCKETCALL_COUNTS >> first * 3 & 7 : 0;
        return count && unpack_arguments(reader, operands, operands[1], count)
                   ? SLOT_SOCKETCALL + first
                   : number;
    }
    if ((number == I386_OLD_MMAP || number == I386_OLD_SELECT) &&
        !unpack_arguments(reader, operands, first, number == I386_OLD_MMAP ? 6 : 5))
        return NARROW_SLOTS;
    return number < SLOT_SOCKETCALL ? number : NARROW_SLOTS;
}
#else
#define ARM_PRIVATE_BASE 0xf0000U

NARROW_INLINE __u32 narrow_slot(const void *reader, __u32 number, const __u64 *operands)
{
    (void)reader, (void)operands;
    if (number - ARM_PRIVATE_BASE < NARROW_SLOTS - SLOT_ARM_PRIVATE)
        return SLOT_ARM_PRIVATE + number - ARM_PRIVATE_BASE;
    return number < SLOT_ARM_PRIVATE ? number : NARROW_SLOTS;
}
#endif

/* Returns the call's plan. Only the low half of each register counts, and errors keep their sign.
 */
NARROW_INLINE __u32 settle_narrow_operands(const void *reader, __u32 number, __u64 *operands)
{
    for (int i = 0; i < ARGUMENTS_MAX; i++)
        operands[i] = (__u32)operands[i];
    __s64 result = (__s32)operands[OPERAND_RESULT];
    operands[OPERAND_RESULT] = is_error(result) ? (__u64)result : (__u32)result;
    __u32 slot = narrow_slot(reader, number, operands);
    return slot < NARROW_SLOTS ? PLAN_FIRST_NARROW + slot : PLAN_COMPAT;
}
