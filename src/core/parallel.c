/* A pool of threads. The caller starts on a job at once and workers join as they notice it, so one
 * that is late or missing delays nothing. Waking a thread takes as long as a middling op, so a
 * worker watches for more work a while before it sleeps. It yields as it does, to any thread that
 * has some. */
#include "core/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { PIECES_PER_THREAD = 8, YIELDS_BEFORE_SLEEP = 200 };

typedef struct task {
    parallel_function function;
    const void *job;
    int64_t count;
    int64_t piece;
    atomic_int_least64_t next;
} task;

typedef struct pool {
    pid_t process; /* a child of fork has the pool's memory but none of its threads */
    int started;
    pthread_t workers[PARALLEL_MAX_THREADS];

    _Atomic(task *) task; /* open to more workers, or NULL */
    atomic_int busy;      /* workers that may be looking at it */
    atomic_bool stopping;

    pthread_mutex_t lock; /* held between seeing no work and sleeping, so that no call is missed */
    pthread_cond_t called;
} pool;

static void take_pieces(task *t) {
    int64_t begin = 0;
    while ((begin = atomic_fetch_add(&t->next, t->piece)) < t->count) {
        t->function(t->job, begin, min_i64(begin + t->piece, t->count));
    }
}

/* The task lives on its caller's stack, and the caller stays until `busy` is zero. */
static void help(pool *p) {
    atomic_fetch_add(&p->busy, 1);
    task *t = atomic_load(&p->task);
    if (t != NULL) {
        take_pieces(t);
        atomic_store(&p->task, NULL);
    }
    atomic_fetch_sub(&p->busy, 1);
}

static void sleep_until_called(pool *p) {
    pthread_mutex_lock(&p->lock);
    if (atomic_load(&p->task) == NULL && !atomic_load(&p->stopping)) {
        pthread_cond_wait(&p->called, &p->lock);
    }
    pthread_mutex_unlock(&p->lock);
}

static void call_workers(pool *p) {
    pthread_mutex_lock(&p->lock);
    pthread_mutex_unlock(&p->lock);
    pthread_cond_broadcast(&p->called);
}

static void *work(void *argument) {
    pool *p = argument;
    for (int idle = 0; !atomic_load(&p->stopping);) {
        if (atomic_load(&p->task) != NULL) {
            help(p);
            idle = 0;
        } else if (idle++ < YIELDS_BEFORE_SLEEP) {
            sched_yield();
        } else {
            sleep_until_called(p);
            idle = 0;
        }
    }
    return NULL;
}

static pool *pool_start(keel_context *cx) {
    /* Going without threads is no failure, so it must not replace the last error. */
    pool *p = memory_try_allocate(cx, sizeof *p);
    if (p == NULL) {
        return NULL;
    }
    *p = (pool){
        .process = getpid(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .called = PTHREAD_COND_INITIALIZER,
    };
    /* Signals are for the program's own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (p->started < cx->threads - 1 &&
           pthread_create(&p->workers[p->started], NULL, work, p) == 0) {
        p->started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return p;
}

void parallel_stop(keel_context *cx) {
    pool *p = cx->pool;
    if (p != NULL && p->process == getpid()) {
        atomic_store(&p->stopping, true);
        call_workers(p);
        for (int i = 0; i < p->started; i++) {
            pthread_join(p->workers[i], NULL);
        }
    }
    memory_release(cx, p, sizeof *p);
    cx->pool = NULL;
}

void parallel_for(keel_context *cx, int64_t count, int64_t cost, parallel_function function,
                  const void *job) {
    int64_t total = 0;
    bool pays = cx->threads > 1 && count > 1 &&
                (!checked_multiply(count, cost, &total) || total >= cx->thread_grain);
    if (pays && (cx->pool == NULL || cx->pool->process != getpid())) {
        parallel_stop(cx);
        cx->pool = pool_start(cx);
    }
    pool *p = cx->pool;
    if (!pays || p == NULL) {
        function(job, 0, count);
        return;
    }
    task t = {function, job, count, divide_up(count, (int64_t)cx->threads * PIECES_PER_THREAD), 0};
    atomic_store(&p->task, &t);
    call_workers(p);
    take_pieces(&t);
    atomic_store(&p->task, NULL);
    while (atomic_load(&p->busy) > 0) {
        sched_yield();
    }
}
