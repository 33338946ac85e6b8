#include "host/tune/confirmation.h"

#include "common/base/text.h"
#include "host/candidate/records.h"
#include "host/network/choice/course.h"
#include "host/network/choice/cover.h"
#include "host/network/choice/plan.h"
#include "host/tune/logging.h"

#include <string.h>
#include <time.h>

/* A smaller loss is within what two runs of the same code differ by. */
#define REAL_LOSS 1.01

static const char *digest_of_configs(struct arena *arena, const struct network *network)
{
    uint64_t hash = 0;
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const struct layer *layer = &network->layers[i];
        const struct record *record = layer->choice.record;
        hash = hash_mix(hash ^ hash_text(record ? record->id : layer_title(layer)));
    }
    return arena_printf(arena, "%016llx", (unsigned long long)hash);
}

static bool is_confirmed(const struct log *log, const char *digest)
{
    for (int i = 0; i < log->confirmations.count; i++)
        if (text_equal(log->confirmations.items[i].id, digest))
            return true;
    return false;
}

static bool differs_from_defaults(const struct network *network)
{
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const struct record *record = network->layers[i].choice.record;
        if (record && !record->is_default)
            return true;
    }
    return false;
}

struct job *confirmation_of(struct tuning *tuning, const struct model_file *model, struct tuning_task *task)
{
    struct arena *arena = tuning->arena;
    struct plan_request request = {&task->setup->search_space->target, task->setup->key.threads, tuning->log,
                                   tuning->goal.max_memory};
    struct error ignored; /* a network that cannot be built says so when it is */
    const struct network *tuned = network_plan(arena, model->graph, &request, &ignored);
    if (!tuned || !differs_from_defaults(tuned) || is_confirmed(tuning->log, digest_of_configs(arena, tuned)))
        return NULL;

    struct log empty = log_create(arena);
    request.log = &empty;
    const struct network *with_defaults = network_plan(arena, model->graph, &request, &ignored);
    if (!with_defaults)
        return NULL;
    struct job *job = job_create(JOB_CONFIRMATION, task->setup, task);
    job->confirmation = confirmation_job_create(arena, model, with_defaults, tuned);
    return job;
}

static bool is_same_code(const struct layer *a, const struct layer *b)
{
    return b->search_space && text_equal(layer_title(a), layer_title(b)) &&
           a->search_space->templates[a->choice.candidate.family] ==
               b->search_space->templates[b->choice.candidate.family] &&
           memcmp(&a->choice.candidate.config, &b->choice.candidate.config, sizeof(struct config)) == 0;
}

/* The layers of one side that run the same code. */
struct twins {
    int first, count;
    double mean_seconds;
};

static struct twins twins_of(const struct confirmation_job *job, enum side side, int position)
{
    const struct network *network = job->networks[side];
    struct twins found = {0};
    double sum = 0;
    for (int i = 0; i < network->graph->nodes.count; i++) {
        if (!is_same_code(&network->layers[position], &network->layers[i]))
            continue;
        found.first = found.count ? found.first : i;
        found.count++;
        sum += job->layer_seconds[side][i] / layer_repeats(&network->layers[i]);
    }
    found.mean_seconds = sum / MAX(found.count, 1);
    return found;
}

/* A layer of the default network that the tuned one could go back to, or -1. Under a limit it must be no larger. */
static int find_rival(const struct tuning *tuning, const struct confirmation_job *job, int position)
{
    const struct network *tuned = job->networks[SIDE_TUNED], *defaults = job->networks[SIDE_DEFAULT];
    const struct layer *layer = &tuned->layers[position];
    for (int i = 0; i < defaults->graph->nodes.count; i++) {
        const struct layer *other = &defaults->layers[i];
        bool fits = !tuning->goal.max_memory || defaults->packed_sizes[i] <= tuned->packed_sizes[position];
        if (other->search_space && fits && text_equal(layer_title(layer), layer_title(other)) &&
            node_accuracy(other->node) == node_accuracy(layer->node))
            return i;
    }
    return -1;
}

/* The latest good trial of a layer's candidate, or NULL. */
static const struct record *trial_of(struct tuning *tuning, const struct layer *layer)
{
    const struct group *group = records_find(tuning->arena, tuning->log, layer->search_space);
    for (int i = group ? group->records.count - 1 : -1; i >= 0; i--) {
        const struct record *record = group->records.items[i];
        struct candidate candidate;
        if (record->status == STATUS_OK && search_space_recognize(layer->search_space, record, &candidate) &&
            memcmp(&candidate, &layer->choice.candidate, sizeof candidate) == 0)
            return record;
    }
    return NULL;
}

/* The layers that go back to their default config, and what that saves. */
struct fallback {
    int layers;
    double seconds;
};

/* For all the tuned network's layers that run one code, when `position` is the first of them. */
static bool log_task_times(struct tuning *tuning, const struct confirmation_job *job, int position,
                           struct fallback *fallback, struct error *err)
{
    const struct layer *layer = &job->networks[SIDE_TUNED]->layers[position];
    int rival = layer->choice.record ? find_rival(tuning, job, position) : -1;
    if (rival < 0)
        return true;
    struct twins before = twins_of(job, SIDE_DEFAULT, rival), after = twins_of(job, SIDE_TUNED, position);
    if (after.first != position || before.mean_seconds <= 0 || after.mean_seconds <= 0)
        return true;
    const struct record *baseline = trial_of(tuning, &job->networks[SIDE_DEFAULT]->layers[rival]);
    if (!baseline || baseline == layer->choice.record)
        return true;

    if (after.mean_seconds > before.mean_seconds) {
        fallback->layers += after.count;
        fallback->seconds += after.count * layer_repeats(layer) * (after.mean_seconds - before.mean_seconds);
    }
    struct retiming retiming = {.key = search_space_key(layer->search_space, false),
                                .board = job->origin.board,
                                .ids = (const char *[SIDES]){baseline->id, layer->choice.record->id},
                                .seconds = (double[SIDES]){before.mean_seconds, after.mean_seconds},
                                .count = SIDES,
                                .noise = job->noise,
                                .in_network = true};
    return log_retiming(tuning, retiming, err);
}

static double latency_of(const struct confirmation_job *job, enum side side)
{
    double sum = 0;
    for (int i = 0; i < job->networks[side]->graph->nodes.count; i++)
        sum += job->layer_seconds[side][i];
    return MAX(sum, 1e-9);
}

/* A line of the log has its limit, so the last part takes whatever is beyond it. */
static part_list parts_of(struct arena *arena, const struct confirmation_job *job)
{
    enum { MAX_PARTS = 400, LONGEST_NAME = 300 };
    const struct network *network = job->networks[SIDE_TUNED];
    part_list parts = {0};
    for (int i = 0; i < network->graph->nodes.count; i++) {
        const char *name = arena_printf(arena, "%.*s", LONGEST_NAME, layer_title(&network->layers[i]));
        int place = 0;
        while (place < MIN(parts.count, MAX_PARTS) && !text_equal(parts.items[place].name, name))
            place++;
        if (place == parts.count)
            LIST_PUSH(arena, parts, (struct network_part){.name = place < MAX_PARTS ? name : "other layers"});
        parts.items[place].layers++;
        parts.items[place].seconds += job->layer_seconds[SIDE_TUNED][i];
    }
    return parts;
}

static const char *digest_of_course(struct arena *arena, const struct network *network)
{
    return course_digest(arena, &(struct course){network->graph, network->layers});
}

/* The tuned course's digest, if it is not the default's and loses even after the fallback. Else "". */
static const char *slower_fusions(struct arena *arena, const struct confirmation_job *job, struct fallback fallback)
{
    const char *tuned = digest_of_course(arena, job->networks[SIDE_TUNED]);
    const char *with_defaults = digest_of_course(arena, job->networks[SIDE_DEFAULT]);
    bool loses = latency_of(job, SIDE_TUNED) - fallback.seconds >= REAL_LOSS * latency_of(job, SIDE_DEFAULT);
    return loses && !text_equal(tuned, with_defaults) ? tuned : "";
}

static void announce_times(struct listener *listener, const struct confirmation_job *job)
{
    double before = latency_of(job, SIDE_DEFAULT), after = latency_of(job, SIDE_TUNED);
    listener_note(listener, "%s on %s:\n  the whole network takes %s with default configs and %s tuned; %s%s",
                  job->model->name, job->networks[SIDE_TUNED]->target.name, label_seconds(before).text,
                  label_seconds(after).text, job->busy ? "but the board was busy, so that decides nothing" : "gain: ",
                  job->busy ? "" : label_gain(before / after, job->noise).text);
}

static void announce_fallback(struct listener *listener, const struct confirmation *result, struct fallback fallback)
{
    if (fallback.layers)
        listener_note(listener, "%s: %d layer%s back to the default config, which was faster there", result->key.task,
                      fallback.layers, fallback.layers == 1 ? " goes" : "s go");
    if (*result->slower_fusions)
        listener_note(listener, "%s: the default fusions were faster there, and are kept", result->key.task);
}

bool log_confirmation(struct tuning *tuning, const struct confirmation_job *job, struct error *err)
{
    struct arena *arena = tuning->arena;
    struct log *log = tuning->log;
    struct listener *listener = &tuning->observer->listener;
    const struct model_file *model = job->model;
    const struct network *tuned = job->networks[SIDE_TUNED];
    if (*job->failure) {
        listener_note(listener, "%s: its configs are not confirmed on the whole network: %s", model->name,
                      job->failure);
        return true;
    }
    announce_times(listener, job);
    if (job->busy)
        return true;
    struct fallback fallback = {0};
    for (int i = 0; i < tuned->graph->nodes.count; i++)
        if (!log_task_times(tuning, job, i, &fallback, err))
            return false;

    int threads = (int)tuned->facts.threads;
    struct confirmation measured = {.key = {model->name, tuned->target.name, threads, false},
                                    .id = "",
                                    .graph = graph_digest(arena, model->graph),
                                    .board = arena_printf(arena, "%s", job->origin.board),
                                    .default_seconds = latency_of(job, SIDE_DEFAULT),
                                    .tuned_seconds = latency_of(job, SIDE_TUNED),
                                    .slower_fusions = slower_fusions(arena, job, fallback),
                                    .parts = parts_of(arena, job),
                                    .time = (double)time(NULL)};
    LIST_PUSH(arena, log->confirmations, measured);

    /* Its id names the configs that are left standing, which planning can tell only now that the log has it. */
    struct plan_request request = {&tuned->target, threads, log, tuning->goal.max_memory};
    const struct network *standing = network_plan(arena, model->graph, &request, err);
    if (!standing)
        return false;
    struct confirmation *result = &log->confirmations.items[log->confirmations.count - 1];
    result->id = digest_of_configs(arena, standing);
    announce_fallback(listener, result, fallback);
    return log_write(tuning->writer, confirmation_to_json(result), err);
}
