/* Fitting arrays to a model's inputs: which axis counts samples, which is the batch, and what the open sizes are. */

#include "host/quantize/sample_feed.h"

#include <string.h>

enum { PICTURE_RANK = 4 };

/* TensorFlow's ":0" may be added or left out. */
static bool is_same_name(const char *a, const char *b)
{
    size_t shared = MIN(strlen(a), strlen(b));
    const char *rest = a[shared] ? a + shared : b + shared;
    return strncmp(a, b, shared) == 0 && (!*rest || text_equal(rest, ":0"));
}

static int find_input(const struct open_input inputs[], int count, const char *name)
{
    int found = -1;
    for (int i = 0; i < count; i++)
        if (text_equal(inputs[i].name, name) || (found < 0 && is_same_name(inputs[i].name, name)))
            found = i;
    return found;
}

static const char *input_names(struct arena *arena, const struct open_input inputs[], int count)
{
    struct text names = {.arena = arena};
    for (int i = 0; i < count && !inputs[i].is_state; i++)
        text_join(&names, ", ", inputs[i].name);
    return text_string(&names);
}

/* "1x[length]x80" */
static const char *wanted_shape(struct arena *arena, const struct open_input *input)
{
    struct text text = {.arena = arena};
    for (const struct open_axis *axis = input->axes; axis < input->axes + input->rank; axis++) {
        text_add(&text, "%s", text.length ? "x" : "");
        if (axis->kind != AXIS_KNOWN)
            text_add(&text, "[%s]", axis->name ? axis->name : "?");
        else if (axis->least < axis->most)
            text_add(&text, "%lld..%lld", (long long)axis->least, (long long)axis->most);
        else
            text_add(&text, "%lld", (long long)axis->most);
    }
    return input->rank > 0 ? text_string(&text) : input->rank ? "of any shape" : "scalar";
}

static bool place_feed(struct arena *arena, const struct feed *feed, const struct open_input inputs[], int count,
                       struct feed ordered[], struct error *err)
{
    int input = feed->name ? find_input(inputs, count, feed->name) : 0;
    while (!feed->name && input < count && ordered[input].path)
        input++;

    if (input < 0)
        return error_input(err, "%s: the model has no input '%s'; its inputs are: %s", feed->path, feed->name,
                           input_names(arena, inputs, count));
    if (!feed->name && (input == count || inputs[input].is_state))
        return error_input(err, "%s: there are more arrays than the model has inputs, which are: %s", feed->path,
                           input_names(arena, inputs, count));
    if (inputs[input].is_state)
        return error_input(err, "%s: '%s' is a state, which the library feeds itself, so it takes no samples",
                           feed->path, feed->name);
    if (ordered[input].path)
        return error_input(err, "%s: the input '%s' is given twice", feed->path, inputs[input].name);
    ordered[input] = *feed;
    return true;
}

/* Feeds with names go first, and the others fill the remaining inputs in order. */
static bool order_feeds(struct arena *arena, feed_list *feeds, const struct open_input inputs[], int count,
                        struct error *err)
{
    if (!count || inputs[0].is_state)
        return error_input(err, "the model has no input that samples could go to");

    struct feed *ordered = ARENA_ARRAY(arena, struct feed, count);
    for (int named = 1; named >= 0; named--)
        for (int i = 0; i < feeds->count; i++)
            if ((feeds->items[i].name != NULL) == named &&
                !place_feed(arena, &feeds->items[i], inputs, count, ordered, err))
                return false;

    for (int i = 0; i < count && !inputs[i].is_state; i++)
        if (!ordered[i].path)
            return error_input(err, "the input '%s' (%s) has no samples; add --samples %s=FILE.npy", inputs[i].name,
                               wanted_shape(arena, &inputs[i]), shell_word(arena, inputs[i].name));
    *feeds = (feed_list){ordered, feeds->count, count};
    return true;
}

static bool axis_takes(const struct open_axis *axis, int64_t size)
{
    return axis->kind == AXIS_KNOWN ? size >= axis->least && size <= axis->most : size > 0;
}

/* Whether the shape suits the input's axes from `first` on. */
static bool fits(const struct open_input *input, int first, const struct shape *shape)
{
    if (input->rank < 0) /* then a first size of 1 is taken for the batch */
        return shape->rank + first <= MAX_RANK && shape_elements(shape) > 0 &&
               (first || !shape->rank || shape->sizes[0] == 1);

    bool ok = shape->rank == input->rank - first;
    for (int axis = 0; ok && axis < shape->rank; axis++)
        ok = axis_takes(&input->axes[first + axis], shape->sizes[axis]);
    return ok;
}

/* How many pieces that lack the first axis make a sample. */
static int64_t batch_of(const struct open_input *input)
{
    return input->rank > 0 && input->axes[0].kind == AXIS_KNOWN ? MAX(input->axes[0].least, 1) : 1;
}

/* A data loader's files each hold a batch of samples. But an open first axis might as well count tokens or frames. */
static bool holds_batches(const struct open_input *input, const struct shape *shape)
{
    const struct open_axis *first = &input->axes[0];
    if (input->rank < 1 || shape->rank != input->rank || !shape->sizes[0] || shape->sizes[0] % batch_of(input))
        return false;

    struct shape row = {0};
    shape_append(&row, shape, 1, shape->rank);
    bool is_batch = input->rank >= PICTURE_RANK || (first->name && strcasestr(first->name, "batch"));
    bool is_too_many = first->kind == AXIS_KNOWN
                           ? shape->sizes[0] > first->most && (first->least == first->most || is_batch)
                           : shape->sizes[0] > 1 && is_batch;
    return is_too_many && fits(input, 1, &row);
}

static struct shape with_last_three(const struct shape *shape, int64_t a, int64_t b, int64_t c)
{
    struct shape changed = {0};
    shape_append(&changed, shape, 0, shape->rank - 3);
    shape_append(&changed, &(struct shape){.rank = 3, .sizes = {a, b, c}}, 0, 3);
    return changed;
}

static bool fits_somehow(const struct open_input *input, const struct shape *shape)
{
    return fits(input, 0, shape) || fits(input, 1, shape);
}

static bool refuse_shape(struct arena *arena, const struct feed *feed, const struct open_input *input,
                         struct piece piece, struct error *err)
{
    const struct shape *whole = &piece.array->header.shape;
    struct shape shape = stored_array_shape(piece.array, piece.row);
    const char *source = piece_source(arena, (struct piece){piece.array, WHOLE_ARRAY});
    const char *each = feed->is_folder ? "" : arena_printf(arena, ", so each sample is %s", shape_label(&shape).text);
    (void)error_input(err, "%s has the shape %s%s, but the input '%s' is %s%s%s", source, shape_label(whole).text, each,
                      input->name, wanted_shape(arena, input), input->flag ? ", by " : "",
                      input->flag ? input->flag : "");

    if (shape.rank >= 3) {
        const int64_t *last = shape.sizes + shape.rank - 3;
        struct shape channels_first = with_last_three(&shape, last[2], last[0], last[1]);
        struct shape channels_last = with_last_three(&shape, last[1], last[2], last[0]);
        if (fits_somehow(input, &channels_first))
            return error_hint(err, "the model wants channels first: numpy.moveaxis(samples, -1, -3)");
        if (fits_somehow(input, &channels_last))
            return error_hint(err, "the model wants channels last: numpy.moveaxis(samples, -3, -1)");
    }
    if (!feed->is_folder && fits_somehow(input, whole))
        return error_hint(err, "that is a single sample; stack many along a new first axis, with numpy.stack");
    return false;
}

static bool add_rows(struct arena *arena, struct feed *feed, struct stored_array *array, struct error *err)
{
    const struct shape *shape = &array->header.shape;
    if (!shape->rank)
        return error_input(err, "%s holds a single number, and its first axis should count samples",
                           piece_source(arena, (struct piece){array, WHOLE_ARRAY}));
    if (feed->pieces.count + shape->sizes[0] > MAX_SAMPLES)
        return error_input(err,
                           "%s, whose first axis counts samples, has the shape %s; the limit is %d samples, and a "
                           "few hundred will do",
                           array->path, shape_label(shape).text, MAX_SAMPLES);
    for (int64_t row = 0; row < shape->sizes[0]; row++)
        LIST_PUSH(arena, feed->pieces, (struct piece){array, row});
    return true;
}

static bool cut_pieces(struct arena *arena, struct feed *feed, const struct open_input *input, struct error *err)
{
    for (struct stored_array *array = feed->arrays.items; array < feed->arrays.items + feed->arrays.count; array++) {
        if (feed->is_folder && !holds_batches(input, &array->header.shape))
            LIST_PUSH(arena, feed->pieces, (struct piece){array, WHOLE_ARRAY});
        else if (!add_rows(arena, feed, array, err))
            return false;
    }
    return true;
}

static bool check_batch(struct arena *arena, const struct feed *feed, const struct feed_sample *sample,
                        struct error *err)
{
    const struct piece *pieces = feed->pieces.items + sample->first_piece;
    struct shape first = stored_array_shape(pieces[0].array, pieces[0].row);
    for (int i = 1; i < sample->piece_count; i++) {
        struct shape other = stored_array_shape(pieces[i].array, pieces[i].row);
        if (!shape_equal(&first, &other))
            return error_input(err, "%s has the shape %s, but it makes a batch of %d with %s, which is %s",
                               piece_source(arena, pieces[i]), shape_label(&other).text, sample->piece_count,
                               piece_source(arena, pieces[0]), shape_label(&first).text);
    }
    if (!shape_fits(&sample->shape))
        return error_input(err, "%s is too large: the limit is 2^29 elements", piece_source(arena, pieces[0]));
    if (feed->samples.count && sample->shape.rank != feed->samples.items[0].shape.rank)
        return error_input(err, "%s has the shape %s, but %s has another number of axes",
                           piece_source(arena, pieces[0]), shape_label(&first).text,
                           piece_source(arena, feed->pieces.items[0]));
    return true;
}

/* Pieces at the end that do not fill a batch are left out. */
static bool gather_samples(struct arena *arena, struct feed *feed, const struct open_input *input, struct error *err)
{
    for (int next = 0; next < feed->pieces.count;) {
        struct piece piece = feed->pieces.items[next];
        struct shape shape = stored_array_shape(piece.array, piece.row);
        struct feed_sample sample = {.first_piece = next, .piece_count = 1, .shape = shape};
        if (!fits_somehow(input, &shape))
            return refuse_shape(arena, feed, input, piece, err);
        if (!fits(input, 0, &shape)) {
            sample.piece_count = (int)batch_of(input);
            sample.shape = (struct shape){.rank = 1, .sizes = {sample.piece_count}};
            shape_append(&sample.shape, &shape, 0, shape.rank);
        }

        next += sample.piece_count;
        if (next > feed->pieces.count)
            break;
        if (!check_batch(arena, feed, &sample, err))
            return false;
        LIST_PUSH(arena, feed->samples, sample);
    }
    return true;
}

bool feeds_shape(struct arena *arena, feed_list *feeds, const struct open_input inputs[], int count, struct error *err)
{
    if (!order_feeds(arena, feeds, inputs, count, err))
        return false;

    const struct feed *first = &feeds->items[0];
    for (int i = 0; i < feeds->count; i++) {
        struct feed *feed = &feeds->items[i];
        if (!cut_pieces(arena, feed, &inputs[i], err) || !gather_samples(arena, feed, &inputs[i], err))
            return false;
        if (feed->samples.count != first->samples.count)
            return error_input(err, "%s has %s for '%s', but %s has %d for '%s'; each input needs the same number",
                               first->path, label_count(first->samples.count, "sample").text, inputs[0].name,
                               feed->path, feed->samples.count, inputs[i].name);
    }
    return true;
}

struct range {
    int64_t least, most;
};

static struct range range_of_samples(const struct feed *feed, int axis)
{
    struct range range = {INT64_MAX, 0};
    for (int i = 0; i < feed->samples.count; i++) {
        range.least = MIN(range.least, feed->samples.items[i].shape.sizes[axis]);
        range.most = MAX(range.most, feed->samples.items[i].shape.sizes[axis]);
    }
    return range;
}

/* A name has one range in all inputs. But some exporters give one name to unrelated sizes, which may then be fixed. */
static struct range range_of_axis(const feed_list *feeds, const struct open_input inputs[], int input, int axis)
{
    const struct open_axis *own = &inputs[input].axes[axis];
    if (inputs[input].rank >= 0 && own->kind == AXIS_KNOWN)
        return (struct range){own->least, own->most};

    struct range alone = range_of_samples(&feeds->items[input], axis), shared = alone;
    bool varies = false;
    for (int i = 0; own->name && i < feeds->count; i++) {
        for (int other = 0; other < inputs[i].rank; other++) {
            if (!inputs[i].axes[other].name || !text_equal(inputs[i].axes[other].name, own->name))
                continue;
            struct range range = range_of_samples(&feeds->items[i], other);
            varies |= range.least < range.most;
            shared = (struct range){MIN(shared.least, range.least), MAX(shared.most, range.most)};
        }
    }
    return varies ? shared : alone;
}

static void add_hint(struct arena *arena, const char *name, const struct range ranges[], int rank,
                     struct import_options *options, string_list *shapes)
{
    for (int i = 0; i < options->hints.count; i++)
        if (options->hints.items[i].name && text_equal(options->hints.items[i].name, name))
            return;

    struct shape_hint hint = {.name = name, .shape.rank = rank};
    struct text value = {.arena = arena};
    text_add(&value, "%s=", name);
    for (int axis = 0; axis < rank; axis++) {
        hint.least[axis] = ranges[axis].least;
        hint.shape.sizes[axis] = ranges[axis].most;
        text_add(&value, "%s%lld", axis ? "x" : "", (long long)ranges[axis].least);
        if (ranges[axis].least < ranges[axis].most)
            text_add(&value, "..%lld", (long long)ranges[axis].most);
    }
    hint.source = arena_printf(arena, "the samples' --shape %s", value.data);
    LIST_PUSH(arena, options->hints, hint);
    if (rank) /* --shape has no way to say "scalar" */
        LIST_PUSH(arena, *shapes, value.data);
}

void feeds_add_hints(struct arena *arena, const feed_list *feeds, const struct open_input inputs[],
                     struct import_options *options, string_list *shapes)
{
    for (int i = 0; i < feeds->count; i++) {
        const struct open_input *input = &inputs[i];
        int rank = feeds->items[i].samples.items[0].shape.rank;
        struct range ranges[MAX_RANK];
        bool is_open = input->rank < 0, has_derived = false;
        for (int axis = 0; axis < rank; axis++) {
            ranges[axis] = range_of_axis(feeds, inputs, i, axis);
            is_open |= input->axes[axis].kind == AXIS_OPEN;
            has_derived |= input->axes[axis].kind == AXIS_DERIVED;
        }

        /* A whole shape would cut a derived size loose from those that it follows. */
        if (is_open && !has_derived)
            add_hint(arena, input->name, ranges, rank, options, shapes);
        for (int axis = 0; has_derived && axis < rank; axis++)
            if (input->axes[axis].kind == AXIS_OPEN && input->axes[axis].name)
                add_hint(arena, input->axes[axis].name, &ranges[axis], 1, options, shapes);
    }
}
