#include "host/cli/what.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "host/op/workload.h"

#include <string.h>

static bool is_workload(const char *text)
{
    return !file_exists(text) && !strchr(text, '/') && (strpbrk(text, ":=") || !strchr(text, '.'));
}

bool what_load(struct context *context, const char *text, struct what *out, struct error *err)
{
    struct arena *arena = context->arena;
    *out = (struct what){0};
    bool is_kernel_task = text_starts(text, KERNEL_TASK_PREFIX) && !file_exists(text);
    if (is_kernel_task || text_ends(text, ".c")) {
        struct user_kernel *kernel = ARENA_NEW(arena, struct user_kernel);
        out->kernel = kernel;
        return is_kernel_task ? user_kernel_from_task(arena, text, kernel, err)
                              : user_kernel_load(arena, text, context->arguments.compiler_flags, kernel, err);
    }
    struct task *task = ARENA_NEW(arena, struct task);
    out->task = task;
    return is_workload(text) && workload_parse(text, task, err);
}

void what_add_tunables(struct arena *arena, const struct what *what, tunable_list *list)
{
    if (what->kernel)
        tunables_add_kernel(arena, list, what->kernel);
    else
        tunables_add_task(arena, list, what->task);
}

bool load_tunables(struct context *context, tunable_list *out, struct error *err)
{
    *out = (tunable_list){0};
    for (int i = 0; i < context->arguments.operands.count; i++) {
        struct what what;
        if (!what_load(context, context->arguments.operands.items[i], &what, err))
            return false;
        what_add_tunables(context->arena, &what, out);
    }
    return true;
}
