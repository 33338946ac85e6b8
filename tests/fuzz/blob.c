#include "common/wire/blob.h"
#include "tests/fuzz/fuzz.h"

/* Maps what parses, but never runs it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct blob blob;
    uint8_t *base = blob_parse((struct bytes){data, size}, &blob, &err) ? blob_map(&blob, &err) : NULL;
    if (base)
        blob_unmap(&blob, base);
    return 0;
}
