#include "host/tune/stations.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/runtime/pool.h"

#include <string.h>

#define LOOK_SECONDS 0.005
/* However short the wait, the tracker gets the time to say why it has no board. */
#define ANSWER_SECONDS 2.0

static struct station *new_station(const struct stations *stations)
{
    struct station *station = ARENA_NEW(stations->arena, struct station);
    station->policy = stations->policy;
    station->listener = stations->listener;
    return station;
}

static void welcome(struct stations *stations, struct station *station)
{
    const struct board *board = &station->board;
    int cores = (int)MIN(MAX(board->greeting.cores, 1), POOL_MAX_THREADS), threads = stations->plan.threads;
    if (board->emulated)
        cores = board->local.pid ? board->target.cores : cores; /* stand in for the real board */
    station->kind = (struct record_key){"", board->target.name, threads ? MIN(threads, cores) : cores, board->emulated};
    station->memory_free = (int64_t)MIN(board->greeting.memory_free, INT64_MAX);
    station->shares_our_cores = board->shares_our_cores && !board->emulated;
    station->troubled_since = 0;
    LIST_PUSH(stations->arena, stations->list, station);
    listener_note(
        station->listener, "board %s: %s, %d of %d cores%s%s", board->name, board->target.name, station->kind.threads,
        cores, board->emulated ? ", emulated: its times are not a real board's" : "",
        board->greeting.sandboxed || board->emulated ? "" : "; its Linux has no seccomp, so kernels run unconfined");
}

/* The boards take turns, so that all are waited for at once. Those that are given up are closed. */
static bool connect_all(struct stations *stations, station_list *waiting, struct error *err)
{
    while (waiting->count) {
        for (int i = 0; i < waiting->count;) {
            struct station *station = waiting->items[i];
            bool connected = station_connect(station, err), patient = !connected && station_recover(station, err);
            if (!connected && !patient && err->kind != ERROR_FAULT)
                return false;
            if (connected)
                welcome(stations, station);
            if (!connected && !patient) {
                board_close(&station->board);
                if (stations->list.count || waiting->count > 1 || stations->plan.rack.tracker)
                    listener_note(station->listener, "%s", err->text);
            }
            if (patient)
                i++;
            else
                memmove((void *)&waiting->items[i], (void *)&waiting->items[i + 1],
                        (size_t)(--waiting->count - i) * sizeof(void *));
            for (int j = 0; j < stations->list.count; j++)
                station_idle(stations->list.items[j]);
        }
    }
    return stations->list.count || stations->plan.rack.tracker;
}

static bool open_named(struct stations *stations, struct error *err)
{
    const struct station_plan *plan = &stations->plan;
    station_list waiting = {0};
    bool ok = true;
    for (int i = 0; ok && i < MAX(plan->specs.count, !plan->rack.tracker); i++) {
        struct station *station = new_station(stations);
        LIST_PUSH(stations->arena, waiting, station);
        ok = board_init(stations->arena, &station->board, plan->specs.count ? plan->specs.items[i] : "local",
                        &stations->keys, plan->rack.target, err);
    }
    ok = ok && connect_all(stations, &waiting, err);
    for (int i = 0; i < waiting.count; i++)
        board_close(&waiting.items[i]->board);
    return ok;
}

bool stations_admit(struct stations *stations, struct error *err)
{
    wire_Greeting greeting;
    if (!stations->broker)
        return true;
    for (struct seat *seat; (seat = broker_new_seat(stations->broker, &greeting));) {
        struct station *station = new_station(stations);
        if (!board_init_seated(&station->board, seat, &greeting, &stations->keys, stations->plan.rack.target, err))
            return false;
        welcome(stations, station);
    }
    return broker_check(stations->broker, err);
}

static bool await_leases(struct stations *stations, struct error *err)
{
    double start = clock_now(), wait = stations->policy->wait_seconds;
    for (bool told = false; !interrupted(); sleep_for(LOOK_SECONDS)) {
        if (!broker_has_answer(stations->broker) && clock_now() - start < MAX(wait, ANSWER_SECONDS))
            continue;
        if (!stations_admit(stations, err) || stations->list.count)
            return stations->list.count && broker_check(stations->broker, err);
        broker_explain(stations->broker, err);
        if (err->kind != ERROR_FAULT)
            return false;
        if (clock_now() - start >= wait)
            return error_hint(err, "gave up after %s; --wait raises this limit", label_seconds(wait).text);
        if (!told)
            listener_note(stations->listener, "%s\nwaiting up to %s for a board", err->text, label_seconds(wait).text);
        told = true;
    }
    return error_set(err, ERROR_INTERRUPTED, "interrupted");
}

bool stations_open(struct stations *stations, struct error *err)
{
    if (!keys_open(stations->arena, stations->listener, &stations->keys, err) || !open_named(stations, err))
        return false;
    if (!stations->plan.rack.tracker)
        return true;
    stations->broker = broker_start(stations->arena, &stations->keys, &stations->plan.rack, stations->listener, err);
    return stations->broker && await_leases(stations, err);
}

void stations_close(struct stations *stations)
{
    for (int i = 0; i < stations->list.count; i++)
        if (!stations->list.items[i]->handed_over)
            station_close(stations->list.items[i]);
    if (stations->broker)
        broker_stop(stations->broker);
    stations->broker = NULL;
}
