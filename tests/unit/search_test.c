#include "host/search/score.h"
#include "host/search/search.h"
#include "tests/unit/unit.h"

#include <math.h>

static bool valid(const struct domain *domain, const struct candidate *candidate)
{
    (void)domain;
    return candidate->config.choices[0] != candidate->config.choices[1];
}

static void describe(const struct domain *domain, const struct candidate *candidate, struct features *out)
{
    features_of_config(&domain->spaces[candidate->family], &candidate->config, out);
}

static struct domain domain_of(int knobs, int values)
{
    struct domain domain = {.family_count = 1, .valid = valid, .describe = describe};
    for (int i = 0; i < knobs; i++)
        space_add_range(&test_arena, &domain.spaces[0], "knob", 0, values - 1);
    return domain;
}

/* A bowl whose bottom is at 1, 2, 3, ... */
static double seconds_of(const struct candidate *candidate, int knobs)
{
    double seconds = 1;
    for (int i = 0; i < knobs; i++)
        seconds += 0.05 * fabs(candidate->config.choices[i] - (i + 1.0));
    return seconds;
}

static const struct tuner *tuner_named(const char *name)
{
    for (int i = 0; i < tuner_count; i++)
        if (text_equal(tuners[i]->name, name))
            return tuners[i];
    fail_with(name, __FILE__, __LINE__);
}

struct outcome {
    int trials;
    double best;
};

static struct outcome search_for(const struct tuner *tuner, const struct domain *domain, uint64_t seed, int trials)
{
    struct search search = search_create(&test_arena, domain, seed), seen = search_create(&test_arena, domain, seed);
    struct outcome outcome = {0, INFINITY};
    for (int count = 1; count && outcome.trials < trials; outcome.trials += count) {
        struct candidate batch[12];
        count = COUNT_OF(batch);
        assert_ok(tuner->propose(&search, batch, &count, &test_error));
        for (int i = 0; i < count; i++) {
            assert_true(valid(domain, &batch[i]) && search_take(&seen, &batch[i]));
            search_observe(&search, &batch[i], seconds_of(&batch[i], domain->spaces[0].count));
            outcome.best = fmin(outcome.best, seconds_of(&batch[i], domain->spaces[0].count));
        }
    }
    return outcome;
}

TEST(every_tuner_takes_each_valid_config_once_and_stops)
{
    struct domain domain = domain_of(3, 4), empty = domain_of(2, 1);
    for (int i = 0; i < tuner_count; i++) {
        assert_int_equal(search_for(tuners[i], &domain, 1, 1000).trials, 4 * 3 * 4);
        assert_int_equal(search_for(tuners[i], &empty, 1, 1000).trials, 0);
    }
}

TEST(the_model_finds_what_chance_does_not)
{
    struct domain domain = domain_of(6, 12);
    double learned = 0, bred = 0, blind = 0;
    for (uint64_t seed = 0; seed < 3; seed++) {
        learned += search_for(tuner_named("xgb"), &domain, seed, 120).best - 1;
        bred += search_for(tuner_named("ga"), &domain, seed, 120).best - 1;
        blind += search_for(tuner_named("random"), &domain, seed, 120).best - 1;
    }
    assert_true(learned < blind / 2 && bred < 0.8 * blind);
}

static struct candidate first_proposal(struct search *search)
{
    struct candidate first;
    assert_ok(tuner_named("xgb")->propose(search, &first, &(int){1}, &test_error));
    return first;
}

TEST(a_model_of_another_task_steers_the_first_proposal)
{
    enum { ROWS = 400, KNOBS = 4 };
    struct domain domain = domain_of(KNOBS, 12);
    struct search teacher = search_create(&test_arena, &domain, 1), pupil = search_create(&test_arena, &domain, 2);
    struct features *rows = ARENA_ARRAY(&test_arena, struct features, ROWS);
    double seconds[ROWS];
    float labels[ROWS];
    for (int i = 0; i < ROWS; i++) {
        struct candidate candidate = {0, {{1, 2, 3, 4}}};
        assert_true(i == 0 || search_take_random(&teacher, &candidate));
        describe(&domain, &candidate, &rows[i]);
        seconds[i] = 1000 * seconds_of(&candidate, KNOBS); /* on a far slower board */
    }
    score_rows(rows, seconds, ROWS, labels);
    struct model prior = {0};
    assert_ok(model_train(&prior, rows, labels, ROWS, 48, &test_error));
    pupil.prior = &prior;
    struct candidate first = first_proposal(&pupil);
    model_free(&prior);
    assert_true(seconds_of(&first, KNOBS) < 1.22); /* by chance it is 1.75 */
}

TEST(a_long_search_keeps_little_and_finishes_beside_its_best)
{
    struct domain domain = domain_of(6, 12);
    struct search search = search_create(&test_arena, &domain, 3);
    double least = INFINITY;
    for (int i = 0; i < 5000; i++) {
        struct candidate candidate;
        assert_true(search_take_random(&search, &candidate));
        search_observe(&search, &candidate, seconds_of(&candidate, 6));
        least = fmin(least, seconds_of(&candidate, 6));
    }
    assert_true(search.leaders.items[0].seconds == least && search.leaders.count + search.others.count < 500);
    search.finishing = true;
    struct candidate last = first_proposal(&search);
    int apart = 0;
    for (int i = 0; i < MAX_KNOBS; i++)
        apart += last.config.choices[i] != search.leaders.items[0].candidate.config.choices[i];
    assert_int_equal(apart, 1);
}

int run_search_tests(void)
{
    const struct CMUnitTest search[] = {UNIT_TEST(every_tuner_takes_each_valid_config_once_and_stops),
                                        UNIT_TEST(the_model_finds_what_chance_does_not),
                                        UNIT_TEST(a_model_of_another_task_steers_the_first_proposal),
                                        UNIT_TEST(a_long_search_keeps_little_and_finishes_beside_its_best)};
    return cmocka_run_group_tests(search, NULL, NULL);
}
