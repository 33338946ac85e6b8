#include "host/template/parts/tiling.h"

#include "host/cost/estimate.h"

#include <math.h>

static int64_t registers_needed(const struct arithmetic *arithmetic, struct tile_form form)
{
    const struct target *target = arithmetic->target;
    if (arithmetic->dot->form == DOT_TWO_STEPS) /* x is spread as it is loaded */
        return form.rows * form.vectors + round_up(form.vectors, 2) + arithmetic->dot->temporaries;
    if (form.crossed) /* two steps of both, and two sums of them unless those can take x's place */
        return (form.rows + 2) * form.vectors + (form.crossed > 1 ? 4 : 2);
    bool sse = !target_holds_x(target) &&
               target->lanes == 4; /* it has no multiply-add, and needs a register for the product */
    int64_t for_x = target_holds_x(target) ? divide_up(form.rows, form.packed ? 4 : 1) : 1;
    int64_t for_w = form.pipelined ? 2 * form.vectors : form.rows == 1 ? 1 : form.vectors;
    return form.rows * form.vectors + for_x + for_w + MAX(arithmetic->dot->temporaries, sse);
}

bool tile_fits(const struct arithmetic *arithmetic, struct tile_form form)
{
    bool has_loop = !form.pipelined || dtype_is_float(arithmetic->dot->a) || form.vectors <= 2;
    return has_loop && registers_needed(arithmetic, form) <= arithmetic->target->registers;
}

void declare_tile_knobs(struct arena *arena, const struct arithmetic *arithmetic, int64_t rows, int64_t columns,
                        struct space *space)
{
    const struct target *target = arithmetic->target;
    int64_t most_vectors = rows <= 4 ? MAX_TILE_VECTORS : target->registers > 16 ? 6 : 4;
    space_add_range(arena, space, "tile_rows", 1, MIN(rows, target->registers > 16 ? 14 : 12));
    space_add_range(arena, space, "tile_vectors", 1, MIN(divide_up(columns, arithmetic->lanes), most_vectors));
}

void declare_pipeline_knob(struct arena *arena, const struct arithmetic *arithmetic, struct space *space)
{
    knob_when_absent(space_add_range(arena, space, "split_loads", 0, arithmetic_can_split_loads(arithmetic)), 0);
}

/* Of one step of all the tiles that cover a matrix: the whole ones, and those at its last rows and columns. */
static double tiling_cycles(const struct arithmetic *arithmetic, int64_t rows, int64_t columns, struct tile_form form)
{
    int64_t vectors = divide_up(columns, arithmetic->lanes);
    struct step step = {.dot = arithmetic->dot,
                        .unroll = form.pipelined ? SPLIT_UNROLL : usual_unroll(arithmetic, false),
                        .packed = form.packed,
                        .pipelined = form.pipelined,
                        .decodings = arithmetic->types->w != arithmetic->dot->b};
    double cycles = 0;
    for (int last_rows = 0; last_rows < 2; last_rows++) {
        for (int last_columns = 0; last_columns < 2; last_columns++) {
            int64_t strips = last_rows ? 1 : rows / form.rows, panels = last_columns ? 1 : vectors / form.vectors;
            step.rows = last_rows ? rows % form.rows : form.rows;
            step.vectors = last_columns ? vectors % form.vectors : form.vectors;
            if (step.rows && step.vectors)
                cycles += (double)(strips * panels) * step_cycles(arithmetic->target, &step, MISSES_USUAL);
        }
    }
    return cycles;
}

double choose_tile(const struct arithmetic *arithmetic, int64_t rows, int64_t columns, bool packed,
                   const struct space *space, struct config *config)
{
    const struct target *target = arithmetic->target;
    bool is_assembly = arithmetic_splits_loads(arithmetic) || arithmetic->dot->form == DOT_TWO_STEPS;
    int spare =
        target_holds_x(target) && !packed && !is_assembly ? 2 : 0; /* LLVM loads the next step's weights early */
    double least = INFINITY;
    struct tile_form form = {.packed = packed, .pipelined = arithmetic_splits_loads(arithmetic)};
    for (form.rows = 1 + packed; form.rows <= MIN(rows, space->knobs[KNOB_TILE_ROWS].count); form.rows++) {
        for (int choice = 0; choice < space->knobs[KNOB_TILE_VECTORS].count; choice++) {
            form.vectors = space->knobs[KNOB_TILE_VECTORS].values[choice];

            double cost = tiling_cycles(arithmetic, rows, columns, form);
            if (cost < least && tile_fits(arithmetic, form) &&
                registers_needed(arithmetic, form) + spare <= target->registers) {
                least = cost;
                config_set_at_most(space, config, KNOB_TILE_ROWS, form.rows);
                config_set_at_most(space, config, KNOB_TILE_VECTORS, form.vectors);
            }
        }
    }
    return least;
}

void fix_tile_vectors(struct arena *arena, const struct arithmetic *arithmetic, int64_t columns, struct space *space)
{
    enum { MANY_ROWS = 120 };
    struct arithmetic tall = *arithmetic;
    struct space all = {0};
    struct config best = {0};
    tall.rows = MANY_ROWS;
    declare_tile_knobs(arena, &tall, MANY_ROWS, columns, &all);
    choose_tile(&tall, MANY_ROWS, columns, false, &all, &best);

    struct knob *vectors = &space->knobs[KNOB_TILE_VECTORS];
    vectors->values = &all.knobs[KNOB_TILE_VECTORS].values[best.choices[KNOB_TILE_VECTORS]];
    vectors->count = 1;
}

/* On NEON an unpacked tile needs it, to load x as vectors. On ARMv7 a packed one would spill. */
int64_t usual_unroll(const struct arithmetic *arithmetic, bool packed)
{
    const struct target *target = arithmetic->target;
    if (arithmetic_splits_loads(arithmetic))
        return 1;
    return target->arch == ARCH_AARCH64 ? 4 : packed ? 1 : target_holds_x(target) ? 4 : 2;
}

int64_t usual_prefetch(const struct arithmetic *arithmetic)
{
    const struct target *target = arithmetic->target;
    double usual_step_cycles = 0.5 * target->registers * target->lanes / target->multiply_adds_per_cycle;
    return target->needs_prefetch ? (int64_t)MAX(target->memory_latency / usual_step_cycles, 16) : 0;
}

void tile_stream_weights(struct builder *b, struct tile *tile, expr distance, expr strip, struct extent strips)
{
    enum { FEWER_BY = 4 }; /* where they vary, a run with far fewer than usual must still fetch it all */
    int64_t shares = extent_varies(strips) ? divide_up(strips.usual, FEWER_BY) : strips.most;
    tile->ahead_shares = shares;
    strip = shares < strips.most ? ir_with(b, OP_MIN, strip, (double)shares - 1) : strip;
    tile->ahead = ir_step(b, ir_step(b, tile->b_start, distance, 1), strip, tile->b_step * tile->usual_depth / shares);
}

void tile_prefetch_rows(struct tile *tile, int64_t next_tile)
{
    enum { NEAR_BYTES = 192, LONG_ROW_BYTES = 1024, FARTHEST_BYTES = 32000, ALIGNMENT = 8 };
    int64_t size = dtype_size(tile->a->dtype);
    bool is_long = tile->usual_depth * tile->a_step * size > LONG_ROW_BYTES || next_tile * size > FARTHEST_BYTES;
    is_long |= next_tile * size % LONG_ROW_BYTES == 0 &&
               next_tile * size / tile->rows >= LONG_ROW_BYTES; /* two tiles' rows would meet in a few of L1's sets */
    tile->a_ahead = round_up(is_long ? NEAR_BYTES : next_tile * size, ALIGNMENT) / size;
}
