#include "host/quantize/study.h"

#include "common/base/clock.h"

#include <math.h>

enum { HELD_OUT_ONE_IN = 4 };

/* A stream's end is held out in one piece. Other samples may be sorted, so they take turns. */
void divide_samples(struct study *study)
{
    int count = samples_count(study->bench.samples), first_of_end = count - count / HELD_OUT_ONE_IN;
    bool is_stream = study->subject->graph->states.count;
    for (int i = 0; i < count; i++) {
        bool is_held_out = is_stream ? i >= first_of_end : i % HELD_OUT_ONE_IN == HELD_OUT_ONE_IN - 1;
        sample_list *list = is_held_out ? &study->held_out : &study->calibration;
        LIST_PUSH(study->subject->arena, *list, i);
    }
}

bool study_original(struct study *study, const char *stage, int position, struct error *err)
{
    study->onlooker->advance(study->onlooker, stage, position, study->calibration.count);
    if (!runner_run(study->original, study->calibration.items[position], err))
        return false;
    struct arena scratch = {0};
    judge_learn(study->judge, runner_ends(&scratch, study->original));
    arena_free(&scratch);
    return true;
}

/* A variant that fails a check of the model's own, where the floats do not, has missed any bound. */
static bool compare_on_held_out(const struct study *study, struct runner *runner, struct findings *out,
                                struct error *err)
{
    struct arena *arena = study->subject->arena;
    struct tally_of_errors *tally = tally_create(arena, study->judge);
    runner_reset(study->original);
    bool ran = true;
    for (int i = 0; ran && i < study->held_out.count; i++) {
        if (!runner_run(study->original, study->held_out.items[i], err))
            return false;
        ran = runner_run(runner, study->held_out.items[i], err);
        struct arena scratch = {0};
        if (ran)
            tally_compare(tally, runner_ends(&scratch, study->original), runner_ends(&scratch, runner));
        arena_free(&scratch);
    }
    *out = tally_findings(arena, tally);
    out->error = ran ? out->error : INFINITY;
    return ran || err->kind != ERROR_INTERRUPTED;
}

bool judge_recipe(const struct study *study, const struct recipe *recipe, struct findings *out, struct error *err)
{
    struct runner *runner = runner_open(&study->bench, &(struct variant){.recipe = recipe}, err);
    bool ok = runner && compare_on_held_out(study, runner, out, err);
    runner_close(runner);
    return ok;
}

struct shared_work {
    void (*work_on)(void *context, int item);
    void *context;
};

static void work_on_items(void *const *captures, int32_t begin, int32_t end, int32_t thread)
{
    (void)thread;
    const struct shared_work *work = captures[0];
    for (int item = begin; item < end && !interrupted(); item++)
        work->work_on(work->context, item);
}

bool share_out(const struct study *study, const char *stage, void (*work_on)(void *context, int item), void *context,
               int count, struct error *err)
{
    struct pool *pool = study->bench.pool;
    struct shared_work work = {work_on, context};
    if (stage)
        study->onlooker->advance(study->onlooker, stage, 0, 0);
    pool->services.parallel_for(&pool->services, work_on_items, (void *const[]){&work}, count, pool->thread_count);
    return !interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted");
}
