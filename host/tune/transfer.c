#include "host/tune/transfer.h"

#include "common/base/text.h"
#include "common/runtime/pool.h"
#include "host/candidate/footprint.h"
#include "host/search/score.h"
#include "host/task/workload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The limits keep training to a fraction of a second, however long the logs are. */
enum { MAX_TEACHERS = 256, MAX_ROWS = 2048, MOST_ROWS_EACH = 128, MAX_RANKED = 4096 };
enum { LEAST_ROWS = 3, LEAST_NEW_RECORDS = 48, GLOBAL_ROUNDS = 48, HINTS = 12 };

/* A group of records, as something to learn from. */
struct teacher {
    const struct group *group;
    const struct search_space *search_space; /* NULL, for this reason */
    const char *why_not;
    const struct record *best; /* as of the last training; NULL if it has nothing to tell */
};

typedef LIST(struct teacher *) teacher_list;

struct transfer transfer_create(struct arena *arena, const struct log *own, const struct log *history)
{
    return (struct transfer){.arena = arena, .logs = {own, history}, .teachers.arena = arena};
}

void transfer_free(struct transfer *transfer)
{
    model_free(&transfer->model);
}

static const char *find_search_space(struct arena *arena, const struct record_key *key, const struct search_space **out)
{
    struct task task;
    struct target target;
    struct error err;
    tunable_list one = {0};
    if (!times_teach(key))
        return "emulated";
    if (text_starts(key->task, KERNEL_TASK_PREFIX))
        return "of users' kernels";
    if (!workload_parse(arena, key->task, &task, &err))
        return "of tasks that this hone does not know";
    if (strchr(key->target, '/') || key->threads > POOL_MAX_THREADS || !target_load(key->target, &target, &err))
        return arena_printf(arena, "of the unknown target %.40s", key->target);
    tunables_add_task(arena, &one, &task);
    *out = search_space_create(arena, &one.items[0], &target, key->threads, &err);
    return *out ? NULL : "of tasks that no template takes";
}

static struct teacher *teacher_of(struct transfer *transfer, const struct group *group)
{
    struct teacher **teacher =
        (struct teacher **)table_insert(&transfer->teachers, (const void *)&group, sizeof(void *));
    if (!*teacher) {
        *teacher = arena_copy(transfer->arena, &(struct teacher){.group = group}, sizeof **teacher);
        (*teacher)->why_not = find_search_space(transfer->arena, &group->key, &(*teacher)->search_space);
    }
    return *teacher;
}

static const char *why_unusable(const struct teacher *teacher, const struct record *record)
{
    if (!teacher->search_space || search_space_recognize(teacher->search_space, record, &(struct candidate){0}))
        return teacher->why_not;
    if (search_space_family(teacher->search_space, record) < 0)
        return "of unknown templates";
    return search_space_is_outdated(teacher->search_space, record) ? "of other template versions"
                                                                   : "with configs that their templates do not have";
}

int64_t transfer_survey(struct transfer *transfer, struct tally *skipped)
{
    const struct log *history = transfer->logs[1];
    int64_t usable = 0;
    for (int i = 0; i < history->groups.count; i++) {
        const struct group *group = history->groups.items[i];
        const struct teacher *teacher = i < 4 * MAX_TEACHERS ? teacher_of(transfer, group) : NULL;
        for (int j = 0; j < group->records.count; j++) {
            const char *why = teacher ? why_unusable(teacher, group->records.items[j]) : "beyond the limit on tasks";
            if (why)
                tally_add(transfer->arena, skipped, why, 1);
            usable += !why;
        }
    }
    if (history->autotvm.records)
        tally_add(transfer->arena, skipped, "of AutoTVM, whose configs belong to other templates",
                  history->autotvm.records);
    return usable;
}

/* Those of the task's own target come first, and within each log the latest. */
static teacher_list choose_teachers(struct transfer *transfer, struct arena *scratch, const char *target)
{
    teacher_list chosen = {0};
    for (int pass = 0; pass < 2 * COUNT_OF(transfer->logs); pass++) {
        const struct log *log = transfer->logs[pass % COUNT_OF(transfer->logs)];
        for (int i = log->groups.count - 1; i >= 0 && chosen.count < MAX_TEACHERS; i--) {
            const struct group *group = log->groups.items[i];
            if (group->records.count && text_equal(group->key.target, target) == (pass < COUNT_OF(transfer->logs)) &&
                teacher_of(transfer, group)->search_space)
                LIST_PUSH(scratch, chosen, teacher_of(transfer, group));
        }
    }
    return chosen;
}

struct ranked {
    double seconds;
    const struct record *record;
    struct candidate candidate;
};

static int faster_first(const void *first, const void *second)
{
    const struct ranked *a = first, *b = second;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

/* A winner that is no better than its default owes its knobs only to its own sizes. On the model of a Pi, whose times
 * settle no standing, the fastest is the winner. */
static const struct record *winner_worth_a_hint(const struct teacher *teacher, const struct record *fastest)
{
    const double least_gain = 1.03;
    const struct group *group = teacher->group;
    struct standing standing = search_space_standing(teacher->search_space, group);
    const struct record *winner = group->key.emulated ? fastest : standing.best;
    if (!winner || !standing.baseline)
        return winner;
    return scaled_seconds(group, standing.baseline) >= least_gain * scaled_seconds(group, winner) ? winner : NULL;
}

/* Up to `quota` rows: half the fastest, and half spread over the rest. Returns how many. */
static int add_rows(struct teacher *teacher, int quota, struct features rows[], float labels[])
{
    const struct group *group = teacher->group;
    struct arena scratch = {0};
    struct ranked *ranked = ARENA_ARRAY(&scratch, struct ranked, MIN(group->records.count, MAX_RANKED));
    int total = 0;
    for (int i = 0; i < group->records.count; i += (int)divide_up(group->records.count, MAX_RANKED)) {
        const struct record *record = group->records.items[i];
        ranked[total] = (struct ranked){.seconds = scaled_seconds(group, record), .record = record};
        total += !status_failed(record->status) && record->busy == 0 &&
                 search_space_recognize(teacher->search_space, record, &ranked[total].candidate);
    }
    qsort(ranked, (size_t)total, sizeof *ranked, faster_first);
    teacher->best = total < LEAST_ROWS ? NULL : winner_worth_a_hint(teacher, ranked[0].record);

    double seconds[MOST_ROWS_EACH];
    int count = total < LEAST_ROWS ? 0 : MIN(total, quota), top = count / 2;
    for (int i = 0; i < count; i++) {
        const struct ranked *pick = &ranked[i < top ? i : top + (i - top) * (total - top) / (count - top)];
        teacher->search_space->domain.describe(&teacher->search_space->domain, &pick->candidate, &rows[i]);
        seconds[i] = pick->seconds;
    }
    if (count)
        score_rows(rows, seconds, count, labels);
    arena_free(&scratch);
    return count;
}

static bool train(struct transfer *transfer, struct arena *scratch, const teacher_list *teachers, struct error *err)
{
    struct features *rows = ARENA_ARRAY(scratch, struct features, MAX_ROWS);
    float *labels = ARENA_ARRAY(scratch, float, MAX_ROWS);
    int count = 0;
    for (int i = 0; i < teachers->count; i++) {
        int share = (MAX_ROWS - count) / (teachers->count - i);
        count += add_rows(teachers->items[i], MIN(share, MOST_ROWS_EACH), &rows[count], &labels[count]);
    }
    return !count || model_train(&transfer->model, rows, labels, count, GLOBAL_ROUNDS, err);
}

static double apart(double a, double b)
{
    return fabs(log2(a / b));
}

/* A teacher that was hardly searched has little to tell, however alike it is. */
static double distance(const struct teacher *teacher, const struct search_space *b)
{
    enum { THOROUGH_TRIALS = 64 };
    const struct search_space *a = teacher->search_space;
    const struct task *x = a->tunable.task, *y = b->tunable.task;
    double sizes = apart(a->tunable.flops, b->tunable.flops) + apart((double)task_depth(x), (double)task_depth(y)) +
                   apart((double)task_columns(x), (double)task_columns(y));
    double boards = 4 * !text_equal(a->target.name, b->target.name) + (a->problem.threads != b->problem.threads);
    return sizes + boards + 2 * (x->kind != y->kind) + 4 * (x->type != y->type) +
           apart(MIN(teacher->group->records.count, THOROUGH_TRIALS), THOROUGH_TRIALS);
}

struct neighbour {
    double distance;
    const struct teacher *teacher;
};

static int nearer_first(const void *first, const void *second)
{
    const struct neighbour *a = first, *b = second;
    return (a->distance > b->distance) - (a->distance < b->distance);
}

static double estimate_over_default(const struct search_space *search_space, const struct candidate *candidate)
{
    return candidate_cycles(search_space, candidate) / candidate_cycles(search_space, search_space->defaults);
}

/* The estimate may wrong a winner, but a hint that it finds much worse still does not suit this task. */
static double worst_estimate_of(const struct teacher *teacher)
{
    const double allowance = 1.15;
    struct candidate winner;
    bool is_known = search_space_recognize(teacher->search_space, teacher->best, &winner);
    return allowance * (is_known ? fmax(estimate_over_default(teacher->search_space, &winner), 1) : 1);
}

static void add_hint(struct tuning_task *task, const struct candidate *candidate, double worst_estimate)
{
    candidate_list *hints = &task->search.hints;
    for (int i = 0; i < hints->count; i++)
        if (memcmp(&hints->items[i], candidate, sizeof *candidate) == 0)
            return;
    if (hints->count < HINTS && tuning_task_allows(task, candidate) &&
        estimate_over_default(task->setup->search_space, candidate) <= worst_estimate)
        LIST_PUSH(task->arena, *hints, *candidate);
}

/* A winner may owe its knobs to its own sizes, as defaults do. So it is offered twice: as the changes that it made to
 * its default, and as it is. */
static void give_hints(struct arena *scratch, const teacher_list *teachers, struct tuning_task *task)
{
    const struct search_space *own = task->setup->search_space;
    struct neighbour *near = ARENA_ARRAY(scratch, struct neighbour, teachers->count);
    int count = 0;
    for (int i = 0; i < teachers->count; i++) {
        const struct teacher *teacher = teachers->items[i];
        if (teacher->best && teacher->group != task->group)
            near[count++] = (struct neighbour){distance(teacher, own), teacher};
    }
    qsort(near, (size_t)count, sizeof *near, nearer_first);

    task->search.hints.count = 0;
    for (int i = 0; i < MIN(count, 2 * HINTS) && task->search.hints.count < HINTS; i++) {
        const struct teacher *teacher = near[i].teacher;
        double worst_estimate = worst_estimate_of(teacher);
        struct candidate candidate;
        if (search_space_adapt(own, teacher->best, teacher->search_space, &candidate))
            add_hint(task, &candidate, worst_estimate);
        if (search_space_adapt(own, teacher->best, NULL, &candidate))
            add_hint(task, &candidate, worst_estimate);
    }
}

static int64_t count_records(const struct transfer *transfer)
{
    return transfer->logs[0]->record_count + transfer->logs[1]->record_count;
}

bool transfer_advise(struct transfer *transfer, struct tuning_task *task, struct error *err)
{
    int64_t records = count_records(transfer), trained_at = transfer->trained_at;
    bool alone = records == task->group->records.count;
    bool due = !trained_at || records - trained_at >= MAX(trained_at / 2, LEAST_NEW_RECORDS);
    if (!task->setup->search_space->tunable.task || !times_teach(&task->group->key) || alone ||
        (!due && task->advised_at == trained_at))
        return true;
    struct arena scratch = {0};
    teacher_list teachers = choose_teachers(transfer, &scratch, task->group->key.target);
    bool ok = !due || train(transfer, &scratch, &teachers, err);
    task->advised_at = transfer->trained_at = due ? records : trained_at;
    task->search.prior = &transfer->model;
    give_hints(&scratch, &teachers, task);
    arena_free(&scratch);
    return ok;
}

struct outdated_family {
    const struct search_space *search_space;
    int family;
};

static bool is_outdated(const void *context, const struct record *record)
{
    const struct outdated_family *wanted = context;
    return search_space_is_outdated(wanted->search_space, record) &&
           search_space_family(wanted->search_space, record) == wanted->family;
}

static int carry(struct tuning_task *task, const struct record *winner)
{
    struct candidate candidate;
    if (!winner || !search_space_adapt(task->setup->search_space, winner, NULL, &candidate) ||
        search_is_taken(&task->search, &candidate))
        return 0;
    LIST_PUSH(task->arena, task->backlog.carried, candidate);
    return 1;
}

static bool has_outdated_records(const struct tuning_task *task)
{
    for (int i = 0; i < task->group->records.count; i++)
        if (search_space_is_outdated(task->setup->search_space, task->group->records.items[i]))
            return true;
    return false;
}

int transfer_carry_over(const struct transfer *transfer, struct tuning_task *task)
{
    const struct search_space *search_space = task->setup->search_space;
    const struct record *overall = group_standing(task->group, NULL, NULL).best;
    int count = overall && search_space_is_outdated(search_space, overall) ? carry(task, overall) : 0;
    bool has_outdated = has_outdated_records(task);
    for (int family = 0; family < search_space->domain.family_count && has_outdated; family++) {
        const struct record *best =
            group_standing(task->group, is_outdated, &(struct outdated_family){search_space, family}).best;
        count += best == overall ? 0 : carry(task, best);
    }
    return count + carry(task, group_standing(log_find(transfer->logs[1], &task->group->key), NULL, NULL).best);
}
