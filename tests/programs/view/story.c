/*
 * One of everything that the page draws. With an argument, it also makes that many calls of getppid
 * and as many spans, and a tenth as many failing calls.
 */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <weft/trace.h>

#define HOSTILE "</script><img onerror=alert(1) src=x>"

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static sem_t is_held;
static volatile long sink;

void hostile_function(void) __asm__("\"" HOSTILE "\"");

__attribute__((noinline)) void hostile_function(void)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        for (int i = 0; i < 200000; i++)
            sink++;
}

__attribute__((noinline)) static void doze(void)
{
    usleep(400000);
    sink++;
}

static void *hold_gate(void *unused)
{
    prctl(PR_SET_NAME, "holder");
    pthread_mutex_lock(&gate);
    sem_post(&is_held);
    doze();
    pthread_mutex_unlock(&gate);
    return unused;
}

static void *be_hostile(void *unused)
{
    prctl(PR_SET_NAME, "</script><img x");
    close(open(HOSTILE "\033\377", O_RDONLY));
    WEFT_MARK(story, "%s", HOSTILE);
    WEFT_CHANNEL_BEGIN(story, HOSTILE, "<b>", 0x123456, "%s", HOSTILE);
    hostile_function();
    WEFT_CHANNEL_END(story, HOSTILE, "<b>");
    return unused;
}

static void request(int number)
{
    WEFT_SCOPE(story, request, WEFT_FIELD(number, number));
    WEFT_COUNTER_ADD(story, served, 2);
    {
        WEFT_SCOPE(story, locking);
        pthread_mutex_lock(&gate);
        pthread_mutex_unlock(&gate);
    }
}

static void run_jobs(void)
{
    WEFT_BEGIN_ID(story, fetch, 1);
    usleep(20000);
    WEFT_END_ID(story, fetch, 1);
    WEFT_FLOW(story, needs, 1, 2);
    usleep(20000);
    WEFT_BEGIN_ID(story, render, 2);
    usleep(20000);
    WEFT_END_ID(story, render, 2);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    sem_init(&is_held, 0, 0);
    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--) {
        WEFT_SCOPE(story, step, WEFT_FIELD(left, i));
        getppid();
        if (i % 10 == 0)
            close(-1);
    }
    /* So that other tests do not become part of the story. */
    setpriority(PRIO_PROCESS, 0, -20);
    for (int number = 0; number < 20; number++)
        request(number);
    pthread_create(&thread, NULL, hold_gate, NULL);
    sem_wait(&is_held);
    request(777);
    pthread_join(thread, NULL);
    pthread_create(&thread, NULL, be_hostile, NULL);
    pthread_join(thread, NULL);
    run_jobs();
    return 0;
}
