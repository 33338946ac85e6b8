#include "host/template/parts/panels.h"

#include "host/template/parts/geometry.h"

enum { NIBBLE = 4, NIBBLE_MASK = 15 };

struct panels panels_of(const struct arithmetic *arithmetic, int64_t batch, int64_t columns, int64_t taps,
                        int64_t channels, int64_t vectors)
{
    return (struct panels){.batch = batch,
                           .columns = columns,
                           .taps = taps,
                           .channels = channels,
                           .width = (int)vectors * arithmetic->lanes,
                           .lanes = arithmetic->lanes,
                           .products = arithmetic->dot->products,
                           .dtype = arithmetic->types->w,
                           .bits = arithmetic->types->w_bits,
                           .column_sums = arithmetic_needs_column_sums(arithmetic)};
}

static int64_t weights_per_column(const struct panels *panels)
{
    return panels->taps * round_up(panels->channels, panels->products);
}

int64_t panels_depth(const struct panels *panels)
{
    return weights_per_column(panels) + (panels->column_sums ? (int64_t)sizeof(int32_t) : 0);
}

int64_t panels_span(const struct panels *panels, int64_t weights)
{
    return panels->bits == NIBBLE ? weights / 2 : weights;
}

int64_t panels_elements(const struct panels *panels)
{
    int64_t weights = panels->batch * round_up(panels->columns, panels->lanes) * panels_depth(panels);
    return panels_span(panels, weights) + panels->trailer;
}

expr panel_start(struct builder *b, const struct panels *panels, expr batch, expr column)
{
    expr before = ir_scale(b, ir_digit(b, column, panels->bits == NIBBLE ? 2 : 1, 0), panels_depth(panels));
    return ir_step(b, before, batch, panels_elements(panels) / panels->batch);
}

static expr column_sums_start(struct builder *b, const struct panels *panels, expr start, int columns)
{
    return ir_offset(b, start, weights_per_column(panels) * round_up(columns, panels->lanes));
}

expr load_column_sums(struct builder *b, const struct panels *panels, const struct array *packed, expr start,
                      int columns, int vector)
{
    int bytes = panels->lanes * (int)sizeof(int32_t);
    expr index = ir_offset(b, column_sums_start(b, panels, start, columns), (int64_t)vector * bytes);
    return ir_convert(b, OP_REINTERPRET, DTYPE_I32,
                      ir_load_strided(b, (struct access){packed, index, bytes, 1}, bytes));
}

struct packing_operands declare_packing(struct builder *b, const struct task *task, const struct panels *panels)
{
    const struct array *arrays[OPERAND_COUNT] = {0};
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++)
        if (task_packs(task, operand))
            arrays[operand] = ir_array(b, STORAGE_PARAMETER, operand_names[operand], task_operand(task, operand).dtype,
                                       task_elements(task, operand));
    const struct array *packed = ir_array(b, STORAGE_PARAMETER, "packed", panels->dtype, panels_elements(panels));
    return (struct packing_operands){arrays[OPERAND_W], arrays[OPERAND_W_ZERO], arrays[OPERAND_SCALE],
                                     arrays[OPERAND_BOX], packed};
}

/* One element at a time keeps this quick to compile; it runs once. */
struct packer {
    const struct panels *panels;
    struct packing_operands operands;
    struct extent all_columns, channels, column_length; /* of w */
    /* Where the loops are. */
    expr batch, column, from, to;
    int columns;
    expr row, first; /* of the step: in the panel, and in its first column of w */
};

static expr loop_over_columns(struct builder *b, const struct packer *p)
{
    return b->live ? ir_loop_between(b, "i", ir_index(b, 0), b->live, p->columns) : ir_loop(b, "i", p->columns);
}

static void pack_nibbles(struct builder *b, void *context, expr column, int count)
{
    const struct packer *p = context;
    expr from = ir_along(b, p->first, column, p->column_length);
    expr both = ir_with(b, OP_AND, ir_load_scalar(b, p->operands.w, from), NIBBLE_MASK);
    if (count > 1) {
        expr second = ir_load_scalar(b, p->operands.w, ir_step(b, from, p->column_length.value, 1));
        both = ir_binary(b, OP_OR, both, ir_with(b, OP_SHIFT_LEFT, second, NIBBLE));
    }
    ir_store(b, p->operands.packed, ir_step(b, p->row, ir_digit(b, column, 2, 0), 1), 1, both);
}

static expr filled_with_zero_point(struct builder *b, const struct packer *p, expr group, int channels, expr column)
{
    const struct array *zeros = p->operands.w_zero;
    int64_t batch_step = zeros->count > p->panels->columns ? p->panels->columns : 0; /* groups differ; batches share */
    expr zero = ir_load_scalar(b, zeros, ir_step(b, ir_step(b, p->column, column, 1), p->batch, batch_step));
    int picks[MAX_LANES];
    for (int i = 0; i < group->lanes; i++)
        picks[i] = i < channels ? i : group->lanes;
    return ir_shuffle(b, group, ir_spread(b, zero, group->lanes), picks, group->lanes);
}

static void pack_step(struct builder *b, void *context, expr channel, int channels)
{
    struct packer step = *(const struct packer *)context;
    const struct panels *panels = step.panels;
    int64_t width = round_up(step.columns, panels->lanes);
    int last_vector = (int)panels_span(panels, (int64_t)panels->lanes * panels->products);
    step.row = ir_let(b, "row", ir_step(b, step.row, channel, panels_span(panels, width)));
    step.first = ir_step(b, step.first, channel, 1);

    expr zeros = ir_constant(b, panels->dtype, last_vector, scalar_of(panels->dtype, 0));
    int64_t end = panels_span(panels, width * panels->products);
    for (int64_t start = b->live ? 0 : end - last_vector; start < end; start += last_vector)
        ir_store(b, step.operands.packed, ir_offset(b, step.row, start), last_vector, zeros);
    if (panels->bits == NIBBLE) {
        ir_pieces(b, "i", step.columns, 2, pack_nibbles, &step);
        return;
    }
    expr i = loop_over_columns(b, &step);
    struct access from = {step.operands.w, ir_along(b, step.first, i, step.column_length), channels, 1};
    expr group = ir_load_strided(b, from, panels->products);
    if (channels < panels->products && step.operands.w_zero)
        group = filled_with_zero_point(b, &step, group, channels, i);
    ir_store(b, step.operands.packed, ir_step(b, step.row, i, panels->products), panels->products, group);
    ir_end(b);
}

static void pack_column_sums(struct builder *b, const struct packer *p)
{
    expr start = ir_let(b, "sums", column_sums_start(b, p->panels, p->to, p->columns));
    expr i = loop_over_columns(b, p);
    expr sum = ir_variable(b, "sum", ir_constant(b, DTYPE_I32, 1, scalar_of(DTYPE_I32, 0)));
    expr d = ir_loop_over(b, "d", p->column_length);
    expr weight = ir_load_scalar(b, p->operands.w, ir_along(b, ir_step(b, p->from, d, 1), i, p->column_length));
    ir_assign(b, sum, ir_binary(b, OP_ADD, sum, ir_convert(b, OP_CAST, DTYPE_I32, weight)));
    ir_end(b);
    ir_store(b, p->operands.packed, ir_step(b, start, i, sizeof(int32_t)), sizeof(int32_t),
             ir_convert(b, OP_REINTERPRET, p->panels->dtype, sum));
    ir_end(b);
}

static void pack_panel(struct builder *b, void *context, expr column, int columns)
{
    struct packer *p = context;
    const struct panels *panels = p->panels;
    p->column = column;
    p->columns = columns;
    p->from =
        ir_let(b, "from", ir_along(b, ir_index(b, 0), ir_along(b, column, p->batch, p->all_columns), p->column_length));
    p->to = ir_let(b, "to", panel_start(b, panels, p->batch, column));

    expr tap = ir_loop(b, "tap", panels->taps);
    int64_t tap_weights = round_up(panels->channels, panels->products) * round_up(columns, panels->lanes);
    p->row = ir_step(b, p->to, tap, panels_span(panels, tap_weights));
    p->first = ir_along(b, p->from, tap, p->channels);
    ir_pieces_of(b, "step", p->channels, panels->products, LAST_EXACT, pack_step, p);
    ir_end(b);
    if (panels->column_sums)
        pack_column_sums(b, p);
}

static struct extent extent_in_w(struct builder *b, const struct geometry *geometry, int number, int64_t fixed)
{
    bool varies = geometry->box && task_varies_in(geometry->task, number);
    return varies ? geometry_number(b, geometry, number) : extent_fixed(b, fixed);
}

void lower_panel_packing(struct builder *b, const struct task *task, const struct panels *panels)
{
    struct packer p = {.panels = panels, .operands = declare_packing(b, task, panels)};
    struct geometry geometry = {task, p.operands.box};
    struct extent batch = extent_in_w(b, &geometry, DENSE_BATCH, panels->batch);
    p.all_columns = extent_in_w(b, &geometry, DENSE_COLUMNS, panels->columns);
    p.channels = extent_in_w(b, &geometry, DENSE_DEPTH, panels->channels);
    p.column_length = extent_times(b, p.channels, panels->taps);

    struct extent count = extent_pieces(b, p.all_columns, panels->width);
    expr at[2];
    ir_unravel(b, ir_stage_over(b, "pack", extent_product(b, batch, count)), (struct extent[]){batch, count}, 2, at);
    p.batch = at[0];
    ir_piece_of(b, at[1], p.all_columns, panels->width, LAST_MASKED, pack_panel, &p);
    ir_end(b);
}
