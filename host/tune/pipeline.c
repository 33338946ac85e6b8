#include "host/tune/pipeline.h"

#include "common/base/clock.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>

enum { BATCH = 12, MAX_WORKERS = 16, TICK_MS = 100, JOIN_PATIENCE_MS = 500 };

struct lane {
    struct pipeline *pipeline;
    pthread_t thread;
    struct station *station; /* or else it compiles */
    struct worker worker;
    bool started, lost;
};

struct pipeline {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct trial *trials; /* in the order of their submission */
    struct lane *lanes;
    int lane_count, station_count, worker_count;
    bool alternates, stopping, failed;
    struct error failure, loss;
    cpu_set_t all_cores;
};

bool station_suits(const struct station *station, const struct study *study)
{
    return same_machine(&station->kind, &study->group->key) && station->memory_free >= study->bytes;
}

static struct timespec from_now(clockid_t clock, long milliseconds)
{
    struct timespec time;
    clock_gettime(clock, &time);
    long nanoseconds = time.tv_nsec + milliseconds * 1000000;
    return (struct timespec){time.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

static void wait_for_change(struct pipeline *p)
{
    struct timespec deadline = from_now(CLOCK_MONOTONIC, TICK_MS);
    pthread_cond_clockwait(&p->changed, &p->lock, CLOCK_MONOTONIC, &deadline);
}

static struct trial *next_for(const struct lane *lane)
{
    const struct pipeline *p = lane->pipeline;
    struct trial *first = NULL;
    for (struct trial *trial = p->trials; trial; trial = trial->next) {
        if (!lane->station && trial->state == TRIAL_QUEUED)
            return trial;
        if (lane->station && p->alternates && trial->state < TRIAL_COMPILED)
            return NULL;
        if (lane->station && !first && trial->state <= TRIAL_COMPILED && station_suits(lane->station, trial->study))
            first = trial;
    }
    return first && first->state == TRIAL_COMPILED ? first : NULL;
}

/* Waits a moment for work. */
static struct trial *claim(struct lane *lane, bool *stopping)
{
    struct pipeline *p = lane->pipeline;
    pthread_mutex_lock(&p->lock);
    if (!p->stopping && !next_for(lane))
        wait_for_change(p);
    *stopping = p->stopping;
    struct trial *trial = p->stopping ? NULL : next_for(lane);
    if (trial)
        trial->state++;
    pthread_mutex_unlock(&p->lock);
    return trial;
}

/* A trial that failed to move on goes back, for another lane to take. */
static void release(struct pipeline *p, struct trial *trial, bool moved_on)
{
    pthread_mutex_lock(&p->lock);
    trial->state = moved_on ? trial->state + 1 : trial->state - 1;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
}

static void give_up(struct lane *lane, const struct error *why)
{
    struct pipeline *p = lane->pipeline;
    bool only_this_board = lane->station && why->kind == ERROR_FAULT;
    if (only_this_board && p->station_count > 1)
        listener_note(lane->station->listener, "%s", why->text);
    pthread_mutex_lock(&p->lock);
    lane->lost = true;
    if (only_this_board || !p->failed)
        *(only_this_board ? &p->loss : &p->failure) = *why;
    p->failed |= !only_this_board;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
}

static void *lane_main(void *argument)
{
    struct lane *lane = argument;
    struct station *station = lane->station;
    struct error err;
    for (bool stopping = false; !stopping;) {
        struct trial *trial = claim(lane, &stopping);
        if (!trial) {
            if (station && !stopping)
                station_idle(station);
            continue;
        }
        bool ok = station ? trial_measure(trial, station, &err) : trial_compile(trial, &lane->worker, &err);
        release(lane->pipeline, trial, ok);
        if (!ok && !(station && station_recover(station, &err))) {
            give_up(lane, &err);
            break;
        }
    }
    if (station)
        board_close(&station->board);
    worker_stop(&lane->worker);
    return NULL;
}

/* Agents pin their threads from the last core down; the first cores are then spare. */
static cpu_set_t spare_cores(const struct pipeline *p, station_list stations)
{
    int measuring = 0;
    for (int i = 0; i < stations.count; i++)
        if (stations.items[i]->board.shares_our_cores && !stations.items[i]->board.emulated)
            measuring = MAX(measuring, stations.items[i]->kind.threads);
    cpu_set_t spare = p->all_cores;
    for (int core = CPU_SETSIZE - 1; core >= 0 && measuring; core--) {
        measuring -= CPU_ISSET(core, &spare) != 0;
        CPU_CLR(core, &spare);
    }
    return spare;
}

static bool start_lanes(struct pipeline *p, int begin, int end, const cpu_set_t *cores, struct error *err)
{
    sched_setaffinity(0, sizeof *cores, cores); /* threads, and what they fork, inherit it */
    for (struct lane *lane = &p->lanes[begin]; lane < &p->lanes[end]; lane++) {
        lane->started = pthread_create(&lane->thread, NULL, lane_main, lane) == 0;
        if (!lane->started)
            return error_set(err, ERROR_WORK, "cannot start a thread");
    }
    return true;
}

struct pipeline *pipeline_start(struct arena *arena, station_list stations, struct error *err)
{
    struct pipeline *p = ARENA_NEW(arena, struct pipeline);
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->changed, NULL);
    sched_getaffinity(0, sizeof p->all_cores, &p->all_cores);
    cpu_set_t spare = spare_cores(p, stations);
    p->alternates = CPU_COUNT(&spare) == 0;
    const cpu_set_t *compiling = p->alternates ? &p->all_cores : &spare;
    p->station_count = stations.count;
    p->worker_count = MIN(CPU_COUNT(compiling), MAX_WORKERS);
    p->lane_count = p->station_count + p->worker_count;
    p->lanes = ARENA_ARRAY(arena, struct lane, p->lane_count);

    bool ok = true;
    sched_setaffinity(0, sizeof *compiling, compiling);
    for (int i = 0; i < p->lane_count; i++) {
        p->lanes[i] = (struct lane){.pipeline = p, .station = i < stations.count ? stations.items[i] : NULL};
        ok = ok && (p->lanes[i].station || worker_start(&p->lanes[i].worker, err));
    }
    if (ok && start_lanes(p, 0, p->station_count, &p->all_cores, err) &&
        start_lanes(p, p->station_count, p->lane_count, compiling, err))
        return p;
    pipeline_stop(p);
    return NULL;
}

void pipeline_stop(struct pipeline *p)
{
    pthread_mutex_lock(&p->lock);
    p->stopping = true;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
    interrupt_waits();

    /* Looking up a name cannot be interrupted. A thread that is stuck there ends with the process. */
    struct timespec deadline = from_now(CLOCK_REALTIME, JOIN_PATIENCE_MS);
    bool all_ended = true;
    for (struct lane *lane = p->lanes; lane < p->lanes + p->lane_count; lane++) {
        if (lane->started)
            all_ended &= pthread_timedjoin_np(lane->thread, NULL, &deadline) == 0;
        else if (lane->station)
            board_close(&lane->station->board);
        else
            worker_stop(&lane->worker);
    }
    for (struct trial *trial; all_ended && (trial = p->trials);) {
        p->trials = trial->next;
        trial_free(trial);
    }
    sched_setaffinity(0, sizeof p->all_cores, &p->all_cores);
}

/* The trials that wait for the same boards as `study`, or all of them. */
static int count_trials(struct pipeline *p, const struct study *study)
{
    int count = 0;
    pthread_mutex_lock(&p->lock);
    for (const struct trial *trial = p->trials; trial; trial = trial->next)
        count += !study || same_machine(&trial->study->group->key, &study->group->key);
    pthread_mutex_unlock(&p->lock);
    return count;
}

int pipeline_room(struct pipeline *p, const struct study *study)
{
    bool full = p->alternates ? count_trials(p, NULL) > 0 : count_trials(p, study) >= BATCH / 2 + p->station_count;
    return full ? 0 : MAX(BATCH, 2 * p->station_count);
}

bool pipeline_is_empty(struct pipeline *p)
{
    return count_trials(p, NULL) == 0;
}

void pipeline_submit(struct pipeline *p, struct trial *const trials[], int count)
{
    pthread_mutex_lock(&p->lock);
    struct trial **tail = &p->trials;
    while (*tail)
        tail = &(*tail)->next;
    for (int i = 0; i < count; i++) {
        *tail = trials[i];
        tail = &trials[i]->next;
    }
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
}

static struct trial *unlink_finished(struct pipeline *p)
{
    for (struct trial **place = &p->trials; *place; place = &(*place)->next) {
        struct trial *trial = *place;
        if (trial->state == TRIAL_FINISHED) {
            *place = trial->next;
            return trial;
        }
    }
    return NULL;
}

struct trial *pipeline_collect(struct pipeline *p, bool wait)
{
    pthread_mutex_lock(&p->lock);
    struct trial *trial = unlink_finished(p);
    if (!trial && wait) {
        wait_for_change(p);
        trial = unlink_finished(p);
    }
    pthread_mutex_unlock(&p->lock);
    return trial;
}

void pipeline_cancel(struct pipeline *p, const struct study *study)
{
    pthread_mutex_lock(&p->lock);
    for (struct trial **place = &p->trials; *place;) {
        struct trial *trial = *place;
        if (trial->study != study || (trial->state != TRIAL_QUEUED && trial->state != TRIAL_COMPILED)) {
            place = &trial->next;
            continue;
        }
        *place = trial->next;
        if (!trial_is_race(trial))
            study_withdraw(trial->study);
        trial_free(trial);
    }
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
}

bool pipeline_serves(struct pipeline *p, const struct study *study, struct error *why_not)
{
    bool served = false;
    pthread_mutex_lock(&p->lock);
    for (const struct lane *lane = p->lanes; lane < p->lanes + p->station_count; lane++)
        served |= !lane->lost && station_suits(lane->station, study);
    if (!served)
        *why_not = p->loss;
    pthread_mutex_unlock(&p->lock);
    return served;
}

bool pipeline_check(struct pipeline *p, struct error *err)
{
    pthread_mutex_lock(&p->lock);
    bool failed = p->failed;
    if (failed)
        *err = p->failure;
    pthread_mutex_unlock(&p->lock);
    return !failed;
}
