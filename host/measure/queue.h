#pragma once

#include "host/measure/job.h"

/* The jobs that are on their way through compiling to boards, and the executors that take them. Any thread may call it,
 * but only one adds executors and submits, collects and cancels jobs. */
struct queue;

/* Takes one job at a time: to its board if it has a measurer, and else to its compile worker. */
struct executor {
    struct queue *queue;
    struct measurer *measurer;
    struct worker worker;

    /* For the queue. */
    int worker_generation;
    bool lost, dismissed;
    double away_since; /* 0 while its board is at hand */
};

/* If it `alternates`, boards start only once all that was submitted has compiled, and there is room for more only once
 * they have finished. That ends when a second board of this machine joins. */
struct queue *queue_create(struct arena *, bool alternates);
/* `measurer` is NULL for an executor that compiles. */
struct executor *queue_add_executor(struct queue *, struct measurer *);
/* Workers are copies of this process, so they must start afresh to know of what has been made since. */
void queue_renew_workers(struct queue *);
/* Lets go of the boards of one kind, or with NULL, of every executor. */
void queue_dismiss(struct queue *, const struct record_key *kind);
/* Frees the jobs that are left, once every executor has ended. */
void queue_free(struct queue *);

/* How many trials are worth submitting now for a kind of board; 0 while it has enough on their way. */
int queue_room(struct queue *, const struct record_key *kind);
/* How many jobs are on their way, and how many boards are at hand for them. */
int queue_jobs(struct queue *, const struct record_key *kind);
int queue_boards(struct queue *, const struct record_key *kind);

/* Takes the jobs. Boards start those that suit them in about this order. */
void queue_submit(struct queue *, struct job *const jobs[], int count);
/* A finished job, which the caller then owns, or NULL. */
struct job *queue_collect(struct queue *);
/* Drops the setup's jobs that are waiting, and returns how many of them were trials. */
int queue_cancel(struct queue *, const struct setup *);

/* Whether a board that suits the setup is at work or still waited for; if not, why the last was given up. */
bool queue_serves(struct queue *, const struct setup *, struct error *why_not);
/* False, with the reason, once the run cannot go on: a refusal, or no compiler. */
MUST_USE bool queue_check(struct queue *, struct error *);

/* These wait, for a tenth of a second at most: for a change, unless a job has finished; or unless there has been a
 * change since queue_changes() returned `seen`. */
void queue_await_finished(struct queue *);
void queue_await_change(struct queue *, uint64_t seen);
uint64_t queue_changes(struct queue *);

/* The rest is for an executor to call. */

/* Says whether its board is at hand, and returns whether it is still wanted. */
bool queue_report_in(struct executor *, bool at_hand);
/* Its next job, or NULL. */
struct job *queue_claim(struct executor *);
/* A job to send while `running` runs, if enough are ready that no other board goes without. Or NULL. */
struct job *queue_claim_follower(struct executor *, const struct job *running);
/* Hands a claimed job on; or back, as it was, for another executor to take. */
void queue_release(struct executor *, struct job *, bool done);
/* The executor takes no more jobs. Unless the trouble is only its board's, that fails the run. */
void queue_give_up(struct executor *, const struct error *why);
