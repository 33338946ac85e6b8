#include "host/task/box.h"

#include "common/base/text.h"
#include "host/task/kinds/expression.h"

#include <string.h>

int box_place(const struct box *box, int number)
{
    int place = 0;
    for (int i = 0; i < number; i++)
        place += box->numbers[i].varies;
    return place;
}

/* Returns how many. */
static int read_numbers(const struct task *task, int64_t values[MAX_BOX])
{
    struct task copy = *task;
    int64_t *numbers[MAX_BOX];
    int count = task->kind->numbers(&copy, numbers);
    for (int i = 0; i < count; i++)
        values[i] = *numbers[i];
    return count;
}

int64_t task_number(const struct task *task, int number)
{
    int64_t values[MAX_BOX] = {0};
    read_numbers(task, values);
    return values[number];
}

static bool is_implied(const struct task *task, const struct box *box, int number)
{
    return task->kind->implies_varying && task->kind->implies_varying(task, box, number);
}

/* Its usual numbers become the task's present ones. */
static const struct box *completed(struct arena *arena, const struct task *task, struct box *box)
{
    int64_t values[MAX_BOX];
    int count = read_numbers(task, values), place = 0;
    for (int i = 0; i < count; i++) {
        struct box_number *number = &box->numbers[i];
        number->varies |= is_implied(task, box, i);
        number->usual = values[i];
        number->most = MAX(number->most, values[i]);
        if (number->varies)
            box->trial_operand[place++] = values[i];
    }
    return place ? arena_copy(arena, box, sizeof *box) : NULL;
}

void task_set_box(struct arena *arena, struct task *task, const struct size *const sizes[])
{
    struct box box = {0};
    int64_t values[MAX_BOX];
    for (int i = 0, count = read_numbers(task, values); i < count; i++) {
        bool varies = sizes[i] && !size_is(sizes[i], values[i]);
        box.numbers[i] = (struct box_number){varies, .most = values[i], .size = sizes[i]};
    }
    task->box = completed(arena, task, &box);
}

struct task task_as_tuned(struct arena *arena, const struct task *task)
{
    struct task tuned = *task;
    if (!task->box)
        return tuned;
    if (task->kind == &expression_kind)
        tuned.expression = arena_copy(arena, task->expression, sizeof *task->expression);

    struct box *box = arena_copy(arena, task->box, sizeof *box);
    int64_t *numbers[MAX_BOX];
    for (int i = 0, count = task->kind->numbers(&tuned, numbers); i < count; i++)
        if (box->numbers[i].varies)
            *numbers[i] = box->numbers[i].usual;
    for (int i = 0, count = task->kind->numbers(&tuned, numbers); i < count; i++) /* some follow from others */
        if (box->numbers[i].varies)
            box->trial_operand[box_place(box, i)] = *numbers[i];
    tuned.box = box;
    return tuned;
}

void box_take_most(struct box *box)
{
    for (int i = 0; i < MAX_BOX; i++)
        box->numbers[i].usual = box->numbers[i].most;
}

struct task task_at_most(struct arena *arena, const struct task *task)
{
    struct task greatest = *task;
    struct box box = task->box ? *task->box : (struct box){0};
    box_take_most(&box);
    greatest.box = task->box ? &box : NULL;
    return task_as_tuned(arena, &greatest);
}

const char *box_spell(struct arena *arena, const struct task *task)
{
    struct text text = {.arena = arena};
    for (int i = 0; i < MAX_BOX; i++)
        if (task_varies_in(task, i) && !is_implied(task, task->box, i))
            text_add(&text, "%s%d", text.length ? ":" : "", i);
    return text.length ? text_string(&text) : NULL;
}

bool box_parse(struct arena *arena, const char *text, struct task *task, struct error *err)
{
    struct box box = {0};
    int count = read_numbers(task, (int64_t[MAX_BOX]){0});
    char *rest = text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
    for (const char *word; (word = text_split(&rest, ':'));) {
        int64_t number;
        if (!parse_integer(word, 0, count - 1, &number))
            return error_input(err, "the field 'varying' needs numbers from 0 to %d with ':' between them, not '%s'",
                               count - 1, text);
        box.numbers[number].varies = true;
    }
    task->box = completed(arena, task, &box);
    return true;
}
