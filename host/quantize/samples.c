#include "host/quantize/samples.h"

#include "common/base/clock.h"
#include "common/trust/digest.h"
#include "host/graph/view.h"
#include "host/network/interface.h"
#include "host/quantize/sample_feed.h"

#include <math.h>
#include <string.h>

/* Some calibrate, and the others are held out to measure the error. */
enum { LEAST_SAMPLES = 8 };

struct samples {
    feed_list feeds; /* by input, once the model is imported */
    LIST(int) used;  /* positions among each feed's samples */
    struct unpacked unpacked;
};

struct samples *samples_open(struct arena *arena, const string_list *given, struct error *err)
{
    struct samples *samples = ARENA_NEW(arena, struct samples);
    for (int i = 0; i < given->count; i++)
        if (!feeds_find(arena, given->items[i], &samples->feeds, err))
            return NULL;
    return samples;
}

int samples_count(const struct samples *samples)
{
    return samples->used.count;
}

void samples_close(struct samples *samples)
{
    unpacked_close(&samples->unpacked);
}

static bool read_piece(struct arena *arena, struct piece piece, const struct port *port, struct npy *out,
                       struct error *err)
{
    if (!stored_array_read(arena, piece.array, piece.row, out, err))
        return error_wrap(err, "%s", piece_source(arena, piece));
    return npy_convert(arena, out, port->view.tensor->dtype, err) ||
           error_wrap(err, "%s, for the input '%s'", piece_source(arena, piece), port->name);
}

/* NULL on failure. */
static const void *read_input(struct arena *arena, const struct feed *feed, const struct feed_sample *sample,
                              const struct port *port, struct error *err)
{
    const struct piece *pieces = feed->pieces.items + sample->first_piece;
    struct npy array;
    if (sample->piece_count == 1)
        return read_piece(arena, pieces[0], port, &array, err) ? array.data : NULL;

    size_t size = (size_t)(shape_product(&sample->shape, 1, sample->shape.rank) * dtype_size(port->view.tensor->dtype));
    uint8_t *batch = arena_alloc(arena, (size_t)sample->piece_count, size);
    for (int i = 0; i < sample->piece_count; i++) {
        if (!read_piece(arena, pieces[i], port, &array, err))
            return NULL;
        memcpy(batch + i * size, array.data, size);
    }
    return batch;
}

/* Shapes have been fitted to the inputs already, but for sizes that follow from others. */
static bool check_fixed_sizes(const struct shape_hint *file, const struct port *port, struct error *err)
{
    const struct shape *wanted = &port->view.shape;
    bool fits = file->shape.rank == wanted->rank;
    for (int axis = 0; fits && axis < wanted->rank; axis++)
        fits = wanted->varying[axis] || file->shape.sizes[axis] == wanted->sizes[axis];
    return fits || error_input(err, "%s has the shape %s, but the input '%s' is %s", file->source,
                               shape_label(&file->shape).text, port->name, shape_label(wanted).text);
}

static bool read_at(struct arena *arena, const feed_list *feeds, int position, const struct graph *graph,
                    struct sample *out, struct error *err)
{
    struct shape_hint *files = ARENA_ARRAY(arena, struct shape_hint, feeds->count);
    out->inputs = ARENA_ARRAY(arena, const void *, graph->inputs.count);
    for (int i = 0; i < feeds->count; i++) {
        const struct feed *feed = &feeds->items[i];
        const struct feed_sample *sample = &feed->samples.items[position];
        const struct port *port = &graph->inputs.items[i];
        files[i] = (struct shape_hint){.source = piece_source(arena, feed->pieces.items[sample->first_piece]),
                                       .shape = sample->shape,
                                       .is_file = true,
                                       .input = i};
        if (!check_fixed_sizes(&files[i], port, err))
            return false;
        out->inputs[i] = read_input(arena, feed, sample, port, err);
        if (!out->inputs[i])
            return false;
    }

    out->source = files[0].source;
    out->slots = network_slots_of_files(arena, graph, files, feeds->count, STATE_UNKNOWN, err);
    return out->slots != NULL;
}

bool samples_read(struct arena *arena, const struct samples *samples, int index, const struct graph *graph,
                  struct sample *out, struct error *err)
{
    return read_at(arena, &samples->feeds, samples->used.items[index], graph, out, err);
}

/* As a picture or a recording is stored, before it is scaled for a model. */
static bool is_raw_type(enum dtype dtype)
{
    return !dtype_is_float(dtype) && dtype != DTYPE_BOOL && dtype_size(dtype) <= 2;
}

static bool check_values(struct arena *arena, struct piece piece, const struct port *port, const void *data,
                         int64_t first, int64_t count, struct error *err)
{
    enum dtype stored = piece.array->header.dtype, wanted = port->view.tensor->dtype;
    bool is_raw = is_raw_type(stored);
    for (int64_t i = 0; dtype_is_float(wanted) && i < count; i++) {
        double value = dtype_load(wanted, data, first + i).real;
        if (!isfinite(value))
            return error_input(err, "%s: its element %lld is %s, as %s for the input '%s'", piece_source(arena, piece),
                               (long long)i, isnan(value) ? "NaN" : "infinite", dtype_names[wanted], port->name);
        if (is_raw && fabs(value) > 1) /* a mask needs no scaling */
            return error_input(err,
                               "%s has the type %s, as raw pixels or sound have, but the input '%s' is %s\n"
                               "scale the samples as your program does for the model; if it takes them unscaled, save "
                               "them with astype('float32')",
                               piece_source(arena, piece), dtype_names[stored], port->name, dtype_names[wanted]);
    }
    return true;
}

/* Gives a digest of its shapes and values. */
static bool check_sample(struct arena *scratch, const feed_list *feeds, int position, const struct graph *graph,
                         struct digest *out, struct error *err)
{
    struct sample whole;
    if (!read_at(scratch, feeds, position, graph, &whole, err))
        return false;

    struct digest *digests = ARENA_ARRAY(scratch, struct digest, feeds->count);
    for (int i = 0; i < feeds->count; i++) {
        const struct feed_sample *sample = &feeds->items[i].samples.items[position];
        const struct piece *pieces = feeds->items[i].pieces.items + sample->first_piece;
        const struct port *port = &graph->inputs.items[i];
        int64_t count = shape_elements(&sample->shape), each = count / sample->piece_count;
        for (int piece = 0; piece < sample->piece_count; piece++)
            if (!check_values(scratch, pieces[piece], port, whole.inputs[i], piece * each, each, err))
                return false;

        struct bytes values = {whole.inputs[i], (size_t)(count * dtype_size(port->view.tensor->dtype))};
        digests[i] = digest_of(shape_label(&sample->shape).text, values);
    }
    *out = digest_of("sample", (struct bytes){(const uint8_t *)digests, feeds->count * sizeof *digests});
    return true;
}

static bool refuse_too_few(const struct feed *feed, int distinct, struct error *err)
{
    int count = feed->samples.count;
    if (distinct == 1 && count > 1)
        (void)error_input(err, "%s: the %d samples are all alike", feed->path, count);
    else if (distinct < count)
        (void)error_input(err, "%s has too few samples: only %d of the %d differ", feed->path, distinct, count);
    else if (count < feed->pieces.count)
        (void)error_input(err, "%s has too few samples: its %d fill %d of the model's batches", feed->path,
                          feed->pieces.count, count);
    else
        (void)error_input(err, "%s has too few samples: %d", feed->path, count);
    return error_hint(err,
                      "at least %d must differ, since some are held out to measure the error; 100 real inputs are "
                      "usually enough",
                      LEAST_SAMPLES);
}

/* A repeat that was held out would hide the error. But to a model with state, it is another step. */
static bool choose_samples(struct arena *arena, struct samples *samples, const struct graph *graph, struct error *err)
{
    const struct feed *first = &samples->feeds.items[0];
    struct table seen = {.arena = arena};
    for (int position = 0; position < first->samples.count; position++) {
        if (interrupted())
            return error_set(err, ERROR_INTERRUPTED, "interrupted");

        struct arena scratch = {0};
        struct digest digest;
        bool ok = check_sample(&scratch, &samples->feeds, position, graph, &digest, err);
        arena_free(&scratch);
        if (!ok)
            return false;

        void **mark = table_insert(&seen, &digest, sizeof digest);
        if (!*mark || graph->states.count)
            LIST_PUSH(arena, samples->used, position);
        *mark = samples;
    }
    return seen.count >= LEAST_SAMPLES || refuse_too_few(first, (int)seen.count, err);
}

static bool prepare_rows(struct samples *samples, struct error *err)
{
    for (const struct feed *feed = samples->feeds.items; feed < samples->feeds.items + samples->feeds.count; feed++) {
        for (int i = 0; i < feed->pieces.count; i++) {
            struct piece piece = feed->pieces.items[i];
            if (piece.row != WHOLE_ARRAY && !stored_array_prepare_rows(piece.array, &samples->unpacked, err))
                return error_wrap(err, "%s", piece.array->path);
        }
    }
    return true;
}

struct shaping {
    struct arena *arena;
    feed_list *feeds;
    struct import_options *options;
    string_list *shapes;
    bool has_failed;
    struct error failure;
};

static void add_hints(void *context, struct graph *graph, const struct open_input inputs[], int count)
{
    struct shaping *shaping = context;
    feed_list *feeds = shaping->feeds;
    shaping->has_failed = !feeds_shape(shaping->arena, feeds, inputs, count, &shaping->failure) ||
                          (!feeds->items[0].samples.count && !refuse_too_few(feeds->items, 0, &shaping->failure));
    GRAPH_REQUIRE(graph, !shaping->has_failed, "%s", shaping->failure.text);
    feeds_add_hints(shaping->arena, feeds, inputs, shaping->options, shaping->shapes);
}

struct graph *samples_import(struct arena *arena, struct samples *samples, const char *model_path,
                             struct import_options *options, string_list *shapes, struct error *err)
{
    struct shaping shaping = {.arena = arena, .feeds = &samples->feeds, .options = options, .shapes = shapes};
    options->shaper = (struct shaper){add_hints, &shaping};
    struct graph *graph = model_import(arena, model_path, options, err);
    options->shaper = (struct shaper){0};

    /* Unless the model has worse faults, the message should not begin with its name. */
    if (shaping.has_failed && text_ends(err->text, shaping.failure.text))
        *err = shaping.failure;
    if (graph && prepare_rows(samples, err) && choose_samples(arena, samples, graph, err))
        return graph;
    samples_close(samples);
    return NULL;
}
