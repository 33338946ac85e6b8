#pragma once

#include "common/runtime/services.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The thread pool of both the agent and built libraries. It is compiled once and linked with glibc or musl,
 * so it uses no libc type whose layout differs between the two. */

enum { POOL_MAX_THREADS = 64, CACHE_LINE = 64 };

/* A word that one thread waits on: spinning first, then asleep. */
struct signal_word {
    atomic_int value;
    atomic_bool sleeping;
};

struct pool_thread {
    _Alignas(CACHE_LINE) struct signal_word started; /* counts the loops handed to this thread */
    atomic_int next;                                 /* its share of the loop; idle threads steal from it */
    int32_t end;
    int32_t index;
    struct pool *pool;
    pthread_t handle;
    _Alignas(CACHE_LINE) struct signal_word finished;
};

struct pool {
    struct services services;
    int32_t thread_count;
    void (*on_thread_start)(int index);
    parallel_body *body; /* NULL tells the threads to end */
    void *const *captures;
    int32_t active, chunk;
    struct pool_thread threads[POOL_MAX_THREADS];
};

/* The caller is thread 0. Each other thread has run `on_thread_start`, unless NULL, by the time this returns.
 * One thread at a time may use a pool. */
bool pool_start(struct pool *, int threads, void (*on_thread_start)(int index));
void pool_stop(struct pool *);
