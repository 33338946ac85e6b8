#include "host/measure/executor.h"

#include "common/base/clock.h"

#define LEASE_LOOK_SECONDS 0.02

static enum executor_step end(struct executor *executor)
{
    if (executor->measurer)
        measurer_close(executor->measurer);
    worker_stop(&executor->worker);
    return EXECUTOR_ENDED;
}

static enum executor_step give_up(struct executor *executor, const struct error *why)
{
    queue_give_up(executor, why);
    return end(executor);
}

static enum executor_step compile_step(struct executor *executor)
{
    struct job *job = queue_claim(executor);
    if (!job)
        return EXECUTOR_IDLE;
    struct error err;
    bool ok = job_compile(job, &executor->worker, &err);
    queue_release(executor, job, ok);
    return ok ? EXECUTOR_WORKED : give_up(executor, &err);
}

/* While one job runs, the next is already in the board's socket. */
static bool measure_in_a_row(struct executor *executor, struct job *job, struct error *err)
{
    struct measurer *measurer = executor->measurer;
    for (struct job *next; job; job = next) {
        next = measurer_is_recalled(measurer) ? NULL : queue_claim_follower(executor, job);
        bool ok = job_measure(job, measurer, next, err);
        queue_release(executor, job, ok);
        if (!ok) {
            if (next)
                queue_release(executor, next, false);
            measurer_forget_early(measurer);
            return false;
        }
    }
    return true;
}

static enum executor_step recover(struct executor *executor, struct error *err)
{
    return measurer_recover(executor->measurer, err) ? EXECUTOR_WORKED : give_up(executor, err);
}

static enum executor_step measure_step(struct executor *executor)
{
    struct measurer *measurer = executor->measurer;
    struct error err;
    if (measurer->board.seat && !measurer_connect(measurer, &err)) /* a lease that is not used runs out */
        return recover(executor, &err);
    struct job *job = queue_claim(executor);
    if (!job) {
        measurer_idle(measurer);
        return EXECUTOR_IDLE;
    }
    return measure_in_a_row(executor, job, &err) ? EXECUTOR_WORKED : recover(executor, &err);
}

enum executor_step executor_step(struct executor *executor)
{
    struct measurer *measurer = executor->measurer;
    bool at_hand = !measurer || measurer_is_at_hand(measurer);
    if (!queue_report_in(executor, at_hand) || interrupted())
        return end(executor);
    if (!measurer)
        return compile_step(executor);
    if (at_hand)
        return measure_step(executor);
    measurer->backend->sleep(LEASE_LOOK_SECONDS);
    return EXECUTOR_WORKED;
}
