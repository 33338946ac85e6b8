#include "host/compile/network.h"
#include "host/import/model.h"
#include "host/loop/verify.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

/* Whatever imports must also lower to sound loops. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct target target = {.name = "fuzz",
                                         .arch = ARCH_AARCH64,
                                         .lanes = 4,
                                         .registers = 32,
                                         .multiply_adds_per_cycle = 4,
                                         .l1 = 32 * KIB,
                                         .l2 = MIB};
    struct arena arena = {0};
    struct error err;
    struct log log = log_create(&arena);
    const struct graph *graph =
        model_import_bytes(&arena, (struct bytes){data, size}, NULL, &(struct import_options){0}, &err);
    const struct network *network = graph ? network_plan(&arena, graph, &target, 2, &log, &err) : NULL;
    for (int i = 0; network && i < network->kernels.count; i++) {
        if (!kernel_verify(network->kernels.items[i].kernel, &err)) {
            fprintf(stderr, "%s\n", err.text);
            abort();
        }
    }
    arena_free(&arena);
    return 0;
}
