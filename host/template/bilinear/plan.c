#include "host/template/bilinear/plan.h"
#include "host/cost/estimate.h"
#include "host/template/bilinear/crossing.h"

#include <math.h>
#include <string.h>

enum { LINE_BYTES = 64, MOST_GROUP_PANELS = 64, LEAST_CROSSED_CHANNELS = 16 };
enum { TRANSFORM_OPERATIONS = 8 }; /* for each vector of v and of m, with its loads and stores */
#define MAX_SCRATCH_BYTES (4 * MIB)
#define TENSOR_SHARE 0.3 /* the bytes of x and y beside those of v and m, usually */
#define COLD_SCRATCH_CROSSINGS 1.0
#define UNFETCHED_SHARE 0.25 /* of a small cache's traffic, which nothing hides */

static const int64_t strip_counts[] = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32};

/* Steps of an odd number of cache lines spread over all of a cache's sets. */
static int64_t odd_lines(int64_t elements, enum dtype dtype)
{
    int64_t per_line = LINE_BYTES / dtype_size(dtype);
    return (divide_up(elements, per_line) | 1) * per_line;
}

/* Transformed integers outgrow a byte. */
static enum dtype u_type(const struct arithmetic *arithmetic)
{
    return sums_integers(arithmetic->types) ? arithmetic->dot->b : arithmetic->types->w;
}

static int64_t u_bytes(const struct bilinear_sizes *sizes)
{
    return sizes->points * sizes->channels * sizes->columns * dtype_size(u_type(&sizes->arithmetic));
}

struct plan bilinear_plan(const struct bilinear_sizes *sizes, const int64_t knobs[])
{
    const struct dot *dot = sizes->arithmetic.dot;
    int lanes = sizes->arithmetic.lanes, x_lanes = arithmetic_x_lanes(&sizes->arithmetic);
    struct plan plan = {.tile_rows = knobs[KNOB_TILE_ROWS], .width = knobs[KNOB_TILE_VECTORS] * lanes};
    plan.strips = divide_up(sizes->rows, plan.tile_rows);
    plan.block_strips = divide_up(plan.strips, divide_up(plan.strips, knobs[BILINEAR_BLOCK_STRIPS]));
    plan.blocks = divide_up(plan.strips, plan.block_strips);
    plan.block_rows = MIN(plan.block_strips * plan.tile_rows, sizes->rows);
    plan.panels = divide_up(sizes->columns, plan.width);
    plan.groups = divide_up(plan.panels, knobs[BILINEAR_GROUP_PANELS]);
    plan.group_panels = divide_up(plan.panels, plan.groups);
    plan.part_groups = divide_up(plan.groups, knobs[BILINEAR_COLUMN_PARTS]);
    plan.parts = divide_up(plan.groups, plan.part_groups);
    plan.shares_v = knobs[BILINEAR_SHARE_X];
    plan.m_pitch = plan.group_panels * plan.width;
    plan.v_pitch = sizes->channels % 256 ? round_up(sizes->channels, x_lanes) : odd_lines(sizes->channels, dot->a);
    plan.v_step = odd_lines((knobs[BILINEAR_SHARE_X] ? sizes->rows : plan.block_rows) * plan.v_pitch, dot->a);
    plan.m_step = odd_lines(plan.block_rows * plan.m_pitch, dot->sum);
    return plan;
}

struct panels bilinear_panels(const struct bilinear_sizes *sizes, const int64_t knobs[])
{
    int64_t steps = sizes->channels + (knobs[BILINEAR_CROSSED] ? BALANCE_FIELDS : 0);
    struct panels panels =
        panels_of(&sizes->arithmetic, 1, sizes->columns, sizes->points, steps, knobs[KNOB_TILE_VECTORS]);
    panels.dtype = u_type(&sizes->arithmetic);
    panels.bits = 8 * dtype_size(panels.dtype);
    panels.trailer = sizes->mixes_weights || knobs[BILINEAR_CROSSED] ? sizes->scale_count : 0;
    return panels;
}

int64_t bilinear_point_steps(const struct bilinear_sizes *sizes, const int64_t knobs[])
{
    struct panels panels = bilinear_panels(sizes, knobs);
    return round_up(panels.channels, panels.products);
}

void bilinear_declare_knobs(struct arena *arena, const struct problem *problem, const struct bilinear_sizes *sizes,
                            bool crosses, struct space *space)
{
    bool threaded = problem->threads > 1 && !sizes->columns_overlap;
    declare_tile_knobs(arena, &sizes->arithmetic, sizes->rows, sizes->columns, space);
    space_add(arena, space, "block_strips", strip_counts, COUNT_OF(strip_counts));
    space_add_blocks(arena, space, "column_parts", 1, threaded ? 4 * (int64_t)problem->threads : 1);
    space_add_range(arena, space, "share_x", 0, threaded);
    space_add(arena, space, "unroll", (const int64_t[]){1, 2, 4}, 3);
    space_add(arena, space, "prefetch_w", (const int64_t[]){0, 16}, 2);
    space_add_range(arena, space, "stream_w", 0, 1);
    declare_pipeline_knob(arena, &sizes->arithmetic, space);
    const struct target *target = problem->target;
    knob_when_absent(space_add_blocks(arena, space, "group_panels", 1, target->large_cache ? 1 : MOST_GROUP_PANELS), 1);
    knob_when_absent(space_add_range(arena, space, "prefetch_x", 0, target->needs_prefetch), 0);
    int most_crossed = !crosses ? 0 : target->registers > 16 ? 3 : 1;
    knob_when_absent(space_add_range(arena, space, "crossed_vectors", crosses, most_crossed), 0);
}

static int64_t scratch_bytes(const struct bilinear_sizes *sizes, const struct plan *plan)
{
    const struct dot *dot = sizes->arithmetic.dot;
    return sizes->points * (plan->v_step * dtype_size(dot->a) + plan->m_step * dtype_size(dot->sum));
}

/* The smallest value of the knob that gives as many blocks. */
static int64_t least_block_strips(const struct plan *plan)
{
    int choice = 0;
    while (divide_up(plan->strips, strip_counts[choice]) > plan->blocks)
        choice++;
    return strip_counts[choice];
}

/* Whether a smaller value of a knob gives the same code. */
static bool repeats_a_config(const struct plan *plan, const int64_t knobs[])
{
    return least_block_strips(plan) < knobs[BILINEAR_BLOCK_STRIPS] ||
           knobs[BILINEAR_COLUMN_PARTS] >= 2 * plan->groups || knobs[BILINEAR_GROUP_PANELS] >= 2 * plan->panels ||
           (knobs[BILINEAR_SHARE_X] && plan->parts == 1) || (knobs[BILINEAR_SPLIT_LOADS] && knobs[BILINEAR_UNROLL] > 1);
}

static bool can_cross(const struct bilinear_sizes *sizes, const int64_t knobs[])
{
    return sizes->channels % 2 == 0 && sizes->channels >= LEAST_CROSSED_CHANNELS && knobs[BILINEAR_UNROLL] > 1 &&
           knobs[BILINEAR_CROSSED] < knobs[KNOB_TILE_VECTORS];
}

bool bilinear_valid(const struct bilinear_sizes *sizes, const int64_t knobs[])
{
    if (knobs[BILINEAR_CROSSED] && !can_cross(sizes, knobs))
        return false;
    struct plan plan = bilinear_plan(sizes, knobs);
    struct panels panels = bilinear_panels(sizes, knobs);
    struct tile_form form = {plan.tile_rows, knobs[KNOB_TILE_VECTORS], .pipelined = knobs[BILINEAR_SPLIT_LOADS],
                             .crossed = knobs[BILINEAR_CROSSED]};
    bool can_pack = panels.dtype != DTYPE_F16 || target_converts_halves(sizes->arithmetic.target);
    return can_pack && plan.tile_rows <= sizes->rows && tile_fits(&sizes->arithmetic, form) &&
           !repeats_a_config(&plan, knobs) && scratch_bytes(sizes, &plan) <= MAX_SCRATCH_BYTES &&
           panels_elements(&panels) < MAX_ELEMENTS;
}

/* A line of scratch that the cache loses is fetched to be written, written back, and fetched again. */
double bilinear_reread_bytes(const struct bilinear_sizes *sizes, int threads, const struct plan *plan)
{
    const struct target *target = sizes->arithmetic.target;
    const struct dot *dot = sizes->arithmetic.dot;
    double u = (double)u_bytes(sizes), blocks = (double)plan->blocks, groups = (double)plan->groups;
    if (target->large_cache)
        return (blocks - 1) * large_cache_bus_bytes(target, u);

    double v = (double)(sizes->points * plan->block_rows * plan->v_pitch * dtype_size(dot->a));
    double m = (double)(sizes->points * plan->m_step * dtype_size(dot->sum));
    double x_and_y = (v + m * groups) * TENSOR_SHARE;
    int64_t v_sharers = plan->shares_v ? MIN(plan->parts, threads) : 1, u_sharers = MAX(threads / plan->parts, 1);

    double in_group = v / (double)v_sharers + m + u / groups / (double)u_sharers;
    double in_block = v / (double)v_sharers + m + u / (double)(plan->parts * u_sharers) + x_and_y;
    double v_passes = groups / (double)v_sharers + (plan->shares_v ? -1 : 2 * (double)plan->parts);
    double scratch = (v * MAX(v_passes, 0) + 3 * m * groups) * share_lost(target, threads, in_group);
    double between_blocks = 2 * (plan->shares_v ? m : v + m) * share_lost(target, threads, in_block);
    double weights = u * (passes_in_step(plan->blocks, (int)u_sharers) - 1) * share_lost(target, threads, in_block);

    /* The layers before have left little of the scratch in the cache. */
    double all_scratch = (plan->shares_v ? v * blocks : v * threads) + m * threads;
    double first_use = COLD_SCRATCH_CROSSINGS * MIN(all_scratch, (double)(target_cache(target, threads) * threads) / 2);
    return first_use + weights + blocks * MAX(scratch, between_blocks);
}

/* The work that a plan comes to, without its loops: there are thousands of plans to compare for each layer. */
static double plan_cycles(const struct bilinear_sizes *sizes, const struct problem *problem, const struct plan *plan,
                          double cycles_per_step)
{
    const struct target *target = problem->target;
    const struct arithmetic *arithmetic = &sizes->arithmetic;
    int64_t steps = sizes->points * whole_channels(sizes) / arithmetic->dot->products;
    int64_t row_vectors =
        divide_up(sizes->channels, arithmetic_x_lanes(arithmetic)) + divide_up(sizes->columns, arithmetic->lanes);
    double rereading = bilinear_reread_bytes(sizes, problem->threads, plan);
    struct work products = {.tile_cycles = (double)steps * cycles_per_step,
                            .bus_bytes = (double)u_bytes(sizes) + rereading,
                            .fetches_ahead = true};
    struct work transforms = {.vector_operations =
                                  (double)(TRANSFORM_OPERATIONS * sizes->points * sizes->rows * row_vectors)};
    struct work refills = {0};
    if (!target->large_cache) { /* block_for_pc() evens out the threads' shares itself, and loses no scratch */
        products.items = (double)(plan->blocks * plan->parts);
        refills.bus_bytes = UNFETCHED_SHARE * rereading;
        if (plan->shares_v) { /* its stage does little but write it */
            double v = (double)(sizes->points * plan->v_step * dtype_size(arithmetic->dot->a));
            transforms.bus_bytes = layer_bus_bytes(target, problem->threads, 0, v);
            products.bus_bytes += transforms.bus_bytes;
        }
    }
    return work_cycles(target, &products, problem->threads) + work_cycles(target, &transforms, problem->threads) +
           work_cycles(target, &refills, problem->threads);
}

/* Blocks are as large as the cache allows, and larger still where each pass over the weights is dear. */
static void block_for_pc(const struct bilinear_sizes *sizes, const struct problem *problem, int64_t knobs[])
{
    const struct target *target = problem->target;
    int64_t rows = knobs[KNOB_TILE_ROWS], strips = divide_up(sizes->rows, rows), threads = problem->threads;
    const struct dot *dot = sizes->arithmetic.dot;
    int64_t v_bytes = sizes->channels * dtype_size(dot->a);
    int64_t m_bytes = knobs[KNOB_TILE_VECTORS] * sizes->arithmetic.lanes * dtype_size(dot->sum);
    int64_t row_bytes = sizes->points * (v_bytes + m_bytes);
    bool heavy_weights = u_bytes(sizes) > target->l2;
    int64_t wanted = MAX(target->l2 / 2 / row_bytes, heavy_weights ? 56 : 12);
    wanted = MAX(MIN(wanted, MAX_SCRATCH_BYTES * 3 / 4 / row_bytes) / rows, 1);
    int64_t blocks = divide_up(strips, wanted);
    bool split_columns = blocks < 2 * threads && sizes->columns > sizes->rows && !sizes->columns_overlap;
    if (!split_columns && threads > 1)
        blocks = round_up(MAX(blocks, 2 * threads), threads);

    int choice = 0;
    while (choice + 1 < COUNT_OF(strip_counts) && divide_up(strips, strip_counts[choice]) > blocks)
        choice++;
    knobs[BILINEAR_BLOCK_STRIPS] = strip_counts[choice];
    knobs[BILINEAR_COLUMN_PARTS] = 1;
    int64_t panels = divide_up(sizes->columns, knobs[KNOB_TILE_VECTORS] * sizes->arithmetic.lanes);
    while (split_columns && threads > 1 && 2 * knobs[BILINEAR_COLUMN_PARTS] <= MIN(panels, 2 * threads))
        knobs[BILINEAR_COLUMN_PARTS] *= 2;
    knobs[BILINEAR_SHARE_X] = knobs[BILINEAR_COLUMN_PARTS] > 1 && sizes->rows * row_bytes < MAX_SCRATCH_BYTES * 3 / 4;
    knobs[BILINEAR_STREAM_W] = u_bytes(sizes) > target->l2 / 4;
    knobs[BILINEAR_GROUP_PANELS] = 1;
    struct plan plan = bilinear_plan(sizes, knobs);
    knobs[BILINEAR_BLOCK_STRIPS] = least_block_strips(&plan);
}

/* No size of block keeps everything in a small cache, so the estimate weighs what each one loses. */
static void block_for_board(const struct bilinear_sizes *sizes, const struct problem *problem, double cycles_per_step,
                            int64_t knobs[])
{
    int64_t trial[BILINEAR_KNOBS], most_parts = sizes->columns_overlap ? 1 : problem->threads;
    double least = INFINITY;
    block_for_pc(sizes, problem, knobs);
    knobs[BILINEAR_STREAM_W] = 1;
    memcpy(trial, knobs, sizeof trial);
    for (int i = 0; i < COUNT_OF(strip_counts); i++) {
        for (int64_t group = 1; group <= MOST_GROUP_PANELS; group *= 2) {
            for (int64_t parts = 1; parts <= most_parts; parts *= 2) {
                trial[BILINEAR_BLOCK_STRIPS] = strip_counts[i];
                trial[BILINEAR_GROUP_PANELS] = group;
                trial[BILINEAR_COLUMN_PARTS] = parts;
                trial[BILINEAR_SHARE_X] = parts > 1;
                struct plan plan = bilinear_plan(sizes, trial);
                double cycles = plan_cycles(sizes, problem, &plan, cycles_per_step);
                if (cycles < least && bilinear_valid(sizes, trial)) {
                    least = cycles;
                    memcpy(knobs, trial, sizeof trial);
                }
            }
        }
    }
}

/* Additions and broadcasts are not free: they share the multipliers' registers. So a wide tile is best, with under half
 * of it crossed, but that takes 32 registers. */
static void choose_crossed_tile(const struct bilinear_sizes *sizes, int64_t knobs[])
{
    const struct arithmetic *arithmetic = &sizes->arithmetic;
    int64_t vectors = divide_up(sizes->columns, arithmetic->lanes);
    int64_t even = divide_up(vectors, divide_up(vectors, 5));
    int64_t width = arithmetic->target->registers <= 16 ? 2 : vectors >= 10 ? 5 : MAX(even, 2);
    struct tile_form form = {MIN(sizes->rows, 8), width, .crossed = width == 5 ? 2 : 1};
    while (form.rows > 1 && !tile_fits(arithmetic, form))
        form.rows--;
    knobs[KNOB_TILE_ROWS] = divide_up(sizes->rows, divide_up(sizes->rows, form.rows));
    knobs[KNOB_TILE_VECTORS] = form.vectors;
    knobs[BILINEAR_CROSSED] = form.crossed;
    knobs[BILINEAR_PREFETCH_W] = width < 5 ? 16 : 0;
}

double bilinear_choose_default(const struct bilinear_sizes *sizes, const struct problem *problem,
                               const struct space *space, struct config *config)
{
    double cycles_per_step = choose_tile(&sizes->arithmetic, sizes->rows, sizes->columns, false, space, config);
    int64_t knobs[BILINEAR_KNOBS] = {config_value(space, config, KNOB_TILE_ROWS),
                                     config_value(space, config, KNOB_TILE_VECTORS)};
    if (config_value(space, config, BILINEAR_CROSSED))
        choose_crossed_tile(sizes, knobs);
    knobs[BILINEAR_UNROLL] = usual_unroll(&sizes->arithmetic, false);
    knobs[BILINEAR_SPLIT_LOADS] = arithmetic_splits_loads(&sizes->arithmetic);
    if (problem->target->needs_prefetch) {
        knobs[BILINEAR_PREFETCH_X] = 1;
        knobs[BILINEAR_PREFETCH_W] = usual_prefetch(&sizes->arithmetic);
    }
    if (problem->target->large_cache)
        block_for_pc(sizes, problem, knobs);
    else
        block_for_board(sizes, problem, cycles_per_step, knobs);
    for (int knob = 0; knob < BILINEAR_KNOBS; knob++)
        config_set_at_most(space, config, knob, knobs[knob]);
    struct plan plan = bilinear_plan(sizes, knobs);
    if (!bilinear_valid(sizes, knobs))
        return INFINITY;
    return plan_cycles(sizes, problem, &plan, cycles_per_step) + memory_price(problem->target, problem->threads,
                                                                              (double)u_bytes(sizes),
                                                                              sums_integers(sizes->arithmetic.types));
}
