/* The parts of fitting a network into memory, and of halving its weights. */

#include "common/base/dtype.h"
#include "common/base/random.h"
#include "host/network/choice/knapsack.h"
#include "tests/unit/unit.h"

#include <math.h>

enum { LOTS = 5, OFFERS = 4, MOST_BYTES = 100 };

static double best_seconds(const struct lot lots[], int count, int64_t room)
{
    if (!count)
        return room < 0 ? INFINITY : 0;
    double best = INFINITY;
    for (const struct offer *offer = lots->offers.items; offer < lots->offers.items + lots->offers.count; offer++)
        best = fmin(best, offer->seconds + best_seconds(lots + 1, count - 1, room - offer->bytes));
    return best;
}

/* Going by ratios leaves less than one trade's bytes unspent, and spends the rest as well as can be. */
TEST(a_knapsack_fits_whenever_it_can_and_is_within_one_trade_of_the_best)
{
    struct random random = {1};
    for (int round = 0; round < 300; round++) {
        struct lot lots[LOTS] = {0};
        for (int i = 0; i < LOTS * OFFERS; i++) {
            struct offer offer = {random_below(&random, MOST_BYTES), random_unit(&random), i};
            LIST_PUSH(&test_arena, lots[i % LOTS].offers, offer);
        }
        int64_t room = random_below(&random, LOTS * MOST_BYTES), bytes = 0;
        double best = best_seconds(lots, LOTS, room), with_less = best_seconds(lots, LOTS, room - MOST_BYTES);
        double seconds = 0;
        fill_knapsack(lots, LOTS, room);
        for (int i = 0; i < LOTS; i++) {
            bytes += lots[i].taken->bytes;
            seconds += lots[i].taken->seconds;
        }
        assert_true((bytes <= room) == (best < INFINITY));
        assert_true(seconds <= with_less + 1e-9);
    }
}

TEST(floats_are_halved_in_bulk_as_they_are_one_by_one)
{
    static const uint32_t endings[] = {0, 1, 0x0FFF, 0x1000, 0x1001, 0x1FFF};
    for (uint32_t top = 0; top < 1 << 19; top++) {
        for (int i = 0; i < COUNT_OF(endings); i++) {
            uint32_t bits = top << 13 | endings[i];
            uint16_t quick, careful;
            floats_to_halves(&bits, &quick, 1);
            dtype_store(DTYPE_F16, &careful, 0, dtype_load(DTYPE_F32, &bits, 0));
            if (quick != careful)
                assert_int_equal(quick, careful);
        }
    }
}

int run_memory_tests(void)
{
    const struct CMUnitTest tests[] = {
        UNIT_TEST(a_knapsack_fits_whenever_it_can_and_is_within_one_trade_of_the_best),
        UNIT_TEST(floats_are_halved_in_bulk_as_they_are_one_by_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
