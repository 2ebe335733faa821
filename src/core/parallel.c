/* A pool of sleeping threads. The caller starts on a job at once and workers join as they wake, so
 * a slow or missing worker delays nothing. */
#include "core/parallel.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

enum { PIECES_PER_THREAD = 8 };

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

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t posted, finished;
    task *task; /* open to more workers, or NULL */
    int busy;
    bool stopping;
} pool;

static void take_pieces(task *t) {
    int64_t begin = 0;
    while ((begin = atomic_fetch_add(&t->next, t->piece)) < t->count) {
        t->function(t->job, begin, min_i64(begin + t->piece, t->count));
    }
}

static void *work(void *argument) {
    pool *p = argument;
    pthread_mutex_lock(&p->lock);
    while (!p->stopping) {
        task *t = p->task;
        if (t == NULL) {
            pthread_cond_wait(&p->posted, &p->lock);
            continue;
        }
        p->busy++;
        pthread_mutex_unlock(&p->lock);
        take_pieces(t);
        pthread_mutex_lock(&p->lock);
        p->task = NULL;
        p->busy--;
        pthread_cond_signal(&p->finished);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static pool *pool_start(keel_context *cx) {
    /* Going without threads is no failure, so it must not replace the last error. */
    if (cx->bytes > cx->budget || sizeof(pool) > cx->budget - cx->bytes) {
        return NULL;
    }
    pool *p = cx->allocator.allocate(cx->allocator.user, sizeof *p);
    if (p == NULL) {
        return NULL;
    }
    cx->bytes += sizeof *p;
    cx->peak_bytes = cx->bytes > cx->peak_bytes ? cx->bytes : cx->peak_bytes;
    *p = (pool){
        .process = getpid(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .posted = PTHREAD_COND_INITIALIZER,
        .finished = PTHREAD_COND_INITIALIZER,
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
        pthread_mutex_lock(&p->lock);
        p->stopping = true;
        pthread_cond_broadcast(&p->posted);
        pthread_mutex_unlock(&p->lock);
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
    pthread_mutex_lock(&p->lock);
    p->task = &t;
    pthread_mutex_unlock(&p->lock);
    pthread_cond_broadcast(&p->posted);
    take_pieces(&t);
    pthread_mutex_lock(&p->lock);
    p->task = NULL;
    while (p->busy > 0) {
        pthread_cond_wait(&p->finished, &p->lock);
    }
    pthread_mutex_unlock(&p->lock);
}
