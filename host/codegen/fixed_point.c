/* Arithmetic in fixed point, which LLVM does not find the instructions for by itself. */
#include "host/codegen/llvm.h"

enum { NEON_BYTES = 16 };

/* An intrinsic of two vectors, each of one register. */
struct instruction {
    const char *name;
    int lanes;
    bool is_overloaded;
};

static LLVMValueRef repeated(struct module *module, LLVMValueRef x, int lanes, int wanted)
{
    if (lanes == 1)
        return emit_spread(module, x, 0, wanted);
    for (; lanes < wanted; lanes *= 2)
        x = join_vectors(module, x, x);
    return x;
}

static LLVMValueRef first_lanes(struct module *module, LLVMValueRef x, int lanes)
{
    return lanes > 1 ? pick_lanes(module, x, 0, 1, lanes)
                     : LLVMBuildExtractElement(module->builder, x, LLVMConstNull(module->i32), "");
}

static LLVMValueRef half_of(struct module *module, LLVMValueRef x, int lanes, int half)
{
    return x ? pick_lanes(module, x, half * lanes / 2, 1, lanes / 2) : NULL;
}

/* Without y, the instruction narrows x. */
static LLVMValueRef by_registers(struct module *module, struct instruction instruction, enum dtype result, int lanes,
                                 LLVMValueRef x, LLVMValueRef y)
{
    if (lanes > instruction.lanes) {
        LLVMValueRef halves[2];
        for (int i = 0; i < 2; i++)
            halves[i] = by_registers(module, instruction, result, lanes / 2, half_of(module, x, lanes, i),
                                     half_of(module, y, lanes, i));
        return join_vectors(module, halves[0], halves[1]);
    }
    LLVMTypeRef type = value_type(module, result, instruction.lanes);
    LLVMValueRef operands[] = {repeated(module, x, lanes, instruction.lanes),
                               y ? repeated(module, y, lanes, instruction.lanes) : NULL};
    return first_lanes(module, call_intrinsic(module, instruction.name, &type, instruction.is_overloaded, operands),
                       lanes);
}

static LLVMValueRef shifted(struct module *module, LLVMOpcode opcode, LLVMValueRef longs, int lanes, int bits)
{
    return LLVMBuildBinOp(module->builder, opcode, longs,
                          constant_value(module, DTYPE_I64, lanes, scalar_of(DTYPE_I64, bits)), "");
}

/* x86 multiplies only every other word to 64 bits. */
static LLVMValueRef by_long_products(struct module *module, int lanes, LLVMValueRef x, LLVMValueRef y)
{
    enum { WORD = 32 };
    LLVMBuilderRef builder = module->builder;
    int words = MAX(lanes, 4), longs = words / 2;
    LLVMValueRef factors[] = {repeated(module, x, lanes, words), repeated(module, y, lanes, words)};
    LLVMValueRef products[2], picks[MAX_LANES];
    for (int odd = 0; odd < 2; odd++) {
        LLVMValueRef wide[2];
        for (int i = 0; i < 2; i++) {
            wide[i] = LLVMBuildBitCast(builder, factors[i], value_type(module, DTYPE_I64, longs), "");
            wide[i] = odd ? wide[i] : shifted(module, LLVMShl, wide[i], longs, WORD);
            wide[i] = shifted(module, LLVMAShr, wide[i], longs, WORD);
        }
        LLVMValueRef product = LLVMBuildMul(builder, wide[0], wide[1], "");
        product = shifted(module, odd ? LLVMShl : LLVMLShr, product, longs, odd ? 1 : WORD - 1);
        products[odd] = LLVMBuildBitCast(builder, product, value_type(module, DTYPE_I32, words), "");
    }
    for (int i = 0; i < words; i++)
        picks[i] = LLVMConstInt(module->i32, (unsigned)(i + i % 2 * words), false);
    LLVMValueRef mask = LLVMConstVector(picks, (unsigned)words);
    return first_lanes(module, LLVMBuildShuffleVector(builder, products[0], products[1], mask, ""), lanes);
}

LLVMValueRef emit_times_fraction(struct module *module, enum dtype dtype, int lanes, LLVMValueRef x, LLVMValueRef y)
{
    static const char *const on_x86[] = {"llvm.x86.ssse3.pmul.hr.sw.128", "llvm.x86.avx2.pmul.hr.sw",
                                         "llvm.x86.avx512.pmul.hr.sw.512"};
    static const char *const on_arm[][2] = {{"llvm.arm.neon.vqdmulh", "llvm.arm.neon.vqrdmulh"},
                                            {"llvm.aarch64.neon.sqdmulh", "llvm.aarch64.neon.sqrdmulh"}};
    enum arch arch = module->target.arch;
    int size = dtype_size(dtype);
    if (arch != ARCH_X86_64) {
        struct instruction instruction = {on_arm[arch == ARCH_AARCH64][dtype == DTYPE_I16], NEON_BYTES / size, true};
        return by_registers(module, instruction, dtype, lanes, x, y);
    }
    if (dtype == DTYPE_I32)
        return by_long_products(module, lanes, x, y);

    int bytes = MIN(MAX(lanes * size, NEON_BYTES), target_widest_bytes(&module->target));
    struct instruction instruction = {.name = on_x86[__builtin_ctz((unsigned)bytes / NEON_BYTES)],
                                      .lanes = bytes / size};
    return by_registers(module, instruction, dtype, lanes, x, y);
}

static LLVMValueRef by_clamping(struct module *module, enum dtype from, enum dtype to, int lanes, LLVMValueRef x)
{
    LLVMTypeRef type = LLVMTypeOf(x);
    int most = to == DTYPE_I8 ? INT8_MAX : INT16_MAX;
    LLVMValueRef low = constant_value(module, from, lanes, scalar_of(from, -most - 1));
    LLVMValueRef high = constant_value(module, from, lanes, scalar_of(from, most));
    x = call_intrinsic(module, "llvm.smax", &type, 1, (LLVMValueRef[]){x, low});
    x = call_intrinsic(module, "llvm.smin", &type, 1, (LLVMValueRef[]){x, high});
    return cast_value(module, x, from, to, lanes);
}

LLVMValueRef emit_saturate(struct module *module, enum dtype from, enum dtype to, int lanes, LLVMValueRef x)
{
    enum arch arch = module->target.arch;
    if (arch == ARCH_X86_64)
        return by_clamping(module, from, to, lanes, x);

    const char *name = arch == ARCH_AARCH64 ? "llvm.aarch64.neon.sqxtn" : "llvm.arm.neon.vqmovns";
    for (enum dtype next; from != to; from = next) {
        next = from == DTYPE_I32 ? DTYPE_I16 : DTYPE_I8;
        x = by_registers(module, (struct instruction){name, NEON_BYTES / dtype_size(from), true}, next, lanes, x, NULL);
    }
    return x;
}

/* Before AVX-512, x86 shifts halves only by one count. The power of two is the same for many vectors. */
LLVMValueRef emit_shift_left(struct module *module, enum dtype dtype, int lanes, LLVMValueRef x, LLVMValueRef bits)
{
    const struct target *target = &module->target;
    if (target->arch != ARCH_X86_64 || target->features & 1U << CPU_AVX512 || dtype != DTYPE_I16 ||
        LLVMIsConstant(bits))
        return LLVMBuildShl(module->builder, x, bits, "");
    LLVMValueRef one = constant_value(module, dtype, lanes, scalar_of(dtype, 1));
    LLVMValueRef power = LLVMBuildFreeze(module->builder, LLVMBuildShl(module->builder, one, bits, ""), "");
    return LLVMBuildMul(module->builder, x, power, "");
}
