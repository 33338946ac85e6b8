#include "host/report/examination.h"

#include "host/report/columns.h"
#include "host/target/core_names.h"

/* Beyond this, tuning needs longer to tell candidates apart. */
#define STEADY_WOBBLE 0.03

static double profile_flops(const struct target *target)
{
    return 2e6 * target->multiply_adds_per_cycle * target->megahertz;
}

static void add_clock(struct text *text, const struct examination *found)
{
    const wire_Health *health = &found->inspection.health;
    const char *governor = found->inspection.governor;
    text_add(text, "\nclock: %s, times vary by %.1f%%", found->peak.wobble <= STEADY_WOBBLE ? "steady" : "unsteady",
             100 * found->peak.wobble);
    if (health->clock_khz)
        text_add(text, "; %u MHz", health->clock_khz / 1000);
    if (health->clock_khz && health->top_khz)
        text_add(text, " of %u", health->top_khz / 1000);
    if (health->soft_limit)
        text_add(text, ", at its soft temperature limit");
    if (*governor)
        text_add(text, "; governor %s", governor);
    if (*governor && !text_equal(governor, "performance") && health->clock_is_set)
        text_add(text, "\n  the agent may not change that governor; 'hone install' lets it");
}

static void add_sensors(struct text *text, const wire_Inspection *inspection)
{
    if (inspection->health.millidegrees)
        text_add(text, "\nsensors: %.1f C", inspection->health.millidegrees / 1e3);
    else
        text_add(text, "\nsensors: no temperature");
    text_add(text, "; %s", inspection->has_firmware ? "the firmware answers" : "no Pi firmware to ask");
}

static void add_speed(struct text *text, const char *topic, double measured, double expected, const char *unit)
{
    text_add(text, "\n%s: %.3g %s on one core", topic, measured / 1e9, unit);
    if (expected > 0)
        text_add(text, "; the profile has %.3g", expected / 1e9);
}

const char *examination_text(struct arena *arena, const struct examination *found)
{
    const struct board *board = found->board;
    const struct record *trial = found->trial;
    struct text text = {.arena = arena};
    text_add(&text, "%s ran a trial: %s, %s, %d thread%s", board->seat ? board->name : board->spec, trial->cpu,
             trial->key.target, trial->key.threads, trial->key.threads == 1 ? "" : "s");
    if (board->greeting.other_cores)
        text_add(&text, "\ncores: measures on its %s, and leaves out %u", label_cores(board->greeting.cpu_part).text,
                 board->greeting.other_cores);
    add_clock(&text, found);
    add_sensors(&text, &found->inspection);
    text_add(&text, "\nwatchdog: %s",
             found->inspection.has_watchdog ? "fed" : "none; 'watchdog' in agent.conf names one");
    text_add(&text, "\nsandbox: %s",
             board->greeting.sandboxed ? "seccomp" : "its Linux has no seccomp, so kernels run unconfined");
    text_add(&text, "\npage size: %s", label_bytes(found->inspection.page_size).text);
    add_speed(&text, "peak", found->peak.flops, profile_flops(&board->target), "GFLOPS");
    add_speed(&text, "memory bandwidth", found->bytes_per_second, 1e6 * board->target.memory_mb_per_s, "GB/s");
    if (board->emulated)
        text_add(&text, "\nemulated: these speeds are not a real board's");
    return text_string(&text);
}

void examination_print_benchmark(struct arena *arena, const struct examination *found, FILE *file)
{
    struct columns columns = {.arena = arena, .alignment = "lrrrrr"};
    COLUMNS_ROW(&columns, "layer", "threads", found->board->emulated ? "emulated" : "measured", "estimated", "modelled",
                "over modelled");
    for (int i = 0; i < found->benchmark.count; i++) {
        const struct benchmark_row *row = &found->benchmark.items[i];
        bool is_modelled = row->modelled_seconds > 0;
        COLUMNS_ROW(&columns, row->name, arena_printf(arena, "%d", row->threads), label_seconds(row->seconds).text,
                    label_seconds(row->estimated_seconds).text,
                    is_modelled ? label_seconds(row->modelled_seconds).text : "none",
                    is_modelled ? arena_printf(arena, "%.2fx", row->seconds / row->modelled_seconds) : NULL);
    }
    fputc('\n', file);
    columns_print(&columns, file);
    fputc('\n', file);
}

static json_t *number_or_null(double value)
{
    return value != 0 ? json_real(value) : json_null();
}

static json_t *benchmark_to_json(const benchmark_rows *rows)
{
    json_t *array = json_array();
    for (int i = 0; i < rows->count; i++) {
        const struct benchmark_row *row = &rows->items[i];
        json_array_append_new(array, json_pack("{ss ss si si sf sf so}", "name", row->name, "workload", row->workload,
                                               "threads", row->threads, "config_digest", row->config_digest, "seconds",
                                               row->seconds, "estimated_seconds", row->estimated_seconds,
                                               "modelled_seconds", number_or_null(row->modelled_seconds)));
    }
    return array;
}

json_t *examination_to_json(const struct examination *found)
{
    const struct board *board = found->board;
    const wire_Inspection *inspection = &found->inspection;
    const wire_Health *health = &inspection->health;
    const struct {
        const char *name;
        json_t *value;
    } fields[] = {
        {"board", json_text(board->name)},
        {"target", json_text(board->target.name)},
        {"cpu", json_text(found->trial->cpu)},
        {"cores", json_integer(board->greeting.cores)},
        {"other_cores", json_integer(board->greeting.other_cores)},
        {"emulated", json_boolean(board->emulated)},
        {"clock_steady", json_boolean(found->peak.wobble <= STEADY_WOBBLE)},
        {"time_variation", json_real(found->peak.wobble)},
        {"megahertz", number_or_null(health->clock_khz / 1e3)},
        {"top_megahertz", number_or_null(health->top_khz / 1e3)},
        {"governor", *inspection->governor ? json_text(inspection->governor) : json_null()},
        {"soft_limit", json_boolean(health->soft_limit)},
        {"celsius", number_or_null(health->millidegrees / 1e3)},
        {"firmware_answers", json_boolean(inspection->has_firmware)},
        {"watchdog", json_boolean(inspection->has_watchdog)},
        {"sandbox", json_boolean(board->greeting.sandboxed)},
        {"page_size", json_integer(inspection->page_size)},
        {"peak_gflops", json_real(found->peak.flops / 1e9)},
        {"profile_peak_gflops", number_or_null(profile_flops(&board->target) / 1e9)},
        {"bandwidth_gb_per_s", json_real(found->bytes_per_second / 1e9)},
        {"profile_bandwidth_gb_per_s", number_or_null(board->target.memory_mb_per_s / 1e3)},
    };
    json_t *object = json_object();
    for (int i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(object, fields[i].name, fields[i].value);
    if (found->benchmark.count)
        json_object_set_new(object, "benchmark", benchmark_to_json(&found->benchmark));
    return object;
}
