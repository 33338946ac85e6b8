#include "host/quantize/choice/search.h"

#include <math.h>

/* A mix must take at most this share of the floats' time. The estimate cannot tell a smaller gain from none. */
#define LEAST_GAIN 0.95
/* A gain that is not worth another attempt. */
#define CLOSE_ENOUGH 1.02
/* So many attempts follow the predictions. The rest halve what is left. */
enum { GUIDED_ATTEMPTS = 4 };

/* The attempts up to `failed` miss the bound, and those from `passed` on are taken to meet it. */
struct bracket {
    int failed, passed;
    double misjudgment; /* the latest attempt's outcome, over its predicted error */
    int made;
};

static double outcome_of(const struct mix_search *search, const struct attempt *attempt)
{
    return search->bound.metric ? attempt->drop : attempt->findings.error;
}

static bool is_faster(const struct mix_search *search, const struct attempt *attempt)
{
    return attempt->cost.seconds <= LEAST_GAIN * search->float_cost.seconds;
}

static bool score_recipe(const struct mix_search *search, const struct recipe *recipe, double *out, struct error *err)
{
    struct arena scratch = {0};
    struct metric *metric = search->bound.metric;
    const struct graph *graph =
        optimize_variant(&scratch, search->study->subject, &(struct variant){.recipe = recipe}, err);
    bool ok = graph && metric->score(metric, graph, out, err);
    arena_free(&scratch);
    return ok;
}

static bool try_attempt(struct mix_search *search, struct attempt *attempt, struct error *err)
{
    struct study *study = search->study;
    const struct recipe *recipe = recipe_of_mix(study->subject->arena, study->subject, &attempt->mix);
    double score = 0;
    bool ok = judge_recipe(study, recipe, &attempt->findings, err) &&
              time_mix(&search->timer, &attempt->mix, &attempt->cost, err) &&
              (!search->bound.metric || score_recipe(search, recipe, &score, err));
    attempt->drop = search->float_score - score;
    attempt->is_tried = true;
    return ok;
}

/* The layers' own times miss what fusing gains, so the slow end is cut back until a whole plan is really faster. */
/* Tensors stay in 16 bits only between layers that do, so all layers in half can beat what their own times promise.
 * That mix takes the place of those that are both slower and less accurate. */
static bool add_all_in_half(struct mix_search *search, double float_seconds, mix_list *frontier, struct error *err)
{
    struct subject *subject = search->study->subject;
    struct mix half = uniform_mix(subject->arena, subject, LAYER_HALF);
    struct library_cost cost;
    if (!target_computes_in_halves(search->timer.request.target))
        return true;
    if (!time_mix(&search->timer, &half, &cost, err))
        return false;
    half.seconds = cost.seconds * float_seconds / search->float_cost.seconds;

    mix_list merged = {0};
    int next = 0;
    for (; next < frontier->count && frontier->items[next].seconds < half.seconds; next++)
        LIST_PUSH(subject->arena, merged, frontier->items[next]);
    if (half.error > 0 && (!next || half.error < frontier->items[next - 1].error))
        LIST_PUSH(subject->arena, merged, half);
    for (; next < frontier->count; next++)
        if (frontier->items[next].error < half.error)
            LIST_PUSH(subject->arena, merged, frontier->items[next]);
    *frontier = merged;
    return true;
}

static bool list_attempts(struct mix_search *search, struct error *err)
{
    const struct subject *subject = search->study->subject;
    struct mix floats = uniform_mix(subject->arena, subject, LAYER_F32);
    if (!time_forms(&search->timer, err) || !time_mix(&search->timer, &floats, &search->float_cost, err) ||
        !fit_conversions(&search->timer, err))
        return false;

    double float_seconds = search->timer.overheads.seconds;
    for (int l = 0; l < subject->layers.count; l++)
        float_seconds += subject->layers.items[l].forms[LAYER_F32].seconds;
    search->fastest = fastest_mix(subject->arena, subject, search->timer.overheads);
    mix_list frontier = find_frontier(subject->arena, subject, search->timer.overheads);
    if (!add_all_in_half(search, float_seconds, &frontier, err))
        return false;
    for (int i = 0; i < frontier.count && frontier.items[i].seconds <= LEAST_GAIN * float_seconds; i++) {
        struct attempt attempt = {.mix = frontier.items[i]};
        attempt.cost.seconds = attempt.mix.seconds * search->float_cost.seconds / float_seconds;
        LIST_PUSH(subject->arena, search->attempts, attempt);
    }
    return true;
}

/* -1 once the search is over. */
static int next_attempt(const struct mix_search *search, const struct bracket *bracket)
{
    const double first_leeway = 1.5; /* the fastest is tried unless it is far off */
    const struct attempt *attempts = search->attempts.items;
    int first = bracket->failed + 1, last = bracket->passed - 1;
    bool has_passed = bracket->passed < search->attempts.count;
    if (first > last ||
        (has_passed && attempts[bracket->passed].mix.seconds <= CLOSE_ENOUGH * attempts[first].mix.seconds))
        return -1;
    if (search->bound.metric || bracket->made >= GUIDED_ATTEMPTS || !isfinite(bracket->misjudgment))
        return bracket->made ? (first + last) / 2 : first;
    if (!bracket->made && attempts[first].mix.error <= first_leeway * search->bound.most)
        return first;

    int next = first;
    while (next <= last && attempts[next].mix.error * bracket->misjudgment > search->bound.most)
        next++;
    return next <= last ? next : has_passed ? -1 : last;
}

/* Two digits, rounded up. */
static double least_bound_for(double outcome)
{
    double unit = pow(10, floor(log10(outcome)) - 1);
    return ceil(outcome / unit) * unit;
}

static bool explain_failure(const struct mix_search *search, struct error *err)
{
    const char *flag = search->bound.metric ? "--max-drop" : "--max-error",
               *target = search->timer.request.target->name;
    const struct attempt *best = NULL;
    for (int i = 0; i < search->attempts.count; i++) {
        const struct attempt *attempt = &search->attempts.items[i];
        if (attempt->is_tried && is_faster(search, attempt) && isfinite(outcome_of(search, attempt)) &&
            (!best || outcome_of(search, attempt) < outcome_of(search, best)))
            best = attempt;
    }
    if (!best)
        return error_set(
            err, ERROR_WORK,
            "no mix of precisions is both faster than the float model on %s and sound, whatever the bound\n"
            "build the float model as it is",
            target);
    return error_set(err, ERROR_WORK,
                     "nothing faster than the float model on %s meets %s %g\n"
                     "the least bound that would is %s %g, for %.2f times the speed",
                     target, flag, search->bound.most, flag, least_bound_for(outcome_of(search, best)),
                     search->float_cost.seconds / best->cost.seconds);
}

bool search_mixes(struct mix_search *search, struct error *err)
{
    struct onlooker *onlooker = search->study->onlooker;
    onlooker->advance(onlooker, "timing the layers", 0, 0);
    if (!list_attempts(search, err) ||
        (search->bound.metric && search->attempts.count && !score_recipe(search, NULL, &search->float_score, err)))
        return false;

    struct bracket bracket = {.failed = -1, .passed = search->attempts.count, .misjudgment = 1};
    for (int next; (next = next_attempt(search, &bracket)) >= 0; bracket.made++) {
        struct attempt *attempt = &search->attempts.items[next];
        onlooker->advance(onlooker, "trying mixes on the held-out samples", bracket.made, 0);
        if (!try_attempt(search, attempt, err))
            return false;

        bracket.misjudgment = attempt->findings.error / attempt->mix.error;
        if (!is_faster(search, attempt)) {
            search->attempts.count = bracket.passed = next;
            search->chosen = NULL;
        } else if (outcome_of(search, attempt) <= search->bound.most) {
            bracket.passed = next;
            search->chosen = attempt;
        } else {
            bracket.failed = next;
        }
    }
    return search->chosen || explain_failure(search, err);
}
