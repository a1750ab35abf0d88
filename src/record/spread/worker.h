/* A thread that runs the jobs that one other thread gives it, in order. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct job {
    void (*run)(struct job *job);
    uint64_t cpu_time; /* what it took, once it is done */
    STAILQ_ENTRY(job) link;
    sem_t done;
};

struct worker {
    pthread_t thread;
    pthread_mutex_t lock;
    STAILQ_HEAD(, job) jobs;
    sem_t wakeups;
};

/* False if the system has no thread to give. */
bool worker_start(struct worker *worker, const char *name);

/* Waits for its jobs, and ends the thread. */
void worker_stop(struct worker *worker);

void worker_give(struct worker *worker, struct job *job);

/* Whether the job is done. Once that is true, the job is the giver's again: do not ask twice. */
bool job_collect(struct job *job, bool may_wait);
