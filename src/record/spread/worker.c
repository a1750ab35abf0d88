#include "record/spread/worker.h"

#include "base/clock.h"
#include "base/thread.h"

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        ;
}

/* NULL once the worker is to stop, which is a wake-up without a job. */
static struct job *next_job(struct worker *worker)
{
    wait_for(&worker->wakeups);
    pthread_mutex_lock(&worker->lock);
    struct job *job = STAILQ_FIRST(&worker->jobs);
    if (job)
        STAILQ_REMOVE_HEAD(&worker->jobs, link);
    pthread_mutex_unlock(&worker->lock);
    return job;
}

static void *run_jobs(void *worker)
{
    for (struct job *job; (job = next_job(worker));) {
        uint64_t start = clock_read(CLOCK_THREAD_CPUTIME_ID);
        job->run(job);
        job->cpu_time = clock_read(CLOCK_THREAD_CPUTIME_ID) - start;
        sem_post(&job->done);
    }
    return NULL;
}

bool worker_start(struct worker *worker, const char *name)
{
    worker->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    STAILQ_INIT(&worker->jobs);
    sem_init(&worker->wakeups, 0, 0);
    if (thread_start_quietly(&worker->thread, run_jobs, worker) != 0)
        return false;
    pthread_setname_np(worker->thread, name);
    return true;
}

void worker_stop(struct worker *worker)
{
    sem_post(&worker->wakeups);
    pthread_join(worker->thread, NULL);
    sem_destroy(&worker->wakeups);
}

void worker_give(struct worker *worker, struct job *job)
{
    sem_init(&job->done, 0, 0);
    pthread_mutex_lock(&worker->lock);
    STAILQ_INSERT_TAIL(&worker->jobs, job, link);
    pthread_mutex_unlock(&worker->lock);
    sem_post(&worker->wakeups);
}

bool job_collect(struct job *job, bool may_wait)
{
    if (may_wait)
        wait_for(&job->done);
    else if (sem_trywait(&job->done) != 0)
        return false;
    sem_destroy(&job->done);
    return true;
}
