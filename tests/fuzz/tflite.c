#include "host/import/tflite/tflite.h"
#include "tests/fuzz/model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_model(&tflite_format, (struct bytes){data, size}, (struct import_options){0});
}
