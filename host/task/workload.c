#include "host/task/workload.h"

#include "common/base/text.h"
#include "host/task/box.h"
#include "host/task/kinds/expression.h"
#include "host/task/kinds/pair.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FIELDS = 32 };
#define PROLOGUE_MARK "+input:"
#define LOAD_MARK "+load:"
#define STORE_MARK "+store:"

/* The fields that every kind has. A pair's second layer has those before TYPE. */
enum { BIAS, RESIDUAL, ACT, ALPHA, BETA, ROUND_ONCE, RESIDUAL_LAST, FIXED_POINT, TYPE, W_ZERO, W_MAX, COMMON_FIELDS };
static const char *const common_names[COMMON_FIELDS] = {"bias", "residual",   "act",           "alpha",
                                                        "beta", "round_once", "residual_last", "fixed_point",
                                                        "type", "w_zero",     "w_max"};

static int common_count(const struct task_kind *kind)
{
    return kind->lacks_epilogue ? 0 : kind->follows ? TYPE : COMMON_FIELDS;
}

/* What the user wrote for each field, or NULL. */
struct given {
    const char *numbers[MAX_FIELDS];
    const char *common[COMMON_FIELDS];
    const char *varying, *x_type;
};

static int64_t *number_at(const struct task *task, size_t offset)
{
    return (int64_t *)((const char *)task + offset);
}

static bool unknown_field(const struct task_kind *kind, const char *name, struct error *err)
{
    struct arena scratch = {0};
    struct text names = {.arena = &scratch};
    for (int i = 0; i < kind->field_count; i++)
        text_join(&names, ", ", kind->fields[i].name);
    for (int i = 0; i < common_count(kind); i++)
        text_join(&names, ", ", common_names[i]);
    if (!kind->follows)
        text_join(&names, ", ", "varying");
    if (kind->converts)
        text_join(&names, ", ", "x_type");
    (void)error_input(err, "unknown field '%s'; %s has %s", name, kind->name, text_string(&names));
    arena_free(&scratch);
    return false;
}

static bool collect(const struct task_kind *kind, char *list, struct given *given, struct error *err)
{
    for (char *pair; (pair = text_split(&list, ','));) {
        if (!*pair)
            continue;
        const char *name = text_split(&pair, '=');
        int in_common = text_index(common_names, common_count(kind), name);
        const char **slot = in_common < 0 ? NULL : &given->common[in_common];
        if (text_equal(name, "varying") && !kind->follows)
            slot = &given->varying;
        if (text_equal(name, "x_type") && kind->converts)
            slot = &given->x_type;
        for (int i = 0; i < kind->field_count; i++)
            if (text_equal(kind->fields[i].name, name))
                slot = &given->numbers[i];
        if (!slot)
            return unknown_field(kind, name, err);
        if (!pair || *slot)
            return error_input(err, "the field '%s' %s", name, pair ? "is given twice" : "has no value");
        *slot = text_trim(pair);
    }
    return true;
}

static bool assign_numbers(const struct task_kind *kind, const struct given *given, struct task *task,
                           struct error *err)
{
    const struct task_field *end = kind->fields + kind->field_count;
    for (const struct task_field *field = kind->fields; field < end; field++)
        *number_at(task, field->offsets[0]) = field->usual;

    struct task owners = {0}; /* for each number, which field set it, from 1 */
    for (int i = 0; i < kind->field_count; i++) {
        const struct task_field *field = &kind->fields[i];
        int64_t value = 0, least = field->usual != 0;
        if (given->numbers[i] && !parse_integer(given->numbers[i], least, MAX_ELEMENTS - 1, &value))
            return error_input(err, "the field '%s' needs a whole number from %d to %lld, not '%s'", field->name,
                               (int)least, (long long)MAX_ELEMENTS - 1, given->numbers[i]);
        for (int j = 0; given->numbers[i] && j < COUNT_OF(field->offsets) && field->offsets[j]; j++) {
            int64_t *owner = number_at(&owners, field->offsets[j]);
            if (*owner && *number_at(task, field->offsets[j]) != value)
                return error_input(err, "the fields '%s' and '%s' disagree", kind->fields[*owner - 1].name,
                                   field->name);
            *owner = i + 1;
            *number_at(task, field->offsets[j]) = value;
        }
    }
    for (const struct task_field *field = kind->fields; field < end; field++)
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
        const char *text = given[ALPHA + i], *name = common_names[ALPHA + i];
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

static bool assign_flag(const char *const given[], int field, bool *out, struct error *err)
{
    int64_t value = 0;
    if (given[field] && !parse_integer(given[field], 0, 1, &value))
        return error_input(err, "the field '%s' needs 0 or 1, not '%s'", common_names[field], given[field]);
    *out = value;
    return true;
}

static bool assign_w_max(const char *text, int *out, struct error *err)
{
    int64_t value = 0;
    if (text && !parse_integer(text, 1, INT8_MAX, &value))
        return error_input(err, "the field 'w_max' needs a whole number from 1 to %d, not '%s'", INT8_MAX, text);
    *out = (int)value;
    return true;
}

static bool assign_type(const char *name, enum task_type *out, struct error *err)
{
    char names[256] = "";
    for (*out = 0; *out < TYPE_COUNT; ++*out) {
        if (!name || text_equal(name, task_types[*out].name))
            return true;
        snprintf(names + strlen(names), sizeof names - strlen(names), "%s%s", *out ? ", " : "", task_types[*out].name);
    }
    return error_input(err, "the field 'type' needs one of %s, not '%s'", names, name);
}

static bool parse_fields(const struct task_kind *kind, char *list, struct task *out, const char **varying,
                         struct error *err)
{
    struct given given = {0};
    *out = (struct task){.kind = kind};
    if (!collect(kind, list, &given, err))
        return false;
    *varying = given.varying;
    out->conversions.x = given.x_type ? dtype_named(given.x_type) : DTYPE_F32;
    if (!dtype_is_storable(out->conversions.x))
        return error_input(err, "the field 'x_type' needs " STORABLE_TYPES ", not '%s'", given.x_type);
    return assign_numbers(kind, &given, out, err) && assign_type(given.common[TYPE], &out->type, err) &&
           assign_flag(given.common, W_ZERO, &out->w_zero, err) &&
           assign_w_max(given.common[W_MAX], &out->w_max, err) &&
           assign_flag(given.common, BIAS, &out->epilogue.bias, err) &&
           assign_flag(given.common, RESIDUAL, &out->epilogue.residual, err) &&
           assign_flag(given.common, ROUND_ONCE, &out->epilogue.round_once, err) &&
           assign_flag(given.common, RESIDUAL_LAST, &out->epilogue.residual_last, err) &&
           assign_flag(given.common, FIXED_POINT, &out->epilogue.fixed_point, err) &&
           assign_activation(given.common, &out->epilogue.activation, err);
}

/* Ends `list` where a second layer begins, and gives that one's fields. NULL if there is none. */
static const struct task_kind *split_pair(char *list, char **fields)
{
    for (int i = 0; list && i < task_kind_count; i++) {
        const struct task_kind *kind = task_kinds[i];
        char *start = kind->follows ? strstr(list, kind->name) : NULL;
        size_t length = strlen(kind->name);
        if (start && start[length] == ':') {
            *start = '\0';
            *fields = start + length + 1;
            return kind;
        }
    }
    return NULL;
}

static bool parse_pair(const struct task_kind *pair, char *fields, struct task *task, struct error *err)
{
    struct task tail;
    if (task->kind != pair->follows)
        return error_input(err, "a second layer can follow only a %s", pair->follows->name);
    if (!parse_fields(pair, fields, &tail, &(const char *){NULL}, err))
        return false;
    tail.conv.y_pitch = task->conv.y_pitch; /* it is spelled with the first layer */
    *task = pair_of(pair, task, &tail);
    return true;
}

static const struct task_kind *kind_named(const char *name)
{
    for (int i = 0; i < task_kind_count; i++)
        if (!task_kinds[i]->follows && text_equal(task_kinds[i]->name, name))
            return task_kinds[i];
    return NULL;
}

/* Ends `list` at the mark, and gives the fields after it. NULL if there is none. */
static const char *split_at(char *list, const char *mark)
{
    char *start = list ? strstr(list, mark) : NULL;
    if (!start)
        return NULL;
    *start = '\0';
    return start + strlen(mark);
}

static bool parse_prologue(struct arena *arena, const char *fields, struct task *task, struct error *err)
{
    struct task prologue;
    if (!expression_parse(arena, fields, &prologue, err))
        return error_wrap(err, "its input");
    task->prologue = prologue.expression;
    return (!prologue.box && !task->box) || error_input(err, "a computed input does not go with 'varying'");
}

static bool parse_conversions(struct arena *arena, const char *load, const char *store, struct task *task,
                              struct error *err)
{
    struct conversions *own = &task->conversions;
    if ((load || store) && !task->kind->converts)
        return error_input(err, "only a pool or a gather takes a load or a store");
    if (load && !conversion_parse(arena, load, own->x, &own->load, err))
        return error_wrap(err, "its load");
    if (store && !conversion_parse(arena, store, loaded_type(own), &own->store, err))
        return error_wrap(err, "its store");
    own->y = own->store ? formula_dtype(own->store) : loaded_type(own);
    return true;
}

bool workload_parse(struct arena *arena, const char *text, struct task *out, struct error *err)
{
    char lowered[MAX_WORKLOAD_LENGTH + 1], *fields = lowered, *pair_fields = NULL;
    if (strlen(text) > MAX_WORKLOAD_LENGTH)
        return error_input(err, "a workload has at most %d characters", MAX_WORKLOAD_LENGTH);
    TEXT_COPY(lowered, text);
    for (char *at = lowered; *at; at++)
        *at = (char)tolower((unsigned char)*at);

    const char *name = text_split(&fields, ':');
    const struct task_kind *kind = kind_named(name);
    if (!kind)
        return error_input(err, "workload '%s': unknown operator '%s'\nexamples: %s or %s", text, name,
                           task_kinds[0]->example, task_kinds[1]->example);
    if (!kind->compute)
        return error_input(err, "workload '%s': a %s task has nothing to tune, and runs only as a part of a model",
                           text, name);

    const char *prologue = split_at(fields, PROLOGUE_MARK);
    const char *store = split_at(fields, STORE_MARK);
    const char *load = split_at(fields, LOAD_MARK);
    const struct task_kind *pair = split_pair(fields, &pair_fields);
    const char *varying = NULL;
    bool parsed = kind->parse ? kind->parse(arena, fields, out, err) : parse_fields(kind, fields, out, &varying, err);
    parsed = parsed && (!pair || parse_pair(pair, pair_fields, out, err));
    parsed = parsed && (kind->parse || box_parse(arena, varying, out, err));
    parsed = parsed && parse_conversions(arena, load, store, out, err);
    parsed = parsed && (!prologue || parse_prologue(arena, prologue, out, err));
    if (parsed && task_check(out, err) && task_check_trials(out, err))
        return true;
    (void)error_wrap(err, "workload '%s'", text);
    return error_hint(err, "example: %s", (pair ? pair : kind)->example);
}

static void spell_conversions(struct text *text, const struct conversions *own)
{
    if (own->x != DTYPE_F32)
        text_add(text, ",x_type=%s", dtype_names[own->x]);
    if (own->load)
        text_add(text, LOAD_MARK "%s", conversion_spell(text->arena, own->load, own->x));
    if (own->store)
        text_add(text, STORE_MARK "%s", conversion_spell(text->arena, own->store, loaded_type(own)));
}

static const char *spell(struct arena *arena, const struct task_kind *kind, const struct task *task)
{
    struct text text = {.arena = arena};
    struct task spelled = {0};
    char separator = ':';
    text_add(&text, "%s", kind->name);
    for (const struct task_field *field = kind->fields; field < kind->fields + kind->field_count; field++) {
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

    const char *varying = box_spell(arena, task);
    if (varying)
        text_add(&text, ",varying=%s", varying);
    if (kind->converts)
        spell_conversions(&text, &task->conversions);
    if (!kind->follows && task->type != TYPE_F32)
        text_add(&text, ",type=%s%s", task_types_of(task)->name, task->w_zero ? ",w_zero=1" : "");
    if (task->w_max)
        text_add(&text, ",w_max=%d", task->w_max);

    const struct activation *activation = &task->epilogue.activation;
    text_add(&text, "%s%s", task->epilogue.bias ? ",bias=1" : "", task->epilogue.residual ? ",residual=1" : "");
    if (activation->kind != ACTIVATION_NONE)
        text_add(&text, ",act=%s", activation_names[activation->kind]);
    if (activation_parameter_count(activation->kind) > 0)
        text_add(&text, ",%s=%s", common_names[ALPHA], label_float(activation->alpha).text);
    if (activation_parameter_count(activation->kind) > 1)
        text_add(&text, ",%s=%s", common_names[BETA], label_float(activation->beta).text);
    if (task->epilogue.round_once)
        text_add(&text, ",round_once=1%s", task->epilogue.residual_last ? ",residual_last=1" : "");
    if (task->epilogue.fixed_point)
        text_add(&text, ",fixed_point=1");
    return text_string(&text);
}

const char *workload_spell(struct arena *arena, const struct task *given)
{
    struct task tuned = task_as_tuned(arena, given), *task = &tuned;
    if (task->kind->spell)
        return task->kind->spell(arena, task);
    if (task->prologue) {
        struct task prologue = task_prologue(task);
        return arena_printf(arena, "%s" PROLOGUE_MARK "%s", spell(arena, task->kind, task),
                            strchr(workload_spell(arena, &prologue), ':') + 1);
    }
    if (!task->kind->follows)
        return spell(arena, task->kind, task);
    struct task tail = pair_tail(task);
    return arena_printf(arena, "%s%s", spell(arena, task->kind->follows, task), spell(arena, task->kind, &tail));
}
