#include "host/candidate/tunable.h"

#include "host/record/log.h"
#include "host/task/box.h"
#include "host/task/workload.h"

struct tunable tunable_of_task(struct arena *arena, const struct task *task)
{
    struct task tuned = task_as_tuned(arena, task);
    task = arena_copy(arena, &tuned, sizeof tuned);
    return (struct tunable){.name = workload_spell(arena, task), .flops = task_flops(task), .task = task};
}

struct tunable tunable_of_kernel(const struct user_kernel *kernel)
{
    return (struct tunable){.name = kernel->task, .kernel = kernel};
}

int tunables_find(const tunable_list *list, const char *task)
{
    for (int i = 0; i < list->count; i++)
        if (same_task(list->items[i].name, task))
            return i;
    return -1;
}

static int add(struct arena *arena, tunable_list *list, struct tunable tunable)
{
    int position = tunables_find(list, tunable.name);
    if (position < 0) {
        position = list->count;
        LIST_PUSH(arena, *list, tunable);
    }
    list->items[position].uses++;
    return position;
}

int tunables_add_task(struct arena *arena, tunable_list *list, const struct task *task)
{
    struct tunable tunable = tunable_of_task(arena, task);
    int position = add(arena, list, tunable);
    if (task->accuracy < list->items[position].task->accuracy) /* one layer that may use a method is reason to try it */
        list->items[position].task = tunable.task;
    return position;
}

int tunables_add_kernel(struct arena *arena, tunable_list *list, const struct user_kernel *kernel)
{
    return add(arena, list, tunable_of_kernel(kernel));
}
