/* The sizes that a model leaves open. One that has a name has one value in all the inputs. */

#include <string.h>

#include "host/import/core/importer.h"

enum { MOST_NAMES_SHOWN = 16, LONGEST_SUM = 200 };

const char *symbol_of(const struct declaration *type, int axis)
{
    bool is_open = type && type->has_shape && axis < type->shape.rank && type->shape.sizes[axis] < 0;
    return is_open && type->symbols[axis] && *type->symbols[axis] && !text_equal(type->symbols[axis], "?")
               ? type->symbols[axis]
               : NULL;
}

const char *declared_shape(struct arena *arena, const struct declaration *type)
{
    struct text text = {.arena = arena};
    for (int axis = 0; axis < type->shape.rank; axis++) {
        const char *symbol = symbol_of(type, axis);
        int64_t size = type->shape.sizes[axis];
        text_join(&text, "x",
                  size < 0 ? arena_printf(arena, "[%s]", symbol ? symbol : "?")
                           : arena_printf(arena, "%lld", (long long)size));
    }
    return type->shape.rank ? text_string(&text) : "scalar";
}

string_list size_names(const struct importer *importer)
{
    struct arena *arena = importer->graph->arena;
    struct table seen = {.arena = arena};
    string_list names = {0};
    for (int i = 0; i < importer->inputs.count * MAX_RANK; i++) {
        const char *symbol = symbol_of(importer->inputs.items[i / MAX_RANK]->type, i % MAX_RANK);
        if (symbol && !table_find(&seen, symbol, strlen(symbol))) {
            *table_insert(&seen, symbol, strlen(symbol)) = (void *)symbol;
            LIST_PUSH(arena, names, symbol);
        }
    }
    return names;
}

bool names_a_size(const string_list *names, const struct shape_hint *hint)
{
    return hint->name && !hint->is_file && text_index(names->items, names->count, hint->name) >= 0;
}

static const struct size *value_of(const struct importer *importer, const char *symbol)
{
    return table_find(&importer->symbols, symbol, strlen(symbol));
}

static void set_value(struct importer *importer, const char *symbol, const struct size *value)
{
    *table_insert(&importer->symbols, symbol, strlen(symbol)) = (void *)value;
}

static bool is_in_a_port(const struct importer *importer, const char *symbol)
{
    for (int i = 0; i < importer->inputs.count * MAX_RANK; i++) {
        const struct value *input = importer->inputs.items[i / MAX_RANK];
        const char *own = symbol_of(input->type, i % MAX_RANK);
        if (!input->state && own && text_equal(own, symbol))
            return true;
    }
    return false;
}

/* A size that only states have is one along which they grow, from 0. */
static void set_range(struct importer *importer, const char *symbol, const struct shape_hint *hint, int axis,
                      bool is_kept)
{
    struct graph *graph = importer->graph;
    int64_t least = is_kept ? 0 : hint->least[axis], most = hint->shape.sizes[axis];
    const struct size *known = value_of(importer, symbol);
    if (known && !size_is_constant(known)) {
        GRAPH_REQUIRE(graph, known->least == least && known->most == most,
                      "%s: the size %s is already given as %lld..%lld", hint->source, symbol, (long long)known->least,
                      (long long)known->most);
        return;
    }

    struct size *slot = size_slot(graph->sizes, symbol, least, most);
    slot->is_kept = is_kept;
    LIST_PUSH(graph->arena, graph->named_sizes, slot);
    set_value(importer, symbol, slot);
}

static bool gives_range(const struct shape_hint *hint, int axis)
{
    return !hint->is_file && hint->least[axis] < hint->shape.sizes[axis];
}

/* An axis that has no name is called after its input. */
static const char *name_of_range(struct importer *importer, const struct value *input, int axis)
{
    const char *symbol = symbol_of(input->type, axis);
    return symbol ? symbol : arena_printf(importer->graph->arena, "%s.%d", input->name, axis);
}

static void apply_input_hint(struct importer *importer, const struct value *input, const struct shape_hint *hint)
{
    const struct declaration *type = input->type;
    bool has_shape = type && type->has_shape, fits = !has_shape || hint->shape.rank == type->shape.rank;
    for (int axis = 0; fits && has_shape && axis < type->shape.rank; axis++)
        fits = type->shape.sizes[axis] < 0 ||
               (type->shape.sizes[axis] == hint->shape.sizes[axis] && !gives_range(hint, axis));
    GRAPH_REQUIRE(importer->graph, fits, "%s has the shape %s, but the input '%s' is %s", hint->source,
                  shape_label(&hint->shape).text, input->name, declared_shape(importer->graph->arena, type));

    for (int axis = 0; axis < hint->shape.rank; axis++) {
        const char *symbol = symbol_of(type, axis);
        const struct size *known = symbol ? value_of(importer, symbol) : NULL;
        if (gives_range(hint, axis))
            set_range(importer, name_of_range(importer, input, axis), hint, axis,
                      input->state && !(symbol && is_in_a_port(importer, symbol)));
        else if (symbol && text_is_identifier(symbol) && (!known || size_is_constant(known)))
            set_value(importer, symbol, size_constant(importer->graph->sizes, hint->shape.sizes[axis]));
    }
}

static void apply_size_hint(struct importer *importer, const struct shape_hint *hint)
{
    struct graph *graph = importer->graph;
    const struct size *known = value_of(importer, hint->name);
    GRAPH_REQUIRE(graph, hint->shape.rank == 1, "%s: that is the name of a size, which takes one number or range",
                  hint->source);
    if (gives_range(hint, 0)) {
        set_range(importer, hint->name, hint, 0, !is_in_a_port(importer, hint->name));
        return;
    }
    GRAPH_REQUIRE(graph, !known || size_is(known, hint->shape.sizes[0]), "%s: that size is already given as %s",
                  hint->source, size_is_constant(known) ? size_text(graph->arena, known) : "a range");
    set_value(importer, hint->name, size_constant(graph->sizes, hint->shape.sizes[0]));
}

void bind_symbols(struct importer *importer, const string_list *names)
{
    const struct shape_hint *hints = importer->options->hints.items;
    for (int i = 0; i < importer->options->hints.count; i++)
        if (hints[i].input >= 0)
            apply_input_hint(importer, importer->inputs.items[hints[i].input], &hints[i]);
    for (int i = 0; i < importer->options->hints.count; i++)
        if (hints[i].input < 0 && names_a_size(names, &hints[i]))
            apply_size_hint(importer, &hints[i]);
}

/* A number, a name, or a number times a name. */
static const struct size *value_of_term(struct importer *importer, char *term)
{
    int64_t number;
    const char *first = text_split(&term, '*');
    if (!parse_integer(first, 0, MAX_ELEMENTS, &number))
        return term ? NULL : value_of(importer, first);

    const struct size *value = term ? value_of(importer, text_trim(term)) : size_constant(importer->graph->sizes, 1);
    return value ? size_scale(importer->graph->sizes, value, number) : NULL;
}

/* Exporters name a size by how it follows from others, as in "past + 1". */
static const struct size *value_of_sum(struct importer *importer, const char *symbol)
{
    struct sizes *sizes = importer->graph->sizes;
    const struct size *sum = value_of(importer, symbol);
    if (sum || strlen(symbol) > LONGEST_SUM)
        return sum;

    sum = size_constant(sizes, 0);
    for (int sign = 1;; sign = *symbol++ == '-' ? -1 : 1) {
        size_t length = strcspn(symbol, "+-");
        const struct size *term = value_of_term(importer, arena_string(importer->graph->arena, symbol, length));
        if (!term)
            return NULL;
        sum = size_step(sizes, sum, term, sign);
        symbol += length;
        if (!*symbol)
            return sum->least >= 0 ? sum : NULL;
    }
}

const struct size *size_of_axis(struct importer *importer, const struct value *input, const struct shape_hint *hint,
                                int axis)
{
    const char *symbol = symbol_of(input->type, axis);
    const struct size *named = symbol ? value_of_sum(importer, symbol) : NULL;
    if (hint && gives_range(hint, axis))
        return value_of(importer, name_of_range(importer, input, axis));
    if (hint && (!hint->is_file || !named || size_is_constant(named)))
        return size_constant(importer->graph->sizes, hint->shape.sizes[axis]);
    if (named || input->type->shape.sizes[axis] < 0)
        return named;
    return size_constant(importer->graph->sizes, input->type->shape.sizes[axis]);
}

static bool is_sum_of_names(struct arena *arena, const string_list *names, const char *symbol)
{
    static const char operators[] = "+-*";
    if (!strpbrk(symbol, operators) || strlen(symbol) > LONGEST_SUM)
        return false;

    char *rest = arena_printf(arena, "%s", symbol);
    for (char *term; (term = strsep(&rest, operators));) {
        int64_t number;
        term = text_trim(term);
        if (!parse_integer(term, 0, MAX_ELEMENTS, &number) && text_index(names->items, names->count, term) < 0)
            return false;
    }
    return true;
}

struct open_axis describe_axis(struct importer *importer, const string_list *names, const struct value *input,
                               const struct shape_hint *hint, int axis)
{
    const char *symbol = symbol_of(input->type, axis);
    const struct size *size = size_of_axis(importer, input, hint, axis);
    if (!hint && symbol && is_sum_of_names(importer->graph->arena, names, symbol) && !value_of(importer, symbol))
        return (struct open_axis){.kind = AXIS_DERIVED, .name = symbol};
    if (!size)
        return (struct open_axis){.kind = AXIS_OPEN, .name = symbol};
    return (struct open_axis){.kind = AXIS_KNOWN, .least = size->least, .most = size->most, .name = symbol};
}

/* The flags for all the names that have no value, but for a batch's and for those that are sums of others. */
static const char *flags_by_name(struct importer *importer)
{
    struct text flags = {.arena = importer->graph->arena};
    string_list shown = {0};
    for (int i = 0; i < importer->inputs.count * MAX_RANK && shown.count < MOST_NAMES_SHOWN; i++) {
        const struct value *input = importer->inputs.items[i / MAX_RANK];
        const char *symbol = i % MAX_RANK ? symbol_of(input->type, i % MAX_RANK) : NULL;
        if (!symbol || value_of(importer, symbol) || strchr(symbol, '+') ||
            text_index(shown.items, shown.count, symbol) >= 0)
            continue;
        LIST_PUSH(flags.arena, shown, symbol);
        text_add(&flags, " --shape %s=N", shell_word(flags.arena, symbol));
    }
    return text_string(&flags);
}

void ask_for_shape(struct importer *importer, const struct value *input)
{
    enum { USUAL_SIDE = 224 };
    struct arena *arena = importer->graph->arena;
    const struct declaration *type = input->type;
    if (!type || !type->has_shape)
        graph_fail(importer->graph, "the model does not say what shape '%s' has; give it, as in --shape %s=%s",
                   input->name, input->name, importer->source.format->example_shape);

    const int64_t *sizes = type->shape.sizes;
    bool is_image =
        type->shape.rank == 4 && (sizes[1] == 1 || sizes[1] == 3 || sizes[3] == 1 || sizes[3] == 3) && !input->state;
    struct text example = {.arena = arena};
    for (int axis = 0; axis < type->shape.rank; axis++) {
        long long size = sizes[axis] >= 0 ? sizes[axis] : !axis ? 1 : is_image ? USUAL_SIDE : -1;
        text_join(&example, "x", size < 0 ? "N" : arena_printf(arena, "%lld", size));
    }

    const char *by_name = flags_by_name(importer);
    graph_fail(importer->graph,
               "the input '%s' is %s, with sizes left open; fix them, as in --shape %s=%s%s%s\n"
               "a range, such as 1..512, lets a size vary from run to run",
               input->name, declared_shape(arena, type), input->name, text_string(&example),
               *by_name ? ", or by name with" : "", by_name);
}
