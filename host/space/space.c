#include "host/space/space.h"

#include <assert.h>

struct knob *space_add(struct arena *arena, struct space *space, const char *name, const int64_t values[], int count)
{
    assert(space->count < MAX_KNOBS && count >= 1 && count <= MAX_KNOB_VALUES);
    struct knob *knob = &space->knobs[space->count++];
    *knob = (struct knob){
        .name = name, .values = arena_copy(arena, values, (size_t)count * sizeof *values), .count = count};
    return knob;
}

struct knob *space_add_range(struct arena *arena, struct space *space, const char *name, int64_t first, int64_t last)
{
    int64_t values[MAX_KNOB_VALUES] = {first};
    int count = 1;
    for (; count < MAX_KNOB_VALUES && first + count <= last; count++)
        values[count] = first + count;
    return space_add(arena, space, name, values, count);
}

struct knob *space_add_blocks(struct arena *arena, struct space *space, const char *name, int64_t smallest,
                              int64_t extent)
{
    int64_t values[64];
    int count = 0;
    for (int64_t size = smallest; size < extent; size *= 2)
        values[count++] = size;
    values[count++] = extent;
    return space_add(arena, space, name, values, count);
}

void knob_when_absent(struct knob *knob, int64_t value)
{
    knob->may_be_absent = true;
    knob->absent_value = value;
}

int64_t space_size(const struct space *space)
{
    int64_t size = 1;
    for (int i = 0; i < space->count; i++)
        size = checked_product(size, space->knobs[i].count);
    return size;
}

struct config space_config_at(const struct space *space, int64_t index)
{
    struct config config = {0};
    for (int i = space->count - 1; i >= 0; i--) {
        config.choices[i] = (uint8_t)(index % space->knobs[i].count);
        index /= space->knobs[i].count;
    }
    return config;
}

struct config space_random(const struct space *space, struct random *random)
{
    struct config config = {0};
    for (int i = 0; i < space->count; i++)
        config.choices[i] = (uint8_t)random_below(random, space->knobs[i].count);
    return config;
}

void space_mutate(const struct space *space, struct config *config, struct random *random)
{
    int free_knobs[MAX_KNOBS], free_count = 0;
    for (int i = 0; i < space->count; i++)
        if (space->knobs[i].count > 1)
            free_knobs[free_count++] = i;
    if (!free_count)
        return;
    int knob = free_knobs[random_below(random, free_count)], count = space->knobs[knob].count;
    int step = random_below(random, 2) ? 1 + random_below(random, count - 1) : random_below(random, 2) ? 1 : count - 1;
    config->choices[knob] = (uint8_t)((config->choices[knob] + step) % count);
}

int64_t config_value(const struct space *space, const struct config *config, int knob)
{
    return space->knobs[knob].values[config->choices[knob]];
}

void config_set_at_most(const struct space *space, struct config *config, int knob, int64_t limit)
{
    config->choices[knob] = 0;
    for (int i = 0; i < space->knobs[knob].count; i++)
        if (space->knobs[knob].values[i] <= limit)
            config->choices[knob] = (uint8_t)i;
}

const char *config_word(struct arena *arena, const struct space *space, const struct config *config, int knob)
{
    const char *const *words = space->knobs[knob].words;
    return words ? words[config->choices[knob]]
                 : arena_printf(arena, "%lld", (long long)config_value(space, config, knob));
}
