/* Which of a file's nodes to import, and in what order. */

#include "common/base/text.h"
#include "host/import/core/importer.h"

#include <string.h>

struct value *find_value(const struct importer *importer, const char *name)
{
    return table_find(&importer->values, name, strlen(name));
}

struct value *find_typed_value(const struct importer *importer, const char *name)
{
    struct value *value = find_value(importer, name);
    if (!value && text_ends(name, ":0"))
        value = table_find(&importer->values, name, strlen(name) - 2);
    value = value ? value : find_value(importer, arena_printf(importer->graph->arena, "%s:0", name));
    return value && *value->name ? value : NULL;
}

static struct value *declare(struct importer *importer, const char *name)
{
    void **place = table_insert(&importer->values, name, strlen(name));
    if (!*place)
        *place =
            arena_copy(importer->graph->arena, &(struct value){.name = name, .producer = -1}, sizeof(struct value));
    return *place;
}

static bool is_constant(const struct importer *importer, const char *name)
{
    return table_find(&importer->source.constants, name, strlen(name)) != NULL;
}

static void index_values(struct importer *importer)
{
    const struct source *file = &importer->source;
    const declaration_list *declared[] = {&file->others, &file->outputs, &file->inputs};
    for (int list = 0; list < COUNT_OF(declared); list++)
        for (int i = 0; i < declared[list]->count; i++)
            declare(importer, declared[list]->items[i].name)->type = &declared[list]->items[i];
    for (int i = 0; i < file->variables.count; i++) {
        declare(importer, file->variables.items[i].first.name)->type = &file->variables.items[i].first;
        declare(importer, file->variables.items[i].last);
    }
    for (int i = 0; i < file->nodes.count; i++) {
        const struct source_node *node = &file->nodes.items[i];
        for (int j = 0; j < node->captures.count; j++)
            declare(importer, node->captures.items[j])->is_read = true;
        for (int j = 0; j < node->inputs.count; j++)
            declare(importer, node->inputs.items[j])->is_read = true;
        for (int j = 0; j < node->outputs.count; j++) {
            struct value *output = declare(importer, node->outputs.items[j]);
            GRAPH_REQUIRE(importer->graph, output->producer < 0 || !*output->name, "two nodes make the tensor '%s'",
                          output->name);
            output->producer = *output->name ? i : -1;
        }
    }
}

static struct value *named_by_flag(struct importer *importer, const char *flag, const char *name)
{
    struct value *value = find_typed_value(importer, name);
    for (int i = 0; !value && i < importer->source.nodes.count; i++) {
        const struct source_node *node = &importer->source.nodes.items[i];
        if (text_equal(node->name, name) && node->outputs.count)
            graph_fail(importer->graph, "%s %s: that is a node; the tensor that it makes is '%s'", flag, name,
                       node->outputs.items[0]);
    }
    GRAPH_REQUIRE(importer->graph, value, "%s %s: the model has no tensor of that name", flag, name);
    return value;
}

static void choose_ends(struct importer *importer)
{
    struct arena *arena = importer->graph->arena;
    const struct import_options *options = importer->options;
    const struct source *file = &importer->source;
    for (int i = 0; i < file->inputs.count + options->from.count; i++) {
        bool own = i < file->inputs.count;
        struct value *input = own ? find_value(importer, file->inputs.items[i].name)
                                  : named_by_flag(importer, "--from", options->from.items[i - file->inputs.count]);
        GRAPH_REQUIRE(importer->graph, !own || input->producer < 0, "'%s' is an input, but a node makes it too",
                      input->name);
        input->is_cut |= !own;
        if (!input->is_input && !(own && is_constant(importer, input->name))) {
            input->is_input = true;
            LIST_PUSH(arena, importer->inputs, input);
        }
    }
    for (int i = 0; i < (options->to.count ? options->to.count : file->outputs.count); i++)
        LIST_PUSH(arena, importer->outputs,
                  options->to.count ? named_by_flag(importer, "--to", options->to.items[i])
                                    : find_value(importer, file->outputs.items[i].name));
    GRAPH_REQUIRE(importer->graph, importer->outputs.count, "the model has no outputs; name some with --to");
}

enum mark { UNSEEN, OPEN, PLACED };

struct visit {
    int node, next_input;
};

/* The node that must be imported for this value and has not been met yet, or -1. */
static int need(struct importer *importer, struct value *value, const enum mark marks[])
{
    value->needed = true;
    if (value->is_input || !*value->name)
        return -1;
    GRAPH_REQUIRE_SUPPORTED(importer->graph, value->producer >= 0 || is_constant(importer, value->name),
                            "nothing in the model makes the tensor '%s'", value->name);
    if (value->producer < 0 || marks[value->producer] == PLACED)
        return -1;
    const struct source_node *node = &importer->source.nodes.items[value->producer];
    GRAPH_REQUIRE(importer->graph, !node->refuses_model, "%s", node->refusal);
    GRAPH_REQUIRE(importer->graph, marks[value->producer] == UNSEEN,
                  "the graph has a cycle: the node '%s' depends on its own output '%s'", node->name, value->name);
    return value->producer;
}

/* Depth first, with a stack of its own, since a chain of nodes can be very long. */
static void place_nodes_for(struct importer *importer, struct value *value, enum mark marks[], struct visit stack[])
{
    int depth = 0, next = need(importer, value, marks);
    while (next >= 0 || depth) {
        if (next >= 0) {
            marks[next] = OPEN;
            stack[depth++] = (struct visit){next, 0};
        }

        struct visit *top = &stack[depth - 1];
        const struct source_node *node = &importer->source.nodes.items[top->node];
        int input = top->next_input++, capture = input - node->inputs.count;
        next = -1;
        if (capture < node->captures.count) {
            next = need(importer,
                        find_value(importer, capture < 0 ? node->inputs.items[input] : node->captures.items[capture]),
                        marks);
        } else {
            marks[top->node] = PLACED;
            LIST_PUSH(importer->graph->arena, importer->order, top->node);
            depth--;
        }
    }
}

static void place_nodes(struct importer *importer)
{
    struct arena *arena = importer->graph->arena;
    enum mark *marks = ARENA_ARRAY(arena, enum mark, importer->source.nodes.count);
    struct visit *stack = ARENA_ARRAY(arena, struct visit, importer->source.nodes.count);
    for (int i = 0; i < importer->outputs.count; i++)
        place_nodes_for(importer, importer->outputs.items[i], marks, stack);

    /* One state's next value may need another state. */
    GRAPH_REQUIRE_SUPPORTED(importer->graph, importer->states.count <= MAX_PORTS, "a model may have at most %d states",
                            MAX_PORTS);
    for (bool found = true; found;) {
        found = false;
        for (int i = 0; i < importer->states.count; i++) {
            const struct state *state = importer->states.items[i];
            state->input->needed |= !state->is_optional;
            if (state->input->needed && !state->output->needed) {
                place_nodes_for(importer, state->output, marks, stack);
                found = true;
            }
        }
    }
}

void choose_nodes(struct importer *importer)
{
    importer->values.arena = importer->graph->arena;
    index_values(importer);
    choose_ends(importer);
    choose_states(importer);
    place_nodes(importer);

    /* A whole model keeps all its inputs, so that callers can count on their order. A part keeps those that it reads.
     */
    const struct import_options *options = importer->options;
    bool is_whole = !options->from.count && !options->to.count && !importer->source.inputs_are_guessed;
    int count = importer->inputs.count;
    struct value **all =
        arena_copy(importer->graph->arena, (const void *)importer->inputs.items, (size_t)count * sizeof(void *));
    importer->inputs.count = 0;
    for (int i = 0; i < 2 * count; i++) {
        struct value *input = all[i % count];
        GRAPH_REQUIRE(importer->graph, input->needed || !input->is_cut, "--from %s: no output depends on that tensor",
                      input->name);
        if ((input->state != NULL) == (i >= count) && (input->needed || (is_whole && !input->state)))
            importer->inputs.items[importer->inputs.count++] = input;
    }
}
