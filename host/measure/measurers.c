#include "host/measure/measurers.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/runtime/pool.h"
#include "common/runtime/quota.h"
#include "host/target/core_names.h"

#include <string.h>

#define LOOK_SECONDS 0.005
/* However short the wait, the tracker gets the time to say why it has no board. */
#define ANSWER_SECONDS 2.0

static struct measurer *new_measurer(const struct measurers *measurers)
{
    struct measurer *measurer = ARENA_NEW(measurers->arena, struct measurer);
    measurer->backend = measurers->backend;
    measurer->policy = measurers->policy;
    measurer->listener = measurers->listener;
    return measurer;
}

static void welcome(struct measurers *measurers, struct measurer *measurer)
{
    const struct board *board = &measurer->board;
    int cores = (int)MIN(MAX(board->greeting.cores, 1), POOL_MAX_THREADS), threads = measurers->plan.threads;
    int usable_here = board->local.pid ? usable_cores() : cores; /* an agent that we start shares our quota */
    cores = MIN(cores, usable_here);
    if (board->emulated)
        cores = board->local.pid ? board->target.cores : cores; /* stand in for the real board */
    measurer->kind =
        (struct record_key){"", board->target.name, threads ? MIN(threads, cores) : cores, board->emulated};
    measurer->memory_free = (int64_t)MIN(board->greeting.memory_free, INT64_MAX);
    measurer->shares_our_cores = board->shares_our_cores && !board->emulated;
    measurer->troubled_since = 0;
    LIST_PUSH(measurers->arena, measurers->list, measurer);
    listener_note(
        measurer->listener, "board %s: %s, %d of %d cores%s%s", board->name, board->target.name, measurer->kind.threads,
        cores, board->emulated ? ", emulated: its times are not a real board's" : "",
        board->greeting.sandboxed || board->emulated ? "" : "; its Linux has no seccomp, so kernels run unconfined");
    if (board->greeting.other_cores)
        listener_note(measurer->listener, "board %s measures on its %s, and leaves out %u of a slower kind",
                      board->name, label_cores(board->greeting.cpu_part).text, board->greeting.other_cores);
}

/* The boards take turns, so that all are waited for at once. Those that are given up are closed. */
static bool connect_all(struct measurers *measurers, measurer_list *waiting, struct error *err)
{
    while (waiting->count) {
        for (int i = 0; i < waiting->count;) {
            struct measurer *measurer = waiting->items[i];
            bool connected = measurer_connect(measurer, err), patient = !connected && measurer_recover(measurer, err);
            if (!connected && !patient && err->kind != ERROR_FAULT)
                return false;
            if (connected)
                welcome(measurers, measurer);
            if (!connected && !patient) {
                board_close(&measurer->board);
                if (measurers->list.count || waiting->count > 1 || measurers->plan.rack.tracker)
                    listener_note(measurer->listener, "%s", err->text);
            }
            if (patient)
                i++;
            else
                memmove((void *)&waiting->items[i], (void *)&waiting->items[i + 1],
                        (size_t)(--waiting->count - i) * sizeof(void *));
            for (int j = 0; j < measurers->list.count; j++)
                measurer_idle(measurers->list.items[j]);
        }
    }
    return measurers->list.count || measurers->plan.rack.tracker;
}

static bool open_named(struct measurers *measurers, struct error *err)
{
    const struct measurer_plan *plan = &measurers->plan;
    measurer_list waiting = {0};
    bool ok = true;
    for (int i = 0; ok && i < MAX(plan->specs.count, !plan->rack.tracker); i++) {
        struct measurer *measurer = new_measurer(measurers);
        LIST_PUSH(measurers->arena, waiting, measurer);
        ok = board_init(measurers->arena, &measurer->board, plan->specs.count ? plan->specs.items[i] : "local",
                        &measurers->keys, plan->rack.target, err);
    }
    ok = ok && connect_all(measurers, &waiting, err);
    for (int i = 0; i < waiting.count; i++)
        board_close(&waiting.items[i]->board);
    return ok;
}

bool measurers_admit(struct measurers *measurers, struct error *err)
{
    wire_Greeting greeting;
    if (!measurers->broker)
        return true;
    for (struct seat *seat; (seat = broker_new_seat(measurers->broker, &greeting));) {
        struct measurer *measurer = new_measurer(measurers);
        if (!board_init_seated(&measurer->board, seat, &greeting, &measurers->keys, measurers->plan.rack.target, err))
            return false;
        welcome(measurers, measurer);
    }
    return broker_check(measurers->broker, err);
}

static bool await_leases(struct measurers *measurers, struct error *err)
{
    double start = clock_now(), wait = measurers->policy->wait_seconds;
    for (bool told = false; !interrupted(); sleep_for(LOOK_SECONDS)) {
        if (!broker_has_answer(measurers->broker) && clock_now() - start < MAX(wait, ANSWER_SECONDS))
            continue;
        if (!measurers_admit(measurers, err) || measurers->list.count)
            return measurers->list.count && broker_check(measurers->broker, err);
        broker_explain(measurers->broker, err);
        if (err->kind != ERROR_FAULT)
            return false;
        if (clock_now() - start >= wait)
            return error_hint(err, "gave up after %s; --wait raises this limit", label_seconds(wait).text);
        if (!told)
            listener_note(measurers->listener, "%s\nwaiting up to %s for a board", err->text, label_seconds(wait).text);
        told = true;
    }
    return error_set(err, ERROR_INTERRUPTED, "interrupted");
}

bool measurers_open(struct measurers *measurers, struct error *err)
{
    measurers->backend = &real_backend;
    if (!keys_open(measurers->arena, measurers->listener, &measurers->keys, err) || !open_named(measurers, err))
        return false;
    if (!measurers->plan.rack.tracker)
        return true;
    measurers->broker =
        broker_start(measurers->arena, &measurers->keys, &measurers->plan.rack, measurers->listener, err);
    return measurers->broker && await_leases(measurers, err);
}

void measurers_close(struct measurers *measurers)
{
    for (int i = 0; i < measurers->list.count; i++)
        if (!measurers->list.items[i]->handed_over)
            measurer_close(measurers->list.items[i]);
    if (measurers->broker)
        broker_stop(measurers->broker);
    measurers->broker = NULL;
}
