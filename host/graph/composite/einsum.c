#include <ctype.h>
#include <string.h>

#include "common/base/text.h"
#include "host/graph/composite/composite.h"

enum { LONGEST_EQUATION = 1024 };

/* A tensor with a letter for each axis. Those that an ellipsis stands for are digits, counted from its end. */
struct factor {
    struct view view;
    char letters[MAX_RANK + 1];
};

static void require_fit(struct graph *graph, bool fits)
{
    GRAPH_REQUIRE(graph, fits, "its equation does not fit its operands");
}

static void read_letters(struct graph *graph, const char *text, int unnamed, char letters[MAX_RANK + 1])
{
    static const char digits[] = "76543210";
    int count = 0;
    for (; *text; text += *text == '.' ? 3 : 1) {
        bool is_ellipsis = text_starts(text, "...");
        int added = is_ellipsis ? unnamed : 1;
        require_fit(graph, added >= 0 && count + added <= MAX_RANK && (is_ellipsis || isalpha((unsigned char)*text)));
        memcpy(letters + count, is_ellipsis ? digits + MAX_RANK - added : text, (size_t)added);
        count += added;
    }
    letters[count] = '\0';
}

/* The axes of these letters. One that the factor has twice is its diagonal, and one that it lacks has a size of 1. */
static struct view arrange(struct graph *graph, const struct factor *f, const char *letters)
{
    require_fit(graph, strlen(letters) <= MAX_RANK);
    struct view result = {f->view.tensor, {(int)strlen(letters)}, f->view.offset};
    for (int axis = 0; axis < result.shape.rank; axis++) {
        const char *first = strchr(f->letters, letters[axis]);
        result.shape.sizes[axis] = 1;
        for (const char *found = first; found; found = strchr(found + 1, letters[axis])) {
            struct shape own = f->view.shape;
            if (found == first)
                shape_copy_axis(&result.shape, axis, &own, (int)(found - f->letters));
            graph_match_axes(graph, &result.shape, axis, &own, (int)(found - f->letters));
            result.strides[axis] += f->view.strides[found - f->letters];
        }
    }
    return result;
}

/* Each once: the letters of `all` that are in `a` or not, and in `b` or not. */
static char *letters_where(struct arena *arena, const char *all, const char *a, bool in_a, const char *b, bool in_b)
{
    char *letters = arena_alloc(arena, strlen(all) + 1, 1), *end = letters;
    for (; *all; all++)
        if ((strchr(a, *all) != NULL) == in_a && (strchr(b, *all) != NULL) == in_b && !strchr(letters, *all))
            *end++ = *all;
    return letters;
}

static struct factor sum_all_but(struct graph *graph, const struct factor *f, const char *wanted)
{
    const char *kept = letters_where(graph->arena, f->letters, wanted, true, "", false);
    const char *summed = letters_where(graph->arena, f->letters, wanted, false, "", false);
    struct factor result = {arrange(graph, f, arena_printf(graph->arena, "%s%s", kept, summed))};
    if (*summed)
        result.view = graph_reduce(graph, REDUCE_SUM, result.view, ~0U << strlen(kept));
    result.view.shape.rank = (int)strlen(kept);
    TEXT_COPY(result.letters, kept);
    return result;
}

static struct view as_matrices(struct graph *graph, struct view x, int batch, int row_axes)
{
    GRAPH_REQUIRE_SUPPORTED(graph, batch + 2 <= MAX_RANK, "a tensor may have at most %d dimensions", MAX_RANK);
    struct shape shape = x.shape;
    shape.rank = batch + 2;
    graph_merge_extents(graph, &shape, batch, &x.shape, batch, batch + row_axes);
    graph_merge_extents(graph, &shape, batch + 1, &x.shape, batch + row_axes, x.shape.rank);
    return graph_reshape(graph, x, shape);
}

/* Neither has a letter that only it has and that is not wanted. */
static struct factor contract(struct graph *graph, const struct factor *a, const struct factor *b, const char *wanted)
{
    struct arena *arena = graph->arena;
    const char *shared = letters_where(arena, a->letters, b->letters, true, wanted, true);
    const char *summed = letters_where(arena, a->letters, b->letters, true, wanted, false);
    const char *rows = letters_where(arena, a->letters, b->letters, false, "", false);
    const char *columns = letters_where(arena, b->letters, a->letters, false, "", false);
    struct factor product = {0};
    if (!*summed || !dtype_is_float(view_dtype(&a->view))) {
        const char *all = arena_printf(arena, "%s%s%s%s", shared, rows, columns, summed);
        product.view = graph_binary(graph, OP_MULTIPLY, arrange(graph, a, all), arrange(graph, b, all));
        TEXT_COPY(product.letters, all);
        return sum_all_but(graph, &product, wanted);
    }

    int batch = (int)strlen(shared), row_axes = (int)strlen(rows), depth = (int)strlen(summed);
    struct view left = arrange(graph, a, arena_printf(arena, "%s%s%s", shared, rows, summed));
    struct view right = arrange(graph, b, arena_printf(arena, "%s%s%s", shared, summed, columns));
    product.view =
        graph_matmul(graph, as_matrices(graph, left, batch, row_axes), as_matrices(graph, right, batch, depth));

    struct shape shape = product.view.shape;
    shape.rank = batch;
    require_fit(graph, batch + row_axes + strlen(columns) <= MAX_RANK);
    shape_append(&shape, &left.shape, batch, batch + row_axes);
    shape_append(&shape, &right.shape, batch + depth, right.shape.rank);
    product.view = graph_reshape(graph, product.view, shape);
    TEXT_COPY(product.letters, arena_printf(arena, "%s%s%s", shared, rows, columns));
    return product;
}

/* Without an arrow, the result has the ellipsis, and then the letters that occur once, in order. */
static const char *implied_result(struct arena *arena, const char *operands)
{
    struct text text = {.arena = arena};
    text_add(&text, "...");
    for (int letter = 'A'; letter <= 'z'; letter++)
        if (strchr(operands, letter) && strchr(operands, letter) == strrchr(operands, letter))
            text_add(&text, "%c", letter);
    return text_string(&text);
}

static char *without_spaces(struct arena *arena, const char *text)
{
    char *copy = arena_alloc(arena, strlen(text) + 1, 1);
    for (char *end = copy; *text; text++)
        if (*text != ' ')
            *end++ = *text;
    return copy;
}

struct view graph_einsum(struct graph *graph, const char *equation, const struct view operands[], int count)
{
    struct arena *arena = graph->arena;
    require_fit(graph, count > 0 && strlen(equation) <= LONGEST_EQUATION);
    char *cursor = without_spaces(arena, equation), *arrow = strstr(cursor, "->"), wanted[MAX_RANK + 1] = "";
    const char *result = arrow ? arrow + 2 : implied_result(arena, cursor);
    if (arrow)
        *arrow = '\0';

    struct factor *factors = ARENA_ARRAY(arena, struct factor, count);
    int widest = 0;
    for (int i = 0; i < count; i++) {
        const char *own = strsep(&cursor, ",");
        require_fit(graph, own && operands[i].tensor && !cursor == (i + 1 == count));
        int unnamed = strchr(own, '.') ? operands[i].shape.rank - ((int)strlen(own) - 3) : 0;
        factors[i].view = operands[i];
        read_letters(graph, own, unnamed, factors[i].letters);
        require_fit(graph, (int)strlen(factors[i].letters) == operands[i].shape.rank);
        widest = MAX(widest, unnamed);
    }
    read_letters(graph, result, widest, wanted);

    struct factor product = factors[0];
    for (int i = 1; i < count; i++) {
        const char *later = wanted;
        for (int j = i + 1; j < count; j++)
            later = letters_where(arena, arena_printf(arena, "%s%s", later, factors[j].letters), "", false, "", false);
        struct factor left = sum_all_but(graph, &product, arena_printf(arena, "%s%s", later, factors[i].letters));
        struct factor right = sum_all_but(graph, &factors[i], arena_printf(arena, "%s%s", later, left.letters));
        product = contract(graph, &left, &right, later);
    }
    product = sum_all_but(graph, &product, wanted);
    require_fit(graph, strlen(product.letters) == strlen(wanted));
    return arrange(graph, &product, wanted);
}
