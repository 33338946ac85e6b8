/* The inputs that a library feeds itself: those of --state, and a model's own variables. */

#include <string.h>

#include "host/graph/flow/control.h"
#include "host/graph/ops/ops.h"
#include "host/import/core/importer.h"
#include "host/import/core/quantization.h"

enum { MAX_STARS = 8, MAX_ALIASES = 8 };

struct match {
    const char *starts[MAX_STARS], *ends[MAX_STARS];
};

/* Each star takes as little as it can. Only the latest ever has to take more. */
static bool matches(const char *pattern, const char *name, struct match *out)
{
    const char *after_star = NULL;
    for (int star = -1; *pattern || *name;) {
        if (*pattern == '*') {
            star++;
            out->starts[star] = out->ends[star] = name;
            after_star = ++pattern;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (after_star && *out->ends[star]) {
            pattern = after_star;
            name = ++out->ends[star];
        } else {
            return false;
        }
    }
    return true;
}

static const char *filled_in(struct arena *arena, const char *pattern, const struct match *match)
{
    struct text text = {.arena = arena};
    for (int star = 0; *pattern; star += *pattern++ == '*') {
        if (*pattern == '*')
            text_add(&text, "%.*s", (int)(match->ends[star] - match->starts[star]), match->starts[star]);
        else
            text_add(&text, "%c", *pattern);
    }
    return text_string(&text);
}

static int count_stars(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += *text == '*';
    return count;
}

static const char *names_of(struct arena *arena, const declaration_list *ports)
{
    enum { MOST_SHOWN = 12 };
    struct text names = {.arena = arena};
    for (int i = 0; i < MIN(ports->count, MOST_SHOWN); i++)
        text_join(&names, ", ", ports->items[i].name);
    if (ports->count > MOST_SHOWN)
        text_add(&names, " and %d more", ports->count - MOST_SHOWN);
    return text_string(&names);
}

/* The node that really makes the next value may append to the state where it lies. */
static void mark_growth(const struct importer *importer, struct state *state)
{
    struct value *value = state->output;
    for (int step = 0; step < MAX_ALIASES && value->producer >= 0; step++) {
        const struct source_node *node = &importer->source.nodes.items[value->producer];
        if (!is_listed("Identity", node->op) || node->inputs.count != 1)
            break;
        value = find_value(importer, node->inputs.items[0]);
    }
    value->grows = state;
}

static void add_pair(struct importer *importer, struct state pair)
{
    struct arena *arena = importer->graph->arena;
    struct state *state = arena_copy(arena, &pair, sizeof pair);
    if (!state->input->is_input)
        LIST_PUSH(arena, importer->inputs, state->input);
    state->input->is_input = true;
    state->input->state = state;
    mark_growth(importer, state);
    LIST_PUSH(arena, importer->states, state);
}

static bool is_declared_input(const struct importer *importer, const struct value *value)
{
    for (int i = 0; i < importer->source.inputs.count && !value->is_input; i++)
        if (text_equal(importer->source.inputs.items[i].name, value->name))
            return true;
    return value->is_input;
}

static void apply_flag(struct importer *importer, const char *flag)
{
    struct graph *graph = importer->graph;
    char *inputs = arena_printf(graph->arena, "%s", flag), *outputs = text_split(&inputs, '=');
    inputs = inputs ? text_trim(inputs) : NULL;
    GRAPH_REQUIRE(graph, inputs && *inputs && *outputs,
                  "--state needs an output and an input, not '%s'\nexample: --state 'present.*=past_key_values.*'",
                  flag);
    GRAPH_REQUIRE(graph, count_stars(inputs) == count_stars(outputs) && count_stars(inputs) <= MAX_STARS,
                  "--state %s: both sides need the same number of stars, which is at most %d", flag, MAX_STARS);

    int kept = 0, count = importer->outputs.count;
    for (int i = 0; i < count; i++) {
        struct value *output = importer->outputs.items[i];
        struct match match = {0};
        if (!matches(outputs, output->name, &match) &&
            (count_stars(outputs) || find_typed_value(importer, outputs) != output)) {
            importer->outputs.items[kept++] = output;
            continue;
        }

        const char *name = filled_in(graph->arena, inputs, &match);
        struct value *input = find_typed_value(importer, name);
        GRAPH_REQUIRE(graph, input && is_declared_input(importer, input),
                      "--state %s: the model has no input '%s'; its inputs are: %s", flag, name,
                      names_of(graph->arena, &importer->source.inputs));
        GRAPH_REQUIRE(graph, !input->state, "--state %s: the input '%s' is fed twice", flag, name);
        add_pair(importer, (struct state){input, output,
                                          table_find(&importer->source.constants, input->name, strlen(input->name))});
    }
    importer->outputs.count = kept;
    GRAPH_REQUIRE(graph, kept < count, "--state %s: no output that is left matches '%s'; the model's outputs are: %s",
                  flag, outputs, names_of(graph->arena, &importer->source.outputs));
    GRAPH_REQUIRE(graph, kept, "--state %s leaves the model no output", flag);
}

void choose_states(struct importer *importer)
{
    for (int i = 0; i < importer->options->states.count; i++)
        apply_flag(importer, importer->options->states.items[i]);
    for (int i = 0; i < importer->source.variables.count; i++) {
        const struct variable *variable = &importer->source.variables.items[i];
        struct value *input = find_value(importer, variable->first.name);
        if (!input->is_input)
            add_pair(importer, (struct state){input, find_value(importer, variable->last), variable->initial, true});
    }
}

struct view add_state(struct importer *importer, struct value *input, enum dtype dtype, const struct shape *shape)
{
    struct graph *graph = importer->graph;
    const struct format *format = importer->source.format;
    struct state *state = input->state;
    struct view initial =
        state->initial ? format->constant(graph, importer->file, state->initial) : graph_scalar(graph, DTYPE_F32, 0);
    struct view cell = graph_add_state(graph, input->name, dtype == DTYPE_F16 ? DTYPE_F32 : dtype, shape,
                                       quantize_declared(graph, format, initial, input->type));
    state->cell = cell.tensor;
    return cell;
}

void update_states(struct importer *importer)
{
    struct graph *graph = importer->graph;
    struct view *values = ARENA_ARRAY(graph->arena, struct view, importer->inputs.count);
    const struct size **conditions = ARENA_ARRAY(graph->arena, const struct size *, importer->inputs.count);
    int count = 0;
    for (int i = 0; i < importer->inputs.count; i++) {
        const struct value *input = importer->inputs.items[i];
        if (!input->state)
            continue;

        /* The two sides may have different scales. */
        struct value *output = input->state->output;
        struct view value = view_of(importer, output);
        GRAPH_REQUIRE_SUPPORTED(graph, value.tensor && !value.tensor->members,
                                "nothing makes a tensor for the next value of the state '%s'", input->name);
        if (input->type && input->type->is_quantized)
            value = quantize_declared(graph, importer->source.format, dequantize_declared(graph, value, output->type),
                                      input->type);
        conditions[count] = input->state->changes_if;
        values[count++] = value;
    }
    graph_update_states(graph, values, conditions);
}
