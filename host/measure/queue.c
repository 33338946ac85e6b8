#include "host/measure/queue.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <pthread.h>

enum { BATCH = 12, LARGEST_BATCH = 128 };
#define TICK_SECONDS 0.1

struct queue {
    struct arena *arena;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t changes;

    struct job *jobs; /* in the order of their submission */
    LIST(struct executor *) executors;
    int boards, local_boards;
    int worker_generation;
    bool alternates;

    bool failed;
    struct error failure; /* of the run */
    struct error loss;    /* of the last board that was given up */
};

static void lock(struct queue *queue)
{
    pthread_mutex_lock(&queue->lock);
}

static void unlock(struct queue *queue)
{
    pthread_mutex_unlock(&queue->lock);
}

static void announce_and_unlock(struct queue *queue)
{
    queue->changes++;
    pthread_cond_broadcast(&queue->changed);
    unlock(queue);
}

static void wait_for_change(struct queue *queue)
{
    struct timespec deadline = time_from_now(CLOCK_MONOTONIC, TICK_SECONDS);
    pthread_cond_timedwait(&queue->changed, &queue->lock, &deadline);
}

struct queue *queue_create(struct arena *arena, bool alternates)
{
    struct queue *queue = ARENA_NEW(arena, struct queue);
    queue->arena = arena;
    queue->alternates = alternates;
    pthread_mutex_init(&queue->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&queue->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return queue;
}

void queue_free(struct queue *queue)
{
    for (struct job *job; (job = queue->jobs);) {
        queue->jobs = job->next;
        job_free(job);
    }
}

struct executor *queue_add_executor(struct queue *queue, struct measurer *measurer)
{
    struct executor *executor = ARENA_NEW(queue->arena, struct executor);
    *executor = (struct executor){.queue = queue, .measurer = measurer};
    lock(queue);
    LIST_PUSH(queue->arena, queue->executors, executor);
    queue->boards += measurer != NULL;
    queue->local_boards += measurer && measurer->shares_our_cores;
    queue->alternates &= queue->local_boards <= 1;
    unlock(queue);
    return executor;
}

void queue_renew_workers(struct queue *queue)
{
    lock(queue);
    queue->worker_generation++;
    unlock(queue);
}

static bool is_of_kind(const struct executor *executor, const struct record_key *kind)
{
    return executor->measurer && same_machine(&executor->measurer->kind, kind);
}

void queue_dismiss(struct queue *queue, const struct record_key *kind)
{
    lock(queue);
    for (int i = 0; i < queue->executors.count; i++)
        queue->executors.items[i]->dismissed |= !kind || is_of_kind(queue->executors.items[i], kind);
    announce_and_unlock(queue);
}

/* With no kind, all of them. */
int queue_jobs(struct queue *queue, const struct record_key *kind)
{
    int count = 0;
    lock(queue);
    for (const struct job *job = queue->jobs; job; job = job->next)
        count += !kind || same_machine(&job->setup->key, kind);
    unlock(queue);
    return count;
}

int queue_boards(struct queue *queue, const struct record_key *kind)
{
    int count = 0;
    lock(queue);
    for (int i = 0; i < queue->executors.count; i++) {
        const struct executor *executor = queue->executors.items[i];
        count += is_of_kind(executor, kind) && !executor->lost && executor->away_since == 0;
    }
    unlock(queue);
    return count;
}

int queue_room(struct queue *queue, const struct record_key *kind)
{
    int boards = queue_boards(queue, kind);
    int enough = MIN(BATCH / 2 + 2 * boards - 1, 2 * LARGEST_BATCH);
    bool full = queue->alternates ? queue_jobs(queue, NULL) > 0 : queue_jobs(queue, kind) >= enough;
    return full || !boards ? 0 : MIN(MAX(BATCH, boards), LARGEST_BATCH);
}

void queue_submit(struct queue *queue, struct job *const jobs[], int count)
{
    lock(queue);
    struct job **tail = &queue->jobs;
    while (*tail)
        tail = &(*tail)->next;
    for (int i = 0; i < count; i++) {
        *tail = jobs[i];
        tail = &jobs[i]->next;
    }
    announce_and_unlock(queue);
}

/* The link to the first job in that state, which is NULL if there is none. */
static struct job **find_in_state(struct queue *queue, enum job_state state)
{
    struct job **link = &queue->jobs;
    while (*link && (*link)->state != state)
        link = &(*link)->next;
    return link;
}

struct job *queue_collect(struct queue *queue)
{
    lock(queue);
    struct job **link = find_in_state(queue, JOB_FINISHED), *job = *link;
    if (job)
        *link = job->next;
    unlock(queue);
    return job;
}

int queue_cancel(struct queue *queue, const struct setup *setup)
{
    int trials = 0;
    lock(queue);
    for (struct job **link = &queue->jobs; *link;) {
        struct job *job = *link;
        bool waits = job->state == JOB_QUEUED || job->state == JOB_COMPILED;
        if (job->setup != setup || !waits) {
            link = &job->next;
            continue;
        }
        *link = job->next;
        trials += job->kind == JOB_TRIAL;
        job_free(job);
    }
    unlock(queue);
    return trials;
}

bool queue_serves(struct queue *queue, const struct setup *setup, struct error *why_not)
{
    bool served = false;
    struct seat *empty = NULL;
    double wait = setup->policy->wait_seconds;
    lock(queue);
    for (int i = 0; i < queue->executors.count && !served; i++) {
        const struct executor *executor = queue->executors.items[i];
        if (executor->measurer && !executor->lost && setup_suits(setup, executor->measurer)) {
            served = executor->away_since == 0 || setup->backend->now() - executor->away_since < wait;
            empty = executor->measurer->board.seat;
        }
    }
    if (!served)
        *why_not = queue->loss;
    unlock(queue);
    if (served || !empty)
        return served;
    seat_explain(empty, why_not);
    return error_hint(why_not, "gave up after %s without a board of the target %s; --wait raises this limit",
                      label_seconds(wait).text, setup->key.target);
}

bool queue_check(struct queue *queue, struct error *err)
{
    lock(queue);
    bool failed = queue->failed;
    if (failed)
        *err = queue->failure;
    unlock(queue);
    return !failed;
}

void queue_await_finished(struct queue *queue)
{
    lock(queue);
    if (!*find_in_state(queue, JOB_FINISHED))
        wait_for_change(queue);
    unlock(queue);
}

void queue_await_change(struct queue *queue, uint64_t seen)
{
    lock(queue);
    if (queue->changes == seen)
        wait_for_change(queue);
    unlock(queue);
}

uint64_t queue_changes(struct queue *queue)
{
    lock(queue);
    uint64_t changes = queue->changes;
    unlock(queue);
    return changes;
}

bool queue_report_in(struct executor *executor, bool at_hand)
{
    lock(executor->queue);
    if (at_hand)
        executor->away_since = 0;
    else if (executor->away_since == 0)
        executor->away_since = executor->measurer->backend->now();
    bool wanted = !executor->dismissed;
    unlock(executor->queue);
    return wanted;
}

/* Among several boards, each prefers the task whose tensors it already has, so long as that keeps no job waiting for
 * many turns. */
static struct job *next_to_measure(const struct queue *queue, const struct measurer *measurer)
{
    struct job *first = NULL, *familiar = NULL;
    for (struct job *job = queue->jobs; job; job = job->next) {
        if (queue->alternates && job->state < JOB_COMPILED)
            return NULL;
        if (!first && job->state <= JOB_COMPILED && setup_suits(job->setup, measurer))
            first = job;
        if (!familiar && job->state == JOB_COMPILED && &job->setup->test_case == measurer->loaded)
            familiar = job;
    }
    if (first && familiar && familiar != first && first->passed_over < 2 * (queue->boards - 1)) {
        first->passed_over++;
        return familiar;
    }
    return first && first->state == JOB_COMPILED ? first : NULL;
}

struct job *queue_claim(struct executor *executor)
{
    struct queue *queue = executor->queue;
    lock(queue);
    struct job *job =
        executor->measurer ? next_to_measure(queue, executor->measurer) : *find_in_state(queue, JOB_QUEUED);
    if (job)
        job->state = executor->measurer ? JOB_MEASURING : JOB_COMPILING;
    bool worker_is_stale = executor->worker_generation != queue->worker_generation;
    executor->worker_generation = queue->worker_generation;
    unlock(queue);
    if (worker_is_stale)
        worker_stop(&executor->worker);
    return job;
}

struct job *queue_claim_follower(struct executor *executor, const struct job *running)
{
    struct queue *queue = executor->queue;
    struct job *first = NULL;
    int ready = 0;
    lock(queue);
    for (struct job *job = queue->jobs; job; job = job->next) {
        if (job->state == JOB_COMPILED && setup_suits(job->setup, executor->measurer)) {
            first = first ? first : job;
            ready++;
        }
    }
    bool follows =
        first && !executor->dismissed && ready >= queue->boards && job_can_follow(running, first, executor->measurer);
    if (follows)
        first->state = JOB_MEASURING;
    unlock(queue);
    return follows ? first : NULL;
}

void queue_release(struct executor *executor, struct job *job, bool done)
{
    lock(executor->queue);
    if (executor->measurer)
        job->state = done ? JOB_FINISHED : JOB_COMPILED;
    else
        job->state = done ? JOB_COMPILED : JOB_QUEUED;
    announce_and_unlock(executor->queue);
}

/* One refusing board of a rack must not end a run that the others can finish. */
void queue_give_up(struct executor *executor, const struct error *why)
{
    struct queue *queue = executor->queue;
    const struct measurer *measurer = executor->measurer;
    bool only_this_board =
        measurer && (why->kind == ERROR_FAULT || (measurer->board.seat && why->kind == ERROR_REFUSED));
    lock(queue);
    executor->lost = true;
    if (only_this_board) {
        queue->loss = *why;
        if (queue->boards > 1)
            listener_note(measurer->listener, "%s", why->text);
    } else if (!queue->failed) {
        queue->failure = *why;
        queue->failed = true;
    }
    announce_and_unlock(queue);
}
