#pragma once

#include "host/import/core/source.h"
#include "host/loop/verify.h"
#include "host/network/choice/plan.h"
#include "host/precision/precision.h"
#include "host/rewrite/optimize.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

/* Whatever imports must also lower to sound loops. Without a format, the content decides it. */
static inline int fuzz_model(const struct format *format, struct bytes file, struct import_options options)
{
    static const struct target target = {.name = "fuzz",
                                         .arch = ARCH_AARCH64,
                                         .lanes = 4,
                                         .registers = 32,
                                         .multiply_adds_per_cycle = 4,
                                         .l1 = 32 * KIB,
                                         .l2 = MIB,
                                         .needs_prefetch = true,
                                         .memory_bytes_per_cycle = 2,
                                         .memory_latency = 200};
    struct arena arena = {0};
    struct error err;
    struct log log = log_create(&arena);
    struct graph *graph = format ? import_source(&arena, format, file, NULL, &options, &err)
                                 : model_import_bytes(&arena, file, NULL, &options, &err);
    bool ok = graph && graph_choose_precision(graph, PRECISION_USUAL, &err) && graph_optimize(graph, &err);
    const struct network *network =
        ok ? network_plan(&arena, graph, &(struct plan_request){&target, 2, &log, 0}, &err) : NULL;
    for (int i = 0; network && i < network->kernels.count; i++) {
        if (!kernel_verify(network->kernels.items[i].kernel, &err)) {
            fprintf(stderr, "%s\n", err.text);
            abort();
        }
    }
    arena_free(&arena);
    return 0;
}
