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
    double learned = 0, blind = 0;
    assert_string_equal(tuners[1]->name, "random");
    for (uint64_t seed = 0; seed < 3; seed++) {
        learned += search_for(tuners[0], &domain, seed, 120).best - 1;
        blind += search_for(tuners[1], &domain, seed, 120).best - 1;
    }
    assert_true(learned < blind / 2);
}

int run_search_tests(void)
{
    const struct CMUnitTest search[] = {UNIT_TEST(every_tuner_takes_each_valid_config_once_and_stops),
                                        UNIT_TEST(the_model_finds_what_chance_does_not)};
    return cmocka_run_group_tests(search, NULL, NULL);
}
