#include "host/record/log.h"
#include "common/base/file.h"
#include "host/report/html/report.h"
#include "host/task/workload.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error err;
    struct log log = log_create(&arena);
    int fd = memfd_create("log", 0);
    if (!write_all(fd, data, size))
        abort();
    bool ok = log_read(&log, arena_printf(&arena, "/proc/self/fd/%d", fd), &err);
    for (int i = 0; ok && i < log.groups.count; i++) {
        struct task task;
        const struct record *best = group_standing(log.groups.items[i], NULL, NULL).best;
        if (best)
            json_decref(record_to_json(best));
        if (workload_parse(&arena, log.groups.items[i]->key.task, &task, &err) &&
            !workload_parse(&arena, workload_spell(&arena, &task), &task, &err))
            abort();
    }
    for (int i = 0; ok && i < log.autotvm.results.count; i++)
        if (!workload_parse(&arena, log.autotvm.results.items[i]->name, &(struct task){0}, &err))
            abort();
    if (ok && strstr(report_page(&arena, &log, (quantized_list){0}, "log"), "<script"))
        abort();
    close(fd);
    arena_free(&arena);
    return 0;
}
