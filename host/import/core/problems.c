/* Telling the user all that is unsupported in a model at once. */

#include "common/base/text.h"
#include "host/import/core/importer.h"

#include <string.h>

enum { MAX_CAUSES = 48, MAX_NAMES = 12, ROOM_FOR_NAMES = 5000 };

/* A user's kernel needs fixed sizes, and cannot lie within a node. NULL if there is no such node for one. */
static const char *operator_for_kernel(const struct importer *importer)
{
    for (int i = 0; i < importer->problems.count; i++) {
        const struct source_node *node = importer->problems.items[i].node;
        bool fits = text_equal(importer->problems.items[i].text, UNKNOWN_OPERATOR) && node->inputs.count &&
                    !strchr(node->op, ' ');
        for (int j = 0; fits && j < node->inputs.count; j++)
            fits = !shape_varies(&find_value(importer, node->inputs.items[j])->view.shape);
        if (fits)
            return node->op;
    }
    return NULL;
}

static bool lacks_only_bounds(const struct importer *importer)
{
    for (int i = 0; i < importer->problems.count; i++)
        if (!strstr(importer->problems.items[i].text, NEEDS_BOUND) &&
            !strstr(importer->problems.items[i].text, "--bound"))
            return false;
    return true;
}

static bool advise_without_cut(const struct importer *importer, struct error *err)
{
    const char *op = operator_for_kernel(importer);
    (void)error_hint(err,
                     "docs/operators.md lists what is supported, and how --from and --to import a part of a model");
    return op && error_hint(err, "--kernel OPERATOR=FILE.c gives an operator, such as %.40s, to your own C", op);
}

static bool advise(const struct importer *importer, struct error *err)
{
    bool needs_only_flags = lacks_only_bounds(importer);
    struct cut cut = needs_only_flags ? (struct cut){0} : suggest_cut(importer);
    if (importer->input_problem && !cut.has_front)
        (void)error_hint(err, "%s", importer->input_problem);
    if (importer->source.unbounded && !cut.flags)
        (void)error_hint(err, "give the greatest such size with --bound N, or for one tensor as in --bound %.200s=N",
                         importer->source.unbounded);
    if (needs_only_flags)
        return false;
    if (!cut.flags)
        return advise_without_cut(importer, err);

    const char *back = cut.selects ? "a detector's post-processing" : "what follows the last layers";
    bool both = cut.has_front && cut.has_back;
    return error_hint(err, "only %s%s%s %s in the way; do that in your own code, and cut it off with%s:\n%s",
                      cut.has_front ? "the front end" : "", both ? " and " : "", cut.has_back ? back : "",
                      both ? "are" : "is", cut.needs_shape ? " a --shape for each new input, and" : "", cut.flags);
}

struct cause {
    const char *title;
    string_list nodes;
};

bool report_problems(const struct importer *importer, struct error *err)
{
    struct arena *arena = importer->graph->arena;
    struct table by_title = {.arena = arena};
    LIST(struct cause *) causes = {0};
    for (int i = 0; i < importer->problems.count; i++) {
        const struct source_node *node = importer->problems.items[i].node;
        const char *title = arena_printf(arena, "%.40s%s%.40s: %.300s", node->domain, *node->domain ? "." : "",
                                         node->op, importer->problems.items[i].text);
        struct cause **cause = (struct cause **)table_insert(&by_title, title, strlen(title));
        if (!*cause) {
            *cause = arena_copy(arena, &(struct cause){.title = title}, sizeof **cause);
            LIST_PUSH(arena, causes, *cause);
        }
        LIST_PUSH(arena, (*cause)->nodes, node->name);
    }

    (void)error_input(err, "the model cannot be imported:");
    for (int i = 0; i < MIN(causes.count, MAX_CAUSES); i++) {
        const string_list *nodes = &causes.items[i]->nodes;
        struct text names = {.arena = arena};
        int shown = 0;
        while (shown < MIN(nodes->count, MAX_NAMES) &&
               (!shown || names.length < (size_t)(ROOM_FOR_NAMES / causes.count)))
            text_join(&names, ", ", arena_printf(arena, "'%.100s'", nodes->items[shown++]));
        if (shown < nodes->count)
            text_add(&names, " and %d more", nodes->count - shown);
        (void)error_hint(err, "%s (node%s %s)", causes.items[i]->title, nodes->count == 1 ? "" : "s",
                         text_string(&names));
    }
    if (causes.count > MAX_CAUSES)
        (void)error_hint(err, "and %d other causes", causes.count - MAX_CAUSES);
    return advise(importer, err);
}
