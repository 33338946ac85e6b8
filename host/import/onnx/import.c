#include "host/import/onnx/import.h"

#include "common/base/clock.h"
#include "host/import/onnx/importer.h"

#include <string.h>

enum { FIRST_OPSET = 6, LEAST_OUTPUT_ROOM = 3 };

static void open_file(struct graph *graph, void *context)
{
    struct importer *importer = context;
    onnx_decode(graph, importer->bytes, &importer->file);
    GRAPH_REQUIRE(graph, importer->file.opset,
                  "it names no ONNX opset: the file is truncated, or holds only custom operators");
    GRAPH_REQUIRE(graph, importer->file.opset >= FIRST_OPSET,
                  "it has opset %lld, and hone reads %d and later; onnx.version_converter updates it",
                  (long long)importer->file.opset, FIRST_OPSET);
    choose_nodes(importer);
    add_inputs(importer);
}

/* Weights are decoded when first needed, so that those of a part that is cut off do not matter. */
static struct view view_of(struct importer *importer, struct value *value)
{
    const struct bytes *initializer = table_find(&importer->file.initializers, value->name, strlen(value->name));
    if (!value->view.tensor && initializer && value->producer < 0 && *value->name)
        value->view = onnx_tensor(importer->graph, &importer->file, *initializer);
    return value->view;
}

struct step {
    struct importer *importer;
    const struct onnx_node *node;
    const struct onnx_operator *known;
};

static void import_node(struct graph *graph, void *context)
{
    const struct step *step = context;
    struct importer *importer = step->importer;
    const struct onnx_node *node = step->node;
    struct view *inputs = ARENA_ARRAY(graph->arena, struct view, node->inputs.count + 1);
    struct view *outputs = ARENA_ARRAY(graph->arena, struct view, MAX(node->outputs.count, LEAST_OUTPUT_ROOM));
    for (int i = 0; i < node->inputs.count; i++) {
        inputs[i] = view_of(importer, find_value(importer, node->inputs.items[i]));
        if (!inputs[i].tensor && *node->inputs.items[i])
            return; /* an earlier node has failed, and been reported */
    }
    graph->name = node->name;
    graph->label = node->op;
    outputs[0] = step->known->import(
        &(struct operation){graph, &importer->file, node, importer->file.opset, step->known->variant, inputs, outputs});
    for (int i = 0; i < node->outputs.count; i++) {
        struct value *output = find_value(importer, node->outputs.items[i]);
        if (!*output->name || output->is_input)
            continue;
        GRAPH_REQUIRE(graph, outputs[i].tensor || !output->needed, "its output number %d is not supported", i + 1);
        output->view = outputs[i];
    }
}

static void add_problem(struct importer *importer, const struct onnx_node *node, const char *text)
{
    LIST_PUSH(importer->graph->arena, importer->problems,
              (struct problem_report){node, arena_printf(importer->graph->arena, "%s", text)});
}

/* Goes on after a failure, to find the rest. */
static void import_nodes(struct importer *importer, struct error *scratch)
{
    for (int i = 0; i < importer->order.count && !interrupted(); i++) {
        const struct onnx_node *node = &importer->file.nodes.items[importer->order.items[i]];
        struct step step = {importer, node, onnx_find_operator(node)};
        int problems_before = importer->problems.count;
        if (!step.known)
            add_problem(importer, node, "the operator is not supported");
        for (int j = 0; step.known && j < node->attributes.count; j++)
            if (!onnx_understands(step.known, node->attributes.items[j].name))
                add_problem(importer, node,
                            arena_printf(importer->graph->arena, "the attribute %s is not supported",
                                         node->attributes.items[j].name));
        if (importer->problems.count == problems_before && !graph_try(importer->graph, import_node, &step, scratch))
            add_problem(importer, node, scratch->text);
    }
}

static void finish(struct graph *graph, void *context)
{
    struct importer *importer = context;
    for (int i = 0; i < importer->outputs.count; i++) {
        struct value *output = importer->outputs.items[i];
        struct view view = view_of(importer, output);
        GRAPH_REQUIRE(graph, view.tensor, "an output has no name");
        graph->name = output->name;
        graph->label = "output";
        if (output->type && output->type->element_type)
            view = graph_cast(graph, view, onnx_dtype(graph, output->type->element_type));
        graph_add_output(graph, output->name, view);
    }
    graph_optimize(graph);
}

static bool import_values(struct arena *arena, struct importer *importer, struct error *err)
{
    importer->graph = graph_create(arena, (int64_t)importer->bytes.size);
    if (!graph_try(importer->graph, open_file, importer, err))
        return false;
    import_nodes(importer, err);
    return !interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted");
}

bool infer_value(const struct importer *whole, const char *name, struct view *out)
{
    struct arena *arena = whole->graph->arena;
    struct import_options options = {.to = {&name, 1, 1}};
    for (int i = 0; i < whole->options->hints.count; i++)
        if (whole->options->hints.items[i].input < 0)
            LIST_PUSH(arena, options.hints, whole->options->hints.items[i]);
    struct importer before = {.bytes = whole->bytes, .file.path = whole->file.path, .options = &options};
    struct error ignored;
    if (import_values(arena, &before, &ignored))
        *out = find_value(&before, name)->view;
    return out->tensor != NULL;
}

struct graph *onnx_import(struct arena *arena, struct bytes file, const char *path, struct import_options *options,
                          struct error *err)
{
    struct importer importer = {.bytes = file, .file.path = path, .options = options};
    bool ok = import_values(arena, &importer, err) && (!importer.problems.count || report_problems(&importer, err)) &&
              graph_try(importer.graph, finish, &importer, err);
    return ok ? importer.graph : NULL;
}
