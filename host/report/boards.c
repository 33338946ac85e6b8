#include "host/report/boards.h"

#include "host/fleet/broker.h"
#include "host/report/columns.h"
#include "host/report/results.h"

static const char *target_of(struct arena *arena, const wire_Greeting *board)
{
    struct processor processor;
    struct target target;
    struct error ignored;
    return processor_of(board, &processor, &ignored) && target_detect(&processor, &target, &ignored)
               ? arena_printf(arena, "%s", target.name)
               : "";
}

static const char *version_of(struct arena *arena, const wire_Greeting *board)
{
    return *board->release ? arena_printf(arena, "%s (%.8s)", board->release, board->source_digest) : "";
}

static const char *remarks_on(struct arena *arena, const wire_Listing *listing)
{
    struct text remarks = {.arena = arena};
    bool present = listing_is_present(listing);
    if (listing->state == wire_Listing_State_LEASED)
        text_add(&remarks, "by %s", listing->detail);
    if (!present)
        text_add(&remarks, "%s ago: %s", listing->seconds ? label_seconds(listing->seconds).text : "a moment",
                 listing->detail);
    if (text_equal(listing_state(listing), "mismatch"))
        text_add(&remarks,
                 *listing->board.upgrade_failure ? "its last upgrade failed: %s" : "%s'hone upgrade' updates it",
                 listing->board.upgrade_failure);
    if (present && listing->health.under_voltage)
        text_join(&remarks, "; ", "under-voltage");
    if (present && listing->health.throttled)
        text_join(&remarks, "; ", "throttled");
    if (present && listing->health.soft_limit)
        text_join(&remarks, "; ", "at its soft temperature limit");
    if (present && listing->board.emulated)
        text_join(&remarks, "; ", "emulated");
    return text_string(&remarks);
}

static const char *or_dash(const char *text)
{
    return *text ? text : "-";
}

void boards_print(const roster *boards, bool json, FILE *file)
{
    struct arena scratch = {0};
    struct columns table = {.arena = &scratch, .alignment = "llllllrll"};
    json_t *array = json_array();
    COLUMNS_ROW(&table, "name", "pool", "address", "target", "CPU", "version", "temperature", "state");
    for (const wire_Listing *listing = boards->items; listing < boards->items + boards->count; listing++) {
        const wire_Greeting *board = &listing->board;
        const char *target = target_of(&scratch, board), *version = version_of(&scratch, board);
        const char *remarks = remarks_on(&scratch, listing);
        double celsius = listing->health.millidegrees / 1e3;
        COLUMNS_ROW(&table, or_dash(board->name), or_dash(board->pool), listing->address, or_dash(target),
                    or_dash(board->cpu_model), or_dash(version),
                    celsius != 0 ? arena_printf(&scratch, "%.1f C", celsius) : "-", listing_state(listing), remarks);
        json_array_append_new(array,
                              json_pack("{ss ss ss ss ss ss si ss so sb sb ss ss}", "name", board->name, "state",
                                        listing_state(listing), "pool", board->pool, "address", listing->address,
                                        "target", target, "cpu", board->cpu_model, "cores", (int)board->cores,
                                        "version", version, "celsius", celsius != 0 ? json_real(celsius) : json_null(),
                                        "under_voltage", listing->health.under_voltage, "emulated", board->emulated,
                                        "key", listing->credential, "detail", remarks));
    }
    if (json)
        print_json(json_incref(array), file);
    else if (boards->count)
        columns_print(&table, file);
    json_decref(array);
    arena_free(&scratch);
}
