/* TensorFlow 1 spells a loop as a frame of nodes. Each value that it carries has these:
 *
 *     Enter -> Merge -> Switch -> the body -> NextIteration -> Merge again
 *                |        `-> Exit
 *                `-> the condition -> LoopCond -> each Switch
 *
 * A frame becomes one node, whose two bodies are what its LoopCond and its NextIterations depend on. */

#include "common/base/text.h"
#include "host/import/graphdef/graphdef.h"

#include <string.h>

struct frame {
    graphdef_nodes merges, exits;
    struct graphdef_node *condition, *loop;
    bool is_begun, is_broken;
};

struct frames {
    struct graphdef *file;
    struct table by_name, by_loop; /* the second by the name of that node */
    LIST(struct frame *) all;
};

static bool is_op(const struct graphdef_node *node, const char *names)
{
    return node && is_listed(names, node->node.op);
}

static struct graphdef_node *maker_of(const struct graphdef *file, const struct graphdef_node *node, int input)
{
    int output;
    return input < node->node.inputs.count ? graphdef_maker(file, node->node.inputs.items[input], &output) : NULL;
}

static struct frame *frame_named(struct frames *frames, const char *name)
{
    struct arena *arena = frames->file->graph->arena;
    void **known = table_insert(&frames->by_name, name, strlen(name));
    if (!*known) {
        *known = ARENA_NEW(arena, struct frame);
        LIST_PUSH(arena, frames->all, *known);
    }
    return *known;
}

/* NULL unless the node is the Merge of a loop. */
static struct frame *frame_of_merge(struct frames *frames, const struct graphdef_node *merge)
{
    const struct graphdef_node *enter = merge && merge->next_iteration ? maker_of(frames->file, merge, 0) : NULL;
    const struct attribute *name = is_op(enter, "Enter") ? node_attribute(&enter->node, "frame_name") : NULL;
    return name && merge->node.inputs.count == 1 && enter->node.inputs.count == 1 && !merge->is_dead
               ? frame_named(frames, name->text)
               : NULL;
}

static void join_frame(struct frames *frames, struct graphdef_node *node)
{
    const struct graphdef *file = frames->file;
    struct graphdef_node *fork = is_op(node, "Exit") ? maker_of(file, node, 0) : node;
    struct frame *frame = frame_of_merge(frames, is_op(fork, "Switch") ? maker_of(file, fork, 0) : node);
    if (!frame)
        return;

    if (is_op(node, "Merge")) {
        LIST_PUSH(file->graph->arena, frame->merges, node);
    } else if (is_op(maker_of(file, fork, 1), "LoopCond")) {
        frame->is_broken |= frame->condition && frame->condition != maker_of(file, fork, 1);
        frame->condition = maker_of(file, fork, 1);
        if (node != fork)
            LIST_PUSH(file->graph->arena, frame->exits, node);
    }
}

static void make_identity(struct graphdef_node *node, const char *op, const char *input, int outputs)
{
    node->node.op = op;
    node->node.attributes.count = 0;
    node->node.inputs.count = 0;
    for (int i = 0; i < outputs; i++) /* it has had as many */
        node->node.inputs.items[node->node.inputs.count++] = input;
}

/* It takes what the Enters took, and its outputs will have the names of the Exits. */
static void add_loop_node(struct frames *frames, struct frame *frame)
{
    struct graphdef *file = frames->file;
    struct arena *arena = file->graph->arena;
    struct graphdef_node *loop = frame->loop = ARENA_NEW(arena, struct graphdef_node);
    loop->node = (struct source_node){arena_printf(arena, "%s/loop", frame->condition->node.name), "while loop", ""};
    loop->output_count = frame->merges.count;
    loop->is_in_loop = true; /* so that it is not taken for an output */
    GRAPH_REQUIRE_SUPPORTED(file->graph, frame->merges.count <= MAX_PORTS, "a loop may carry at most %d values",
                            MAX_PORTS);
    for (int i = 0; i < frame->merges.count; i++) {
        LIST_PUSH(arena, loop->node.inputs, maker_of(file, frame->merges.items[i], 0)->node.inputs.items[0]);
        frame->merges.items[i]->carried = i;
    }
    graphdef_add_node(file, loop);
    *table_insert(&frames->by_loop, loop->node.name, strlen(loop->node.name)) = frame;

    for (int i = 0; i < frame->exits.count; i++) {
        struct graphdef_node *exit = frame->exits.items[i];
        exit->carried = maker_of(file, maker_of(file, exit, 0), 0)->carried;
        exit->loop = loop;
    }
}

/* Within a body, the frame's own nodes only pass values on. */
static void dissolve(const struct graphdef *file, struct graphdef_node *node)
{
    bool forks_loop = is_op(node, "Switch") && node->node.inputs.count == 2 && maker_of(file, node, 1) &&
                      maker_of(file, node, 1)->decides_loop;
    if (forks_loop) {
        make_identity(node, "IdentityN", node->node.inputs.items[0], 2);
    } else if (is_op(node, "Enter LoopCond NextIteration") && node->node.inputs.count == 1) {
        const struct attribute *name = node_attribute(&node->node, "frame_name");
        node->enters = name ? name->text : NULL;
        make_identity(node, "Identity", node->node.inputs.items[0], 1);
    }
}

static void fill_loop(struct frames *, struct frame *, int depth);

struct collection {
    struct frames *frames;
    struct table seen;
    graphdef_nodes pending;
};

static void reach(struct collection *c, const char *tensor)
{
    int output;
    struct graphdef_node *node = graphdef_maker(c->frames->file, tensor, &output);
    if (!node || is_op(node, "Const Placeholder") || node->next_iteration)
        return;
    node = node->loop ? node->loop : node;
    void **seen = table_insert(&c->seen, (const void *)&node, sizeof(void *));
    if (!*seen)
        LIST_PUSH(c->seen.arena, c->pending, node);
    *seen = node;
}

static struct attribute make_body(struct frames *frames, struct frame *frame, const char *name, string_list results,
                                  int depth)
{
    struct graphdef *file = frames->file;
    struct arena *arena = file->graph->arena;
    struct source *body = arena_copy(arena, &(struct source){.constants.arena = arena}, sizeof *body);
    struct collection c = {frames, .seen.arena = arena};
    for (int i = 0; i < frame->merges.count; i++)
        LIST_PUSH(arena, body->inputs, (struct declaration){.name = frame->merges.items[i]->node.name});
    for (int i = 0; i < results.count; i++) {
        LIST_PUSH(arena, body->outputs, (struct declaration){.name = results.items[i]});
        reach(&c, results.items[i]);
    }

    for (int next = 0; next < c.pending.count; next++) {
        struct graphdef_node *node = c.pending.items[next];
        struct frame *inner = table_find(&frames->by_loop, node->node.name, strlen(node->node.name));
        if (inner)
            fill_loop(frames, inner, depth + 1);
        source_spend(file->graph, file->source, sizeof node->node + (size_t)node->node.inputs.count * sizeof(void *));
        LIST_PUSH(arena, body->nodes, node->node);
        bool reads_outside = node->enters && frame_named(frames, node->enters) == frame;
        for (int i = 0; i < node->node.inputs.count && !reads_outside; i++)
            reach(&c, node->node.inputs.items[i]);
        for (int i = 0; i < node->node.captures.count; i++)
            reach(&c, node->node.captures.items[i]);
    }
    add_captures(arena, body);
    pass_on_captures(file->graph, file->source, body, &frame->loop->node);
    return (struct attribute){name, "", .body = body};
}

static void fill_loop(struct frames *frames, struct frame *frame, int depth)
{
    struct graph *graph = frames->file->graph;
    GRAPH_REQUIRE_SUPPORTED(graph, depth < MAX_BODY_DEPTH, "its loops nest more than %d deep", MAX_BODY_DEPTH);
    if (frame->is_begun)
        return;
    frame->is_begun = true;

    string_list next = {0}, condition = {&frame->condition->node.name, 1, 1};
    for (int i = 0; i < frame->merges.count; i++)
        LIST_PUSH(graph->arena, next, frame->merges.items[i]->next_iteration);
    struct attribute bodies[] = {make_body(frames, frame, "cond", condition, depth),
                                 make_body(frames, frame, "body", next, depth)};
    for (int i = 0; i < COUNT_OF(bodies); i++)
        LIST_PUSH(graph->arena, frame->loop->node.attributes, bodies[i]);
}

/* Follows the data from each Enter up to an Exit. */
static void mark_loops(struct graphdef *file)
{
    graphdef_nodes marked = {0};
    for (int i = 0; i < file->nodes.count; i++) {
        file->nodes.items[i]->is_in_loop = is_op(file->nodes.items[i], "Enter NextIteration LoopCond");
        if (file->nodes.items[i]->is_in_loop)
            LIST_PUSH(file->graph->arena, marked, file->nodes.items[i]);
    }
    for (int i = 0; i < marked.count; i++) {
        for (int j = 0; j < marked.items[i]->readers.count; j++) {
            struct graphdef_edge edge = marked.items[i]->readers.items[j];
            if (edge.output < 0 || edge.reader->is_in_loop || is_op(edge.reader, "Exit"))
                continue;
            edge.reader->is_in_loop = true;
            LIST_PUSH(file->graph->arena, marked, edge.reader);
        }
    }
}

struct frames *graphdef_find_frames(struct graphdef *file)
{
    struct arena *arena = file->graph->arena;
    struct frames *frames = ARENA_NEW(arena, struct frames);
    *frames = (struct frames){file, .by_name.arena = arena, .by_loop.arena = arena};
    mark_loops(file);
    for (int i = 0; i < file->nodes.count; i++)
        join_frame(frames, file->nodes.items[i]);

    for (int i = 0; i < frames->all.count; i++) {
        struct frame *frame = frames->all.items[i];
        if (frame->condition && !frame->is_broken) {
            add_loop_node(frames, frame);
            frame->condition->decides_loop = true;
        }
    }
    for (int i = 0; i < file->nodes.count; i++)
        dissolve(file, file->nodes.items[i]);
    return frames;
}

void graphdef_fill_loops(struct frames *frames)
{
    for (int i = 0; i < frames->file->nodes.count; i++) {
        const struct graphdef_node *exit = frames->file->nodes.items[i];
        if (exit->loop)
            exit->loop->node.outputs.items[exit->carried] = exit->node.name;
    }
    for (int i = 0; i < frames->all.count; i++)
        if (frames->all.items[i]->loop)
            fill_loop(frames, frames->all.items[i], 0);
}
