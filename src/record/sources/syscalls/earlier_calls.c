/*
 * Kernel programs see a call only when it begins or ends, so a hung process would show nothing.
 * /proc says which call each thread is in, but it is read a moment after the programs began. A call
 * may thus have begun or ended in between, and then has a record of its own. So what was read is
 * held back until those records have passed, and is dropped for any thread that had one.
 */
#include "record/sources/syscalls/earlier_calls.h"

#include "base/clock.h"
#include "base/proc.h"
#include "record/ptrace/in_progress.h"

struct earlier_call {
    size_t size;
    alignas(8) uint8_t bytes[];
};

static struct earlier_calls *calls_of(struct stream *stream)
{
    return (struct earlier_calls *)((char *)stream - offsetof(struct earlier_calls, stream));
}

static uint64_t refresh(struct stream *stream, unsigned *pressure)
{
    (void)pressure;
    return calls_of(stream)->by_tid.count ? calls_of(stream)->read_at : TIME_NEVER;
}

static uint64_t deliver(struct stream *stream, uint64_t until)
{
    struct earlier_calls *calls = calls_of(stream);
    if (until < calls->read_at)
        return calls->read_at;
    MAP_FOR_EACH (entry, &calls->by_tid) {
        struct earlier_call *call = entry->value;
        struct record_header *header = (struct record_header *)call->bytes;
        header->ts = calls->read_at;
        calls->emit(calls->context,
                    &(struct kernel_record){header, CPU_UNKNOWN, call->bytes, UINT64_MAX,
                                            ALIGN_UP(header->piece.size, 8U), call->size});
    }
    map_deinit_and_free(&calls->by_tid);
    return TIME_NEVER;
}

static bool keep(struct earlier_calls *calls, int32_t tid, const struct draft *draft)
{
    free(map_remove(&calls->by_tid, (uint32_t)tid));
    struct earlier_call *call =
        map_get_or_allocate(&calls->by_tid, (uint32_t)tid, sizeof *call + draft->size);
    if (call)
        memcpy(call->bytes, draft->bytes, call->size = draft->size);
    return call;
}

struct error *earlier_calls_read(struct earlier_calls *calls, int32_t pid)
{
    if (!calls->has_stream) {
        calls->stream = (struct stream){refresh, deliver};
        TRY(session_add_stream(calls->session, &calls->stream));
        calls->has_stream = true;
    }
    struct tracer *reader = call_reader_create(&calls->wishes);
    bool has_memory = reader;
    AUTO_CLOSEDIR DIR *threads = proc_open_threads(pid);
    for (int32_t tid; has_memory && (tid = proc_next_id(threads));) {
        const struct draft *draft = call_reader_read(reader, pid, tid);
        has_memory = !draft || keep(calls, tid, draft);
    }
    call_reader_destroy(reader);
    calls->read_at = clock_now();
    return has_memory ? NULL : error_no_memory();
}

void earlier_calls_deinit(struct earlier_calls *calls)
{
    if (calls->has_stream)
        session_remove_stream(calls->session, &calls->stream);
    map_deinit_and_free(&calls->by_tid);
}
