#include "host/tune/station.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/runtime/pool.h"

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
    if (!board_run(&station->board, job, blob, out, err)) {
        *suspect = err->kind == ERROR_FAULT;
        board_disconnect(&station->board);
        return false;
    }
    *suspect = out->outcome == wire_Verdict_Outcome_KILLED;
    return out->outcome < wire_Verdict_Outcome_THROTTLED || error_set(err, ERROR_FAULT, "%s", out->message);
}

static void welcome(struct station *station, int threads)
{
    const struct board *board = &station->board;
    int cores = (int)MIN(MAX(board->greeting.cores, 1), POOL_MAX_THREADS);
    if (board->emulated)
        cores = board->local.pid ? board->target.cores : cores; /* stand in for the real board */
    station->kind = (struct record_key){"", board->target.name, threads ? MIN(threads, cores) : cores, board->emulated};
    station->memory_free = (int64_t)MIN(board->greeting.memory_free, INT64_MAX);
    station->troubled_since = 0;
    listener_note(
        station->listener, "board %s: %s, %d of %d cores%s%s", board->name, board->target.name, station->kind.threads,
        cores, board->emulated ? ", emulated: its times are not a real board's" : "",
        board->greeting.sandboxed || board->emulated ? "" : "; its Linux has no seccomp, so kernels run unconfined");
}

/* The boards take turns, so that all are waited for at once. */
static bool connect_all(struct arena *arena, station_list waiting, int threads, station_list *connected,
                        struct error *err)
{
    while (waiting.count) {
        int still_waiting = 0;
        for (int i = 0; i < waiting.count; i++) {
            struct station *station = waiting.items[i];
            if (station_connect(station, err)) {
                welcome(station, threads);
                LIST_PUSH(arena, *connected, station);
            } else if (station_recover(station, err)) {
                waiting.items[still_waiting++] = station;
            } else if (err->kind != ERROR_FAULT) {
                return false;
            } else if (connected->count || still_waiting || i + 1 < waiting.count) {
                listener_note(station->listener, "%s", err->text);
            }
            for (int j = 0; j < connected->count; j++)
                station_idle(connected->items[j]);
        }
        waiting.count = still_waiting;
    }
    return connected->count > 0;
}

bool stations_open(struct arena *arena, const struct station_plan *plan, const struct policy *policy,
                   struct listener *listener, station_list *out, struct error *err)
{
    struct keys keys;
    *out = (station_list){0};
    if (!keys_open(arena, &keys, err))
        return false;
    if (keys.created)
        listener_note(listener, KEYS_CREATED_NOTE, keys.folder);

    station_list waiting = {0}, connected = {0};
    for (int i = 0; i < MAX(plan->specs.count, 1); i++) {
        struct station *station =
            arena_copy(arena, &(struct station){.policy = policy, .listener = listener}, sizeof *station);
        LIST_PUSH(arena, *out, station);
        LIST_PUSH(arena, waiting, station);
        if (!board_init(arena, &station->board, plan->specs.count ? plan->specs.items[i] : "local", &keys, plan->target,
                        err))
            return false;
    }
    if (!connect_all(arena, waiting, plan->threads, &connected, err))
        return false;
    for (int i = 0; i < out->count; i++)
        if (!out->items[i]->kind.threads)
            board_close(&out->items[i]->board);
    *out = connected;
    return true;
}

void stations_close(const station_list *stations)
{
    for (int i = 0; i < stations->count; i++)
        board_close(&stations->items[i]->board);
}
