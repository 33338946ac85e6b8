#include "host/import/npy.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error err;
    struct npy array;
    if (npy_parse(&arena, (struct bytes){data, size}, &array, &err))
        (void)!npy_convert(&arena, &array, (enum dtype)(size % DTYPE_COUNT), &err);
    arena_free(&arena);
    return 0;
}
