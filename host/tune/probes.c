#include "host/tune/probes.h"

#include "host/compile/link.h"
#include "host/target/support.h"
#include "host/tune/replay.h"

#include <stdlib.h>

/* Intervals are shorter than another program's turn on the core, so that some are undisturbed. */
enum { MULTIPLY_ADDS = 3 << 20, PEAK_INTERVALS = 32, BANDWIDTH_INTERVALS = 5, INTERVAL_MS = 1 };

const struct record *probe_default(struct arena *arena, struct measurer *measurer, const struct tunable *tunable,
                                   int threads, struct error *err)
{
    struct log log = log_create(arena);
    const struct search_space *space = search_space_create(arena, tunable, &measurer->board.target, threads, err);
    const struct record *record = space ? replay(arena, measurer, space, space->defaults, 0, &log, err) : NULL;
    if (!record || record->status == STATUS_OK)
        return record;
    (void)error_set(err, ERROR_WORK, "%s: a trial ended in %s: %s", measurer->board.name, status_names[record->status],
                    record->message);
    return NULL;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Its intervals, the shortest first. NULL on failure. */
static const double *run_probe(struct arena *arena, struct measurer *measurer, const char *name, const char *flag,
                               int intervals, struct error *err)
{
    struct user_kernel *kernel = ARENA_NEW(arena, struct user_kernel);
    const char *path = support_path(arena, arena_printf(arena, "boards/probes/%s.c", name), err);
    if (!path || !user_kernel_load(arena, path, (string_list){&flag, 1, 1}, kernel, err))
        return NULL;
    const struct target *target = &measurer->board.target;
    const char *object = arena_printf(arena, "probes/%d/%s.o", target_widest_bytes(target), name);
    kernel->object = arch_support_path(arena, target, object, err);
    if (!kernel->object)
        return NULL;

    const struct policy *usual = measurer->policy;
    struct policy policy = *usual;
    policy.number = 1;
    policy.repeat = intervals;
    policy.min_repeat_ms = INTERVAL_MS;
    struct tunable tunable = tunable_of_kernel(kernel);
    measurer->policy = &policy;
    const struct record *record = probe_default(arena, measurer, &tunable, 1, err);
    measurer->policy = usual;
    if (!record)
        return NULL;

    double *seconds = arena_copy(arena, record->seconds, (size_t)intervals * sizeof *seconds);
    qsort(seconds, (size_t)intervals, sizeof *seconds, by_value);
    return seconds;
}

bool probe_peak(struct arena *arena, struct measurer *measurer, struct peak *out, struct error *err)
{
    const char *flag = arena_printf(arena, "-DMULTIPLY_ADDS=%d", MULTIPLY_ADDS);
    const double *seconds = run_probe(arena, measurer, "peak", flag, PEAK_INTERVALS, err);
    if (!seconds)
        return false;
    out->flops = 2 * (double)MULTIPLY_ADDS / seconds[0];
    out->wobble = (seconds[3 * PEAK_INTERVALS / 4] - seconds[PEAK_INTERVALS / 4]) / seconds[PEAK_INTERVALS / 2];
    return true;
}

bool probe_bandwidth(struct arena *arena, struct measurer *measurer, double *bytes_per_second, struct error *err)
{
    /* Far more than the last cache holds. */
    int64_t bytes = measurer->board.target.arch == ARCH_X86_64 ? 256 * MIB : 32 * MIB;
    while (bytes > MIB && bytes > measurer->memory_free / 2)
        bytes /= 2;

    const char *flag = arena_printf(arena, "-DWORDS=%lld", (long long)(bytes / (int64_t)sizeof(int32_t)));
    const double *seconds = run_probe(arena, measurer, "bandwidth", flag, BANDWIDTH_INTERVALS, err);
    if (seconds)
        *bytes_per_second = (double)bytes / seconds[0];
    return seconds != NULL;
}
