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

double relative_noise(const double values[], int count)
{
    double mean = 0, squares = 0;
    for (int i = 0; i < count; i++)
        mean += values[i] / count;
    for (int i = 0; i < count; i++)
        squares += (values[i] - mean) * (values[i] - mean);
    return count > 1 && mean > 0 ? 2 * sqrt(squares / (count - 1) / count) / mean : 0;
}

struct label label_gain(double gain, double noise)
{
    const double least_shown = 0.005;
    struct label label = {"none"};
    double doubt = gain * noise;
    if (gain - 1 > fmax(doubt, least_shown))
        snprintf(label.text, sizeof label.text, noise > 0 ? "%.2fx +-%.2f" : "%.2fx", gain,
                 fmax(doubt, 2 * least_shown));
    return label;
}

const char *record_new_id(struct arena *arena)
{
    unsigned long long bits = 0;
    random_bytes(&bits, ID_LENGTH / 2);
    return arena_printf(arena, "%0*llx", ID_LENGTH, bits);
}

struct knob_reader record_knobs(const struct record *record)
{
    return (struct knob_reader){.name = record->knob_names, .value = record->knob_values};
}

bool knobs_next(struct knob_reader *knobs)
{
    knobs->name += knobs->name_length + knobs->started;
    knobs->value += knobs->value_length + knobs->started;
    knobs->started = true;
    knobs->name_length = (size_t)(strchrnul(knobs->name, '\n') - knobs->name);
    knobs->value_length = (size_t)(strchrnul(knobs->value, '\n') - knobs->value);
    return knobs->name[knobs->name_length] && knobs->value[knobs->value_length];
}

const char *record_config_text(struct arena *arena, const struct record *record)
{
    struct text text = {.arena = arena};
    for (struct knob_reader knobs = record_knobs(record); knobs_next(&knobs);)
        text_add(&text, "%s%.*s=%.*s", text.length ? " " : "", (int)knobs.name_length, knobs.name,
                 (int)knobs.value_length, knobs.value);
    return text_string(&text);
}

void record_set_config(struct arena *arena, struct record *record, const struct space *space,
                       const struct config *config)
{
    struct arena scratch = {0};
    struct text names = {.arena = &scratch}, values = {.arena = &scratch};
    for (int i = 0; i < space->count; i++) {
        text_add(&names, "%s\n", space->knobs[i].name);
        text_add(&values, "%s\n", config_word(&scratch, space, config, i));
    }
    record->knob_names = arena_printf(arena, "%s", text_string(&names));
    record->knob_values = arena_printf(arena, "%s", text_string(&values));
    record->knob_count = space->count;
    arena_free(&scratch);
}

static bool spells(const char *text, size_t length, const char *word)
{
    return strncmp(text, word, length) == 0 && !word[length];
}

static int choice_of(const struct knob *knob, const struct knob_reader *setting)
{
    char *end;
    int64_t number = strtoll(setting->value, &end, 10);
    bool is_number = setting->value_length && end == setting->value + setting->value_length;
    for (int i = 0; i < knob->count; i++)
        if (knob->words ? spells(setting->value, setting->value_length, knob->words[i])
                        : is_number && knob->values[i] == number)
            return i;
    return -1;
}

int record_choice(const struct record *record, const struct knob *knob)
{
    for (struct knob_reader knobs = record_knobs(record); knobs_next(&knobs);)
        if (spells(knobs.name, knobs.name_length, knob->name))
            return choice_of(knob, &knobs);
    return -1;
}

static int choice_when_absent(const struct knob *knob)
{
    for (int i = 0; knob->may_be_absent && i < knob->count; i++)
        if (knob->values[i] == knob->absent_value)
            return i;
    return -1;
}

bool record_get_config(const struct record *record, const struct space *space, struct config *out)
{
    *out = (struct config){0};
    struct knob_reader knobs = record_knobs(record);
    int found = 0;
    for (int i = 0; i < space->count; i++) {
        const struct knob *knob = &space->knobs[i];
        bool in_order = knobs_next(&knobs) && spells(knobs.name, knobs.name_length, knob->name);
        int choice = in_order ? choice_of(knob, &knobs) : record_choice(record, knob);
        found += choice >= 0;
        choice = choice < 0 ? choice_when_absent(knob) : choice;
        if (choice < 0)
            return false;
        out->choices[i] = (uint8_t)choice;
    }
    return found == record->knob_count;
}
