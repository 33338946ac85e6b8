#include "host/report/agreement.h"

#include "common/base/file.h"
#include "host/record/record.h"
#include "host/report/columns.h"

#include <math.h>
#include <string.h>

static bool claim_named(struct arena *arena, struct agreement *one, const port_list *outputs, bool is_taken[],
                        struct error *err)
{
    struct text names = {.arena = arena};
    for (one->output = 0; one->output < outputs->count; one->output++) {
        const char *name = outputs->items[one->output].name;
        text_join(&names, ", ", arena_printf(arena, "'%s'", name));
        if (!text_equal(name, one->name))
            continue;
        if (is_taken[one->output])
            return error_input(err, "--expect %s: that output is given twice", one->source);
        is_taken[one->output] = true;
        return true;
    }
    return error_input(err, "--expect %s: no output has that name; the outputs are %s", one->source,
                       text_string(&names));
}

bool agreements_read(struct arena *arena, string_list words, const port_list *outputs, agreement_list *out,
                     struct error *err)
{
    bool *is_taken = ARENA_ARRAY(arena, bool, outputs->count);
    for (int i = 0; i < words.count; i++) {
        const char *word = words.items[i], *equals = file_exists(word) ? NULL : strchr(word, '=');
        struct agreement one = {.name = equals ? arena_string(arena, word, (size_t)(equals - word)) : NULL,
                                .source = word};
        if (!npy_read(arena, equals ? equals + 1 : word, &one.expected, err) ||
            (one.name && !claim_named(arena, &one, outputs, is_taken, err)))
            return false;
        LIST_PUSH(arena, *out, one);
    }

    for (int i = 0, next = 0; i < out->count; i++) {
        struct agreement *one = &out->items[i];
        if (one->name)
            continue;
        while (next < outputs->count && is_taken[next])
            next++;
        if (next == outputs->count)
            return error_input(err, "--expect %s: the model has only %s", one->source,
                               label_count(outputs->count, "output").text);
        one->output = next++;
        one->name = outputs->items[one->output].name;
    }
    return true;
}

static double real_at(const struct npy *array, int64_t index, struct meaning meaning)
{
    union scalar value = dtype_load(array->dtype, array->data, index);
    if (dtype_is_float(array->dtype))
        return value.real;
    double whole = array->dtype == DTYPE_U64 ? (double)(uint64_t)value.integer : (double)value.integer;
    return meaning.scale > 0 ? (whole - meaning.zero_point) * meaning.scale : whole;
}

static bool same_sizes(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes) == 0;
}

void agreement_judge(struct arena *arena, struct agreement *one, const struct npy *got, struct meaning meaning,
                     double tolerance)
{
    if (!same_sizes(&got->shape, &one->expected.shape)) {
        one->mismatch = arena_printf(arena, "its shape is %s, and the file's is %s", shape_label(&got->shape).text,
                                     shape_label(&one->expected.shape).text);
        return;
    }

    double wrong_squares = 0, squares = 0;
    for (int64_t i = 0, count = shape_elements(&got->shape); i < count; i++) {
        double ours = real_at(got, i, meaning), theirs = real_at(&one->expected, i, meaning);
        if (isfinite(ours) && isfinite(theirs)) {
            wrong_squares += (ours - theirs) * (ours - theirs);
            squares += theirs * theirs;
            one->largest_difference = fmax(one->largest_difference, fabs(ours - theirs));
        } else if (ours != theirs && !(isnan(ours) && isnan(theirs))) {
            one->mismatch = arena_printf(arena, "element %lld is %g, and the file's is %g", (long long)i, ours, theirs);
            return;
        }
    }
    one->error = sqrt(wrong_squares / (squares > 0 ? squares : 1));
    one->in_steps = meaning.scale > 0;
    one->largest_difference /= one->in_steps ? meaning.scale : 1;
    one->holds = one->error <= tolerance;
}

void agreements_print(const agreement_list *all, FILE *file)
{
    struct arena scratch = {0};
    for (int i = 0; i < all->count; i++) {
        const struct agreement *one = &all->items[i];
        char *line = arena_printf(
            &scratch, "'%s' %s: %s", one->name, one->holds ? "agrees" : "DIFFERS",
            one->mismatch ? one->mismatch
                          : arena_printf(&scratch, "relative error %.2g, largest difference %.3g%s", one->error,
                                         one->largest_difference, one->in_steps ? " in levels" : ""));
        text_make_one_line(line);
        print_wrapped(line, file);
    }
    arena_free(&scratch);
}

json_t *agreements_to_json(const agreement_list *all)
{
    json_t *array = json_array();
    for (int i = 0; i < all->count; i++) {
        const struct agreement *one = &all->items[i];
        json_array_append_new(array, json_pack("{so sb so? so*}", "output", json_text(one->name), "agrees", one->holds,
                                               "error", one->mismatch ? NULL : json_real(one->error), "mismatch",
                                               one->mismatch ? json_text(one->mismatch) : NULL));
    }
    return array;
}

bool check_agreements(const agreement_list *all, double tolerance, struct error *err)
{
    for (int i = 0; i < all->count; i++) {
        const struct agreement *one = &all->items[i];
        if (one->mismatch)
            return error_set(err, ERROR_WORK, "the output '%s' is not as expected: %s", one->name, one->mismatch);
        if (one->holds)
            continue;
        (void)error_set(err, ERROR_WORK, "the output '%s' has a relative error of %.2g, beyond the tolerance of %g",
                        one->name, one->error, tolerance);
        return one->in_steps &&
               error_hint(err,
                          "correct kernels for a quantized model differ by some levels; --tolerance allows for that");
    }
    return true;
}
