/* Graphs within a graph: the bodies of loops, branches and functions. */

#include "host/import/core/importer.h"
#include "host/import/core/quantization.h"

#include <string.h>

static void capture(struct source *body, struct table *known, const char *name)
{
    size_t length = strlen(name);
    if (!length || table_find(known, name, length) || table_find(&body->constants, name, length))
        return;
    *table_insert(known, name, length) = body;
    LIST_PUSH(known->arena, body->inputs, (struct declaration){.name = name});
    body->capture_count++;
}

void add_captures(struct arena *arena, struct source *body)
{
    struct table known = {.arena = arena};
    const struct source_node *nodes = body->nodes.items, *end = nodes ? nodes + body->nodes.count : NULL;
    for (int i = 0; i < body->inputs.count; i++)
        *table_insert(&known, body->inputs.items[i].name, strlen(body->inputs.items[i].name)) = body;
    for (const struct source_node *node = nodes; node < end; node++)
        for (int i = 0; i < node->outputs.count; i++)
            *table_insert(&known, node->outputs.items[i], strlen(node->outputs.items[i])) = body;

    for (const struct source_node *node = nodes; node < end; node++) {
        for (int i = 0; i < node->inputs.count; i++)
            capture(body, &known, node->inputs.items[i]);
        for (int i = 0; i < node->captures.count; i++)
            capture(body, &known, node->captures.items[i]);
    }
    for (int i = 0; i < body->outputs.count; i++)
        capture(body, &known, body->outputs.items[i].name);
}

void pass_on_captures(struct graph *graph, struct source *file, const struct source *body, struct source_node *node)
{
    for (int i = body->capture_count; i > 0; i--) {
        source_spend(graph, file, sizeof(struct declaration));
        LIST_PUSH(graph->arena, node->captures, body->inputs.items[body->inputs.count - i].name);
    }
}

const struct source *attribute_body(const struct operation *op, const char *name)
{
    const struct attribute *attribute = find_attribute(op, name);
    REQUIRE(op, attribute && attribute->body, "it has no %s", name);
    return attribute->body;
}

/* A body may be added many times, so each time counts. */
static void spend_on(struct operation *op, const struct source *body)
{
    int64_t parts = 1 + body->inputs.count + body->outputs.count + body->others.count;
    parts += sizeof(struct error) / sizeof(struct view);
    for (int i = 0; i < body->nodes.count; i++)
        parts += 1 + body->nodes.items[i].inputs.count + body->nodes.items[i].outputs.count;
    source_spend(op->graph, op->source, (size_t)parts * sizeof(struct view));
}

static void bind_inputs(struct operation *op, struct importer *inner, const struct view arguments[], int count)
{
    const declaration_list *inputs = &inner->source.inputs;
    int own = inputs->count - inner->source.capture_count;
    REQUIRE(op, count == own, "it has %d values for a body that takes %d", count, own);
    for (int i = 0; i < inputs->count; i++) {
        const char *name = inputs->items[i].name;
        struct value *input = find_value(inner, name), *outer = i < own ? NULL : find_value(op->importer, name);
        REQUIRE_SUPPORTED(op, i < own || outer, "nothing in the model makes the tensor '%s'", name);
        input->view = i < own ? arguments[i] : view_of(op->importer, outer);
        input->doubt = *op->doubt;
        if (input->view.tensor) /* a quantized constant comes as floats */
            input->view = quantize_declared(op->graph, op->source->format, input->view, &inputs->items[i]);
    }
}

/* They count as the node's own. The last is its failure. */
static void pass_on_problems(struct operation *op, const struct importer *inner)
{
    for (int i = 0; i < inner->problems.count; i++) {
        const struct problem_report *problem = &inner->problems.items[i];
        const char *text = arena_printf(op->graph->arena, WITHIN_FORMAT, problem->node->op, problem->text);
        if (i + 1 == inner->problems.count)
            graph_fail_as(op->graph, problem->is_unsupported, text);
        add_problem(op->importer, op->node, problem->is_unsupported, text);
    }
}

struct view *import_body(struct operation *op, const struct source *body, const struct view arguments[], int count)
{
    struct graph *graph = op->graph;
    const struct importer *outer = op->importer;
    REQUIRE_SUPPORTED(op, outer->depth < MAX_BODY_DEPTH, "its bodies and functions nest more than %d deep",
                      MAX_BODY_DEPTH);
    spend_on(op, body);

    struct import_options options = {.replacements = outer->options->replacements};
    struct importer inner = {
        graph, *body, outer->file, outer->depth + 1, &options, .first_replaced.arena = graph->arena};
    struct error *scratch = ARENA_NEW(graph->arena, struct error);
    inner.source.format = outer->source.format;
    choose_nodes(&inner);
    bind_inputs(op, &inner, arguments, count);
    import_nodes(&inner, scratch);
    pass_on_problems(op, &inner);

    graph->name = op->node->name;
    graph->label = op->node->op;
    struct view *results = ARENA_ARRAY(graph->arena, struct view, inner.outputs.count);
    for (int i = 0; i < inner.outputs.count; i++) {
        results[i] = view_of(&inner, inner.outputs.items[i]);
        *op->doubt = MAX(*op->doubt, inner.outputs.items[i]->doubt);
        REQUIRE_SUPPORTED(op, results[i].tensor, "nothing within it makes the tensor '%s'",
                          inner.outputs.items[i]->name);
    }
    return results;
}

bool body_passes_on(const struct source *body, int input, int output)
{
    if (input >= body->inputs.count || output >= body->outputs.count)
        return false;

    const char *from = body->inputs.items[input].name, *to = body->outputs.items[output].name;
    for (int i = 0; i < body->nodes.count; i++) {
        const struct source_node *node = &body->nodes.items[i];
        if (text_equal(node->op, "Identity") && node->inputs.count == 1 && node->outputs.count == 1 &&
            text_equal(node->outputs.items[0], to))
            return text_equal(node->inputs.items[0], from);
    }
    return text_equal(from, to);
}
