#include "host/graph/view.h"
#include "host/rewrite/rewrites.h"

/* A map being put together from the terms of others. */
struct merger {
    struct formula formula;
    struct view inputs[MAX_TERMS];
    int input_terms[MAX_TERMS], input_count;
};

static int merge_input(struct merger *merger, const struct view *view)
{
    struct view distinct = view_without_repeats(*view);
    if (view_is_constant(view) && shape_elements(&distinct.shape) == 1)
        return formula_term(
            &merger->formula,
            (struct term){.kind = TERM_CONSTANT, .dtype = view_dtype(view), .value = view_element(view, 0)});
    for (int i = 0; i < merger->input_count; i++)
        if (view_equal(&merger->inputs[i], view))
            return merger->input_terms[i];
    int input = merger->input_count++;
    merger->inputs[input] = *view;
    return merger->input_terms[input] = formula_input(&merger->formula, input, view_dtype(view));
}

/* Copies a formula. Its input number `replaced`, if any, is the term `replacement`. Returns the result's term. */
static int merge_formula(struct merger *merger, const struct formula *formula, const struct view inputs[], int replaced,
                         int replacement)
{
    int terms[MAX_TERMS] = {0};
    for (int i = 0; i < formula->count; i++) {
        struct term term = formula->terms[i];
        if (term.kind == TERM_INPUT) {
            terms[i] = term.operands[0] == replaced ? replacement : merge_input(merger, &inputs[term.operands[0]]);
            continue;
        }
        for (int j = 0; j < 3; j++)
            term.operands[j] = terms[term.operands[j]];
        terms[i] = formula_term(&merger->formula, term);
    }
    return terms[formula->count - 1];
}

static bool adopt(struct graph *graph, struct node *map, const struct merger *merger)
{
    if (!merger->input_count || merger->input_count > MAX_FORMULA_INPUTS)
        return false;
    for (int i = 0; i < map->input_count; i++)
        map->inputs[i].tensor->readers--;
    *map->map.formula = merger->formula;
    map->inputs = arena_copy(graph->arena, merger->inputs, (size_t)merger->input_count * sizeof *merger->inputs);
    map->input_count = merger->input_count;
    for (int i = 0; i < map->input_count; i++)
        map->inputs[i].tensor->readers++;
    return true;
}

static void inline_scalars(struct graph *graph, struct node *map)
{
    struct merger merger = {0};
    merge_formula(&merger, map->map.formula, map->inputs, -1, 0);
    adopt(graph, map, &merger);
}

bool view_through(const struct view *source, const struct view *reader, struct view *out)
{
    int order[MAX_RANK];
    view_memory_order(reader, order);
    struct view in_order = view_permute(*reader, order);
    if (!view_is_whole(&in_order) || !view_reshape(source, &in_order.shape, out))
        return false;
    *out = view_unpermute(*out, order);
    return true;
}

/* A copy of a slice is left for read_slice_in_place. */
static bool may_repeat(const struct node *producer, const struct node *reader)
{
    bool slices = node_is_copy(reader) && reader->output->count < producer->output->count;
    return node_widens_cheaply(producer) && !slices;
}

static bool merge_producer(const struct node *map, int input, struct merger *out)
{
    const struct view *read = &map->inputs[input];
    const struct node *producer = read->tensor->producer;
    if (!producer || producer->kind != NODE_MAP || producer->map.formula->count + map->map.formula->count > MAX_TERMS)
        return false;
    if (node_quantizes_coarsely(producer))
        return false;
    bool repeats = may_repeat(producer, map);
    if (read->tensor->readers != 1 && !repeats)
        return false;
    /* Levels are made in order, which vectorizes, and a convolution may then read them with no copy at all. */
    if (node_is_copy(map) && !view_is_contiguous(read) && view_dtype(read) == DTYPE_I8)
        return false;
    struct view sources[MAX_FORMULA_INPUTS];
    for (int i = 0; i < producer->input_count; i++)
        if (!view_through(&producer->inputs[i], read, &sources[i]) &&
            !(repeats && view_compose(&producer->inputs[i], read, &sources[i])))
            return false;
    merge_formula(out, map->map.formula, map->inputs, input, merge_formula(out, producer->map.formula, sources, -1, 0));
    return true;
}

static bool loses_table(const struct node *producer, const struct node *map, const struct merger *merged)
{
    bool had_table = formula_is_tabled(producer->map.formula) || formula_is_tabled(map->map.formula);
    return had_table && !formula_is_tabled(&merged->formula);
}

static bool absorb(struct graph *graph, struct node *map, int input)
{
    const struct node *producer = map->inputs[input].tensor->producer;
    struct merger merger = {0};
    if (!merge_producer(map, input, &merger) || loses_table(producer, map, &merger) || !adopt(graph, map, &merger))
        return false;
    for (int i = 0; i < producer->input_count && !producer->output->readers; i++)
        producer->inputs[i].tensor->readers--;
    map->map.activation = (struct activation){0};
    map->label = joined_labels(graph, producer, map);
    return true;
}

enum inputs { WIDE_INPUTS = 1, NARROW_INPUTS = 2, ALL_INPUTS = 3 };

static bool absorb_any(struct graph *graph, struct node *map, enum inputs which)
{
    for (int i = 0; i < map->input_count; i++)
        if (which & (dtype_is_narrow(view_dtype(&map->inputs[i])) ? NARROW_INPUTS : WIDE_INPUTS) &&
            absorb(graph, map, i))
            return true;
    return false;
}

/* Such as a copy, or a change of sign. */
static bool stays_narrow(const struct node *map)
{
    return map->input_count == 1 && formula_survey(map->map.formula).widest <= dtype_size(DTYPE_I16);
}

void fuse_maps(struct graph *graph, struct node *node)
{
    if (node->kind != NODE_MAP || node_quantizes_coarsely(node))
        return;
    inline_scalars(graph, node);
    while (absorb_any(graph, node, stays_narrow(node) ? ALL_INPUTS : WIDE_INPUTS))
        continue;

    /* An activation that a task can take is given to it before later arithmetic swallows it. */
    recognize_activation(node);
    if (node->map.activation.kind != ACTIVATION_NONE)
        fuse_into_task(graph, node);
}

void fuse_narrow_maps(struct graph *graph, struct node *node)
{
    while (node->kind == NODE_MAP && absorb_any(graph, node, NARROW_INPUTS))
        continue;
}
