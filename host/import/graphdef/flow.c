/* What follows from how a graph's nodes are connected: the branches that are taken, and its outputs. */

#include "common/base/text.h"
#include "host/graph/view.h"
#include "host/import/graphdef/graphdef.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_CONDITION_STEPS = 64, TYPE_STRING = 7, TYPE_BOOL = 10 };

struct graphdef_node *graphdef_maker(const struct graphdef *file, const char *tensor, int *output)
{
    const char *colon = strrchr(tensor, ':');
    int64_t number = 0;
    bool numbered = colon && parse_integer(colon + 1, 0, MAX_NODES - 1, &number);
    *output = numbered ? (int)number : 0;
    return table_find(&file->by_name, tensor, numbered ? (size_t)(colon - tensor) : strlen(tensor));
}

static int64_t integer_of(const struct graphdef_node *node, const char *name)
{
    const struct attribute *attribute = node_attribute(&node->node, name);
    return attribute ? attribute->integer : 0;
}

static bool is_op(const struct graphdef_node *node, const char *names)
{
    return is_listed(names, node->node.op);
}

/* Only a node's readers, and the flags, show how many outputs most operators have. */
static struct graphdef_node *refer_to(struct graphdef *file, const char *tensor, int *output)
{
    struct graphdef_node *maker = graphdef_maker(file, tensor, output);
    if (maker)
        maker->output_count = MAX(maker->output_count, *output + 1);
    return maker;
}

static void connect_node(struct graphdef *file, struct graphdef_node *reader)
{
    struct source_node *node = &reader->node;
    int64_t stated = is_op(reader, "IdentityN ShapeN") ? node->inputs.count
                     : is_op(reader, "Unpack")         ? integer_of(reader, "num")
                                                       : integer_of(reader, "num_split");
    reader->output_count = MAX(reader->output_count, (int)MIN(MAX(stated, 1), MAX_NODES));
    for (int i = 0; i < node->inputs.count + reader->controls.count; i++) {
        bool is_data = i < node->inputs.count;
        int output;
        struct graphdef_node *maker =
            refer_to(file, is_data ? node->inputs.items[i] : reader->controls.items[i - node->inputs.count], &output);
        if (maker)
            LIST_PUSH(file->graph->arena, maker->readers, (struct graphdef_edge){reader, is_data ? output : -1});
        if (maker && is_data && !output)
            node->inputs.items[i] = maker->node.name;
    }
}

void graphdef_connect(struct graphdef *file)
{
    const struct import_options *options = file->source->options;
    int output;
    for (int i = 0; i < file->nodes.count; i++)
        connect_node(file, file->nodes.items[i]);
    for (int i = 0; i < options->from.count; i++)
        refer_to(file, options->from.items[i], &output);
    for (int i = 0; i < options->to.count; i++)
        refer_to(file, options->to.items[i], &output);
}

static bool is_cut(const struct graphdef *file, const struct graphdef_node *node)
{
    const string_list *from = &file->source->options->from;
    int output;
    for (int i = 0; i < from->count; i++)
        if (graphdef_maker(file, from->items[i], &output) == node)
            return true;
    return false;
}

/* 1 or 0, or -1 if it is not a constant. */
static int condition_of(const struct graphdef *file, const char *tensor)
{
    bool negated = false;
    int output;
    const struct graphdef_node *node = graphdef_maker(file, tensor, &output);
    for (int step = 0; node && step < MAX_CONDITION_STEPS && !is_cut(file, node); step++) {
        const struct attribute *value = node_attribute(&node->node, "value");
        if (is_op(node, "Const") && value && integer_of(node, "dtype") == TYPE_BOOL) {
            struct view truth = graphdef_tensor(file->graph, value->message);
            return shape_elements(&truth.shape) == 1 ? (view_element(&truth, 0).integer != 0) != negated : -1;
        }
        int passed = is_op(node, "IdentityN") ? output : 0;
        if (passed >= node->node.inputs.count ||
            !is_op(node, "Identity IdentityN LogicalNot PlaceholderWithDefault Squeeze Switch"))
            break;
        negated ^= is_op(node, "LogicalNot");
        node = graphdef_maker(file, node->node.inputs.items[passed], &output);
    }
    return -1;
}

/* A node dies with any of its inputs, but a Merge only with all of them. */
static void kill_reader(struct graphdef *file, struct graphdef_edge edge, graphdef_nodes *dead)
{
    struct graphdef_node *reader = edge.reader;
    reader->dead_inputs += edge.output >= 0;
    if (reader->is_dead || (is_op(reader, "Merge") && reader->dead_inputs < reader->node.inputs.count))
        return;
    reader->is_dead = true;
    LIST_PUSH(file->graph->arena, *dead, reader);
}

static bool is_live(const struct graphdef *file, const char *tensor)
{
    int output;
    const struct graphdef_node *maker = graphdef_maker(file, tensor, &output);
    return !maker || !(maker->is_dead || (maker->taken_output >= 0 && output != maker->taken_output));
}

void graphdef_settle_branches(struct graphdef *file)
{
    graphdef_nodes dead = {0};
    for (int i = 0; i < file->nodes.count; i++) {
        struct graphdef_node *fork = file->nodes.items[i];
        string_list *inputs = &fork->node.inputs;
        fork->taken_output = is_op(fork, "Switch") && inputs->count == 2 ? condition_of(file, inputs->items[1]) : -1;
        if (fork->taken_output < 0)
            continue;
        fork->node.op = "IdentityN";
        inputs->items[1] = inputs->items[0];
        for (int j = 0; j < fork->readers.count; j++)
            if (fork->readers.items[j].output == !fork->taken_output)
                kill_reader(file, fork->readers.items[j], &dead);
    }
    for (int i = 0; i < dead.count; i++)
        for (int j = 0; j < dead.items[i]->readers.count; j++)
            kill_reader(file, dead.items[i]->readers.items[j], &dead);

    for (int i = 0; i < file->nodes.count; i++) {
        struct source_node *join = &file->nodes.items[i]->node;
        if (!text_equal(join->op, "Merge") || file->nodes.items[i]->dead_inputs != join->inputs.count - 1)
            continue;
        for (int j = 0; j < join->inputs.count; j++)
            if (is_live(file, join->inputs.items[j]))
                join->inputs.items[0] = join->inputs.items[j];
        join->inputs.count = 1;
        join->op = "Identity";
    }
}

void graphdef_open_loops(struct graphdef *file)
{
    for (int i = 0; i < file->nodes.count; i++) {
        struct graphdef_node *join = file->nodes.items[i];
        string_list *inputs = &join->node.inputs;
        for (int j = 0, output; j < inputs->count && is_op(join, "Merge"); j++) {
            const struct graphdef_node *maker = graphdef_maker(file, inputs->items[j], &output);
            if (maker && is_op(maker, "NextIteration")) {
                join->next_iteration = inputs->items[j];
                inputs->items[j--] = inputs->items[--inputs->count];
            }
        }
    }
}

static void mark_fed(struct graphdef *file)
{
    graphdef_nodes fed = {0};
    for (int i = 0; i < file->nodes.count; i++) {
        struct graphdef_node *node = file->nodes.items[i];
        node->is_fed = is_cut(file, node) ||
                       (is_op(node, "Const") ? integer_of(node, "dtype") == TYPE_STRING : !node->node.inputs.count);
        if (node->is_fed)
            LIST_PUSH(file->graph->arena, fed, node);
    }
    for (int i = 0; i < fed.count; i++) {
        for (int j = 0; j < fed.items[i]->readers.count; j++) {
            struct graphdef_edge edge = fed.items[i]->readers.items[j];
            if (edge.output >= 0 && !edge.reader->is_fed) {
                edge.reader->is_fed = true;
                LIST_PUSH(file->graph->arena, fed, edge.reader);
            }
        }
    }
}

/* TensorFlow 2 calls a function's results Identity, Identity_1 and so on. -1 for any other name. */
static int64_t result_number(const struct graphdef_node *node)
{
    static const char prefix[] = "Identity_";
    int64_t number;
    if (text_equal(node->node.name, "Identity"))
        return 0;
    return text_starts(node->node.name, prefix) &&
                   parse_integer(node->node.name + strlen(prefix), 1, MAX_FILE_NODES, &number)
               ? number
               : -1;
}

/* 0 for a node that is no output. One that others wait for is seldom meant as one, and nor is a loop's counter. */
static int claim_to_be_output(const struct graphdef_node *node)
{
    if ((!node->is_fed && result_number(node) < 0) || node->is_dead || node->depth || node->is_in_loop ||
        !node->node.inputs.count || is_op(node, "Assert") || text_ends(node->node.op, "Summary"))
        return 0;
    for (int i = 0; i < node->readers.count; i++)
        if (node->readers.items[i].output >= 0 && !text_ends(node->readers.items[i].reader->node.op, "Summary"))
            return 0;
    return node->readers.count || node->loop ? 1 : 2;
}

static int by_result_number(const void *a, const void *b)
{
    return (int)(result_number(*(struct graphdef_node *const *)a) - result_number(*(struct graphdef_node *const *)b));
}

graphdef_nodes graphdef_find_ends(struct graphdef *file)
{
    graphdef_nodes ends = {0};
    bool numbered = true;
    mark_fed(file);
    for (int claim = 2; claim > 0 && !ends.count; claim--) {
        for (int i = 0; i < file->nodes.count; i++) {
            if (claim_to_be_output(file->nodes.items[i]) == claim) {
                LIST_PUSH(file->graph->arena, ends, file->nodes.items[i]);
                numbered &= result_number(file->nodes.items[i]) >= 0;
            }
        }
    }
    file->source->inputs_are_guessed = !numbered; /* a function's placeholders are its arguments, used or not */
    if (numbered && ends.count)
        qsort((void *)ends.items, (size_t)ends.count, sizeof *ends.items, by_result_number);
    return ends;
}
