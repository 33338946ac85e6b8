#include "host/measure/threads.h"

#include "common/base/clock.h"
#include "common/base/cores.h"
#include "common/runtime/quota.h"

#include <pthread.h>
#include <sched.h>

enum { MAX_WORKERS = 16 };
#define JOIN_PATIENCE_SECONDS 0.5

/* How this machine's cores are split between compiling and the boards that measure on it. */
struct core_plan {
    cpu_set_t all, compiling;
    bool alternates; /* none is spare */
};

struct thread {
    pthread_t handle;
    struct executor *executor;
    const struct interrupt *stop;
};

struct threads {
    struct driver driver;
    struct arena *arena;
    struct core_plan cores;
    struct interrupt stop;
    LIST(struct thread *) started;
};

/* Several agents on this machine disturb each other whatever we do, so then nothing is gained by taking turns. */
static struct core_plan plan_cores(measurer_list measurers)
{
    struct core_plan plan;
    int measuring = 0, local_boards = 0;
    for (int i = 0; i < measurers.count; i++) {
        if (measurers.items[i]->shares_our_cores) {
            measuring = MAX(measuring, measurers.items[i]->kind.threads);
            local_boards++;
        }
    }
    sched_getaffinity(0, sizeof plan.all, &plan.all);
    plan.compiling = cores_spare("/sys", &plan.all, measuring);
    plan.alternates = CPU_COUNT(&plan.compiling) == 0 && local_boards == 1;
    if (CPU_COUNT(&plan.compiling) == 0)
        plan.compiling = plan.all;
    return plan;
}

static void *thread_main(void *argument)
{
    const struct thread *thread = argument;
    struct queue *queue = thread->executor->queue;
    interrupt_heed(thread->stop);
    for (enum executor_step step = EXECUTOR_WORKED; step != EXECUTOR_ENDED;) {
        uint64_t seen = queue_changes(queue);
        step = executor_step(thread->executor);
        if (step == EXECUTOR_IDLE)
            queue_await_change(queue, seen);
    }
    return NULL;
}

static void use_cores(const cpu_set_t *cores)
{
    sched_setaffinity(0, sizeof *cores, cores);
}

static bool start_executor(struct threads *threads, struct measurer *measurer, struct error *err)
{
    struct thread *thread = ARENA_NEW(threads->arena, struct thread);
    thread->executor = queue_add_executor(threads->driver.queue, measurer);
    thread->stop = &threads->stop;

    /* A thread, and what it forks, inherits the cores. */
    use_cores(measurer ? &threads->cores.all : &threads->cores.compiling);
    bool started = pthread_create(&thread->handle, NULL, thread_main, thread) == 0;
    use_cores(&threads->cores.compiling);
    if (!started)
        return error_set(err, ERROR_WORK, "cannot start a thread");
    LIST_PUSH(threads->arena, threads->started, thread);
    return true;
}

static bool add_board(struct driver *driver, struct measurer *measurer, struct error *err)
{
    measurer->handed_over = start_executor((struct threads *)driver, measurer, err);
    return measurer->handed_over;
}

static void wait_for_a_job(struct driver *driver)
{
    queue_await_finished(driver->queue);
}

struct driver *threads_start(struct arena *arena, measurer_list measurers, struct error *err)
{
    struct threads *threads = ARENA_NEW(arena, struct threads);
    threads->arena = arena;
    threads->cores = plan_cores(measurers);
    threads->driver = (struct driver){queue_create(arena, threads->cores.alternates), add_board, wait_for_a_job};

    int usable = usable_cores();
    int workers = MIN(MIN(CPU_COUNT(&threads->cores.compiling), usable), MAX_WORKERS);
    for (int i = 0; i < workers; i++) {
        if (!start_executor(threads, NULL, err)) {
            threads_stop(&threads->driver);
            return NULL;
        }
    }
    return &threads->driver;
}

void threads_stop(struct driver *driver)
{
    struct threads *threads = (struct threads *)driver;
    queue_dismiss(driver->queue, NULL);
    interrupt_request(&threads->stop);

    /* Looking up a name cannot be interrupted. A thread that is stuck there ends with the process. */
    struct timespec deadline = time_from_now(CLOCK_REALTIME, JOIN_PATIENCE_SECONDS);
    bool all_ended = true;
    for (int i = 0; i < threads->started.count; i++)
        all_ended &= pthread_timedjoin_np(threads->started.items[i]->handle, NULL, &deadline) == 0;
    if (all_ended)
        queue_free(driver->queue);
    use_cores(&threads->cores.all);
}
