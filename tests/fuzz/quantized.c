/* .hone files. Each input is sealed anew, or nearly all would end at the checksum. */

#include "host/report/quantized.h"
#include "host/import/hone/manifest.h"
#include "host/report/html/report.h"
#include "tests/fuzz/model.h"

#include <string.h>

static void show_summary(struct arena *arena, const char *text)
{
    json_t *summary = json_loads(text, 0, NULL);
    struct quantized_report model = {"m.hone", quantized_summary_read(arena, summary)};
    if (strstr(report_page(arena, NULL, (quantized_list){&model, 1, 1}, "m.hone"), "<script"))
        abort();

    FILE *nowhere = fopen("/dev/null", "w");
    if (nowhere) {
        quantized_print(summary, nowhere);
        fclose(nowhere);
    }
    json_decref(summary);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error err;
    struct stored_model stored;
    uint8_t *copy = arena_copy(&arena, data, size);
    struct bytes file = {copy, size};
    if (size >= CONTAINER_HEADER_SIZE)
        container_seal(copy, size);

    if (stored_model_read(&arena, file, &stored, &err)) {
        struct shape_hint range = {"n", "--shape", {1, {5}}, .least = {1}};
        bool overrides_a_size = stored.machine.threads % 2;
        show_summary(&arena, stored.summary);
        fuzz_model(NULL, file, (struct import_options){.hints = {&range, overrides_a_size, 1}});
    }
    arena_free(&arena);
    return 0;
}
