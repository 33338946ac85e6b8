/* For DOT_TWO_STEPS, on a core that multiplies on one of its two pipes. Sixteen products take smull and smlal there,
 * and saddlp and add on the other. The core looks only so far ahead, so those two follow a little later, and operands
 * are loaded a row before their use. */
#include "host/codegen/assembly.h"

enum { X_REGISTERS = 4, FIRST_WEIGHT = X_REGISTERS, LEAST_TEMPORARIES = 6, MOST_TEMPORARIES = 8, PAIR_BYTES = 2 };

/* Each holds two vectors' weights for one step. */
static int registers_per_step(const struct tile *tile)
{
    return (int)divide_up(tile->vectors, 2);
}

static int spare_registers(const struct tile *tile)
{
    return VECTOR_REGISTERS - tile->rows * tile->vectors - FIRST_WEIGHT - 2 * registers_per_step(tile);
}

/* Steps that are left over run at half the speed, which a short sum would feel. */
int byte_loop_steps(const struct tile *tile)
{
    if (spare_registers(tile) < LEAST_TEMPORARIES || tile->unroll == 1)
        return 0;
    return tile->depth_multiple == 2 ? 2 : tile->unroll;
}

static int weight_register(const struct assembly *a, int step, int vector)
{
    return FIRST_WEIGHT + step * registers_per_step(a->tile) + vector / 2;
}

/* A turn is two steps of one row. Turns alternate between two pairs of registers. */
static int turn_count(const struct assembly *a)
{
    return a->steps / 2 * a->tile->rows;
}

static int x_register(const struct assembly *a, int turn, int step)
{
    return turn % turn_count(a) % 2 * 2 + step;
}

/* Of vectors of sums in a round, two steps at a time. */
static int unit_count(const struct assembly *a)
{
    return a->steps / 2 * a->sums;
}

/* They go round a whole number of times in a round. */
static int temporaries(const struct assembly *a)
{
    int count = MIN(MOST_TEMPORARIES, spare_registers(a->tile));
    while (unit_count(a) % count)
        count--;
    return count;
}

static int temporary(const struct assembly *a, int unit)
{
    return weight_register(a, 2, 0) + unit % temporaries(a);
}

/* Two steps of the register that holds this vector. After the last round those are the panel's sums of columns, which
 * take as many bytes. */
static void load_weights(struct assembly *a, int vector)
{
    int vectors = a->tile->vectors, first = vector - vector % 2, step_bytes = vectors * HALF_BYTES;
    for (int step = 0; step < 2; step++)
        text_add(&a->text, "ldr %c%d, [$%d, #%d]\n", first + 1 < vectors ? 'q' : 'd', weight_register(a, step, first),
                 a->b_pointer, step * step_bytes + first * HALF_BYTES);
    if (first + 2 < vectors)
        return;
    text_add(&a->text, "add $%d, $%d, #%d\n", a->b_pointer, a->b_pointer, 2 * step_bytes);
    a->b_moved += 2 * step_bytes;
}

static void load_x(struct assembly *a, int turn)
{
    for (int step = 0; step < 2; step++)
        text_add(&a->text, "ld1r {v%d.8h}, [$%d], #%d\n", x_register(a, turn, step),
                 a->first_row + turn % a->tile->rows, PAIR_BYTES);
}

/* Nothing may follow x, so the last round loads again what it has had. The fillers have counted the round by then. */
static void load_next_x(struct assembly *a, int turn, int *fillers)
{
    if ((turn + 1) % turn_count(a) == 0) {
        while (add_filler(a, *fillers, false))
            ++*fillers;
        text_add(&a->text, "cset $%d, eq\nsub $%d, $%d, $%d, lsl #2\n", a->half, a->first_row, a->first_row, a->half);
    }
    load_x(a, turn + 1);
}

static void multiply(struct assembly *a, int unit, int *fillers)
{
    int vectors = a->tile->vectors, turn = unit / vectors, vector = unit % vectors;
    bool ends_turn = vector == vectors - 1, is_last_row = (turn + 1) % a->tile->rows == 0;
    bool alternates = x_register(a, turn, 0) != x_register(a, turn + 1, 0);
    if (vector == 0 && alternates)
        load_next_x(a, turn, fillers);

    const char *half = vector % 2 ? "2" : "", *shape = vector % 2 ? "16b" : "8b";
    for (int step = 0; step < 2; step++)
        text_add(&a->text, "%s%s v%d.8h, v%d.%s, v%d.%s\n", step ? "smlal" : "smull", half, temporary(a, unit),
                 weight_register(a, step, vector), shape, x_register(a, turn, step), shape);

    if (ends_turn && !alternates)
        load_next_x(a, turn, fillers);
    if (is_last_row && (vector % 2 || ends_turn))
        load_weights(a, vector);
}

/* What follows the multiplications of unit number `now`, for those of the units [0, end) that are due. */
static void add_earlier(struct assembly *a, int now, int end)
{
    int widened = now - temporaries(a) / 2, added = now - (temporaries(a) - 1);
    if (widened >= 0 && widened < end)
        text_add(&a->text, "saddlp v%d.4s, v%d.8h\n", temporary(a, widened), temporary(a, widened));
    if (added >= 0) {
        int sum = a->first_sum + added % a->sums;
        text_add(&a->text, "add v%d.4s, v%d.4s, v%d.4s\n", sum, sum, temporary(a, added));
    }
}

static void add_round(struct assembly *a, int first)
{
    int fillers = 0, end = first + unit_count(a);
    a->b_moved = 0;
    for (int unit = first; unit < end; unit++) {
        multiply(a, unit, &fillers);
        add_earlier(a, unit, end);
        fillers += add_filler(a, fillers, false);
    }
}

/* The first round is a copy that has nothing to finish. */
void write_byte_loop(struct assembly *a)
{
    int count = unit_count(a);
    a->used_registers = temporary(a, 0) + temporaries(a);
    load_x(a, 0);
    for (int vector = 0; vector < a->tile->vectors; vector += 2)
        load_weights(a, vector);
    add_round(a, 0);
    text_add(&a->text, "b.eq 2f\n1:\n");
    add_round(a, count);
    text_add(&a->text, "b.ne 1b\n2:\n");
    for (int now = count; now < count + temporaries(a) - 1; now++)
        add_earlier(a, now, count);
}
