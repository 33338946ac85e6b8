/* Telling the user all that is unsupported in a model at once. */

#include "common/base/text.h"
#include "host/import/onnx/importer.h"

#include <string.h>

enum { MAX_CAUSES = 48, MAX_NAMES = 12, ROOM_FOR_NAMES = 5000 };

static bool is_selection(const struct onnx_node *node)
{
    return text_equal(node->op, "NonMaxSuppression") || text_equal(node->op, "TopK");
}

static void add_quoted(struct text *text, const char *word)
{
    static const char safe[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:+-";
    if (strspn(word, safe) == strlen(word)) {
        text_add(text, "%s", word);
        return;
    }
    text_add(text, "'");
    for (; *word; word++)
        text_add(text, *word == '\'' ? "'\\'%c" : "%c", *word);
    text_add(text, "'");
}

static void add_cut(struct text *flags, struct table *listed, const struct value *value)
{
    void **seen = table_insert(listed, value->name, strlen(value->name));
    if (*seen || !value->view.tensor || view_is_constant(&value->view) || value->is_input)
        return;
    *seen = listed;
    text_add(flags, " --to ");
    add_quoted(flags, value->name);
}

static bool reads_only_imported(const struct importer *importer, const struct onnx_node *node)
{
    for (int i = 0; i < node->inputs.count; i++)
        if (*node->inputs.items[i] && !find_value(importer, node->inputs.items[i])->view.tensor)
            return false;
    return true;
}

/* The flags that keep all that was imported, if what stopped the import is only the choosing of boxes. Or NULL. */
static const char *cut_before_selection(const struct importer *importer)
{
    bool selects = false;
    for (int i = 0; i < importer->problems.count; i++) {
        const struct onnx_node *node = importer->problems.items[i].node;
        selects |= is_selection(node);
        if (!is_selection(node) && !text_equal(node->op, "NonZero") && reads_only_imported(importer, node))
            return NULL;
    }
    struct text flags = {.arena = importer->graph->arena};
    struct table listed = {.arena = importer->graph->arena};
    for (int i = 0; i < importer->order.count; i++) {
        const struct onnx_node *node = &importer->file.nodes.items[importer->order.items[i]];
        bool imported = false;
        for (int j = 0; j < node->outputs.count; j++)
            imported |= find_value(importer, node->outputs.items[j])->view.tensor != NULL;
        for (int j = 0; j < node->inputs.count && !imported; j++)
            add_cut(&flags, &listed, find_value(importer, node->inputs.items[j]));
    }
    for (int i = 0; i < importer->outputs.count; i++)
        add_cut(&flags, &listed, importer->outputs.items[i]);
    return selects ? flags.data : NULL;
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
        const struct onnx_node *node = importer->problems.items[i].node;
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
    const char *cut = cut_before_selection(importer);
    return cut ? error_hint(err,
                            "only a detector's post-processing is in the way; do that in your own code, and cut it off "
                            "with:\n%s",
                            cut + 1)
               : error_hint(err, "docs/operators.md lists what is supported; --from and --to import a part of a model");
}
