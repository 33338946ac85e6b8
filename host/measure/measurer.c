#include "host/measure/measurer.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <stdio.h>

#define FIRST_PAUSE_SECONDS 0.02
#define LONGEST_PAUSE_SECONDS 1.0
/* Less than this spoils an interval or two, and those are taken again. */
#define LEAST_BUSY 0.25
#define LOW_CLOCK 0.95
enum { BUSY_STREAK_TO_SAY = 4 };

const struct backend real_backend = {
    .now = clock_now,
    .sleep = sleep_for,
    .compile = artifact_build,
    .connect = board_connect,
    .disconnect = board_disconnect,
    .close = board_close,
    .keep_alive = board_keep_alive,
    .upload = test_case_upload,
    .fetch = board_fetch,
    .send_job = board_send_job,
    .await_verdict = board_await_verdict,
};

static void disconnect(struct measurer *measurer)
{
    measurer->backend->disconnect(&measurer->board);
}

static double wait_deadline(const struct measurer *measurer)
{
    double since = measurer->troubled_since > 0 ? measurer->troubled_since : measurer->backend->now();
    return since + measurer->policy->wait_seconds;
}

bool measurer_connect(struct measurer *measurer, struct error *err)
{
    if (measurer->board.connected)
        return true;
    measurer->loaded = NULL;
    return measurer->backend->connect(&measurer->board, wait_deadline(measurer), err);
}

bool measurer_load(struct measurer *measurer, const struct test_case *test_case, struct error *err)
{
    if (measurer->loaded == test_case)
        return true;
    measurer->loaded = measurer->backend->upload(test_case, &measurer->board, err) ? test_case : NULL;
    if (!measurer->loaded)
        disconnect(measurer);
    return measurer->loaded != NULL;
}

bool measurer_fetch(struct measurer *measurer, const wire_Buffer *buffer, void *out, struct error *err)
{
    if (measurer->backend->fetch(&measurer->board, buffer->keep, out, buffer->size, err))
        return true;
    disconnect(measurer);
    return false;
}

struct shortage measurer_shortage(const struct measurer *measurer, int64_t bytes)
{
    struct shortage shortage;
    snprintf(shortage.text, sizeof shortage.text, "needs %s of memory, but board %s has %s free%s",
             label_bytes((uint64_t)bytes).text, measurer->board.name, label_bytes((uint64_t)measurer->memory_free).text,
             measurer->board.greeting.memory_capped ? ", by max_memory in its agent.conf" : "");
    return shortage;
}

bool measurer_recover(struct measurer *measurer, struct error *err)
{
    const struct board *board = &measurer->board;
    const char *name = text_equal(board->name, board->spec) ? "" : board->name;
    if (err->kind == ERROR_INTERRUPTED)
        return false;
    (void)error_wrap(err, "board %s%s%s", name, *name ? " at " : "", board->spec);
    if (err->kind != ERROR_FAULT)
        return false;

    struct label wait = label_seconds(measurer->policy->wait_seconds);
    if (measurer->troubled_since == 0) {
        measurer->troubled_since = measurer->backend->now();
        measurer->pause = FIRST_PAUSE_SECONDS;
        if (measurer->policy->wait_seconds > 0)
            listener_note(measurer->listener, "%s; waiting up to %s for it", err->text, wait.text);
    }
    double left = wait_deadline(measurer) - measurer->backend->now();
    if (left <= 0)
        return error_hint(err, "gave up on it after %s; --wait raises this limit", wait.text);
    measurer->backend->sleep(MIN(measurer->pause, left));
    measurer->pause = MIN(2 * measurer->pause, LONGEST_PAUSE_SECONDS);
    return !interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted");
}

void measurer_succeeded(struct measurer *measurer)
{
    if (measurer->troubled_since > 0)
        listener_note(measurer->listener, "board %s is at work again", measurer->board.name);
    measurer->troubled_since = 0;
}

void measurer_idle(struct measurer *measurer)
{
    struct error err;
    if (measurer->board.connected && !measurer->backend->keep_alive(&measurer->board, &err))
        disconnect(measurer);
}

bool measurer_run(struct measurer *measurer, const wire_Job *job, struct bytes blob, wire_Verdict *out, bool *suspect,
                  struct error *err)
{
    *suspect = false;
    return measurer_send(measurer, job, blob, err) && measurer_await(measurer, out, suspect, err);
}

bool measurer_send(struct measurer *measurer, const wire_Job *job, struct bytes blob, struct error *err)
{
    if (measurer->backend->send_job(&measurer->board, job, blob, err))
        return true;
    disconnect(measurer);
    return false;
}

static bool was_crowded(const struct measurer *measurer, const wire_Verdict *verdict)
{
    return !measurer->kind.emulated && !measurer->policy->ignores_load && verdict->lost >= LEAST_BUSY;
}

double measurer_busy_share(const struct measurer *measurer, const wire_Verdict *verdict)
{
    return was_crowded(measurer, verdict) && !verdict->unspoiled ? MIN(verdict->lost, MOST_BUSY) : 0;
}

static void watch_load(struct measurer *measurer, const wire_Verdict *verdict)
{
    measurer->busy_streak = was_crowded(measurer, verdict) ? measurer->busy_streak + 1 : 0;
    if (measurer->busy_streak < BUSY_STREAK_TO_SAY || measurer->said_busy)
        return;
    measurer->said_busy = true;
    listener_note(measurer->listener,
                  "board %s is busy: other programs take %.0f%% of its time, so its times are in doubt",
                  measurer->board.name, 100 * verdict->lost);
}

static void watch_clock(struct measurer *measurer, const wire_Verdict *verdict)
{
    const wire_Health *health = &verdict->health;
    bool is_low = health->clock_is_set && health->clock_khz < LOW_CLOCK * health->top_khz;
    if (!verdict->seconds_count || measurer->said_low_clock || !(is_low || health->soft_limit))
        return;
    measurer->said_low_clock = true;

    char clock[48] = "";
    if (is_low)
        snprintf(clock, sizeof clock, " (%u of %u MHz)", health->clock_khz / 1000, health->top_khz / 1000);
    listener_note(measurer->listener, "board %s holds a steady lower clock%s%s; its times count, and the log says so",
                  measurer->board.name, clock, health->soft_limit ? ", at its soft temperature limit" : "");
}

bool measurer_await(struct measurer *measurer, wire_Verdict *out, bool *suspect, struct error *err)
{
    if (!measurer->backend->await_verdict(&measurer->board, out, err)) {
        *suspect = err->kind == ERROR_FAULT;
        disconnect(measurer);
        return false;
    }
    watch_load(measurer, out);
    watch_clock(measurer, out);
    *suspect = out->outcome == wire_Verdict_Outcome_KILLED;
    return out->outcome < wire_Verdict_Outcome_THROTTLED || error_set(err, ERROR_FAULT, "%s", out->message);
}

void measurer_forget_early(struct measurer *measurer)
{
    if (measurer->board.awaited_count)
        disconnect(measurer);
    measurer->early = EARLY_NONE;
}

bool measurer_is_recalled(struct measurer *measurer)
{
    return measurer->board.seat && seat_is_recalled(measurer->board.seat);
}

bool measurer_is_at_hand(struct measurer *measurer)
{
    struct board *board = &measurer->board;
    if (board->connected && measurer_is_recalled(measurer))
        disconnect(measurer);
    return !board->seat || board->connected || seat_has_lease(board->seat);
}

void measurer_close(struct measurer *measurer)
{
    measurer->backend->close(&measurer->board);
    drift_free(&measurer->drift);
}
