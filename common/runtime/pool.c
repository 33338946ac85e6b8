#include "common/runtime/pool.h"

#include "common/base/base.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    CHUNKS_PER_THREAD = 8,
    /* Long enough to bridge the gap between two layers, short enough that an idle pool soon sleeps. */
    SPINS_BEFORE_SLEEP = 1 << 13,
};

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb" ::: "memory"); /* yield takes no time on these cores */
#endif
}

static void wait_until(struct signal_word *word, int wanted)
{
    for (int spin = 0; spin < SPINS_BEFORE_SLEEP; spin++) {
        if (atomic_load_explicit(&word->value, memory_order_acquire) == wanted)
            return;
        relax();
    }
    word->sleeping = true;
    for (int seen; (seen = word->value) != wanted;)
        syscall(SYS_futex, &word->value, FUTEX_WAIT_PRIVATE, seen, NULL);
    word->sleeping = false;
}

static void advance(struct signal_word *word)
{
    word->value++;
    if (word->sleeping)
        syscall(SYS_futex, &word->value, FUTEX_WAKE_PRIVATE, 1);
}

/* A thread starts on its own share, which keeps data in its cache from one layer to the next. */
static void work(struct pool *pool, int32_t thread)
{
    for (int32_t i = 0, owner = thread; i < pool->active; i++, owner = owner + 1 == pool->active ? 0 : owner + 1) {
        struct pool_thread *share = &pool->threads[owner];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            int32_t begin = atomic_fetch_add_explicit(&share->next, pool->chunk, memory_order_relaxed);
            if (begin < share->end)
                pool->body(pool->captures, begin, MIN(begin + pool->chunk, share->end), thread);
        }
    }
}

static void *thread_main(void *argument)
{
    struct pool_thread *self = argument;
    struct pool *pool = self->pool;
    if (pool->on_thread_start)
        pool->on_thread_start(self->index);
    for (unsigned loop = 2;; loop++) { /* loop 1 was starting up */
        advance(&self->finished);
        wait_until(&self->started, (int)loop);
        if (!pool->body)
            return NULL;
        work(pool, self->index);
    }
}

static void wait_for_threads(struct pool *pool, int32_t count)
{
    for (int32_t i = 1; i < count; i++)
        wait_until(&pool->threads[i].finished, pool->threads[i].started.value);
}

static void parallel_for(struct services *services, parallel_body *body, void *const *captures, int32_t count,
                         int32_t threads)
{
    struct pool *pool = (struct pool *)services;
    int32_t active = MIN(MIN(threads, pool->thread_count), count);
    if (active <= 1) {
        body(captures, 0, count, 0);
        return;
    }
    int32_t share = count / active, extra = count - share * active;
    pool->body = body;
    pool->captures = captures;
    pool->active = active;
    pool->chunk = MAX(1, share / CHUNKS_PER_THREAD);
    for (int32_t i = 0, begin = 0; i < active; i++) {
        atomic_store_explicit(&pool->threads[i].next, begin, memory_order_relaxed);
        begin += share + (i < extra);
        pool->threads[i].end = begin;
    }
    for (int32_t i = 1; i < active; i++)
        advance(&pool->threads[i].started);
    work(pool, 0);
    wait_for_threads(pool, active);
}

bool pool_start(struct pool *pool, int threads, void (*on_thread_start)(int index))
{
    pool->services = (struct services){.parallel_for = parallel_for};
    pool->on_thread_start = on_thread_start;
    for (pool->thread_count = 1; pool->thread_count < MIN(threads, POOL_MAX_THREADS); pool->thread_count++) {
        struct pool_thread *thread = &pool->threads[pool->thread_count];
        *thread = (struct pool_thread){.started.value = 1, .index = pool->thread_count, .pool = pool};
        if (pthread_create(&thread->handle, NULL, thread_main, thread) != 0) {
            pool_stop(pool);
            return false;
        }
    }
    wait_for_threads(pool, pool->thread_count);
    return true;
}

void pool_stop(struct pool *pool)
{
    pool->body = NULL;
    for (int32_t i = 1; i < pool->thread_count; i++) {
        advance(&pool->threads[i].started);
        pthread_join(pool->threads[i].handle, NULL);
    }
    pool->thread_count = 1;
}
