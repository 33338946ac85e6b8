/* From a decoded file to a graph, node by node. */

#include "common/base/clock.h"
#include "host/graph/flow/last.h"
#include "host/graph/flow/varying.h"
#include "host/graph/levels.h"
#include "host/graph/pass.h"
#include "host/import/core/importer.h"
#include "host/import/core/quantization.h"

#include <string.h>

enum { LEAST_OUTPUT_ROOM = 4 };

static void open_file(struct graph *graph, void *context)
{
    struct importer *importer = context;
    struct source *source = &importer->source;
    source->options = importer->options;
    source->constants.arena = source->memo.arena = graph->arena;
    source->allowance = 64 * MIB + 4 * (int64_t)source->bytes.size;
    read_bounds(graph, source);
    source->format->decode(graph, source);
    choose_nodes(importer);
}

static void revise(struct importer *importer, struct value *value)
{
    const struct reviser *reviser = &importer->options->reviser;
    if (reviser->revise && !importer->depth && is_imported(value))
        value->view = reviser->revise(reviser->context, importer->graph, value->name, value->view);
}

static void open_inputs(struct graph *graph, void *context)
{
    struct importer *importer = context;
    add_inputs(importer);
    for (int i = 0; i < importer->inputs.count; i++) {
        graph->name = importer->inputs.items[i]->name;
        if (!importer->inputs.items[i]->state)
            revise(importer, importer->inputs.items[i]);
    }
}

struct view view_of(struct importer *importer, struct value *value)
{
    const void *stored = table_find(&importer->source.constants, value->name, strlen(value->name));
    if (!value->view.tensor && stored && value->producer < 0 && *value->name)
        value->view = importer->source.format->constant(importer->graph, importer->file, stored);
    return value->view;
}

const struct source_node *maker_of_tensor(const struct operation *op, const char *name)
{
    const struct value *value = find_value(op->importer, name);
    return value->producer < 0 || value->is_input ? NULL : &op->importer->source.nodes.items[value->producer];
}

struct view tensor_named(const struct operation *op, const char *name)
{
    return view_of(op->importer, find_value(op->importer, name));
}

struct step {
    struct importer *importer;
    const struct source_node *node;
    const struct known_operator *known;
    struct replacement *replacement;
    bool stands_in; /* for a front end, whose inputs may be strings */
    bool guessed;
    enum doubt doubt;
};

void add_problem(struct importer *importer, const struct source_node *node, bool is_unsupported, const char *text)
{
    LIST_PUSH(importer->graph->arena, importer->problems,
              (struct problem_report){node, arena_printf(importer->graph->arena, "%s", text), is_unsupported});
}

static void add_unsupported(struct importer *importer, const struct source_node *node, const char *text)
{
    add_problem(importer, node, true, text);
}

static void report_unread(struct importer *importer, const struct operation *op)
{
    for (int i = 0; i < op->node->attributes.count; i++)
        if (!op->was_read[i])
            add_unsupported(
                importer, op->node,
                arena_printf(op->graph->arena,
                             "the attribute %.200s is not supported beside the node's other attributes and inputs",
                             op->node->attributes.items[i].name));
}

static void let_states_grow(const struct importer *importer, const struct source_node *node, bool may_grow)
{
    for (int i = 0; i < node->outputs.count; i++) {
        const struct state *state = find_value(importer, node->outputs.items[i])->grows;
        if (state && state->cell)
            state->cell->may_grow = may_grow;
    }
}

/* Arguments and results may be left out at the end. */
static struct view call_function(struct operation *op)
{
    const struct source *function = op->node->function;
    int count = op->node->inputs.count;
    REQUIRE(op, count <= function->inputs.count, "it gives %d arguments to a function of %d", count,
            function->inputs.count);
    struct view *arguments = ARENA_ARRAY(op->graph->arena, struct view, function->inputs.count);
    for (int i = 0; i < count; i++)
        arguments[i] = op->inputs[i];

    const struct view *results = import_body(op, function, arguments, function->inputs.count);
    for (int i = 0; i < MIN(op->node->outputs.count, function->outputs.count); i++)
        op->outputs[i] = results[i];
    return op->outputs[0];
}

static const struct known_operator function_call = {"", call_function};

static void refuse_sequence(const struct step *step, const struct view *input, const char *name)
{
    const char *readers = step->importer->source.format->sequence_readers;
    if (input->tensor && input->tensor->members)
        GRAPH_REQUIRE_SUPPORTED(step->importer->graph,
                                step->known == &function_call ||
                                    (!step->replacement && is_listed(readers, step->node->op)),
                                "its input '%s' is a sequence, where a tensor is needed", name);
}

static void import_node(struct graph *graph, void *context)
{
    struct step *step = context;
    struct importer *importer = step->importer;
    const struct source_node *node = step->node;
    struct view *inputs = ARENA_ARRAY(graph->arena, struct view, node->inputs.count + 1);
    struct view *outputs = ARENA_ARRAY(graph->arena, struct view, MAX(node->outputs.count, LEAST_OUTPUT_ROOM));
    bool *was_read = ARENA_ARRAY(graph->arena, bool, node->attributes.count + 1);
    struct operation op = {graph,
                           importer->file,
                           node,
                           importer->source.opset,
                           step->known ? step->known->variant : 0,
                           inputs,
                           outputs,
                           .was_read = was_read,
                           importer,
                           &step->doubt};
    graph->name = node->name;
    graph->label = node->op;
    for (int i = 0; i < node->inputs.count; i++) {
        struct value *input = find_value(importer, node->inputs.items[i]);
        inputs[i] = step->stands_in ? input->view : view_of(importer, input);
        if (!inputs[i].tensor && *input->name && !step->stands_in)
            return;                                   /* an earlier node has failed, and been reported */
        if (!step->stands_in || input->producer >= 0) /* a front end's file may be anything */
            step->doubt = MAX(step->doubt, input->doubt);
        refuse_sequence(step, &inputs[i], input->name);
        if (inputs[i].tensor && !node->takes_levels)
            inputs[i] = dequantize_declared(graph, inputs[i], input->type);
        op.guessed |= (unsigned)input->guessed << MIN(i, 1);
    }
    for (int i = 0; i < node->captures.count; i++) {
        struct value *captured = find_value(importer, node->captures.items[i]);
        if (!view_of(importer, captured).tensor)
            return;
        step->doubt = MAX(step->doubt, captured->doubt);
    }

    step->guessed = op.guessed;
    let_states_grow(importer, node, true);
    outputs[0] = step->known && !step->replacement ? step->known->import(&op)
                                                   : import_replaced(importer, step->replacement, &op);
    let_states_grow(importer, node, false);
    if (!step->stands_in && !step->replacement && step->known != &function_call && !step->doubt)
        report_unread(importer, &op);
    for (int i = 0; i < node->outputs.count; i++) {
        struct value *output = find_value(importer, node->outputs.items[i]);
        if (!*output->name || output->is_input)
            continue;
        GRAPH_REQUIRE_SUPPORTED(graph, outputs[i].tensor || !output->needed, "its output number %d is not supported",
                                i + 1);
        if (outputs[i].tensor && view_is_known(&outputs[i])) /* later nodes may read through all of it */
            graph_check_shape(graph, &outputs[i].shape);
        if (outputs[i].tensor)
            output->view = quantize_declared(graph, importer->source.format, graph_simplify_sizes(graph, outputs[i]),
                                             output->type);
        output->guessed = op.guessed;
        output->doubt = step->doubt;
        revise(importer, output);
    }
}

const struct known_operator *find_in_list(const struct known_operator *list, const struct source_node *node)
{
    size_t domain = strlen(node->domain);
    for (; list && list->name; list++) {
        const char *dot = strrchr(list->name, '.');
        size_t own_domain = dot ? (size_t)(dot - list->name) : 0;
        if (own_domain == domain && strncmp(list->name, node->domain, domain) == 0 &&
            strcmp(dot ? dot + 1 : list->name, node->op) == 0)
            return list;
    }
    return NULL;
}

const struct known_operator *find_operator(const struct format *format, const struct source_node *node)
{
    const struct known_operator *known = NULL;
    for (const struct known_operator *const *list = format->operators; *list && !known; list++)
        known = find_in_list(*list, node);
    return known;
}

/* False if it has reported a problem. */
static bool look_up(struct step *step)
{
    struct importer *importer = step->importer;
    const struct source_node *node = step->node;
    int problems_before = importer->problems.count;
    step->known = find_operator(importer->source.format, node);
    step->replacement = find_replacement(importer->options, node);
    if (node->refusal) {
        add_unsupported(importer, node, node->refusal);
        return false;
    }
    if (!step->known && node->function)
        step->known = &function_call;
    if (step->replacement || step->known == &function_call)
        return true;
    if (!step->known)
        add_unsupported(importer, node, UNKNOWN_OPERATOR);
    for (int i = 0; step->known && i < node->attributes.count; i++)
        if (!is_listed(step->known->attributes, node->attributes.items[i].name))
            add_unsupported(importer, node,
                            arena_printf(importer->graph->arena, "the attribute %.200s is not supported",
                                         node->attributes.items[i].name));
    return importer->problems.count == problems_before;
}

/* What goes wrong with a made-up size says nothing about the model. A feature that hone lacks is lacking at any. */
static bool is_true_obstacle(const struct step *step, const struct error *failure)
{
    if (step->stands_in || step->guessed)
        return false;
    bool lacks_feature = strstr(failure->text, "not supported") || strstr(failure->text, "training mode");
    bool lacks_bound =
        step->doubt < DOUBT_ALL && (strstr(failure->text, NEEDS_BOUND) || strstr(failure->text, "--bound"));
    return !step->doubt || (failure->is_unsupported && (lacks_feature || lacks_bound));
}

/* For a node that has failed on made-up inputs, perhaps before it came to its bodies. `seen` holds those. */
static void report_unknown_within(struct importer *importer, const struct source_node *outer,
                                  const struct source_node *node, struct table *seen)
{
    for (int i = 0; i <= node->attributes.count; i++) {
        const struct source *body = i < node->attributes.count ? node->attributes.items[i].body : node->function;
        void **known = body ? table_insert(seen, (const void *)&body, sizeof(void *)) : NULL;
        if (!body || *known)
            continue;
        *known = seen;
        for (int j = 0; j < body->nodes.count; j++) {
            const struct source_node *inner = &body->nodes.items[j];
            if (find_operator(importer->source.format, inner) || inner->function)
                report_unknown_within(importer, outer, inner, seen);
            else if (!find_replacement(importer->options, inner))
                add_unsupported(importer, outer, arena_printf(seen->arena, WITHIN_FORMAT, inner->op, UNKNOWN_OPERATOR));
        }
    }
}

void import_nodes(struct importer *importer, struct error *scratch)
{
    struct table seen_bodies = {.arena = importer->graph->arena};
    for (int i = 0; i < importer->order.count && !interrupted(); i++) {
        int problems_before = importer->problems.count;
        struct step step = {importer, .node = &importer->source.nodes.items[importer->order.items[i]]};
        if (!look_up(&step)) {
            step.known = find_in_list(importer->source.format->front_ends, step.node);
            step.stands_in = true;
        }
        bool can_try = step.known || (step.replacement && !step.stands_in);
        bool has_failed = can_try && !graph_try(importer->graph, import_node, &step, scratch);
        if (has_failed && is_true_obstacle(&step, scratch))
            add_problem(importer, step.node, scratch->is_unsupported, scratch->text);
        else if (has_failed && importer->problems.count == problems_before)
            report_unknown_within(importer, step.node, step.node, &seen_bodies);

        /* A branch that only does not fit its sizes is dropped, whatever else is in it. */
        bool is_misfit = has_failed && importer->depth && !scratch->is_unsupported && !step.doubt;
        if ((has_failed || !can_try) && !is_misfit)
            stand_in_for_outputs(importer, step.node, scratch);
    }
}

static void check_last(const struct importer *importer, const char *name)
{
    struct text names = {.arena = importer->graph->arena};
    for (int i = 0; i < importer->outputs.count; i++) {
        if (text_equal(importer->outputs.items[i]->name, name))
            return;
        text_join(&names, ", ", importer->outputs.items[i]->name);
    }
    graph_fail(importer->graph, "--last %.100s: there is no such output; the outputs are %.300s", name,
               text_string(&names));
}

static void finish(struct graph *graph, void *context)
{
    struct importer *importer = context;
    check_bounds_are_used(graph, &importer->source);
    for (int i = 0; i < importer->options->last.count; i++)
        check_last(importer, importer->options->last.items[i]);
    for (int i = 0; i < importer->outputs.count; i++) {
        struct value *output = importer->outputs.items[i];
        struct view view = view_of(importer, output);
        GRAPH_REQUIRE(graph, view.tensor, "an output has no name");
        GRAPH_REQUIRE_SUPPORTED(graph, !view.tensor->members,
                                "the output '%s' is a sequence, and a library's outputs are tensors; --to names others",
                                output->name);
        graph->name = output->name;
        graph->label = "output";
        if (output->type && output->type->has_type)
            view = graph_cast(graph, view, importer->source.format->dtype(graph, output->type->element_type));
        if (text_index(importer->options->last.items, importer->options->last.count, output->name) >= 0)
            view = graph_last_position(graph, view);
        graph_add_output(graph, output->name, graph_simplify_sizes(graph, view));
    }
    int own_inputs = MIN(graph->inputs.count, importer->inputs.count); /* a reviser may have added more */
    for (int i = 0; i < own_inputs; i++) /* a port that varies is read through a copy, which learns this */
        if (importer->inputs.items[i]->view.tensor->meaning.scale > 0)
            graph->inputs.items[i].view.tensor->meaning = importer->inputs.items[i]->view.tensor->meaning;
    update_states(importer);
    graph_resolve_sizes(graph);
    graph_tidy_after(graph, "importing");
}

static bool import_values(struct arena *arena, struct importer *importer, struct error *err)
{
    importer->graph = graph_create(arena, (int64_t)importer->source.bytes.size);
    importer->file = &importer->source;
    importer->first_replaced.arena = importer->symbols.arena = arena;
    if (!graph_try(importer->graph, open_file, importer, err))
        return false;
    /* An input that will not do, such as a JPEG file, may belong to a front end that is better cut off. */
    if (!graph_try(importer->graph, open_inputs, importer, err)) {
        importer->input_problem = arena_printf(arena, "%s", err->text);
        stand_in_for_inputs(importer, err);
    }
    import_nodes(importer, err);
    return !interrupted() || error_set(err, ERROR_INTERRUPTED, "interrupted");
}

static void read_only_output(struct graph *graph, void *context)
{
    struct importer *importer = context;
    (void)graph;
    view_of(importer, importer->outputs.items[0]);
}

static struct importer importer_like(const struct importer *other, struct import_options *options)
{
    return (struct importer){
        .source = {other->source.format, .bytes = other->source.bytes, .path = other->source.path},
        .options = options,
    };
}

/* For another part of the same model, with the hints that name no input. */
static struct import_options options_for_part(const struct importer *whole)
{
    struct import_options options = {
        .replacements = whole->options->replacements,
        .signature = whole->options->signature,
        .bounds = whole->options->bounds,
        .external = whole->options->external,
    };
    for (int i = 0; i < whole->options->hints.count; i++)
        if (whole->options->hints.items[i].input < 0)
            LIST_PUSH(whole->graph->arena, options.hints, whole->options->hints.items[i]);
    return options;
}

struct value infer_value(const struct importer *whole, const char *name)
{
    struct import_options options = options_for_part(whole);
    options.to = (string_list){&name, 1, 1};
    struct importer before = importer_like(whole, &options);
    struct error ignored;
    bool ok = import_values(whole->graph->arena, &before, &ignored) &&
              graph_try(before.graph, read_only_output, &before, &ignored);
    return ok ? *before.outputs.items[0] : (struct value){0};
}

/* Where only a node that hone lacks could tell the type of a tensor of --from, it is the one that its readers accept.
 */
static bool import_with_any_type(struct arena *arena, struct importer *importer, struct error *err)
{
    static const enum dtype others[] = {DTYPE_F32, DTYPE_I64, DTYPE_I32, DTYPE_BOOL};
    if (!import_values(arena, importer, err))
        return false;
    for (int i = 0; i < COUNT_OF(others) && importer->problems.count && importer->has_guessed_type; i++) {
        struct importer other = importer_like(importer, importer->options);
        other.cut_type = &others[i];
        if (import_values(arena, &other, err) && !other.problems.count) {
            *importer = other;
            importer->file = &importer->source;
        }
    }
    return true;
}

bool cut_works(const struct importer *whole, const struct cut *cut)
{
    struct import_options options = options_for_part(whole);
    options.states = whole->options->states;
    options.from = cut->from.count ? cut->from : whole->options->from;
    options.to = cut->to.count ? cut->to : whole->options->to;
    struct importer part = importer_like(whole, &options);
    struct error ignored;
    return import_with_any_type(whole->graph->arena, &part, &ignored) && !part.problems.count;
}

struct graph *import_source(struct arena *arena, const struct format *format, struct bytes file, const char *path,
                            struct import_options *options, struct error *err)
{
    struct importer importer = {.source = {format, .bytes = file, .path = path}, .options = options};
    bool ok = import_with_any_type(arena, &importer, err) &&
              (!importer.problems.count || report_problems(&importer, err)) &&
              (!importer.input_problem || error_input(err, "%s", importer.input_problem)) &&
              graph_try(importer.graph, finish, &importer, err);
    return ok ? importer.graph : NULL;
}
