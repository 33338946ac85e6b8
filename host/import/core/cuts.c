/* Finding where --from and --to would cut off all that is unsupported, and keep the layers. */

#include "common/base/text.h"
#include "host/import/core/importer.h"

#include <string.h>

/* Where a node stands. "Before" and "after" follow the data, and count the node itself. */
struct standing {
    bool is_problem;
    bool after_data, after_layer, before_layer; /* the data is what is not known from shapes and constants */
    bool in_front, in_back;
};

struct survey {
    const struct importer *importer;
    struct standing *nodes;
    struct standing outside; /* of whatever no imported node makes */
    struct table listed;
    string_list from, to;
};

static const struct source_node *node_at(const struct survey *survey, int step)
{
    return &survey->importer->source.nodes.items[survey->importer->order.items[step]];
}

static struct standing *standing_at(const struct survey *survey, int step)
{
    return &survey->nodes[survey->importer->order.items[step]];
}

static struct standing *maker_of(struct survey *survey, const char *name)
{
    const struct value *value = find_value(survey->importer, name);
    survey->outside = (struct standing){.after_data = value->is_input};
    return value->is_input || value->producer < 0 ? &survey->outside : &survey->nodes[value->producer];
}

/* A node reads its inputs, and then what its bodies take from outside. */
static int count_reads(const struct source_node *node)
{
    return node->inputs.count + node->captures.count;
}

static const char *read_by(const struct source_node *node, int number)
{
    return number < node->inputs.count ? node->inputs.items[number] : node->captures.items[number - node->inputs.count];
}

/* Whether it has one of these operators, perhaps within it. */
static bool has_operator(const struct source_node *node, const char *ops)
{
    bool found = is_listed(ops, node->op);
    for (int i = 0; i < node->attributes.count && !found; i++) {
        const struct source *body = node->attributes.items[i].body;
        for (int j = 0; body && j < body->nodes.count && !found; j++)
            found = is_listed(ops, body->nodes.items[j].op);
    }
    return found;
}

static bool is_front_end(const struct survey *survey, const struct source_node *node)
{
    return find_in_list(survey->importer->source.format->front_ends, node) != NULL;
}

static void trace_layers(struct survey *survey)
{
    const struct format *format = survey->importer->source.format;
    int count = survey->importer->order.count;
    for (int step = 0; step < count; step++) {
        const struct source_node *node = node_at(survey, step);
        struct standing *here = standing_at(survey, step);
        here->after_data =
            is_front_end(survey, node) || (here->is_problem && !node->inputs.count); /* such as a queue */
        for (int i = 0; i < count_reads(node) && !is_listed(format->shape_readers, node->op); i++) {
            here->after_data |= maker_of(survey, read_by(node, i))->after_data;
            here->after_layer |= maker_of(survey, read_by(node, i))->after_layer;
        }
        here->before_layer = has_operator(node, format->layers);
        here->after_layer |= here->before_layer;
    }
    for (int step = count - 1; step >= 0; step--)
        for (int i = 0; i < count_reads(node_at(survey, step)); i++)
            maker_of(survey, read_by(node_at(survey, step), i))->before_layer |=
                standing_at(survey, step)->before_layer;
}

/* A resize to a fixed size, after a decoder whose image may have any. */
static bool settles_size(const struct survey *survey, const struct source_node *node)
{
    if (!node->inputs.count || !node->outputs.count)
        return false;
    const struct value *output = find_value(survey->importer, node->outputs.items[0]);
    return find_value(survey->importer, node->inputs.items[0])->guessed && is_imported(output) && !output->guessed;
}

/* The front is all that leads to a problem before the layers, and the back all that follows from one after them.
 * False if a problem is in neither. */
static bool mark_ends(struct survey *survey)
{
    int count = survey->importer->order.count;
    for (int step = 0; step < count; step++) {
        const struct source_node *node = node_at(survey, step);
        struct standing *here = standing_at(survey, step);
        here->in_front = !here->after_layer && (is_front_end(survey, node) || settles_size(survey, node) ||
                                                (here->is_problem && here->before_layer && here->after_data));
        here->in_back = here->is_problem && !here->in_front &&
                        (!here->before_layer || has_operator(node, survey->importer->source.format->selections));
        for (int i = 0; i < count_reads(node); i++)
            here->in_back |= maker_of(survey, read_by(node, i))->in_back;
    }
    for (int step = count - 1; step >= 0; step--) {
        const struct standing *here = standing_at(survey, step);
        if (here->is_problem && here->in_front == here->in_back)
            return false;
        for (int i = 0; i < count_reads(node_at(survey, step)); i++)
            maker_of(survey, read_by(node_at(survey, step), i))->in_front |= here->in_front;
    }
    return true;
}

static void add_flag(struct survey *survey, struct text *flags, const char *flag, const char *name)
{
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:+-";
    void **seen = table_insert(&survey->listed, name, strlen(name));
    if (*seen)
        return;
    *seen = survey;
    string_list *names = text_equal(flag, "--from") ? &survey->from : &survey->to;
    LIST_PUSH(flags->arena, *names, name);
    const char *quote = strspn(name, safe) == strlen(name) ? "" : "'";
    text_join(flags, " ", flag);
    text_add(flags, " %s", quote);
    for (; *name; name++)
        text_add(flags, *name == '\'' ? "'\\'%c" : "%c", *name);
    text_add(flags, "%s", quote);
}

/* Makes a tensor an output if it is a result of the part that stays. Marks its maker as needed for that part. */
static void keep_result(struct survey *survey, struct text *flags, const char *name, bool any_layers)
{
    struct standing *maker = maker_of(survey, name);
    if (maker == &survey->outside || maker->in_front || maker->in_back ||
        !(any_layers ? maker->after_layer : maker->after_data))
        return;
    maker->before_layer = true;
    add_flag(survey, flags, "--to", name);
}

static void cut_back(struct survey *survey, struct cut *cut, struct text *flags)
{
    const struct importer *importer = survey->importer;
    bool any_back = false, any_layers = false;
    for (int step = 0; step < importer->order.count; step++) {
        const struct standing *here = standing_at(survey, step);
        any_back |= here->in_back;
        any_layers |= here->after_layer && !here->in_back;
        cut->selects |= here->is_problem && has_operator(node_at(survey, step), importer->source.format->selections);
    }
    for (int step = 0; step < importer->order.count && (any_layers || cut->selects); step++)
        for (int i = 0; i < count_reads(node_at(survey, step)) && standing_at(survey, step)->in_back; i++)
            keep_result(survey, flags, read_by(node_at(survey, step), i), any_layers);
    for (int i = 0; i < importer->outputs.count && flags->length; i++)
        keep_result(survey, flags, importer->outputs.items[i]->name, any_layers);
    cut->has_back = any_back;
}

static bool has_fixed_shape(const struct declaration *type)
{
    bool fixed = type && type->has_shape;
    for (int axis = 1; fixed && axis < type->shape.rank; axis++)
        fixed = type->shape.sizes[axis] >= 0;
    return fixed;
}

static void cut_front(struct survey *survey, struct cut *cut, struct text *flags)
{
    for (int step = survey->importer->order.count - 1; step >= 0; step--) {
        const struct source_node *node = node_at(survey, step);
        const struct standing *here = standing_at(survey, step);
        bool stays = !here->in_front && !here->in_back && (here->before_layer || !cut->has_back);
        for (int i = 0; i < count_reads(node) && stays; i++) {
            const struct value *value = find_value(survey->importer, read_by(node, i));
            struct standing *maker = maker_of(survey, value->name);
            maker->before_layer = true;
            if (!maker->in_front || !(maker->after_data || maker->is_problem))
                continue;
            add_flag(survey, flags, "--from", value->name);
            cut->needs_shape |= (!is_imported(value) || value->guessed) && !has_fixed_shape(value->type);
        }
        cut->has_front |= here->in_front;
    }
}

/* Otherwise the advice would be to do most of the model oneself. */
static bool keeps_most(const struct survey *survey)
{
    int layers = 0, kept_layers = 0, kept = 0, count = 0;
    for (int step = 0; step < survey->importer->order.count; step++) {
        const struct standing *here = standing_at(survey, step);
        bool is_layer = has_operator(node_at(survey, step), survey->importer->source.format->layers),
             stays = !here->in_front && !here->in_back;
        layers += is_layer;
        kept_layers += is_layer && stays;
        count += here->after_data && !here->is_problem;
        kept += here->after_data && stays;
    }
    return layers ? 2 * kept_layers > layers : 2 * kept >= count;
}

struct cut suggest_cut(const struct importer *importer)
{
    struct arena *arena = importer->graph->arena;
    struct survey survey = {importer, ARENA_ARRAY(arena, struct standing, importer->source.nodes.count),
                            .listed.arena = arena};
    for (int i = 0; i < importer->problems.count; i++)
        survey.nodes[importer->problems.items[i].node - importer->source.nodes.items].is_problem = true;
    trace_layers(&survey);
    if (!mark_ends(&survey) || !keeps_most(&survey))
        return (struct cut){0};

    struct cut cut = {0};
    struct text from = {.arena = arena}, to = {.arena = arena};
    cut_back(&survey, &cut, &to);
    cut_front(&survey, &cut, &from);
    if (cut.has_back != (to.length > 0) || cut.has_front != (from.length > 0))
        return (struct cut){0};
    if (to.length)
        text_join(&from, " ", to.data);
    cut.flags = from.data;
    cut.from = survey.from;
    cut.to = survey.to;
    return cut_works(importer, &cut) ? cut : (struct cut){0};
}
