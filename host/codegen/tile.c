/* The inner loop of a register tile, in the form that each instruction set runs best. */

#include "common/base/text.h"
#include "host/codegen/llvm.h"

#include <limits.h>

enum { HALF_REGISTER_BYTES = 8, LINE_BYTES = 64, NEON_LANES = 4, MAX_STEPS = 4, MAX_PINNED = 32, ARMV7_REGISTERS = 16 };

struct tile_emitter {
    struct emitter *emitter;
    struct module *module;
    const struct tile *tile;
    struct split_address a_starts[MAX_TILE_ROWS], b_start;
    LLVMValueRef ahead_start;
    LLVMValueRef a_moved, b_here; /* in the loop: how many bytes each row of a has moved on, and where b is */
    LLVMValueRef sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    /* What each step of the loop's body loads. On NEON, one vector of a serves several rows or steps. */
    LLVMValueRef a[MAX_STEPS][MAX_TILE_ROWS], b[MAX_STEPS][MAX_TILE_VECTORS];
};

static int64_t a_bytes(const struct tile *tile, int64_t elements)
{
    return elements * dtype_size(tile->a->dtype);
}

static int64_t b_bytes(const struct tile *tile, int64_t elements)
{
    return elements * dtype_size(tile->b->dtype);
}

static int lanes_of(const struct tile *tile)
{
    return tile->sums[0][0]->lanes;
}

/* A group of a is loaded and spread as one number of this type. */
static enum dtype group_type(const struct tile *tile)
{
    if (tile->dot->products == 1)
        return tile->dot->a;
    return a_bytes(tile, tile->dot->products) == sizeof(int16_t) ? DTYPE_I16 : DTYPE_I32;
}

static bool steps_are_adjacent(const struct tile *tile)
{
    return tile->a_step == tile->dot->products;
}

static LLVMValueRef a_address(struct tile_emitter *t, int row, int step)
{
    LLVMValueRef here = LLVMBuildGEP2(t->module->builder, t->module->byte, t->a_starts[row].base, &t->a_moved, 1, "");
    return offset_pointer(t->module, here, t->a_starts[row].bytes + a_bytes(t->tile, step * t->tile->a_step));
}

static LLVMValueRef b_address(struct tile_emitter *t, int step, int64_t offset)
{
    return offset_pointer(t->module, t->b_here, b_bytes(t->tile, step * t->tile->b_step + offset));
}

/* The load that brings an element of a: that of which row and step, how long it is, and the element's lane in it. */
struct source {
    int row, step, count, lane;
};

/* x86 spreads an element as it loads it. NEON multiplies by a lane of a register, but only if the load was a
 * vector's: either of adjacent rows, or of one row's next few steps. */
static struct source source_of(const struct tile_emitter *t, int row, int step, int steps)
{
    const struct tile *tile = t->tile;
    enum arch arch = t->module->target.arch;
    if (arch != ARCH_X86_64 && tile->a_packed) {
        int first = row - row % NEON_LANES;
        return (struct source){first, step, tile->rows - first <= 2 ? 2 : NEON_LANES, row - first};
    }
    int count = arch == ARCH_X86_64 || !steps_are_adjacent(tile) ? 1 : steps;
    return (struct source){row, step - step % count, count, step % count};
}

/* False if an earlier load brought the element. */
static bool load_element(struct tile_emitter *t, int row, int step, int steps)
{
    struct source source = source_of(t, row, step, steps);
    if (source.lane)
        return false;
    t->a[step][row] = load_elements(t->module, group_type(t->tile), source.count, a_address(t, row, step));
    LLVMSetAlignment(t->a[step][row], (unsigned)a_bytes(t->tile, 1));
    return true;
}

static void multiply_row(struct tile_emitter *t, int row, int step, int steps)
{
    const struct tile *tile = t->tile;
    const struct dot *dot = tile->dot;
    struct source source = source_of(t, row, step, steps);
    LLVMValueRef a = emit_spread(t->module, t->a[source.step][source.row], source.lane, lanes_of(tile));
    a = LLVMBuildBitCast(t->module->builder, a, value_type(t->module, dot->a, lanes_of(tile) * dot->products), "");
    for (int v = 0; v < tile->vectors; v++)
        t->sums[row][v] = emit_dot(t->module, dot, a, t->b[step][v], t->sums[row][v]);
}

/* Each lane takes the word that holds its nibble, and shifts that to the top and back, which extends its sign. */
static LLVMValueRef load_nibbles(struct module *module, int count, LLVMValueRef address)
{
    enum { PER_WORD = 8, BITS = 4 };
    int words = (int)divide_up(count, PER_WORD);
    LLVMValueRef loaded = load_elements(module, count < PER_WORD ? DTYPE_I16 : DTYPE_I32, words, address);
    LLVMSetAlignment(loaded, 1);
    loaded = LLVMBuildZExtOrBitCast(module->builder, loaded, value_type(module, DTYPE_I32, words), "");
    loaded = LLVMBuildBitCast(module->builder, loaded, LLVMVectorType(module->i32, (unsigned)words), "");

    LLVMValueRef picks[MAX_LANES], up[MAX_LANES], down[MAX_LANES];
    for (int i = 0; i < count; i++) {
        picks[i] = LLVMConstInt(module->i32, (unsigned)i / PER_WORD, false);
        up[i] = LLVMConstInt(module->i32, (unsigned)(BITS * (PER_WORD - 1 - i % PER_WORD)), false);
        down[i] = LLVMConstInt(module->i32, (uint64_t)BITS * (PER_WORD - 1), false);
    }
    LLVMValueRef spread =
        LLVMBuildShuffleVector(module->builder, loaded, loaded, LLVMConstVector(picks, (unsigned)count), "");
    LLVMValueRef on_top = LLVMBuildShl(module->builder, spread, LLVMConstVector(up, (unsigned)count), "");
    return LLVMBuildAShr(module->builder, on_top, LLVMConstVector(down, (unsigned)count), "");
}

/* `count` weights, in the dot's type. */
static LLVMValueRef load_widened(struct tile_emitter *t, int count, LLVMValueRef address)
{
    const struct tile *tile = t->tile;
    if (tile->b_bits < CHAR_BIT)
        return cast_value(t->module, load_nibbles(t->module, count, address), DTYPE_I32, tile->dot->b, count);
    LLVMValueRef stored = load_elements(t->module, tile->b->dtype, count, address);
    return cast_value(t->module, stored, tile->b->dtype, tile->dot->b, count);
}

static LLVMValueRef as_multiplied(struct tile_emitter *t, int vector, LLVMValueRef weights)
{
    const struct tile *tile = t->tile;
    LLVMBuilderRef builder = t->module->builder;
    if (tile->b_zeros[vector]) {
        LLVMValueRef zeros = emit_expr(t->emitter, tile->b_zeros[vector]);
        weights = (dtype_is_float(tile->dot->b) ? LLVMBuildFSub : LLVMBuildSub)(builder, weights, zeros, "");
    }
    return tile->b_scales[vector] ? LLVMBuildFMul(builder, weights, emit_expr(t->emitter, tile->b_scales[vector]), "")
                                  : weights;
}

/* Whether a vector of sums takes only half a register of weights, as with NEON's widening multiplications. */
static bool takes_halves(const struct tile *tile)
{
    return tile->dot->products * dtype_size(tile->dot->b) < dtype_size(tile->dot->sum);
}

static void load_weights(struct tile_emitter *t, int step)
{
    const struct tile *tile = t->tile;
    int count = lanes_of(tile) * tile->dot->products;
    int64_t stored = (int64_t)count * tile->b_bits / CHAR_BIT / dtype_size(tile->b->dtype);
    for (int v = 0, together; v < tile->vectors; v += together) {
        together = takes_halves(tile) && v + 1 < tile->vectors ? 2 : 1;
        LLVMValueRef weights = load_widened(t, together * count, b_address(t, step, v * stored));
        for (int i = 0; i < together; i++) {
            LLVMValueRef own = together > 1 ? pick_lanes(t->module, weights, i * count, 1, count) : weights;
            t->b[step][v + i] = as_multiplied(t, v + i, own);
        }
        if (tile->prefetch && b_bytes(tile, step * tile->b_step + v * stored) % LINE_BYTES == 0)
            emit_prefetch(t->module, b_address(t, step + tile->prefetch, v * stored), INTO_EVERY_CACHE);
    }
}

void pin(struct module *module, LLVMValueRef *values[], int count, bool high)
{
    struct arena scratch = {0};
    struct text constraints = {.arena = &scratch};
    LLVMValueRef inputs[MAX_PINNED];
    LLVMTypeRef types[MAX_PINNED] = {0};
    const char *any = module->target.arch == ARCH_X86_64 ? "=v," : "=w,";
    for (int i = 0; i < count; i++) {
        inputs[i] = *values[i];
        types[i] = LLVMTypeOf(inputs[i]);
        if (high)
            text_add(&constraints, "={q%d},", ARMV7_REGISTERS - 1 - i);
        else
            text_add(&constraints, "%s", any);
    }
    for (int i = 0; i < count; i++)
        text_add(&constraints, "%d,", i);
    text_add(&constraints, "~{memory}");
    LLVMTypeRef result = count > 1 ? LLVMStructTypeInContext(module->context, types, (unsigned)count, false) : types[0];
    LLVMTypeRef type = LLVMFunctionType(result, types, (unsigned)count, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, "", 0, constraints.data, constraints.length, true, false,
                                         LLVMInlineAsmDialectATT, false);
    LLVMValueRef outputs = LLVMBuildCall2(module->builder, type, code, inputs, (unsigned)count, "");
    for (int i = 0; i < count; i++)
        *values[i] = count > 1 ? LLVMBuildExtractValue(module->builder, outputs, (unsigned)i, "") : outputs;
    arena_free(&scratch);
}

/* On NEON: how many steps' operands fit the registers together. Otherwise 0. */
static int steps_per_group(const struct tile_emitter *t, int steps)
{
    const struct tile *tile = t->tile;
    if (t->module->target.arch == ARCH_X86_64 || steps == 1 || !(tile->a_packed || steps_are_adjacent(tile)))
        return 0;
    if (takes_halves(tile) || a_bytes(tile, (int64_t)steps * tile->dot->products) < HALF_REGISTER_BYTES)
        return 0; /* only whole registers can be pinned without a copy */
    int spare =
        MIN(t->module->target.registers, MAX_PINNED) - tile->rows * tile->vectors - (tile->a_packed ? 0 : tile->rows);
    int fit = spare / (tile->vectors + (tile->a_packed ? (int)divide_up(tile->rows, NEON_LANES) : 0));
    return MIN(steps, fit >= 4 ? 4 : fit >= 2 ? 2 : fit);
}

/* All loads of some steps, and then all their multiply-adds. Left alone, LLVM either spills in order to load early,
 * or scatters the loads so that an in-order core waits for each. */
static void emit_group(struct tile_emitter *t, int first, int end, int steps)
{
    const struct tile *tile = t->tile;
    LLVMValueRef *values[MAX_PINNED];
    int count = 0;
    for (int step = first; step < end; step++) {
        load_weights(t, step);
        for (int v = 0; v < tile->vectors; v++)
            values[count++] = &t->b[step][v];
        for (int r = 0; r < tile->rows; r++)
            if (load_element(t, r, step, steps))
                values[count++] = &t->a[step][r];
    }
    if (end - first > 1)
        pin(t->module, values, count, false);
    for (int step = first; step < end; step++)
        for (int r = 0; r < tile->rows; r++)
            multiply_row(t, r, step, steps);
    for (count = 0; count < tile->rows * tile->vectors; count++)
        values[count] = &t->sums[count / tile->vectors][count % tile->vectors];
    /* ARMv7 multiplies by a lane only of its first eight registers, and LLVM spills once sums have taken those. */
    bool high = t->module->target.arch == ARCH_ARMV7 && count < ARMV7_REGISTERS;
    if (end < steps || high)
        pin(t->module, values, count, high);
}

/* Where few registers are spare, LLVM would load for later rows and steps too early, and then spill. */
static void finish_row(struct tile_emitter *t, int row)
{
    enum { ENOUGH_SPARE = 4 };
    const struct tile *tile = t->tile;
    const struct target *target = &t->module->target;
    int spare = target->registers - (tile->rows + 1) * tile->vectors;
    /* Tests run the kernels of other targets here. */
    bool fit_registers = tile->dot->sum != DTYPE_F16 && lanes_of(tile) <= target->lanes;
    if (target->arch != ARCH_X86_64 || !fit_registers || (spare >= ENOUGH_SPARE && !tile->crossed))
        return;
    LLVMValueRef *sums[MAX_TILE_VECTORS];
    for (int v = 0; v < tile->vectors; v++)
        sums[v] = &t->sums[row][v];
    pin(t->module, sums, tile->vectors, false);
}

/* This step and the next, on x86. The crossed vectors come last, so that their sums can overwrite a's registers. */
static void cross_row(struct tile_emitter *t, int row, int step)
{
    const struct tile *tile = t->tile;
    struct module *module = t->module;
    LLVMValueRef a[2], *sums = t->sums[row];
    for (int i = 0; i < 2; i++) {
        load_element(t, row, step + i, 1);
        a[i] = emit_spread(module, t->a[step + i][row], 0, lanes_of(tile));
        for (int v = 0; v < tile->vectors - tile->crossed; v++)
            sums[v] = emit_dot(module, tile->dot, a[i], t->b[step + i][v], sums[v]);
    }
    for (int v = tile->vectors - tile->crossed; v < tile->vectors; v++) {
        LLVMValueRef first = LLVMBuildFAdd(module->builder, a[0], t->b[step + 1][v], "");
        LLVMValueRef second = LLVMBuildFAdd(module->builder, a[1], t->b[step][v], "");
        sums[v] = emit_dot(module, tile->dot, first, second, sums[v]);
    }
    finish_row(t, row);
}

static void emit_crossed_steps(struct tile_emitter *t, int steps)
{
    for (int step = 0; step < steps; step += 2) {
        load_weights(t, step);
        load_weights(t, step + 1);
        for (int r = 0; r < t->tile->rows; r++)
            cross_row(t, r, step);
    }
}

static void emit_steps(struct tile_emitter *t, int steps)
{
    int group = steps_per_group(t, steps);
    for (int step = 0; group > 0 && step < steps; step += group)
        emit_group(t, step, step + group, steps);
    for (int step = 0; group <= 0 && step < steps; step++) {
        load_weights(t, step);
        for (int r = 0; r < t->tile->rows; r++) {
            load_element(t, r, step, steps);
            multiply_row(t, r, step, steps);
            finish_row(t, r);
        }
    }
}

/* Adds a pointer to the loop that has just begun, which fetches what `steps` steps pass over. */
static void emit_stream(struct tile_emitter *t, LLVMBasicBlockRef before, int steps)
{
    struct module *module = t->module;
    int64_t bytes = tile_ahead_bytes(t->tile, steps);
    LLVMValueRef ahead = LLVMBuildPhi(module->builder, module->pointer, "ahead");
    for (int64_t offset = 0; offset < bytes; offset += LINE_BYTES)
        emit_prefetch(module, offset_pointer(module, ahead, offset), INTO_OUTER_CACHES);
    LLVMAddIncoming(ahead, (LLVMValueRef[]){t->ahead_start, offset_pointer(module, ahead, bytes)},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(module->builder)}, 2);
}

/* Short rows share their lines. */
static void prefetch_rows(struct tile_emitter *t)
{
    const struct tile *tile = t->tile;
    for (int r = 0, last = 0; r < (tile->a_packed ? 1 : tile->rows); r++) {
        int64_t gap = t->a_starts[r].bytes - t->a_starts[last].bytes;
        if (gap > 0 && gap < LINE_BYTES)
            continue;
        emit_prefetch(t->module, offset_pointer(t->module, a_address(t, r, 0), a_bytes(tile, tile->a_ahead)),
                      INTO_EVERY_CACHE);
        last = r;
    }
}

static void emit_depth_loop(struct tile_emitter *t, LLVMValueRef begin, LLVMValueRef end, int steps)
{
    const struct tile *tile = t->tile;
    struct emitter *e = t->emitter;
    struct module *module = t->module;
    LLVMValueRef a_step = index_constant(module, a_bytes(tile, tile->a_step));
    LLVMValueRef b_moved = LLVMBuildMul(e->builder, begin, index_constant(module, b_bytes(tile, tile->b_step)), "");
    LLVMValueRef b_first = offset_pointer(
        module, LLVMBuildGEP2(e->builder, module->byte, t->b_start.base, &b_moved, 1, ""), t->b_start.bytes);
    LLVMValueRef a_first = LLVMBuildMul(e->builder, begin, a_step, ""),
                 a_end = LLVMBuildMul(e->builder, end, a_step, "");
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);

    struct counted_loop loop = begin_loop(e, a_first, a_end, a_bytes(tile, steps * tile->a_step));
    t->a_moved = loop.counter;
    t->b_here = LLVMBuildPhi(e->builder, module->pointer, "b");
    if (t->ahead_start)
        emit_stream(t, before, steps);
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            t->sums[r][v] = emit_expr(e, tile->sums[r][v]);
    (tile->crossed ? emit_crossed_steps : emit_steps)(t, steps);
    if (tile->a_ahead && (steps > 1 || tile->unroll == 1))
        prefetch_rows(t);
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            LLVMBuildStore(e->builder, t->sums[r][v], e->variables[tile->sums[r][v]->variable.id]);
    LLVMAddIncoming(t->b_here, (LLVMValueRef[]){b_first, b_address(t, steps, 0)},
                    (LLVMBasicBlockRef[]){before, loop.body}, 2);
    end_loop(e, &loop);
}

static void emit_rounds(struct tile_emitter *t, LLVMValueRef whole, int steps)
{
    struct emitter *e = t->emitter;
    struct module *module = t->module;
    struct tile_addresses addresses = {.b = offset_pointer(module, t->b_start.base, t->b_start.bytes),
                                       .ahead = t->ahead_start};
    for (int r = 0; r < t->tile->rows; r++)
        addresses.a_rows[r] = offset_pointer(module, t->a_starts[r].base, t->a_starts[r].bytes);
    LLVMBasicBlockRef run = new_block(e, "pipeline"), after = new_block(e, "drained");
    LLVMBuildCondBr(e->builder, LLVMBuildIsNotNull(e->builder, whole, ""), run, after);
    enter_block(e, run);
    emit_assembly(e, t->tile, &addresses, LLVMBuildUDiv(e->builder, whole, index_constant(module, steps), ""));
    LLVMBuildBr(e->builder, after);
    enter_block(e, after);
}

void emit_tile(struct emitter *e, const struct tile *tile)
{
    struct tile_emitter t = {
        .emitter = e, .module = e->module, .tile = tile, .b_start = emit_split_address(e, tile->b, tile->b_start)};
    for (int r = 0; r < tile->rows; r++)
        t.a_starts[r] = emit_split_address(e, tile->a, tile->a_rows[r]);

    t.ahead_start = tile->ahead ? emit_address(e, tile->b, tile->ahead) : NULL;

    int round = assembly_steps(e->module, tile), steps = round ? round : tile->unroll;
    LLVMValueRef depth = emit_expr(e, tile->depth);
    LLVMValueRef whole = LLVMBuildAnd(e->builder, depth, index_constant(e->module, -steps), "");
    if (round)
        emit_rounds(&t, whole, steps);
    else
        emit_depth_loop(&t, index_constant(e->module, 0), whole, steps);
    t.ahead_start = NULL;
    /* NEON loads x for two steps at once. */
    if (tile->depth_multiple % steps && steps > 2 && e->module->target.arch != ARCH_X86_64 && tile->dot->products > 2) {
        LLVMValueRef even = LLVMBuildAnd(e->builder, depth, index_constant(e->module, -2), "");
        emit_depth_loop(&t, whole, even, 2);
        whole = even;
        steps = 2;
    }
    if (tile->depth_multiple % steps)
        emit_depth_loop(&t, whole, depth, tile->crossed ? 2 : 1);
}
