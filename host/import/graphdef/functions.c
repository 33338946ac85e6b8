/* The field numbers are those of TensorFlow's function and op_def protos. */

#include "common/base/text.h"
#include "host/import/core/fields.h"
#include "host/import/graphdef/graphdef.h"

#include <string.h>

enum { LIBRARY_FUNCTION = 1, FUNCTION_SIGNATURE = 1, FUNCTION_NODE = 3, FUNCTION_RETURN = 4 };
enum {
    SIGNATURE_NAME = 1,
    SIGNATURE_INPUT = 2,
    SIGNATURE_OUTPUT = 3,
    ARGUMENT_NAME = 1,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};
enum { MAX_CALL_DEPTH = 32 };

struct function {
    string_list parameters, results; /* a result is a tensor of the body */
    graphdef_nodes body;
};

static struct function *decode_function(struct graph *graph, struct bytes message, struct bytes signature)
{
    struct function *function = ARENA_NEW(graph->arena, struct function);
    struct table returned = {.arena = graph->arena};
    for (struct protobuf p = protobuf_open(message); next_field(graph, &p);) {
        if (p.tag == FUNCTION_NODE) {
            GRAPH_REQUIRE_SUPPORTED(graph, function->body.count < MAX_FILE_NODES, "a function has more than %d nodes",
                                    MAX_FILE_NODES);
            LIST_PUSH(graph->arena, function->body, graphdef_decode_node(graph, p.bytes));
        } else if (p.tag == FUNCTION_RETURN) {
            const char *name = find_text(graph, p.bytes, ENTRY_KEY);
            *table_insert(&returned, name, strlen(name)) = (void *)find_text(graph, p.bytes, ENTRY_VALUE);
        }
    }
    for (struct protobuf p = protobuf_open(signature); next_field(graph, &p);) {
        if (p.tag != SIGNATURE_INPUT && p.tag != SIGNATURE_OUTPUT)
            continue;
        const char *name = find_text(graph, p.bytes, ARGUMENT_NAME),
                   *result = table_find(&returned, name, strlen(name));
        if (p.tag == SIGNATURE_INPUT)
            LIST_PUSH(graph->arena, function->parameters, name);
        else
            LIST_PUSH(graph->arena, function->results, result ? result : name);
    }
    return function;
}

struct call {
    struct graphdef *file;
    const char *name;
    struct table arguments; /* a parameter's name to the caller's tensor */
    const graphdef_nodes *body;
};

/* Within a function, a tensor is "node:output's name:position". Only these of the operators that can be imported
 * have outputs of several names, and all that matters of most is that they are not the first. */
static int first_position(const char *output_name)
{
    static const char *const later[] = {"batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2",
                                        "reserve_space_3"};
    return is_listed("output_true value_index sample_rate indices selected_scores", output_name)
               ? 1
               : 1 + text_index(later, COUNT_OF(later), output_name);
}

/* What a name of the function's is called in the graph. */
static const char *outer_name(const struct call *call, const char *inner)
{
    struct graph *graph = call->file->graph;
    const char *argument = table_find(&call->arguments, inner, strlen(inner));
    source_spend(graph, call->file->source, sizeof inner + strlen(inner) + strlen(argument ? argument : call->name));
    if (argument)
        return argument;
    char *rest = arena_printf(graph->arena, "%s", inner);
    const char *node = strsep(&rest, ":"), *output = strsep(&rest, ":");
    int64_t position = 0;
    GRAPH_REQUIRE(graph, !rest || parse_integer(rest, 0, MAX_NODES, &position),
                  "a function reads '%s', which is no tensor", inner);
    position += output ? first_position(output) : 0;
    for (int i = 0; output && text_equal(output, "valid_outputs") && i < call->body->count; i++) {
        const struct source_node *maker = &call->body->items[i]->node;
        source_spend(graph, call->file->source, sizeof maker->name);
        if (text_equal(maker->name, node))
            position = text_equal(maker->op, "NonMaxSuppressionV5") ? 2 : 1;
    }
    return position ? arena_printf(graph->arena, "%s/%s:%d", call->name, node, (int)position)
                    : arena_printf(graph->arena, "%s/%s", call->name, node);
}

static string_list outer_names(const struct call *call, string_list inner)
{
    string_list outer = {0};
    for (int i = 0; i < inner.count; i++)
        LIST_PUSH(call->file->graph->arena, outer, outer_name(call, inner.items[i]));
    return outer;
}

static bool is_partitioned_call(const struct source_node *node)
{
    return is_listed("PartitionedCall StatefulPartitionedCall", node->op);
}

/* A call's attributes name its function, and say where and how to run it. Any others stay, and get it refused.
 * Those of a call by name are the function's parameters, and a node of the body that uses one is refused itself. */
static void drop_call_attributes(struct graph *graph, struct source_node *node)
{
    struct source_node call = *node;
    memset(&node->attributes, 0, sizeof node->attributes);
    for (int i = 0; i < call.attributes.count && is_partitioned_call(&call); i++)
        if (!is_listed("f config config_proto executor_type", call.attributes.items[i].name))
            LIST_PUSH(graph->arena, node->attributes, call.attributes.items[i]);
}

/* The call itself becomes an IdentityN of the results, so its outputs keep their names. */
static void inline_call(struct graphdef *file, struct graphdef_node *caller, const struct function *function)
{
    struct graph *graph = file->graph;
    struct source_node *node = &caller->node;
    struct call call = {file, node->name, {.arena = graph->arena}, &function->body};
    GRAPH_REQUIRE(graph, caller->depth < MAX_CALL_DEPTH, "its functions call each other more than %d deep",
                  MAX_CALL_DEPTH);
    GRAPH_REQUIRE(graph, node->inputs.count == function->parameters.count,
                  "the node '%s' gives %d arguments to a function of %d", node->name, node->inputs.count,
                  function->parameters.count);
    for (int i = 0; i < node->inputs.count; i++) {
        const char *parameter = function->parameters.items[i];
        source_spend(graph, file->source, strlen(parameter));
        *table_insert(&call.arguments, parameter, strlen(parameter)) = (void *)node->inputs.items[i];
        LIST_PUSH(graph->arena, caller->controls, node->inputs.items[i]); /* an unused argument is not an output */
    }
    for (int i = 0; i < function->body.count; i++) {
        struct graphdef_node *copy = arena_copy(graph->arena, function->body.items[i], sizeof *copy);
        source_spend(graph, file->source,
                     copy->output_shapes.size + (size_t)copy->node.attributes.count * sizeof(struct attribute));
        copy->node.name = outer_name(&call, copy->node.name);
        copy->node.inputs = outer_names(&call, copy->node.inputs);
        copy->controls = outer_names(&call, copy->controls);
        copy->depth = caller->depth + 1;
        graphdef_add_node(file, copy);
    }
    drop_call_attributes(graph, node);
    node->op = "IdentityN";
    node->inputs = outer_names(&call, function->results);
}

void graphdef_inline_calls(struct graphdef *file, struct bytes library)
{
    struct graph *graph = file->graph;
    struct table functions = {.arena = graph->arena};
    for (struct protobuf p = protobuf_open(library); next_field(graph, &p);) {
        if (p.tag != LIBRARY_FUNCTION)
            continue;
        struct bytes signature = find_field(graph, p.bytes, FUNCTION_SIGNATURE, NULL);
        const char *name = find_text(graph, signature, SIGNATURE_NAME);
        *table_insert(&functions, name, strlen(name)) = decode_function(graph, p.bytes, signature);
    }
    /* The list grows as it is walked, which reaches the calls within calls. */
    for (int i = 0; i < file->nodes.count && functions.count; i++) {
        const struct source_node *node = &file->nodes.items[i]->node;
        const struct attribute *named = is_partitioned_call(node) ? node_attribute(node, "f") : NULL;
        const char *name = named ? named->text : node->op;
        const struct function *function = table_find(&functions, name, strlen(name));
        if (function)
            inline_call(file, file->nodes.items[i], function);
    }
}
