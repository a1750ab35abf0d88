/* Which recordings this process is in, from its start and across forks. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "libweft-trace/internal.h"

#define ATTEMPTS_MAX 20
#define RETIREMENT (10 * MILLISECOND)

static struct incarnation unborn;
struct traced_process weft_app_process = {.incarnation = &unborn};
THREAD_LOCAL struct thread_cache weft_app_self;

static struct traced_process *const process = &weft_app_process;

static bool same_key(const char *one, const char *other)
{
    size_t length = 0, other_length = 0;
    const char *key = weft_app_invitation_find(one, "key", &length);
    const char *other_key = weft_app_invitation_find(other, "key", &other_length);
    return key && other_key && length == other_length && memcmp(key, other_key, length) == 0;
}

static bool allocate_tables(void)
{
    if (!process->type_hashes)
        process->type_hashes = weft_app_map(APP_TYPES_MAX * sizeof(uint64_t), -1);
    if (!process->threads)
        STORE(process->threads, weft_app_map(THREADS_MAX * sizeof(struct firing_thread), -1));
    return process->type_hashes && process->threads;
}

/* The wait between attempts doubles, so that a lasting shortage costs little and then nothing. */
static void try_to_join(struct joined_recording *recording)
{
    enum join_result result = JOIN_NEVER;
    if (recording->attempts++ < ATTEMPTS_MAX)
        result = weft_app_join(recording);
    if (result == JOIN_NEVER || !allocate_tables())
        recording->active = false;
    STORE(recording->retry_at, weft_app_now() + (MILLISECOND << recording->attempts) / 4);
}

static void retire(struct joined_recording *recording)
{
    struct recorder_link *link = recording->link;
    STORE(recording->link, NULL);
    STORE(link->over, true);
    link->retired_at = weft_app_now();
    link->next_retired = process->retired;
    STORE(process->retired, link);
}

static struct joined_recording *find_vacancy(void)
{
    struct joined_recording *end = process->recordings + APP_RECORDERS_MAX;
    for (struct joined_recording *recording = process->recordings; recording < end; recording++)
        if (!recording->active && !recording->link)
            return recording;
    /* A program that fires little may not have noticed that a recorder was killed. */
    for (struct joined_recording *recording = process->recordings; recording < end; recording++) {
        if (recording->link && weft_app_recorder_is_dead(recording->link)) {
            weft_app_abandon(recording->link);
            retire(recording);
            return recording;
        }
    }
    return NULL;
}

static void take_invitation(const char *text, size_t length)
{
    static char invitation[APP_INVITATION_SIZE];
    if (length >= sizeof(invitation))
        return;
    memcpy(invitation, text, length);
    invitation[length] = '\0';
    for (size_t i = 0; i < APP_RECORDERS_MAX; i++)
        if (process->recordings[i].active &&
            same_key(process->recordings[i].invitation, invitation))
            return;
    struct joined_recording *vacant = find_vacancy();
    if (!vacant)
        return weft_app_decline(invitation, EUSERS);
    memcpy(vacant->invitation, invitation, length + 1);
    vacant->trusts_user = false;
    vacant->attempts = 0;
    STORE(vacant->missed, 0);
    STORE(vacant->active, true);
    try_to_join(vacant);
}

static void read_mail(void)
{
    for (size_t i = 0; i < APP_RECORDERS_MAX; i++) {
        const char *mail = process->door->mail[i];
        if (LOAD(mail[0]))
            take_invitation(mail, strnlen(mail, APP_INVITATION_SIZE));
    }
}

static bool link_is_over(const struct recorder_link *link)
{
    return LOAD(link->over) || LOAD(link->region->control) & APP_CLOSED;
}

/*
 * Writers announce themselves with a plain store, so one may be unseen for a moment. A link is
 * therefore unmapped only some time after it was last on offer, once each thread has been idle.
 */
static void release_retired(void)
{
    if (!process->retired || weft_app_now() - process->retired->retired_at < RETIREMENT ||
        !weft_app_threads_idle())
        return;
    while (process->retired) {
        struct recorder_link *link = process->retired;
        process->retired = link->next_retired;
        weft_app_link_destroy(link);
    }
}

/* A recorder that closed a damaged region still listens, and one that has finished does not. */
static void review_recordings(void)
{
    release_retired();
    for (size_t i = 0; i < APP_RECORDERS_MAX; i++) {
        struct joined_recording *recording = &process->recordings[i];
        if (recording->link && link_is_over(recording->link))
            retire(recording);
        if (recording->active && !recording->link)
            try_to_join(recording);
    }
    read_mail();
}

static bool is_inside_event(void)
{
    const struct firing_thread *thread = weft_app_self.thread;
    for (size_t lane = 0; thread && lane < LANES; lane++)
        if (LOAD_OWN(thread->busy[lane]))
            return true;
    return false;
}

/* After a fork in a signal handler, the interrupted event needs harmless memory to finish in. */
static void leave_parents_link(struct recorder_link *link)
{
    link->over = true;
    if (is_inside_event())
        (void)mmap(link->base, link->geometry.size, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
    else
        weft_app_link_destroy(link);
}

/* The child joins at its first event, so one that only calls exec costs its recorders nothing. */
static void become_child(void)
{
    for (size_t i = 0; i < APP_RECORDERS_MAX; i++) {
        struct joined_recording *recording = &process->recordings[i];
        if (!recording->active && !recording->link)
            continue;
        if (recording->link)
            retire(recording);
        recording->attempts = 0;
        recording->missed = 0;
    }
    while (process->retired) {
        struct recorder_link *link = process->retired;
        process->retired = link->next_retired;
        leave_parents_link(link);
    }
    weft_app_self.thread = NULL;
    STORE(process->laneless, 0);
    ADD(process->forks, 1);
    weft_app_door_after_fork(process->door);
    STORE(process->incarnation->gate, 0);
    STORE(process->incarnation->pid, getpid());
}

static void after_fork(void)
{
    int saved_errno = errno;
    sigset_t signals;
    weft_app_forget_lock();
    weft_app_lock(&signals);
    if (process->door && process->incarnation->pid != getpid())
        become_child();
    weft_app_unlock(&signals);
    errno = saved_errno;
}

static bool begin(void)
{
    static bool tried;
    if (tried)
        return false;
    tried = true;
    const char *invitations = secure_getenv(APP_ENVIRONMENT);
    if (invitations && strcmp(invitations, "off") == 0)
        return false;
    struct incarnation *incarnation = mmap(NULL, sizeof(*incarnation), PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (incarnation == MAP_FAILED)
        return false;
    madvise(incarnation, sizeof(*incarnation), MADV_WIPEONFORK);
    incarnation->pid = getpid();
    STORE(process->incarnation, incarnation);
    /* The door comes first: a recorder listens first, so one of the two finds the other. */
    STORE(process->door, weft_app_door_create());
    if (!process->door)
        return false;
    for (const char *next = invitations; next && *next; next += *next == ';') {
        size_t length = strcspn(next, ";");
        take_invitation(next, length);
        next += length;
    }
    weft_app_ask_recorders(take_invitation);
    return true;
}

uint32_t weft_app_catch_up(void)
{
    if (!process->door && !begin())
        return 0;
    /* A child of _Fork or clone, which run no handlers. */
    if (!process->incarnation->pid)
        become_child();
    uint32_t gate = LOAD(process->door->gate);
    if (gate != process->incarnation->gate) {
        review_recordings();
        STORE(process->incarnation->gate, gate);
    }
    return gate;
}

void weft_app_start(void)
{
    int saved_errno = errno;
    sigset_t signals;
    weft_app_lock(&signals);
    weft_app_catch_up();
    weft_app_unlock(&signals);
    pthread_atfork(NULL, NULL, after_fork);
    errno = saved_errno;
}

void weft_app_end_link(struct recorder_link *link)
{
    if (!__atomic_exchange_n(&link->over, true, __ATOMIC_ACQ_REL))
        weft_app_door_ring(process->door);
}

void weft_app_abandon(struct recorder_link *link)
{
    STORE(link->region->abandoned, 1);
    madvise(link->base + link->geometry.blocks, link->geometry.size - link->geometry.blocks,
            MADV_REMOVE);
    weft_app_end_link(link);
}

void weft_app_count_missed(struct joined_recording *recording)
{
    ADD(recording->missed, 1);
    /* Another thread may have joined meanwhile, and reported the count without this one. */
    struct recorder_link *link = LOAD(recording->link);
    if (link)
        ADD(link->region->lost, __atomic_exchange_n(&recording->missed, 0, __ATOMIC_ACQ_REL));
    else if (weft_app_now() >= LOAD(recording->retry_at))
        weft_app_door_ring(process->door);
}
