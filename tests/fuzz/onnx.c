#include "tests/fuzz/model.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char named_size[] = "\x12\x01n"; /* a dimension that is called n */
    struct shape_hint range = {"n", "--shape", {1, {5}}, .least = {1}};
    struct import_options options = {.hints = {&range, memmem(data, size, named_size, strlen(named_size)) != NULL, 1}};
    options.bounds = (string_list){&(const char *){"6"}, (int)(size % 2), 1};
    return fuzz_model(NULL, (struct bytes){data, size}, options);
}
