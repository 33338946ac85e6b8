/* A task whose sizes vary is tuned, and gets its default config, for one set of them. */

#include "host/graph/ops/ops.h"
#include "host/rewrite/rewrites.h"
#include "host/task/box.h"

/* Halfway to each bound. Strided layers divide a round number evenly, as they do most real sizes. */
static const int64_t *usual_slots(struct graph *graph)
{
    enum { ROUND = 32 };
    if (graph->usual_slots)
        return graph->usual_slots;
    int64_t *slots = ARENA_ARRAY(graph->arena, int64_t, graph->sizes->slots.count);
    for (int i = 0; i < graph->sizes->slots.count; i++) {
        const struct size *slot = graph->sizes->slots.items[i];
        int64_t half = divide_up(MIN(slot->most, MAX_ELEMENTS), 2);
        slots[i] = MAX(half > 2 * (int64_t)ROUND ? round_up(half, ROUND) : half, slot->least);
    }
    return graph->usual_slots = slots;
}

/* A size of 1 or 0 would get code that serves no other, so what varies counts as at least 2. */
static struct box usual_box(struct graph *graph, const struct task *task)
{
    struct box box = *task->box;
    for (struct box_number *number = box.numbers; number < box.numbers + MAX_BOX; number++) {
        if (!number->varies || !number->size || number->most < 0)
            continue;
        int64_t value = size_value(size_resolve(graph->sizes, number->size), usual_slots(graph));
        number->usual = MIN(MAX(value, 2), number->most);
    }
    return box;
}

static bool can_be_tuned_with(struct task task, const struct box *box)
{
    struct arena scratch = {0};
    struct error why;
    task.box = box;
    task = task_as_tuned(&scratch, &task);
    bool ok = task_check(&task, &why);
    arena_free(&scratch);
    return ok;
}

/* Runs the node only while its rows are above `fewest` and at most `most`. */
static void confine(struct graph *graph, struct node *node, const struct size *rows, int64_t fewest, int64_t most)
{
    struct sizes *sizes = graph->sizes;
    const struct size *above = size_offset(sizes, rows, -fewest);
    const struct size *within = size_step(sizes, size_constant(sizes, most + 1), rows, -1);
    if (!graph->branch_counter)
        graph->branch_counter = size_slot(sizes, "branch", 0, 1);
    struct control begin = {CONTROL_BEGIN, graph->branch_counter,
                            size_clamp(sizes, size_lesser(sizes, above, within), 0, 1)};
    node->branch = arena_copy(graph->arena, &begin, sizeof begin);
}

/* Another node for the same output. */
static struct node *add_writer(struct graph *graph, const struct node *node)
{
    struct tensor *same = graph_new_tensor(graph, node->output->dtype, &node->output->shape).tensor;
    same->shares = node->output;
    return add_node_like(graph, node, same);
}

/* The node keeps the first class of rows that it may meet, and gets a task for each of the others. */
static void divide_into_classes(struct graph *graph, struct node *node, const struct box *usual)
{
    const struct size *rows = usual->numbers[CLASSED_NUMBER].size;
    int64_t greatest = usual->numbers[CLASSED_NUMBER].most;
    int last = 0;
    while (last + 1 < SIZE_CLASSES && rows_in_class[last] < greatest)
        last++;

    for (int size_class = last;; size_class--) {
        struct box *box = arena_copy(graph->arena, usual, sizeof *usual);
        bool is_classed = node->task.kind->usual_in_class(&node->task, size_class, box) && rows;
        bool is_first = !is_classed || !size_class || rows->least > rows_in_class[size_class - 1];
        int64_t most = size_class == last ? greatest : rows_in_class[size_class];
        box->numbers[CLASSED_NUMBER].most = most;

        struct node *own = is_first ? node : add_writer(graph, node);
        own->task.box = box;
        if (!is_first || size_class < last)
            confine(graph, own, rows, is_first ? 0 : rows_in_class[size_class - 1], most);
        if (is_first)
            return;
    }
}

void choose_usual_sizes(struct graph *graph, struct node *node)
{
    if (node->kind != NODE_TASK || !node->task.box)
        return;
    struct box box = usual_box(graph, &node->task);
    if (!can_be_tuned_with(node->task, &box))
        box_take_most(&box);
    if (node->task.kind->usual_in_class)
        divide_into_classes(graph, node, &box);
    else
        node->task.box = arena_copy(graph->arena, &box, sizeof box);
}
