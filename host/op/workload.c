#include "host/op/workload.h"

#include "common/base/text.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { REQUIRED = -1, MAX_WORKLOAD_LENGTH = 1023, MAX_FIELDS = 32 };

/* A name for one or more of a task's numbers. Where names overlap, the one that covers more comes first. */
struct field {
    const char *name;
    int64_t usual; /* left out of the spelling when it has this value */
    size_t offsets[4];
};

#define DENSE(member) offsetof(struct task, dense.member)
#define CONV(member) offsetof(struct task, conv.member)

static const struct field dense_fields[] = {
    {"batch", 1, {DENSE(batch)}},
    {"m", REQUIRED, {DENSE(m)}},
    {"n", REQUIRED, {DENSE(n)}},
    {"k", REQUIRED, {DENSE(k)}},
};

static const struct field conv_fields[] = {
    {"n", 1, {CONV(batch)}},
    {"c", REQUIRED, {CONV(channels)}},
    {"h", REQUIRED, {CONV(vertical.input)}},
    {"w", REQUIRED, {CONV(horizontal.input)}},
    {"o", REQUIRED, {CONV(filters)}},
    {"k", REQUIRED, {CONV(vertical.size), CONV(horizontal.size)}},
    {"kh", REQUIRED, {CONV(vertical.size)}},
    {"kw", REQUIRED, {CONV(horizontal.size)}},
    {"stride", 1, {CONV(vertical.stride), CONV(horizontal.stride)}},
    {"stride_h", 1, {CONV(vertical.stride)}},
    {"stride_w", 1, {CONV(horizontal.stride)}},
    {"pad",
     0,
     {CONV(vertical.pad_before), CONV(vertical.pad_after), CONV(horizontal.pad_before), CONV(horizontal.pad_after)}},
    {"pad_h", 0, {CONV(vertical.pad_before), CONV(vertical.pad_after)}},
    {"pad_w", 0, {CONV(horizontal.pad_before), CONV(horizontal.pad_after)}},
    {"pad_top", 0, {CONV(vertical.pad_before)}},
    {"pad_left", 0, {CONV(horizontal.pad_before)}},
    {"pad_bottom", 0, {CONV(vertical.pad_after)}},
    {"pad_right", 0, {CONV(horizontal.pad_after)}},
    {"dilation", 1, {CONV(vertical.dilation), CONV(horizontal.dilation)}},
    {"dilation_h", 1, {CONV(vertical.dilation)}},
    {"dilation_w", 1, {CONV(horizontal.dilation)}},
    {"groups", 1, {CONV(groups)}},
    {"x_planar", 0, {CONV(x_planar)}},
    {"x_pitch", 0, {CONV(x_pitch)}},
    {"y_pitch", 0, {CONV(y_pitch)}},
};
/* Those from "k" to "dilation_w". */
enum { FIRST_WINDOW_FIELD = 5, WINDOW_FIELDS = 16 };

static const struct grammar {
    const char *name, *example;
    const struct field *fields;
    int count;
} grammars[] = {
    [TASK_DENSE] = {"dense", "dense:m=1024,n=1024,k=1024", dense_fields, COUNT_OF(dense_fields)},
    [TASK_CONV2D] = {"conv2d", "conv2d:c=256,h=7,w=7,o=1024,k=3,pad=1", conv_fields, COUNT_OF(conv_fields)},
};

static const struct grammar followers[FOLLOWER_KINDS] = {
    [FOLLOWER_DEPTHWISE] = {"+depthwise", "conv2d:c=16,h=56,w=56,o=96,k=1+depthwise:k=3,pad=1",
                            conv_fields + FIRST_WINDOW_FIELD, WINDOW_FIELDS},
    [FOLLOWER_MAX_POOL] = {"+max_pool", "conv2d:c=3,h=64,w=64,o=32,k=3+max_pool:k=3,stride=2",
                           conv_fields + FIRST_WINDOW_FIELD, WINDOW_FIELDS},
};

enum { BIAS, RESIDUAL, ACT, ALPHA, BETA };
static const char *const epilogue_names[] = {"bias", "residual", "act", "alpha", "beta"};

/* What the user wrote for each field, or NULL. */
struct given {
    const char *numbers[MAX_FIELDS];
    const char *epilogue[COUNT_OF(epilogue_names)];
};

static int64_t *number_at(const struct task *task, size_t offset)
{
    return (int64_t *)((const char *)task + offset);
}

static bool unknown_field(const struct grammar *grammar, const char *name, struct error *err)
{
    struct arena scratch = {0};
    struct text names = {.arena = &scratch};
    for (int i = 0; i < grammar->count; i++)
        text_join(&names, ", ", grammar->fields[i].name);
    for (int i = 0; i < COUNT_OF(epilogue_names); i++)
        text_join(&names, ", ", epilogue_names[i]);
    (void)error_input(err, "unknown field '%s'; %s has %s", name, grammar->name, text_string(&names));
    arena_free(&scratch);
    return false;
}

static bool collect(const struct grammar *grammar, char *list, struct given *given, struct error *err)
{
    for (char *pair; (pair = text_split(&list, ','));) {
        if (!*pair)
            continue;
        const char *name = text_split(&pair, '=');
        int in_epilogue = text_index(epilogue_names, COUNT_OF(epilogue_names), name);
        const char **slot = in_epilogue < 0 ? NULL : &given->epilogue[in_epilogue];
        for (int i = 0; i < grammar->count; i++)
            if (text_equal(grammar->fields[i].name, name))
                slot = &given->numbers[i];
        if (!slot)
            return unknown_field(grammar, name, err);
        if (!pair || *slot)
            return error_input(err, "the field '%s' %s", name, pair ? "is given twice" : "has no value");
        *slot = text_trim(pair);
    }
    return true;
}

static bool assign_numbers(const struct grammar *grammar, const struct given *given, struct task *task,
                           struct error *err)
{
    const struct field *end = grammar->fields + grammar->count;
    for (const struct field *field = grammar->fields; field < end; field++)
        *number_at(task, field->offsets[0]) = field->usual;

    struct task owners = {0}; /* for each number, which field set it, from 1 */
    for (int i = 0; i < grammar->count; i++) {
        const struct field *field = &grammar->fields[i];
        int64_t value = 0, least = field->usual != 0;
        if (given->numbers[i] && !parse_integer(given->numbers[i], least, MAX_ELEMENTS - 1, &value))
            return error_input(err, "the field '%s' needs a whole number from %d to %lld, not '%s'", field->name,
                               (int)least, (long long)MAX_ELEMENTS - 1, given->numbers[i]);
        for (int j = 0; given->numbers[i] && j < COUNT_OF(field->offsets) && field->offsets[j]; j++) {
            int64_t *owner = number_at(&owners, field->offsets[j]);
            if (*owner && *number_at(task, field->offsets[j]) != value)
                return error_input(err, "the fields '%s' and '%s' disagree", grammar->fields[*owner - 1].name,
                                   field->name);
            *owner = i + 1;
            *number_at(task, field->offsets[j]) = value;
        }
    }
    for (const struct field *field = grammar->fields; field < end; field++)
        if (*number_at(task, field->offsets[0]) == REQUIRED)
            return error_input(err, "the field '%s' is missing", field->name);
    return true;
}

static bool assign_activation(const char *const given[], struct activation *out, struct error *err)
{
    int kind = given[ACT] ? text_index(activation_names, ACTIVATION_COUNT, given[ACT]) : ACTIVATION_NONE;
    if (kind < 0)
        return error_input(err,
                           "the field 'act' needs relu, relu6, clip, leaky_relu, hard_sigmoid, hard_swish, sigmoid, "
                           "silu, tanh or gelu, not '%s'",
                           given[ACT]);
    double parameters[2] = {0};
    for (int i = 0; i < 2; i++) {
        const char *text = given[ALPHA + i], *name = epilogue_names[ALPHA + i];
        if ((text != NULL) != (i < activation_parameter_count((enum activation_kind)kind)))
            return error_input(err, "act=%s %s field '%s'", activation_names[kind], text ? "takes no" : "needs the",
                               name);
        if (text && !parse_number(text, &parameters[i]))
            return error_input(err, "the field '%s' needs a number, not '%s'", name, text);
    }
    *out = (struct activation){(enum activation_kind)kind, (float)parameters[0], (float)parameters[1]};
    if (kind == ACTIVATION_CLIP)
        *out = activation_clip(out->alpha, out->beta);
    return true;
}

static bool assign_epilogue(const char *const given[], struct epilogue *out, struct error *err)
{
    int64_t flags[2] = {0};
    for (int i = BIAS; i <= RESIDUAL; i++)
        if (given[i] && !parse_integer(given[i], 0, 1, &flags[i]))
            return error_input(err, "the field '%s' needs 0 or 1, not '%s'", epilogue_names[i], given[i]);
    out->bias = flags[BIAS];
    out->residual = flags[RESIDUAL];
    return assign_activation(given, &out->activation, err);
}

static bool parse_fields(const struct grammar *grammar, char *list, struct task *out, struct error *err)
{
    struct given given = {0};
    return collect(grammar, list, &given, err) && assign_numbers(grammar, &given, out, err) &&
           assign_epilogue(given.epilogue, &out->epilogue, err);
}

/* Ends `list` where a follower begins, and gives that one's fields. */
static enum follower_kind split_follower(char *list, char **fields)
{
    for (int kind = FOLLOWER_NONE + 1; list && kind < FOLLOWER_KINDS; kind++) {
        char *start = strstr(list, followers[kind].name);
        size_t length = strlen(followers[kind].name);
        if (start && start[length] == ':') {
            *start = '\0';
            *fields = start + length + 1;
            return (enum follower_kind)kind;
        }
    }
    return FOLLOWER_NONE;
}

bool workload_parse(const char *text, struct task *out, struct error *err)
{
    char lowered[MAX_WORKLOAD_LENGTH + 1], *rest = lowered;
    if (strlen(text) > MAX_WORKLOAD_LENGTH)
        return error_input(err, "a workload has at most %d characters", MAX_WORKLOAD_LENGTH);
    TEXT_COPY(lowered, text);
    for (char *at = lowered; *at; at++)
        *at = (char)tolower((unsigned char)*at);

    const char *name = text_split(&rest, ':');
    for (int kind = 0; kind < COUNT_OF(grammars); kind++) {
        const struct grammar *grammar = &grammars[kind];
        if (!text_equal(name, grammar->name))
            continue;
        char *tail_fields = NULL;
        enum follower_kind follower = split_follower(rest, &tail_fields);
        struct task tail = {0};
        *out = (struct task){.kind = (enum task_kind)kind};
        bool ok = parse_fields(grammar, rest, out, err) &&
                  (!follower || parse_fields(&followers[follower], tail_fields, &tail, err));
        out->follower = (struct follower){follower, tail.conv.vertical, tail.conv.horizontal, tail.epilogue};
        if (ok && task_check(out, err))
            return true;
        (void)error_wrap(err, "workload '%s'", text);
        return error_hint(err, "example: %s", (follower ? &followers[follower] : grammar)->example);
    }
    return error_input(err, "workload '%s': unknown operator '%s'\nexamples: %s or %s", text, name,
                       grammars[TASK_DENSE].example, grammars[TASK_CONV2D].example);
}

/* With the fewest digits that give the same float back. */
static void spell_real(struct text *text, const char *name, float value)
{
    char digits[32];
    for (int precision = 6; precision <= 9; precision++) {
        snprintf(digits, sizeof digits, "%.*g", precision, value);
        if ((float)strtod(digits, NULL) == value)
            break;
    }
    text_add(text, ",%s=%s", name, digits);
}

static const char *spell(struct arena *arena, const struct grammar *grammar, const struct task *task)
{
    struct text text = {.arena = arena};
    struct task spelled = {0};
    char separator = ':';
    text_add(&text, "%s", grammar->name);
    for (const struct field *field = grammar->fields; field < grammar->fields + grammar->count; field++) {
        int64_t value = *number_at(task, field->offsets[0]);
        bool fits = value != field->usual;
        for (int j = 0; j < COUNT_OF(field->offsets) && field->offsets[j]; j++)
            fits &= *number_at(task, field->offsets[j]) == value && !*number_at(&spelled, field->offsets[j]);
        if (!fits)
            continue;
        for (int j = 0; j < COUNT_OF(field->offsets) && field->offsets[j]; j++)
            *number_at(&spelled, field->offsets[j]) = 1;
        text_add(&text, "%c%s=%lld", separator, field->name, (long long)value);
        separator = ',';
    }

    const struct activation *activation = &task->epilogue.activation;
    text_add(&text, "%s%s", task->epilogue.bias ? ",bias=1" : "", task->epilogue.residual ? ",residual=1" : "");
    if (activation->kind != ACTIVATION_NONE)
        text_add(&text, ",act=%s", activation_names[activation->kind]);
    if (activation_parameter_count(activation->kind) > 0)
        spell_real(&text, epilogue_names[ALPHA], activation->alpha);
    if (activation_parameter_count(activation->kind) > 1)
        spell_real(&text, epilogue_names[BETA], activation->beta);
    return text_string(&text);
}

const char *workload_spell(struct arena *arena, const struct task *task)
{
    const char *head = spell(arena, &grammars[task->kind], task);
    if (!task->follower.kind)
        return head;
    struct task tail = task_tail(task);
    return arena_printf(arena, "%s%s", head, spell(arena, &followers[task->follower.kind], &tail));
}
