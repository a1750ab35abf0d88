#include "record/ptrace/records.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/macros.h"
#include "record/sources/common/stack_mappings_wire.h"
#include "record/sources/samples/records.h"

static void *begin(struct draft *draft, unsigned kind, size_t size, struct moment moment)
{
    return draft_begin(draft, kind, size, moment.pid, moment.tid, moment.ts);
}

struct fork_record *draft_fork(struct draft *draft, struct moment parent, int32_t child_pid,
                               int32_t child_tid, int32_t own_tid)
{
    struct fork_record *record = begin(draft, RECORD_FORK, sizeof *record, parent);
    record->header.piece.detail = (uint32_t)own_tid;
    record->child_pid = (uint32_t)child_pid;
    record->child_tid = (uint32_t)child_tid;
    return record;
}

void draft_rename(struct draft *draft, struct moment moment, const char *name)
{
    struct rename_record *record = begin(draft, RECORD_RENAME, sizeof *record, moment);
    memcpy(record->new_comm, name, strnlen(name, sizeof record->new_comm - 1));
}

void draft_exec(struct draft *draft, struct moment moment, int32_t old_tid, const char *filename)
{
    struct exec_record *record;
    size_t length = filename ? strnlen(filename, sizeof record->filename - 1) : 0;
    size_t size = offsetof(struct exec_record, filename) + (filename ? length + 1 : 0);
    record = begin(draft, RECORD_EXEC, size, moment);
    record->header.piece.detail = (uint32_t)old_tid;
    if (filename)
        memcpy(record->filename, filename, length);
}

void draft_add_command(struct draft *draft, int32_t pid)
{
    AUTO_BUFFER struct buffer words = {0};
    if (read_file(&words, "/proc/%d/cmdline", pid) != 0)
        return;
    for (size_t done = 0; done < MIN(words.size, COMMAND_SIZE_MAX); done += COMMAND_PIECE_SIZE) {
        struct command_piece *command = draft_room(draft);
        size_t size = MIN(words.size - done, COMMAND_PIECE_SIZE);
        memcpy(command->bytes, words.data + done, size);
        draft_keep(draft, PART_PIECE, 0, done + size < words.size, sizeof command->piece + size);
    }
}

void draft_release(struct draft *draft, struct moment moment, enum release_cause cause,
                   const char *filename)
{
    draft_exec(draft, moment, (int32_t)cause, filename);
    ((struct piece_header *)draft->bytes)->kind = RECORD_PRIVILEGED;
}

void draft_exit(struct draft *draft, struct moment moment, uint32_t status)
{
    struct exit_record *record = begin(draft, RECORD_THREAD_EXIT, sizeof *record, moment);
    record->header.piece.detail = status;
}

void draft_sample(struct draft *draft, struct moment moment, uint64_t period, uint32_t count)
{
    struct sample_record *record = begin(draft, RECORD_SAMPLE, sizeof *record, moment);
    record->period = period;
    record->count = count;
}

void draft_code_range(struct draft *draft, struct moment moment, uint64_t start, uint64_t end,
                      uint32_t flags)
{
    struct code_range_record *record = begin(draft, RECORD_CODE_RANGE, sizeof *record, moment);
    record->header.piece.detail = flags;
    record->start = start;
    record->end = end;
}

/* Taken now, so that a file that is later rebuilt cannot pass for this one. */
static struct file_identity identify(int32_t tid, const struct listed_mapping *mapping)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/proc/%d/root%s", tid, mapping->path);
    struct stat status;
    if ((stat(path, &status) != 0 && stat(mapping->path, &status) != 0) ||
        status.st_ino != mapping->inode)
        return (struct file_identity){mapping->inode};
    return (struct file_identity){
        .inode = mapping->inode,
        .size = (uint64_t)status.st_size,
        .modified = (uint64_t)status.st_mtim.tv_sec * SECOND + (uint64_t)status.st_mtim.tv_nsec,
        .generation = GENERATION_UNKNOWN,
    };
}

void draft_add_mapping(struct draft *draft, int32_t tid, const struct listed_mapping *mapping)
{
    struct code_piece *code = draft_room(draft);
    size_t length = strnlen(mapping->path, sizeof code->names - 1);
    code->start = mapping->start;
    code->end = mapping->end;
    code->page_offset = mapping->offset;
    code->tid = (uint32_t)tid;
    *(char *)mempcpy(code->names, mapping->path, length) = '\0';
    maps_restore_path(code->names);
    code->identity = mapping->inode ? identify(tid, mapping) : (struct file_identity){0};
    draft_keep(draft, PART_PIECE, CODE_LISTED, 0, offsetof(struct code_piece, names) + length + 1);
}

void draft_add_registers(struct draft *draft, const __u64 saved[SAVED_COUNT])
{
    struct stack_registers_piece *registers = draft_room(draft);
    memcpy(registers->saved, saved, sizeof registers->saved);
    draft_keep(draft, PART_STACK, STACK_PIECE_REGISTERS, 0, sizeof *registers);
}

void draft_add_stack_memory(struct draft *draft, uint64_t address, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        struct stack_memory_piece *memory = draft_room(draft);
        memory->address = address + done;
        size_t part = MIN(STACK_PAGE_SIZE - memory->address % STACK_PAGE_SIZE, size - done);
        memcpy(memory->bytes, (const uint8_t *)bytes + done, part);
        draft_keep(draft, PART_STACK, STACK_PIECE_MEMORY, 0,
                   offsetof(struct stack_memory_piece, bytes) + part);
        done += part;
    }
}
