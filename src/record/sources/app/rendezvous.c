#include "record/sources/app/rendezvous.h"

#include <errno.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/proc.h"
#include "record/sources/app/callers.h"
#include "record/sources/app/door.h"
#include "record/sources/app/listener.h"
#include "record/sources/common/tasks.h"

/* Long enough for a new program to have loaded its libraries. */
#define SECOND_LOOK (100 * MILLISECOND)
#define JOIN_MEMORY SECOND
#define ANCESTORS_MAX 64
#define WARNINGS_MAX 10

struct listening_post {
    struct app_listener listener;
    uint64_t opened_at;
    size_t members; /* a socket keeps its namespace alive, so it goes when they have */
    char invitation[APP_INVITATION_SIZE];
};

struct known_program {
    struct listening_post *post; /* or NULL */
    uint64_t joined_at;
    uint64_t door_seen_at; /* when the kernel saw the library start in its program, or 0 */
    bool has_door;
    bool was_late; /* its program ran for a time before it was invited */
};

struct appointment {
    int32_t pid;
    uint64_t started_at;
};

struct rendezvous {
    struct session *session;
    struct rendezvous_hooks hooks;
    char key[APP_KEY_SIZE + 1];
    char terms[TERMS_SIZE_MAX + 1];
    struct callers callers;
    ARRAY(struct listening_post *) posts; /* the first is in the recorder's own namespaces */
    int proc_socket;
    int proc_handle;
    struct map members;
    ARRAY(struct appointment) appointments;
    uint64_t started_at_boot_tick;
    uint64_t next_sweep;
    unsigned warnings;
    bool stopped;
};

/* Takes the error. */
static void warn_of(struct rendezvous *rendezvous, int32_t pid, struct error *error)
{
    if (error && rendezvous->warnings++ < WARNINGS_MAX)
        session_warn(rendezvous->session, "application events of process %d may be missing: %s%s",
                     pid, error->message,
                     rendezvous->warnings == WARNINGS_MAX ? "\nfurther such warnings are left out"
                                                          : "");
    error_destroy(error);
}

static void close_post(struct rendezvous *rendezvous, struct listening_post *post)
{
    callers_forget(&rendezvous->callers, post);
    listener_close(&post->listener);
    free(post);
}

static struct error *open_post(struct rendezvous *rendezvous, struct vantage vantage, int32_t pid)
{
    AUTO_FREE struct listening_post *post = calloc(1, sizeof(*post));
    if (!post || !ARRAY_RESERVE(&rendezvous->posts, rendezvous->posts.count + 1))
        return error_no_memory();
    TRY(listener_open(&post->listener, vantage, pid));
    post->opened_at = clock_now();
    char path[48] = "";
    if (!pid && rendezvous->proc_socket >= 0)
        snprintf(path, sizeof(path), " socket=/proc/%d/fd/%d", getpid(), rendezvous->proc_handle);
    int length =
        snprintf(post->invitation, sizeof(post->invitation), "key=%s recorder=%d socket=%s%s %s",
                 rendezvous->key, getpid(), post->listener.name, path, rendezvous->terms);
    struct error *error = length < APP_INVITATION_SIZE
                              ? callers_listen(&rendezvous->callers, post->listener.private, post)
                              : error_no_memory();
    if (!error && pid)
        error = callers_listen(&rendezvous->callers, post->listener.public, post);
    if (error)
        close_post(rendezvous, TAKE(post));
    else
        rendezvous->posts.items[rendezvous->posts.count++] = TAKE(post);
    return error;
}

static struct error *find_post(struct rendezvous *rendezvous, int32_t pid,
                               struct listening_post **post)
{
    struct vantage vantage = vantage_of(pid, rendezvous->posts.items[0]->listener.vantage);
    for (size_t i = 0; i < rendezvous->posts.count; i++) {
        *post = rendezvous->posts.items[i];
        if ((*post)->listener.vantage.network == vantage.network &&
            (*post)->listener.vantage.user == vantage.user)
            return NULL;
    }
    *post = NULL;
    TRY(open_post(rendezvous, vantage, pid));
    *post = rendezvous->posts.items[rendezvous->posts.count - 1];
    return NULL;
}

static void set_post(struct known_program *member, struct listening_post *post)
{
    if (member->post)
        member->post->members--;
    member->post = post;
    if (post)
        post->members++;
}

static struct known_program *member_of(struct rendezvous *rendezvous, int32_t pid)
{
    return map_get_or_allocate(&rendezvous->members, (uint32_t)pid, sizeof(struct known_program));
}

/* `is_late` if the program has run, while traced, without a way to find the recorder. */
static void invite(struct rendezvous *rendezvous, int32_t pid, struct known_program *member,
                   const struct listening_post *post, bool is_late)
{
    bool found;
    struct error *error = door_invite(pid, post->invitation, post->listener.slot, &found);
    member->has_door |= found;
    member->was_late |= found && is_late;
    if (!error && found && is_late)
        error = error_failed("it could be reached only after it had started");
    warn_of(rendezvous, pid, error);
}

/* `started_at` is 0 for a program that ran before it was traced. Returns whether a new program
 * in the process can find the recorder by itself. */
static bool look_at(struct rendezvous *rendezvous, int32_t pid, struct known_program *member,
                    uint64_t started_at, bool is_last_look)
{
    struct listening_post *post;
    AUTO_ERROR struct error *error = find_post(rendezvous, pid, &post);
    set_post(member, post);
    if (started_at && member->joined_at >= started_at)
        return true;
    if (error) {
        if (is_last_look && door_exists(pid))
            warn_of(rendezvous, pid, error_hint(TAKE(error), "run it with sudo"));
        return false;
    }
    if (is_last_look || post->opened_at > started_at)
        invite(rendezvous, pid, member, post, started_at != 0);
    return post->listener.public >= 0;
}

static void forget_member(struct rendezvous *rendezvous, int32_t pid)
{
    struct known_program *member = map_remove(&rendezvous->members, (uint32_t)pid);
    if (member)
        set_post(member, NULL);
    free(member);
}

void rendezvous_see_door(struct rendezvous *rendezvous, int32_t pid, uint64_t ts)
{
    struct known_program *member = rendezvous->stopped ? NULL : member_of(rendezvous, pid);
    if (member && !member->door_seen_at)
        member->door_seen_at = ts;
}

static void handle_call(void *context, const struct incoming_call *call);

static bool was_never_reached(const struct known_program *member)
{
    return member->joined_at < member->door_seen_at;
}

/* At the end of a program, or of the recording: marks the trace if its events may be missing. */
static void settle_account(struct rendezvous *rendezvous, int32_t pid, struct known_program *member,
                           uint64_t ts)
{
    if (member->was_late || was_never_reached(member))
        session_emit_uncounted(rendezvous->session, ts, session_task(rendezvous->session, pid, pid),
                               LOSS_OF_APPLICATION,
                               member->was_late ? "the program was reached late"
                                                : "the program could not be reached");
    if (!member->was_late && was_never_reached(member))
        warn_of(rendezvous, pid, error_failed("it never reached the recorder"));
    member->was_late = false;
    member->door_seen_at = 0;
}

/* A library that starts in the recording's last moments may just not have called yet. */
void rendezvous_finish(struct rendezvous *rendezvous, uint64_t end)
{
    MAP_FOR_EACH (entry, &rendezvous->members) {
        struct known_program *member = entry->value;
        if (member->door_seen_at + SECOND > end)
            member->door_seen_at = 0;
        settle_account(rendezvous, (int32_t)entry->key, member, end);
    }
}

static void end_program(struct rendezvous *rendezvous, int32_t pid, uint64_t ts)
{
    struct known_program *member = map_get(&rendezvous->members, (uint32_t)pid);
    if (!member)
        return;
    /* Its call may still be in the queue, behind many others. */
    while (was_never_reached(member) && callers_poll(&rendezvous->callers, handle_call, rendezvous))
        continue;
    settle_account(rendezvous, pid, member, ts);
}

void rendezvous_follow(struct rendezvous *rendezvous, const struct process_change *change)
{
    int32_t pid = change->task->pid;
    if (change->kind == PROCESS_EXITED || change->kind == PROCESS_EXECED)
        end_program(rendezvous, pid, change->ts);
    if (rendezvous->stopped || (change->kind != PROCESS_ATTACHED &&
                                change->kind != PROCESS_FORKED && change->kind != PROCESS_EXECED))
        return;
    /* Without the kernel, this is how the start of a command is announced. */
    if (change->kind == PROCESS_ATTACHED &&
        session_settings(rendezvous->session)->target == TARGET_COMMAND)
        return;
    struct known_program *member = member_of(rendezvous, pid);
    if (!member)
        return warn_of(rendezvous, pid, error_no_memory());
    if (change->kind == PROCESS_ATTACHED)
        look_at(rendezvous, pid, member, 0, true);
    else if (!change->shares_memory && !look_at(rendezvous, pid, member, change->ts, false) &&
             change->kind == PROCESS_EXECED &&
             !ARRAY_PUSH(&rendezvous->appointments, (struct appointment){pid, change->ts}))
        warn_of(rendezvous, pid, error_no_memory());
}

uint64_t boot_tick_now(void)
{
    return clock_read(CLOCK_BOOTTIME) / (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* Without the kernel's word: whether it descends from a target, by forks made while recording. */
bool process_is_traced(struct session *session, int32_t pid, uint64_t started_at_boot_tick)
{
    if (session_has_kernel(session))
        return session_is_traced(session, pid);
    for (int depth = 0; pid > 0 && depth < ANCESTORS_MAX; depth++) {
        if (pid == getpid() || map_get(&session_tasks(session)->processes, (uint32_t)pid))
            return true;
        struct proc_stat stat;
        if (!proc_read_stat(pid, pid, &stat) || stat.start_tick < started_at_boot_tick)
            break;
        pid = stat.parent;
    }
    return false;
}

static void answer_question(struct rendezvous *rendezvous, const struct incoming_call *call)
{
    const struct listening_post *post = call->listener;
    if (!post || rendezvous->stopped ||
        !process_is_traced(rendezvous->session, call->pid, rendezvous->started_at_boot_tick) ||
        send(call->connection, post->invitation, strlen(post->invitation), MSG_NOSIGNAL) > 0)
        return;
    struct known_program *member = member_of(rendezvous, call->pid);
    if (member && process_is_alive(call->pid))
        invite(rendezvous, call->pid, member, post, true);
    else
        warn_of(rendezvous, call->pid,
                error_failed("it ended before the recorder could answer it"));
}

static bool has_key(const struct rendezvous *rendezvous, const struct app_hello *hello)
{
    unsigned difference = 0;
    for (size_t i = 0; i < APP_KEY_SIZE; i++)
        difference |= (unsigned char)(hello->key[i] ^ rendezvous->key[i]);
    return !difference;
}

static void handle_call(void *context, const struct incoming_call *call)
{
    struct rendezvous *rendezvous = context;
    if (call->pid <= 0)
        return;
    if (call->hello.request == APP_ASK) {
        /* Closing a connection with the question unread would reset it, answer and all. */
        recv(call->connection, NULL, 0, 0);
        return answer_question(rendezvous, call);
    }
    if (!has_key(rendezvous, &call->hello))
        return;
    if (call->hello.request == APP_FAILED && call->hello.error == EUSERS)
        return warn_of(rendezvous, call->pid,
                       error_failed("it is in %d recordings already", APP_RECORDERS_MAX));
    if (call->hello.request == APP_FAILED)
        return warn_of(rendezvous, call->pid,
                       error_system(call->hello.error, "it could not set up shared memory"));
    int fd = call->hello.request == APP_JOIN ? call_take_descriptor(call) : -1;
    if (fd < 0)
        return warn_of(rendezvous, call->pid, error_failed("its shared memory did not arrive"));
    struct known_program *member = member_of(rendezvous, call->pid);
    if (member) {
        member->joined_at = clock_now();
        member->has_door = true;
    }
    warn_of(rendezvous, call->pid,
            rendezvous->hooks.joined(rendezvous->hooks.context, call->pid, &call->hello, fd));
}

static void keep_appointments(struct rendezvous *rendezvous, uint64_t now)
{
    for (size_t i = rendezvous->appointments.count; i-- > 0;) {
        struct appointment due = rendezvous->appointments.items[i];
        if (due.started_at + SECOND_LOOK > now)
            continue;
        rendezvous->appointments.items[i] =
            rendezvous->appointments.items[--rendezvous->appointments.count];
        struct known_program *member = map_get(&rendezvous->members, (uint32_t)due.pid);
        if (member)
            look_at(rendezvous, due.pid, member, due.started_at, true);
    }
}

/* The kernel's word of a process comes after its call, so one that has just joined is kept. */
static void sweep(struct rendezvous *rendezvous, uint64_t now)
{
    uint64_t settled = now - MIN(now, JOIN_MEMORY);
    ARRAY(int32_t) gone = {0};
    MAP_FOR_EACH (entry, &rendezvous->members)
        if (!map_get(&session_tasks(rendezvous->session)->processes, entry->key) &&
            ((struct known_program *)entry->value)->joined_at < settled &&
            !process_is_alive((int32_t)entry->key) && !ARRAY_PUSH(&gone, (int32_t)entry->key))
            break;
    for (size_t i = 0; i < gone.count; i++)
        forget_member(rendezvous, gone.items[i]);
    free(gone.items);
    for (size_t i = rendezvous->posts.count; i-- > 1;) {
        if (rendezvous->posts.items[i]->members)
            continue;
        close_post(rendezvous, rendezvous->posts.items[i]);
        rendezvous->posts.items[i] = rendezvous->posts.items[--rendezvous->posts.count];
    }
}

void rendezvous_poll(struct rendezvous *rendezvous, uint64_t now)
{
    callers_poll(&rendezvous->callers, handle_call, rendezvous);
    if (rendezvous->stopped)
        return;
    keep_appointments(rendezvous, now);
    if (now >= rendezvous->next_sweep) {
        sweep(rendezvous, now);
        rendezvous->next_sweep = now + SECOND;
    }
}

/* A recording that this one runs inside has its invitation there already. */
static struct error *invite_command(struct rendezvous *rendezvous)
{
    const char *outer = getenv(APP_ENVIRONMENT);
    AUTO_BUFFER struct buffer text = {0};
    if (outer && strchr(outer, '='))
        buffer_printf(&text, "%s;", outer);
    buffer_append_text(&text, rendezvous->posts.items[0]->invitation);
    if (text.failed)
        return error_no_memory();
    return session_set_environment(rendezvous->session, APP_ENVIRONMENT, buffer_text(&text));
}

static struct error *set_up(struct rendezvous *rendezvous)
{
    TRY(callers_init(&rendezvous->callers));
    uint8_t secret[APP_KEY_SIZE / 2];
    if (getrandom(secret, sizeof(secret), GRND_INSECURE) != sizeof(secret))
        return error_system(errno, "cannot make a key");
    for (size_t i = 0; i < sizeof(secret); i++)
        snprintf(rendezvous->key + 2 * i, 3, "%02x", secret[i]);
    rendezvous->proc_socket = listen_through_proc(&rendezvous->proc_handle);
    TRY(open_post(rendezvous, vantage_of_self(), 0));
    TRY(callers_listen(&rendezvous->callers, rendezvous->proc_socket, rendezvous->posts.items[0]));
    TRY(session_wake_on(rendezvous->session, rendezvous->callers.events));
    return session_settings(rendezvous->session)->target == TARGET_COMMAND
               ? invite_command(rendezvous)
               : NULL;
}

struct error *rendezvous_create(struct session *session, const char *terms,
                                struct rendezvous_hooks hooks, struct rendezvous **rendezvous)
{
    struct rendezvous *made = calloc(1, sizeof(*made));
    if (!made)
        return error_no_memory();
    *made = (struct rendezvous){session, hooks, .proc_socket = -1, .proc_handle = -1};
    snprintf(made->terms, sizeof(made->terms), "%s", terms);
    struct error *error = set_up(made);
    if (error)
        rendezvous_destroy(made);
    else
        *rendezvous = made;
    return error;
}

struct error *rendezvous_start(struct rendezvous *rendezvous)
{
    struct listening_post *home = rendezvous->posts.items[0];
    rendezvous->started_at_boot_tick = boot_tick_now();
    listener_publish(&home->listener);
    return callers_listen(&rendezvous->callers, home->listener.public, home);
}

void rendezvous_stop(struct rendezvous *rendezvous)
{
    rendezvous->stopped = true;
    callers_refuse(&rendezvous->callers);
}

void rendezvous_destroy(struct rendezvous *rendezvous)
{
    MAP_FOR_EACH (entry, &rendezvous->members)
        if (((struct known_program *)entry->value)->has_door)
            door_withdraw((int32_t)entry->key, rendezvous->key);
    for (size_t i = 0; i < rendezvous->posts.count; i++)
        close_post(rendezvous, rendezvous->posts.items[i]);
    close_scoped(&rendezvous->proc_handle);
    close_scoped(&rendezvous->proc_socket);
    callers_deinit(&rendezvous->callers);
    map_deinit_and_free(&rendezvous->members);
    free(rendezvous->posts.items);
    free(rendezvous->appointments.items);
    free(rendezvous);
}
