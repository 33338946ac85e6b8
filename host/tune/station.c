#include "host/tune/station.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <stdio.h>

#define FIRST_PAUSE_SECONDS 0.02
#define LONGEST_PAUSE_SECONDS 1.0

static double wait_deadline(const struct station *station)
{
    return (station->troubled_since > 0 ? station->troubled_since : clock_now()) + station->policy->wait_seconds;
}

bool station_connect(struct station *station, struct error *err)
{
    if (station->board.connected)
        return true;
    station->loaded = NULL;
    return board_connect(&station->board, wait_deadline(station), err);
}

bool station_load(struct station *station, const struct exam *exam, struct error *err)
{
    if (station->loaded == exam)
        return true;
    station->loaded = exam_upload(exam, &station->board, err) ? exam : NULL;
    if (!station->loaded)
        board_disconnect(&station->board);
    return station->loaded != NULL;
}

struct shortage station_shortage(const struct station *station, int64_t bytes)
{
    struct shortage shortage;
    snprintf(shortage.text, sizeof shortage.text, "needs %s of memory, but board %s has %s free%s",
             label_bytes((uint64_t)bytes).text, station->board.name, label_bytes((uint64_t)station->memory_free).text,
             station->board.greeting.memory_capped ? ", by max_memory in its agent.conf" : "");
    return shortage;
}

bool station_recover(struct station *station, struct error *err)
{
    const struct board *board = &station->board;
    const char *name = text_equal(board->name, board->spec) ? "" : board->name;
    if (err->kind == ERROR_INTERRUPTED)
        return false;
    (void)error_wrap(err, "board %s%s%s", name, *name ? " at " : "", board->spec);
    if (err->kind != ERROR_FAULT)
        return false;

    struct label wait = label_seconds(station->policy->wait_seconds);
    if (station->troubled_since == 0) {
        station->troubled_since = clock_now();
        station->pause = FIRST_PAUSE_SECONDS;
        if (station->policy->wait_seconds > 0)
            listener_note(station->listener, "%s; waiting up to %s for it", err->text, wait.text);
    }
    double left = wait_deadline(station) - clock_now();
    if (left <= 0)
        return error_hint(err, "gave up on it after %s; --wait raises this limit", wait.text);
    sleep_for(MIN(station->pause, left));
    station->pause = MIN(2 * station->pause, LONGEST_PAUSE_SECONDS);
    return !interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted");
}

void station_succeeded(struct station *station)
{
    if (station->troubled_since > 0)
        listener_note(station->listener, "board %s is at work again", station->board.name);
    station->troubled_since = 0;
}

void station_idle(struct station *station)
{
    struct error err;
    if (station->board.connected && !board_keep_alive(&station->board, &err))
        board_disconnect(&station->board);
}

bool station_run(struct station *station, const wire_Job *job, struct bytes blob, wire_Verdict *out, bool *suspect,
                 struct error *err)
{
    *suspect = false;
    return station_send(station, job, blob, err) && station_await(station, out, suspect, err);
}

bool station_send(struct station *station, const wire_Job *job, struct bytes blob, struct error *err)
{
    if (board_send_job(&station->board, job, blob, err))
        return true;
    board_disconnect(&station->board);
    return false;
}

bool station_await(struct station *station, wire_Verdict *out, bool *suspect, struct error *err)
{
    if (!board_await_verdict(&station->board, out, err)) {
        *suspect = err->kind == ERROR_FAULT;
        board_disconnect(&station->board);
        return false;
    }
    *suspect = out->outcome == wire_Verdict_Outcome_KILLED;
    return out->outcome < wire_Verdict_Outcome_THROTTLED || error_set(err, ERROR_FAULT, "%s", out->message);
}

void station_forget_early(struct station *station)
{
    if (station->board.awaited_count)
        board_disconnect(&station->board);
    station->early = EARLY_NONE;
}

bool station_is_recalled(struct station *station)
{
    return station->board.seat && seat_is_recalled(station->board.seat);
}

bool station_is_at_hand(struct station *station)
{
    struct board *board = &station->board;
    if (board->connected && station_is_recalled(station))
        board_disconnect(board);
    return !board->seat || board->connected || seat_has_lease(board->seat);
}

void station_close(struct station *station)
{
    board_close(&station->board);
    arena_free(&station->arena);
}
