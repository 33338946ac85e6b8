#include "host/record/record.h"

#include "common/base/text.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const status_names[STATUS_COUNT] = {
    "ok",           "too_slow", "invalid",     "compile_error", "compile_timeout",
    "wrong_result", "crashed",  "run_timeout", "out_of_memory",
};

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double median(const double values[], int count)
{
    double sorted[256];
    count = MIN(count, COUNT_OF(sorted));
    if (count < 1)
        return INFINITY;
    memcpy(sorted, values, (size_t)count * sizeof *values);
    qsort(sorted, (size_t)count, sizeof *sorted, compare_doubles);
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

const char *record_new_id(struct arena *arena)
{
    unsigned long long bits = 0;
    random_bytes(&bits, ID_LENGTH / 2);
    return arena_printf(arena, "%0*llx", ID_LENGTH, bits);
}

const char *record_config_text(struct arena *arena, const struct record *record)
{
    struct text text = {.arena = arena};
    for (int i = 0; i < record->knob_count; i++)
        text_add(&text, "%s%s=%s", i ? " " : "", record->config[i].name, record->config[i].value);
    return text_string(&text);
}

void record_set_config(struct arena *arena, struct record *record, const struct space *space,
                       const struct config *config)
{
    struct knob_setting *settings = ARENA_ARRAY(arena, struct knob_setting, space->count);
    for (int i = 0; i < space->count; i++)
        settings[i] = (struct knob_setting){space->knobs[i].name, config_word(arena, space, config, i)};
    record->config = settings;
    record->knob_count = space->count;
}

static int choice_of(const struct knob *knob, const char *value)
{
    int64_t number;
    if (knob->words)
        return text_index(knob->words, knob->count, value);
    bool is_number = parse_integer(value, INT64_MIN, INT64_MAX, &number);
    for (int i = 0; is_number && i < knob->count; i++)
        if (knob->values[i] == number)
            return i;
    return -1;
}

bool record_get_config(const struct record *record, const struct space *space, struct config *out)
{
    *out = (struct config){0};
    for (int i = 0; i < space->count; i++) {
        int choice = -1;
        for (int j = 0; j < record->knob_count && choice < 0; j++)
            if (text_equal(record->config[j].name, space->knobs[i].name))
                choice = choice_of(&space->knobs[i], record->config[j].value);
        if (choice < 0)
            return false;
        out->choices[i] = (uint8_t)choice;
    }
    return record->knob_count == space->count;
}
