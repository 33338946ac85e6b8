#include "host/quantize/blocks/channels.h"

#include "common/base/random.h"
#include "host/graph/ops/ops.h"
#include "host/network/interface.h"

#include <math.h>
#include <string.h>

/* A language model's large channels are much the same for any text, and for none. */
enum { MADE_UP_TOKENS = 512, LONGEST_MADE_UP_RUN = 128 };

struct observer {
    struct study *study;
    const char **ports; /* by layer; NULL where nothing is observed */
    double **sums;
};

/* Each row counts alike. The first token of a text may be a thousand times as large as the others. */
static void show_squares(void *context, struct graph *graph, struct node *product, int layer)
{
    const double least_square = 1e-30;
    struct observer *o = context;
    struct view x = product->inputs[OPERAND_X];
    if (product->output->scope || product->task.kind != &dense_kind)
        return;
    unsigned channels = 1U << (x.shape.rank - 1);
    struct view squares = graph_binary(graph, OP_MULTIPLY, x, x);
    struct view whole = graph_with(graph, OP_ADD, graph_reduce(graph, REDUCE_SUM, squares, channels), least_square);
    o->ports[layer] = arena_printf(o->study->subject->arena, "\nsquares %d", layer);
    o->sums[layer] = ARENA_ARRAY(o->study->subject->arena, double, product->task.dense.k);
    graph_add_output(graph, o->ports[layer],
                     graph_reduce(graph, REDUCE_SUM, graph_binary(graph, OP_DIVIDE, squares, whole), channels - 1));
}

static void add_run(const struct observer *o, const struct runner *runner, const double *out[])
{
    for (int l = 0; l < o->study->subject->layers.count; l++) {
        struct npy squares = o->ports[l] ? runner_output(runner, o->ports[l]) : (struct npy){0};
        for (int64_t c = 0; o->ports[l] && c < shape_elements(&squares.shape); c++) {
            float square = ((const float *)squares.data)[c];
            o->sums[l][c] += isfinite(square) ? square : 0;
        }
        out[l] = o->sums[l];
    }
}

/* The length of the longest table that the input picks from, or 0. */
static int64_t choices_of(const struct graph *graph, const struct port *input)
{
    struct arena scratch = {0};
    bool *follows = ARENA_ARRAY(&scratch, bool, graph->tensor_count);
    int64_t longest = 0;
    follows[input->view.tensor->id] = true;
    for (int i = 0; i < graph->nodes.count; i++) {
        const struct node *node = graph->nodes.items[i];
        if (node->kind == NODE_GATHER && view_is_constant(node->inputs) && follows[node->inputs[1].tensor->id])
            longest = MAX(longest, node->gather.split.length);
        for (int j = 0; node->kind == NODE_MAP && j < node->input_count; j++)
            follows[node->output->id] |= follows[node->inputs[j].tensor->id];
    }
    arena_free(&scratch);
    return longest;
}

/* Tokens at random, and for the model's other inputs what their names suggest. */
struct inventor {
    const struct graph *graph;
    int tokens; /* which input */
    int64_t vocabulary, done;
    int64_t *slots;
    struct random random;
};

/* An input of floats can only be a cache that is left empty. */
static bool begin_inventing(struct arena *arena, const struct graph *graph, struct inventor *out)
{
    *out = (struct inventor){.graph = graph, .slots = network_first_slots(arena, graph)};
    for (int i = 0; i < graph->inputs.count; i++) {
        int64_t choices = choices_of(graph, &graph->inputs.items[i]);
        out->tokens = choices > out->vocabulary ? i : out->tokens;
        out->vocabulary = MAX(out->vocabulary, choices);
    }
    if (!out->vocabulary)
        return false;

    const struct shape *text = &graph->inputs.items[out->tokens].view.shape;
    for (int i = 0; i < graph->named_sizes.count; i++) {
        const struct size *size = graph->named_sizes.items[i];
        bool is_length = text->rank && text->varying[text->rank - 1] == size;
        out->slots[size->constant] = MAX(size->least, is_length ? MIN(size->most, LONGEST_MADE_UP_RUN) : 0);
    }
    for (int i = 0; i < graph->inputs.count; i++) {
        const struct view *view = &graph->inputs.items[i].view;
        struct shape shape = shape_in_force(&view->shape, out->slots);
        if (i == out->tokens ? !shape_elements(&shape) : dtype_is_float(view_dtype(view)) && shape_elements(&shape))
            return false;
    }
    return true;
}

static int64_t invent_element(struct inventor *inventor, int input, int64_t position)
{
    const char *name = inventor->graph->inputs.items[input].name;
    if (input == inventor->tokens)
        return random_below(&inventor->random, (int)inventor->vocabulary);
    if (strcasestr(name, "pos"))
        return position + (inventor->graph->states.count ? inventor->done : 0);
    return strcasestr(name, "mask") != NULL;
}

/* A size that follows a state's is not known here, so each input is as long as it can be. */
static struct sample invent_sample(struct arena *arena, struct inventor *inventor)
{
    const port_list *inputs = &inventor->graph->inputs;
    struct sample sample = {ARENA_ARRAY(arena, const void *, inputs->count), inventor->slots, "random tokens"};
    struct shape text = shape_in_force(&inputs->items[inventor->tokens].view.shape, inventor->slots);
    int64_t length = text.rank ? text.sizes[text.rank - 1] : 1;
    for (int i = 0; i < inputs->count; i++) {
        const struct view *view = &inputs->items[i].view;
        void *data = arena_alloc(arena, (size_t)view_bytes(view), 1);
        for (int64_t e = 0; !dtype_is_float(view_dtype(view)) && e < shape_elements(&view->shape); e++)
            dtype_store(view_dtype(view), data, e, (union scalar){.integer = invent_element(inventor, i, e % length)});
        sample.inputs[i] = data;
    }
    inventor->done += shape_elements(&text);
    return sample;
}

/* A model that fails on such inputs is quantized without what they would show. */
static bool run_made_up(const struct observer *o, struct runner *runner, struct inventor *inventor, const double *out[],
                        struct error *err)
{
    struct onlooker *onlooker = o->study->onlooker;
    bool ran = true;
    while (ran && inventor->done < MADE_UP_TOKENS) {
        onlooker->advance(onlooker, "running on random tokens", (int)inventor->done, MADE_UP_TOKENS);
        struct arena scratch = {0};
        struct sample sample = invent_sample(&scratch, inventor);
        ran = runner_run_sample(runner, &sample, err);
        if (ran)
            add_run(o, runner, out);
        arena_free(&scratch);
    }
    return ran || err->kind != ERROR_INTERRUPTED;
}

static bool run_samples(const struct observer *o, struct runner *runner, const double *out[], struct error *err)
{
    const struct study *study = o->study;
    for (int i = 0; i < study->calibration.count; i++) {
        study->onlooker->advance(study->onlooker, "studying the layers' inputs", i, study->calibration.count);
        if (!runner_run(runner, study->calibration.items[i], err))
            return false;
        add_run(o, runner, out);
    }
    return true;
}

bool observe_channels(struct study *study, const struct recipe *recipe, const double *out[], struct error *err)
{
    struct subject *subject = study->subject;
    struct inventor inventor = {0};
    bool has_samples = study->calibration.count > 0;
    if (!has_samples && !begin_inventing(subject->arena, subject->graph, &inventor))
        return true;

    struct observer o = {study, ARENA_ARRAY(subject->arena, const char *, subject->layers.count),
                         ARENA_ARRAY(subject->arena, double *, subject->layers.count)};
    study->onlooker->advance(study->onlooker, "compiling the model in 8 bits", 0, 0);
    struct variant observed = {.recipe = recipe, .change_layer = show_squares, .context = &o};
    struct runner *runner = runner_open(&study->bench, &observed, err);
    bool ok =
        runner && (has_samples ? run_samples(&o, runner, out, err) : run_made_up(&o, runner, &inventor, out, err));
    runner_close(runner);
    return ok;
}
