#include "host/codegen/assembly.h"

#include <string.h>

enum { LINE_BYTES = 64, MAX_OPERANDS = VECTOR_REGISTERS + MAX_ROW_POINTERS + 5 };

struct loop_writer {
    int (*steps)(const struct tile *);
    void (*write)(struct assembly *);
};

static struct loop_writer writer_of(const struct tile *tile)
{
    if (tile->dot->form == DOT_TWO_STEPS)
        return (struct loop_writer){byte_loop_steps, write_byte_loop};
    return tile->dot->a == DTYPE_F32 ? (struct loop_writer){float_loop_steps, write_float_loop}
                                     : (struct loop_writer){integer_loop_steps, write_integer_loop};
}

int assembly_steps(const struct module *module, const struct tile *tile)
{
    int products = tile->dot->products;
    bool sequential = tile->b_step == (int64_t)tile->vectors * tile->sums[0][0]->lanes * products &&
                      tile->a_step == (tile->a_packed ? tile->rows : products);
    bool can = (tile->pipelined || tile->dot->form == DOT_TWO_STEPS) && module->target.arch == ARCH_AARCH64 &&
               sequential && tile->rows <= MAX_ROW_POINTERS;
    return can ? writer_of(tile).steps(tile) : 0;
}

bool add_filler(struct assembly *a, int number, bool last_round)
{
    const struct tile *tile = a->tile;
    int b_size = dtype_size(tile->b->dtype), step_bytes = (int)tile->b_step * b_size;
    int near = tile->prefetch ? (int)divide_up((int64_t)a->steps * step_bytes, LINE_BYTES) : 0;
    int ahead_bytes = tile->ahead ? (int)tile_ahead_bytes(tile, a->steps) : 0;
    int far = (int)divide_up(ahead_bytes, LINE_BYTES), rows = tile->a_ahead ? a->a_pointers : 0;
    int b_distance = tile->prefetch * step_bytes + number * LINE_BYTES - a->b_moved;
    if (last_round && number >= near + rows)
        return false;
    if (number < near)
        text_add(&a->text, "prfm pldl1keep, [$%d, #%d]\n", a->b_pointer, MAX(b_distance, 0));
    else if ((number -= near) < rows)
        text_add(&a->text, "prfm pldl1keep, [$%d, #%d]\n", a->first_row + number,
                 (int)tile->a_ahead * dtype_size(tile->a->dtype));
    else if ((number -= rows) < far)
        text_add(&a->text, "prfm pldl2keep, [$%d, #%d]\n", a->ahead_pointer, number * LINE_BYTES);
    else if (number == far)
        text_add(&a->text, "subs $%d, $%d, #1\n", a->counter, a->counter);
    else if (number == far + 1 && far)
        text_add(&a->text, "add $%d, $%d, #%d\n", a->ahead_pointer, a->ahead_pointer, ahead_bytes);
    else
        return false;
    return true;
}

void begin_rounds(struct assembly *a)
{
    text_add(&a->text, "subs $%d, $%d, #1\nb.eq 2f\n.p2align 3\n1:\n", a->counter, a->counter);
    a->b_moved = 0;
}

void begin_last_round(struct assembly *a)
{
    text_add(&a->text, "b.ne 1b\n2:\n");
    a->b_moved = 0;
}

/* Every input but the zero points is an output too. The vector registers are fixed, so that the text can name them. */
static const char *constraints_of(struct arena *arena, const struct assembly *a)
{
    struct text text = {.arena = arena};
    for (int i = 0; i <= a->half + 1; i++)
        text_add(&text, i < a->sums ? "={v%d}," : "=&r,", a->first_sum + i);
    for (int i = 0; i < a->half; i++)
        text_add(&text, "%d,", i);
    if (a->tile->b_zeros[0])
        text_add(&text, "{v%d},", a->first_sum - 1);
    for (int reg = 0; reg < a->used_registers; reg++)
        text_add(&text, "~{v%d},", reg);
    text_add(&text, "~{cc},~{memory}");
    return text_string(&text);
}

static LLVMValueRef zero_point_bytes(struct emitter *e, const struct tile *tile)
{
    LLVMValueRef low = emit_expr(e, tile->b_zeros[0]), high = emit_expr(e, tile->b_zeros[1]);
    return cast_value(e->module, join_vectors(e->module, low, high), tile->dot->b, DTYPE_I8, HALF_BYTES);
}

void emit_assembly(struct emitter *e, const struct tile *tile, const struct tile_addresses *addresses,
                   LLVMValueRef rounds)
{
    struct arena scratch = {0};
    struct assembly a = {.tile = tile,
                         .text.arena = &scratch,
                         .steps = assembly_steps(e->module, tile),
                         .sums = tile->rows * tile->vectors,
                         .a_pointers = tile->a_packed ? 1 : tile->rows};
    a.first_sum = VECTOR_REGISTERS - a.sums;
    LLVMValueRef inputs[MAX_OPERANDS];
    int count = 0;
    for (; count < a.sums; count++)
        inputs[count] = emit_expr(e, tile->sums[count / tile->vectors][count % tile->vectors]);
    a.first_row = count;
    for (int i = 0; i < a.a_pointers; i++)
        inputs[count++] = addresses->a_rows[i];
    inputs[a.b_pointer = count++] = addresses->b;
    if (tile->ahead)
        inputs[a.ahead_pointer = count++] = addresses->ahead;
    inputs[a.counter = count++] = rounds;
    a.half = count;
    if (tile->b_zeros[0])
        inputs[count++] = zero_point_bytes(e, tile);

    LLVMTypeRef input_types[MAX_OPERANDS], output_types[MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        input_types[i] = output_types[i] = LLVMTypeOf(inputs[i]);
    output_types[a.half] = output_types[a.half + 1] = e->module->index;
    writer_of(tile).write(&a);
    const char *constraints = constraints_of(&scratch, &a);
    LLVMTypeRef result = LLVMStructTypeInContext(e->module->context, output_types, (unsigned)a.half + 2, false);
    LLVMTypeRef type = LLVMFunctionType(result, input_types, (unsigned)count, false);
    LLVMValueRef code = LLVMGetInlineAsm(type, a.text.data, a.text.length, constraints, strlen(constraints), true,
                                         false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef outputs = LLVMBuildCall2(e->builder, type, code, inputs, (unsigned)count, "");
    for (int i = 0; i < a.sums; i++)
        LLVMBuildStore(e->builder, LLVMBuildExtractValue(e->builder, outputs, (unsigned)i, ""),
                       e->variables[tile->sums[i / tile->vectors][i % tile->vectors]->variable.id]);
    arena_free(&scratch);
}
