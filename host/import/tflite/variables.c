/* TFLite has two kinds of variable: tensors that a fused layer updates where they lie, and those behind a handle, which
 * operators read and assign. Operators run in the order of the file, so each value that a variable takes gets a name.
 */

#include "host/import/tflite/subgraph.h"

#include "common/base/text.h"

#include <string.h>

enum { HANDLE_CONTAINER, HANDLE_NAME, ONCE_SUBGRAPH = 0 };

static struct variable *new_variable(struct tflite *file)
{
    struct tflite_model *model = file->model;
    GRAPH_REQUIRE_SUPPORTED(file->graph, model->variables.count < MAX_PORTS, "a model may have at most %d variables",
                            MAX_PORTS);
    GRAPH_REQUIRE_SUPPORTED(
        file->graph, file->body == file->source || file->sets_up,
        "a loop or branch uses a variable, which is not supported\nread and assign it outside, and hand its value in");
    struct variable *variable = ARENA_NEW(file->graph->arena, struct variable);
    LIST_PUSH(file->graph->arena, model->variables, variable);
    return variable;
}

static struct variable *named_variable(struct tflite *file, const struct flat_table *options)
{
    const char *container = tflite_text(file, options, HANDLE_CONTAINER);
    const char *key = arena_printf(file->graph->arena, "%s/%s", container, tflite_text(file, options, HANDLE_NAME));
    void **known = table_insert(&file->model->variables_by_name, key, strlen(key));
    if (!*known || (file->body != file->source && !file->sets_up))
        *known = new_variable(file);
    return *known;
}

/* The variable's latest value. On its first use, it is declared as being like that tensor. */
static const char *value_of(struct tflite *file, struct variable *variable, const struct tflite_tensor *like)
{
    if (variable->first.name)
        return variable->last;

    struct tflite_tensor computed = *like;
    computed.is_computed = true;
    variable->first = tflite_declaration(&computed);
    variable->first.name = tflite_unique_name(file, like->name, 0);
    variable->first.has_shape = true;
    if (variable->initial)
        variable->first.shape = tflite_shape(&((const struct tflite_tensor *)variable->initial)->table, TENSOR_SHAPE);
    variable->last = variable->last ? variable->last : variable->first.name;
    return variable->last;
}

static void update_in_place(struct tflite *file, struct tflite_tensor *tensor, int input, struct source_node *node)
{
    tensor->variable = tensor->variable ? tensor->variable : new_variable(file);
    node->inputs.items[input] = value_of(file, tensor->variable, tensor);
    if (!text_ends(node->op, "LSTM") && !text_ends(node->op, "RNN") && !text_equal(node->op, "SVDF"))
        return;

    struct declaration next = tensor->variable->first;
    next.name = tensor->variable->last = tflite_unique_name(file, next.name, input);
    LIST_PUSH(file->graph->arena, file->body->others, next);
    LIST_PUSH(file->graph->arena, node->outputs, next.name);
}

static void assign(struct tflite *file, struct variable *variable, const struct tflite_tensor *value)
{
    GRAPH_REQUIRE(file->graph, !file->sets_up || !value->is_computed,
                  "the first value of a variable is computed, and must be a constant");
    if (file->sets_up)
        variable->initial = value;
    else
        variable->last = value->name;
}

static bool use_handle(struct tflite *file, const struct flat_vector *inputs, const struct flat_vector *outputs,
                       struct source_node *node)
{
    struct variable *variable = tflite_tensor_at(file, inputs, 0)->variable;
    GRAPH_REQUIRE_SUPPORTED(
        file->graph, variable,
        "a variable's handle is handed to a loop or branch, which is not supported\nread and assign it "
        "outside, and hand its value in");
    if (text_equal(node->op, "ASSIGN_VARIABLE")) {
        assign(file, variable, tflite_tensor_at(file, inputs, 1));
        return false;
    }
    GRAPH_REQUIRE(file->graph, !file->sets_up, "the first value of a variable is computed, and must be a constant");
    node->inputs.items[0] = value_of(file, variable, tflite_tensor_at(file, outputs, 0));
    return true;
}

bool tflite_follow_variables(struct tflite *file, const struct flat_table *table, struct source_node *node)
{
    struct flat_vector inputs = flat_vector(table, OPERATOR_INPUTS, WORD),
                       outputs = flat_vector(table, OPERATOR_OUTPUTS, WORD);
    struct flat_table options = flat_table(table, OPERATOR_OPTIONS);
    if (text_equal(node->op, "CALL_ONCE")) {
        tflite_body(file, flat_integer(&options, ONCE_SUBGRAPH, WORD, 0), true);
        return false;
    }
    if (text_equal(node->op, "VAR_HANDLE")) {
        tflite_tensor_at(file, &outputs, 0)->variable = named_variable(file, &options);
        return false;
    }
    if (is_listed("READ_VARIABLE ASSIGN_VARIABLE", node->op))
        return use_handle(file, &inputs, &outputs, node);

    for (int i = 0; i < inputs.count; i++) {
        struct tflite_tensor *tensor = tflite_operand_at(file, &inputs, i);
        if (tensor && flat_integer(&tensor->table, TENSOR_IS_VARIABLE, 1, 0))
            update_in_place(file, tensor, i, node);
    }
    return true;
}
