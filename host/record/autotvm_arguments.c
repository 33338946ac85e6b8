#include "host/record/autotvm_arguments.h"

#include "common/base/text.h"
#include "host/task/task.h"

#include <math.h>
#include <string.h>

const json_t *argument_ahead(const struct autotvm_arguments *arguments, size_t distance)
{
    return json_array_get(arguments->list, arguments->next + distance);
}

static bool take_if(struct autotvm_arguments *arguments, bool fits)
{
    arguments->next += fits;
    return fits;
}

static bool is_word(const json_t *value, const char *word)
{
    return json_is_string(value) && text_equal(json_string_value(value), word);
}

static bool is_number(const json_t *value, double number)
{
    return json_is_number(value) && json_number_value(value) == number;
}

/* Of a list's first items, or of a lone number. */
static struct logged_sizes first_sizes(const json_t *value, size_t count)
{
    if (count > MAX_SIZES)
        return (struct logged_sizes){0};
    struct logged_sizes sizes = {.count = (int)count};
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        double size = json_number_value(item);
        if (!json_is_number(item) || size < 0 || size >= (double)MAX_ELEMENTS || size != floor(size))
            return (struct logged_sizes){0};
        sizes.at[i] = (int64_t)size;
    }
    return sizes;
}

struct logged_sizes sizes_of(const json_t *value)
{
    return first_sizes(value, json_is_array(value) ? json_array_size(value) : 1);
}

bool take_none(struct autotvm_arguments *arguments)
{
    const json_t *value = argument_ahead(arguments, 0);
    bool is_empty = is_word(value, "") || (json_is_array(value) && !json_array_size(value));
    return take_if(arguments, json_is_null(value) || json_is_false(value) || is_number(value, 0) || is_empty);
}

struct logged_sizes take_sizes(struct autotvm_arguments *arguments)
{
    struct logged_sizes sizes = sizes_of(argument_ahead(arguments, 0));
    take_if(arguments, sizes.count > 0);
    return sizes;
}

static void note_type(struct autotvm_arguments *arguments, const char *type)
{
    if (!arguments->other_type && !text_equal(type, "float32"))
        arguments->other_type = type;
}

/* ["TENSOR", [sizes], type], or in a record's workload [sizes..., type]. */
struct logged_sizes take_tensor(struct autotvm_arguments *arguments)
{
    const json_t *tensor = argument_ahead(arguments, 0);
    size_t last = json_array_size(tensor) - 1;
    const char *type = json_string_value(json_array_get(tensor, last));
    if (!type)
        return (struct logged_sizes){0};
    note_type(arguments, type);

    bool is_tagged = is_word(json_array_get(tensor, 0), "TENSOR");
    struct logged_sizes shape = is_tagged ? sizes_of(json_array_get(tensor, 1)) : first_sizes(tensor, last);
    for (int i = 0; i < shape.count; i++)
        if (shape.at[i] == 0)
            return (struct logged_sizes){0};
    take_if(arguments, shape.count > 0);
    return shape;
}

bool take_word(struct autotvm_arguments *arguments, const char *word)
{
    return take_if(arguments, is_word(argument_ahead(arguments, 0), word));
}

bool take_type(struct autotvm_arguments *arguments)
{
    const char *word = json_string_value(argument_ahead(arguments, 0));
    bool is_type = word && (strstr(word, "float") || strstr(word, "int"));
    if (is_type)
        note_type(arguments, word);
    return take_if(arguments, is_type);
}

bool take_flag(struct autotvm_arguments *arguments, bool otherwise)
{
    const json_t *value = argument_ahead(arguments, 0);
    bool yes = json_is_true(value) || is_number(value, 1);
    bool no = json_is_false(value) || is_number(value, 0);
    return take_if(arguments, yes || no) ? yes : otherwise;
}

bool take_layout(struct autotvm_arguments *arguments, const char *axes, char out[5])
{
    const char *word = json_string_value(argument_ahead(arguments, 0));
    if (!word || strspn(word, axes) != 4)
        return false;
    for (const char *axis = axes; *axis; axis++)
        if (!memchr(word, *axis, 4))
            return false;
    text_copy(out, 5, word);
    return take_if(arguments, true);
}

bool take_end(struct autotvm_arguments *arguments)
{
    while (take_none(arguments))
        continue;
    return !argument_ahead(arguments, 0);
}
