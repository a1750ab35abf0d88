/*
 * The inside of libweft-trace. It runs in other people's programs, at any point in them, so it has
 * no thread, signal, descriptor or malloc of its own, and trusts no address in shared memory.
 * Functions are prefixed because the static library shares the program's name space.
 */
#pragma once

#include <signal.h>
#include <sys/types.h>

#include "model/app_wire.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
/* For a thread's own words, which the thread that takes over from it will exchange. */
#define LOAD_OWN(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_ACQ_REL)
#define SIGNAL_FENCE() __atomic_signal_fence(__ATOMIC_SEQ_CST)

#define MILLISECOND UINT64_C(1000000)
#define BLOCK_SIZE 16384U
#define THREADS_MAX 8192U

/* An event in a signal handler may interrupt another. It then takes the thread's next lane. */
#define LANES 4U

#pragma GCC visibility push(hidden)

enum type_flags {
    TYPE_ANNOUNCED = 1, /* it is in the catalog */
    TYPE_NO_ROOM = 2,   /* it is wanted but is not in the catalog, so its events count as lost */
    TYPE_STACK = 4,
};

/* A writer's side of a ring. Outside `unfinished`, it is whole after every instruction. */
struct ring_writer {
    uint64_t head;
    uint64_t limit;   /* a record that ends by here needs no further check */
    uintptr_t origin; /* the address of position 0, were the current block to reach back so far */
    struct app_ring *shared;
    struct app_region *region;
    uint64_t link_serial;
    uint64_t block_end;
    uint64_t lost;
    uint64_t lost_marked;
    uint64_t lost_time;
    uint64_t seen_tail;
    uint64_t seen_at;
    uint32_t block;
    uint32_t tenancy; /* of the thread that the ring last introduced */
    bool unfinished;
} __attribute__((aligned(64)));

/* A region that one recorder reads. It stays mapped while any thread may be using it. */
struct recorder_link {
    uint64_t serial;
    uint8_t *base;
    struct app_region *region;
    struct app_geometry geometry;
    struct sockaddr_un address;
    socklen_t address_size;
    pid_t recorder; /* 0 if it is outside our PID namespace */
    uint32_t catalog_size;
    uint32_t ring_count;
    uint32_t blocks_backed;
    bool over;
    uint64_t next_probe;
    uint64_t retired_at;
    struct recorder_link *next_retired;
    /* For all the threads that could get no ring of their own, which take turns. */
    uint32_t common_lock;
    struct ring_writer common;
    uint8_t types[APP_TYPES_MAX]; /* enum type_flags */
};

/* An invitation that was taken up. It outlives its link across a fork. */
struct joined_recording {
    bool active;
    bool trusts_user; /* `user` has passed the check once, which holds after credentials change */
    uid_t user;
    unsigned attempts;
    uint64_t retry_at;
    uint64_t missed; /* events while there was no link */
    struct recorder_link *link;
    char invitation[APP_INVITATION_SIZE];
};

/* Passes, with its rings, to a new thread once its own has gone. */
struct firing_thread {
    uintptr_t busy[LANES]; /* the frame of the event in each lane, or 0 */
    int32_t tid;
    uint32_t tenancy;
    struct ring_writer *rings[LANES]; /* for each lane in use, one for each recording */
    uint8_t *stack_copies[LANES];
    struct ring_writer first_lane[APP_RECORDERS_MAX];
};

/* The kernel clears it in the child of every kind of fork. */
struct incarnation {
    uint32_t gate; /* the value that the state below answers to */
    pid_t pid;
};

struct traced_process {
    struct incarnation *incarnation;
    struct app_door *door;
    uint32_t forks;
    uint32_t thread_count;
    uint32_t thread_cursor;
    uint32_t laneless; /* events that are being written without a lane */
    struct firing_thread *threads;
    uint64_t *type_hashes; /* an open hash table; a type's number is its slot */
    uint64_t link_serial;
    struct recorder_link *retired;
    struct joined_recording recordings[APP_RECORDERS_MAX];
};

#define NO_ROUTE UINT64_MAX

struct thread_cache {
    uint64_t route; /* of the tickets that `ring` serves, or NO_ROUTE */
    struct ring_writer *ring;
    struct firing_thread *thread;
    uint32_t forks;
};

/* The other models allocate at a thread's first access, which a signal handler must not. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

extern struct traced_process weft_app_process;
extern THREAD_LOCAL struct thread_cache weft_app_self;

/*
 * A site's state[0] is its ticket. It is one word, so that it is read and written whole: the gate
 * value that it holds for, the recordings that want the site, its type, and the size of its records
 * if they can be written quickly, or else 0.
 */
static inline uint64_t ticket_make(uint32_t gate, uint8_t recordings, uint16_t type, uint8_t size)
{
    return (uint64_t)gate << 32 | (uint64_t)recordings << 24 | (uint64_t)size << 16 | type;
}

/* Tickets with equal routes lead to the same rings. */
static inline uint64_t ticket_route(uint64_t ticket)
{
    return ticket >> 24;
}

static inline uint8_t ticket_size(uint64_t ticket)
{
    return (uint8_t)(ticket >> 16);
}

static inline uint32_t ticket_gate(uint64_t ticket)
{
    return (uint32_t)(ticket >> 32);
}

static inline unsigned ticket_recordings(uint64_t ticket)
{
    return (uint8_t)(ticket >> 24);
}

static inline uint16_t ticket_type(uint64_t ticket)
{
    return (uint16_t)ticket;
}

static inline const uint8_t *definition_types(const struct weft_trace_definition_ *definition)
{
    return (const uint8_t *)(definition + 1);
}

/* system.c. None is a cancellation point. */
uint64_t weft_app_now(void);
void weft_app_sleep(uint64_t nanoseconds);
void weft_app_close(int fd);
void weft_app_read_file(const char *path, char *text, size_t size); /* "" on failure */
void *weft_app_map(size_t size, int fd); /* private if fd is -1; NULL on failure */
bool weft_app_back(void *memory, size_t size);
char *weft_app_put_number(char *out, uint64_t number, unsigned base);
uint64_t weft_app_hash(uint64_t hash, const void *data, size_t size);
void weft_app_block_signals(sigset_t *saved);
void weft_app_take(uint32_t *lock); /* with signals blocked */
void weft_app_release(uint32_t *lock);
void weft_app_lock(sigset_t *saved);
void weft_app_unlock(const sigset_t *saved);
void weft_app_forget_lock(void);

/* door.c */
struct app_door *weft_app_door_create(void);
void weft_app_door_after_fork(struct app_door *door);
void weft_app_door_ring(struct app_door *door);

/* invitation.c */
const char *weft_app_invitation_find(const char *invitation, const char *key, size_t *length);
uint64_t weft_app_invitation_number(const char *invitation, const char *key);
bool weft_app_invitation_selects(const char *invitation, const char *key, const char *name,
                                 unsigned level);

/* link.c */
enum join_result {
    JOINED,
    JOIN_LATER,
    JOIN_NEVER
};
enum join_result weft_app_join(struct joined_recording *recording);
void weft_app_decline(const char *invitation, int error);
void weft_app_ask_recorders(void (*invited)(const char *invitation, size_t length));
bool weft_app_recorder_is_dead(const struct recorder_link *link);
void weft_app_link_destroy(struct recorder_link *link);

/* process.c. With the lock held, weft_app_catch_up returns the gate that now holds, or 0. */
void weft_app_start(void);
uint32_t weft_app_catch_up(void);
void weft_app_end_link(struct recorder_link *link);
void weft_app_abandon(struct recorder_link *link); /* its recorder is dead */
void weft_app_count_missed(struct joined_recording *recording);

/* site.c */
uint64_t weft_app_ticket(struct weft_trace_site *site);
struct weft_trace_site *weft_app_define(int kind, int level, const char *name, const char *fields,
                                        const char *file, int line);

/* thread.c */
struct firing_thread *weft_app_thread(void);
bool weft_app_threads_idle(void);

/* ring.c */
struct record_piece {
    const void *data;
    uint64_t size; /* before padding */
};
struct ring_tenant {
    int32_t tid;
    uint32_t tenancy; /* a ring introduces its writer whenever this changes */
};
void weft_app_ring_write(struct ring_writer *ring, struct recorder_link *link,
                         struct ring_tenant tenant, struct app_record record,
                         const struct record_piece *pieces, size_t count);

/* event.c */
struct firing_caller {
    uintptr_t ip;
    uintptr_t sp;
    uintptr_t fp;
};
void weft_app_emit(struct weft_trace_site *site, const struct weft_trace_value *values,
                   const struct firing_caller *caller);

/* api.c. weft_trace_emit for a site whose one field is bytes, with a quick way for that. */
void weft_app_emit_bytes(struct weft_trace_site *site, const void *data, uint64_t length);

#pragma GCC visibility pop

#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>

/* The kernel keeps it current in the area that the C library registers, or leaves it negative. */
static inline uint16_t current_cpu(void)
{
    const struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
    return (uint16_t)__atomic_load_n(&area->cpu_id, __ATOMIC_RELAXED);
}
#else
static inline uint16_t current_cpu(void)
{
    return APP_CPU_UNKNOWN;
}
#endif
