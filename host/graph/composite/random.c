/* Each random number is a hash of the run's key, its node, its trip of any loops and its position. So no order of
 * computing them matters, and they are the same on every target and with any number of threads. */

#include "host/graph/composite/random.h"

#include "common/base/random.h"
#include "host/graph/composite/composite.h"

#include <math.h>

enum { WORD_BITS = 32, FLOAT_BITS = 24 };

/* MurmurHash3's finalizer, of u32. */
static int add_mixing(struct formula *f, int x)
{
    static const struct {
        int shift;
        uint32_t factor;
    } rounds[] = {{16, 0x85EBCA6BU}, {13, 0xC2B2AE35U}};
    for (int i = 0; i < COUNT_OF(rounds); i++) {
        x = formula_binary(f, OP_XOR, x, formula_with(f, OP_SHIFT_RIGHT, x, rounds[i].shift));
        x = formula_with(f, OP_MULTIPLY, x, rounds[i].factor);
    }
    return formula_binary(f, OP_XOR, x, formula_with(f, OP_SHIFT_RIGHT, x, rounds[0].shift));
}

/* Of u32, with a key of two scalars. */
static struct view hashed(struct graph *graph, struct view x, const struct view key[2])
{
    struct formula f = {0};
    int value = formula_input(&f, 0, DTYPE_U32);
    for (int i = 0; i < 2; i++)
        value = add_mixing(&f, formula_binary(&f, OP_XOR, value, formula_input(&f, 1 + i, DTYPE_U32)));
    return graph_map(graph, &f, (struct view[]){x, key[0], key[1]}, 3);
}

static void stir_into(struct graph *graph, struct view key[2], struct view word)
{
    struct view first = hashed(graph, word, key);
    key[1] = hashed(graph, word, (struct view[]){key[1], first});
    key[0] = first;
}

static void make_key(struct graph *graph, uint64_t stream, struct view key[2])
{
    for (int i = 0; i < 2; i++) {
        if (!graph->random_key[i]) {
            struct size *slot = size_slot(graph->sizes, i ? "key_high" : "key_low", 0, UINT32_MAX);
            slot->from_data = true;
            graph->random_key[i] = slot;
        }
        key[i] = graph_size_scalar(graph, graph->random_key[i], DTYPE_U32);
    }

    uint32_t own = (uint32_t)hash_mix(stream) + (uint32_t)graph->draws++;
    stir_into(graph, key, graph_scalar(graph, DTYPE_U32, own));
    for (const struct scope *scope = graph->scope; scope; scope = scope->outer) {
        const struct size *counter = scope->nodes.items[0]->control.slot;
        if (!scope->is_branch)
            stir_into(graph, key, graph_size_scalar(graph, counter, DTYPE_U32));
    }
}

/* In row-major order at the sizes in force, so that no bound changes the numbers. */
static struct view element_numbers(struct graph *graph, const struct shape *shape)
{
    /* A sum of constants would be stored, at the size of the whole tensor. */
    struct view numbers = graph_copy_in_each_run(graph, graph_scalar(graph, DTYPE_U32, 0));
    for (int axis = 0; axis < shape->rank; axis++) {
        struct view unit = graph_size_scalar(graph, graph_extents(graph, shape, axis + 1, shape->rank), DTYPE_U32);
        struct view steps = graph_binary(graph, OP_MULTIPLY, graph_positions(graph, DTYPE_U32, shape, axis), unit);
        numbers = graph_binary(graph, OP_ADD, numbers, steps);
    }
    return numbers;
}

/* f64 in [0, 1), whose 24 bits a float holds exactly. */
static struct view unit_numbers(struct graph *graph, struct view numbers, uint64_t stream)
{
    struct view key[2];
    make_key(graph, stream, key);
    struct view bits = graph_with(graph, OP_SHIFT_RIGHT, hashed(graph, numbers, key), WORD_BITS - FLOAT_BITS);
    struct view whole = graph_cast(graph, graph_cast(graph, bits, DTYPE_I32), DTYPE_F64);
    return graph_with(graph, OP_MULTIPLY, whole, ldexp(1, -FLOAT_BITS));
}

struct view graph_random_uniform(struct graph *graph, const struct shape *shape, uint64_t stream)
{
    graph_check_shape(graph, shape);
    return unit_numbers(graph, element_numbers(graph, shape), stream);
}

/* By Box and Muller's method. */
struct view graph_random_normal(struct graph *graph, const struct shape *shape, uint64_t stream)
{
    graph_check_shape(graph, shape);
    struct view numbers = element_numbers(graph, shape);
    struct view above_zero = graph_with(graph, OP_ADD, unit_numbers(graph, numbers, stream), ldexp(0.5, -FLOAT_BITS));
    struct view square = graph_with(graph, OP_MULTIPLY, graph_unary(graph, OP_LOG, above_zero), -2);
    struct view angle = graph_with(graph, OP_MULTIPLY, unit_numbers(graph, numbers, stream), 2 * M_PI);
    return graph_binary(graph, OP_MULTIPLY, graph_unary(graph, OP_SQRT, square), graph_unary(graph, OP_COS, angle));
}
