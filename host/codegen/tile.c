/* The inner loop of a register tile, in the form that each instruction set runs best. */

#include "host/codegen/llvm.h"

enum { LINE_BYTES = 64, NEON_LANES = 4 };

struct tile_emitter {
    struct emitter *emitter;
    struct module *module;
    const struct tile *tile;
    struct split_address a_starts[MAX_TILE_ROWS], b_start;
    LLVMValueRef ahead_start;
    LLVMValueRef a_moved, b_here; /* in the loop: how many bytes each row of a has moved on, and where b is */
    LLVMValueRef sums[MAX_TILE_ROWS][MAX_TILE_VECTORS];
    LLVMValueRef held[MAX_TILE_ROWS]; /* on NEON: the vector that holds each row's element of a */
};

static int64_t bytes_in(int64_t floats)
{
    return floats * (int64_t)sizeof(float);
}

static LLVMValueRef a_address(struct tile_emitter *t, int row, int step)
{
    LLVMValueRef here = LLVMBuildGEP2(t->module->builder, t->module->byte, t->a_starts[row].base, &t->a_moved, 1, "");
    return offset_pointer(t->module, here, t->a_starts[row].bytes + bytes_in(step * t->tile->a_step));
}

static LLVMValueRef b_address(struct tile_emitter *t, int step, int64_t offset)
{
    return offset_pointer(t->module, t->b_here, bytes_in(step * t->tile->b_step + offset));
}

/* x86 spreads an element as it loads it. NEON multiplies by a lane of a register, but only if the load was a
 * vector's: either of adjacent rows, or of one row's next few steps. */
static LLVMValueRef element_of_a(struct tile_emitter *t, int row, int step, int steps)
{
    const struct tile *tile = t->tile;
    enum arch arch = t->module->target.arch;
    int count = 1, lane = 0;
    if (arch != ARCH_X86_64 && tile->a_packed) {
        lane = row % NEON_LANES;
        count = tile->rows - (row - lane) <= 2 ? 2 : NEON_LANES;
    } else if (arch != ARCH_X86_64 && tile->a_step == 1) {
        count = MIN(steps, arch == ARCH_ARMV7 ? 2 : NEON_LANES);
        lane = step % count;
    }
    int owner = tile->a_packed ? row - lane : row;
    if (lane == 0)
        t->held[owner] = load_elements(t->module, DTYPE_F32, count, a_address(t, row, step));
    return emit_spread(t->module, t->held[owner], lane, tile->sums[0][0]->lanes);
}

static void emit_step(struct tile_emitter *t, int step, int steps)
{
    const struct tile *tile = t->tile;
    struct module *module = t->module;
    int lanes = tile->sums[0][0]->lanes;
    LLVMTypeRef type = value_type(module, DTYPE_F32, lanes);
    LLVMValueRef b[MAX_TILE_VECTORS];
    for (int v = 0; v < tile->vectors; v++) {
        int64_t offset = (int64_t)v * lanes;
        b[v] = load_elements(module, DTYPE_F32, lanes, b_address(t, step, offset));
        if (tile->prefetch && bytes_in(step * tile->b_step + offset) % LINE_BYTES == 0)
            emit_prefetch(module, b_address(t, step + tile->prefetch, offset), INTO_EVERY_CACHE);
    }
    for (int r = 0; r < tile->rows; r++) {
        LLVMValueRef a = element_of_a(t, r, step, steps);
        for (int v = 0; v < tile->vectors; v++)
            t->sums[r][v] = call_intrinsic(module, "llvm.fmuladd", &type, 1, (LLVMValueRef[]){b[v], a, t->sums[r][v]});
    }
}

/* Adds a pointer to the loop that has just begun, which fetches what `steps` steps pass over. */
static void emit_stream(struct tile_emitter *t, LLVMBasicBlockRef before, int steps)
{
    struct module *module = t->module;
    int64_t bytes = bytes_in(steps * t->tile->ahead_step);
    LLVMValueRef ahead = LLVMBuildPhi(module->builder, module->pointer, "ahead");
    for (int64_t offset = 0; offset < bytes; offset += LINE_BYTES)
        emit_prefetch(module, offset_pointer(module, ahead, offset), INTO_OUTER_CACHES);
    LLVMAddIncoming(ahead, (LLVMValueRef[]){t->ahead_start, offset_pointer(module, ahead, bytes)},
                    (LLVMBasicBlockRef[]){before, LLVMGetInsertBlock(module->builder)}, 2);
}

static void emit_depth_loop(struct tile_emitter *t, LLVMValueRef begin, LLVMValueRef end, int steps)
{
    const struct tile *tile = t->tile;
    struct emitter *e = t->emitter;
    struct module *module = t->module;
    LLVMValueRef a_step = index_constant(module, bytes_in(tile->a_step));
    LLVMValueRef b_moved = LLVMBuildMul(e->builder, begin, index_constant(module, bytes_in(tile->b_step)), "");
    LLVMValueRef b_first = offset_pointer(
        module, LLVMBuildGEP2(e->builder, module->byte, t->b_start.base, &b_moved, 1, ""), t->b_start.bytes);
    LLVMValueRef a_first = LLVMBuildMul(e->builder, begin, a_step, ""),
                 a_end = LLVMBuildMul(e->builder, end, a_step, "");
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);

    struct counted_loop loop = begin_loop(e, a_first, a_end, bytes_in(steps * tile->a_step));
    t->a_moved = loop.counter;
    t->b_here = LLVMBuildPhi(e->builder, module->pointer, "b");
    if (t->ahead_start)
        emit_stream(t, before, steps);
    for (int r = 0; r < tile->rows; r++)
        for (int v = 0; v < tile->vectors; v++)
            t->sums[r][v] = emit_expr(e, tile->sums[r][v]);
    for (int step = 0; step < steps; step++)
        emit_step(t, step, steps);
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
    emit_pipeline(e, t->tile, &addresses, LLVMBuildUDiv(e->builder, whole, index_constant(module, steps), ""));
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

    int round = pipeline_steps(e->module, tile), steps = round ? round : tile->unroll;
    LLVMValueRef depth = emit_expr(e, tile->depth);
    LLVMValueRef whole = LLVMBuildAnd(e->builder, depth, index_constant(e->module, -steps), "");
    if (round)
        emit_rounds(&t, whole, steps);
    else
        emit_depth_loop(&t, index_constant(e->module, 0), whole, steps);
    t.ahead_start = NULL;
    if (tile->depth_multiple % steps)
        emit_depth_loop(&t, whole, depth, 1);
}
