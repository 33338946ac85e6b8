/* Expressions of the loop IR. */

#include "host/codegen/llvm.h"

#include <math.h>

LLVMTypeRef value_type(const struct module *module, enum dtype dtype, int lanes)
{
    LLVMContextRef context = module->context;
    LLVMTypeRef element = dtype == DTYPE_INDEX  ? module->index
                          : dtype == DTYPE_F32  ? LLVMFloatTypeInContext(context)
                          : dtype == DTYPE_F64  ? LLVMDoubleTypeInContext(context)
                          : dtype == DTYPE_F16  ? LLVMHalfTypeInContext(context)
                          : dtype == DTYPE_BOOL ? LLVMInt1TypeInContext(context)
                                                : LLVMIntTypeInContext(context, 8 * (unsigned)dtype_size(dtype));
    return lanes == 1 ? element : LLVMVectorType(element, (unsigned)lanes);
}

static bool is_signed(enum dtype dtype)
{
    return !dtype_is_unsigned(dtype);
}

LLVMValueRef constant_value(const struct module *module, enum dtype dtype, int lanes, union scalar value)
{
    LLVMTypeRef type = value_type(module, dtype, 1);
    LLVMValueRef copies[MAX_LANES];
    copies[0] = dtype_is_float(dtype) ? LLVMConstReal(type, value.real)
                                      : LLVMConstInt(type, (unsigned long long)value.integer, true);
    for (int i = 1; i < lanes; i++)
        copies[i] = copies[0];
    return lanes == 1 ? copies[0] : LLVMConstVector(copies, (unsigned)lanes);
}

static LLVMValueRef word_constant(const struct module *module, int lanes, uint32_t bits)
{
    return constant_value(module, DTYPE_I32, lanes, (union scalar){.integer = (int32_t)bits});
}

LLVMValueRef emit_spread(struct module *module, LLVMValueRef source, int lane, int lanes)
{
    if (LLVMGetTypeKind(LLVMTypeOf(source)) != LLVMVectorTypeKind)
        source =
            LLVMBuildInsertElement(module->builder, LLVMGetPoison(LLVMVectorType(LLVMTypeOf(source), (unsigned)lanes)),
                                   source, LLVMConstNull(module->i32), "");
    LLVMValueRef picks = constant_value(module, DTYPE_I32, lanes, (union scalar){.integer = lane});
    return LLVMBuildShuffleVector(module->builder, source, LLVMGetPoison(LLVMTypeOf(source)), picks, "");
}

static LLVMValueRef emit_shuffle(struct emitter *e, expr x)
{
    LLVMValueRef first = emit_expr(e, x->shuffle.sources[0]), picks[MAX_LANES];
    if (!x->shuffle.picks)
        return emit_spread(e->module, first, 0, x->lanes);
    for (int i = 0; i < x->lanes; i++)
        picks[i] = LLVMConstInt(e->module->i32, (unsigned)x->shuffle.picks[i], false);
    LLVMValueRef second = emit_expr(e, x->shuffle.sources[1]);
    if (x->lanes == 1)
        return LLVMBuildExtractElement(e->builder, first, picks[0], "");
    return LLVMBuildShuffleVector(e->builder, first, second, LLVMConstVector(picks, (unsigned)x->lanes), "");
}

LLVMValueRef pick_lanes(struct module *module, LLVMValueRef vector, int first, int step, int count)
{
    LLVMValueRef picks[MAX_LANES];
    for (int i = 0; i < count; i++)
        picks[i] = LLVMConstInt(module->i32, (unsigned)(first + i * step), false);
    return LLVMBuildShuffleVector(module->builder, vector, LLVMGetPoison(LLVMTypeOf(vector)),
                                  LLVMConstVector(picks, (unsigned)count), "");
}

LLVMValueRef join_vectors(struct module *module, LLVMValueRef low, LLVMValueRef high)
{
    LLVMValueRef picks[MAX_LANES];
    unsigned lanes = 2 * LLVMGetVectorSize(LLVMTypeOf(low));
    for (unsigned i = 0; i < lanes; i++)
        picks[i] = LLVMConstInt(module->i32, i, false);
    return LLVMBuildShuffleVector(module->builder, low, high, LLVMConstVector(picks, lanes), "");
}

/* Without F16C, LLVM would call a function for each element. The bits move into place, and a multiplication rebiases
 * the exponent, of subnormals too. */
static LLVMValueRef extend_halves(struct module *module, LLVMValueRef halves, int lanes)
{
    LLVMBuilderRef builder = module->builder;
    LLVMTypeRef words = value_type(module, DTYPE_I32, lanes), floats = value_type(module, DTYPE_F32, lanes);
    LLVMValueRef bits = LLVMBuildBitCast(builder, halves, value_type(module, DTYPE_I16, lanes), "");
    bits = LLVMBuildShl(builder, LLVMBuildSExt(builder, bits, words, ""), word_constant(module, lanes, 13), "");
    bits = LLVMBuildAnd(builder, bits, word_constant(module, lanes, 0x8FFFE000), "");

    LLVMValueRef exponent = word_constant(module, lanes, 0x0F800000);
    LLVMValueRef special = LLVMBuildICmp(builder, LLVMIntEQ, LLVMBuildAnd(builder, bits, exponent, ""), exponent, "");
    bits = LLVMBuildSelect(builder, special, LLVMBuildOr(builder, bits, word_constant(module, lanes, 0x7F800000), ""),
                           bits, "");
    LLVMValueRef rebias = constant_value(module, DTYPE_F32, lanes, (union scalar){.real = 0x1p112});
    return LLVMBuildFMul(builder, LLVMBuildBitCast(builder, bits, floats, ""), rebias, "");
}

/* The other way. A small result is rounded by adding a float whose last bit is the least half, and any other by adding
 * to its bits just under half of what is dropped, and one more if it is odd. */
static LLVMValueRef narrow_to_halves(struct module *module, LLVMValueRef floats, int lanes)
{
    enum {
        DROPPED = 13,
        LEAST_NORMAL = 0x38800000,
        TOO_LARGE = 0x47800000,
        INFINITE = 0x7F800000,
        ONE_HALF = 0x3F000000,
        REBIAS = 0x38000000
    };
    LLVMBuilderRef b = module->builder;
    LLVMTypeRef words = value_type(module, DTYPE_I32, lanes);
    LLVMValueRef bits = LLVMBuildBitCast(b, floats, words, ""), dropped = word_constant(module, lanes, DROPPED);
    LLVMValueRef magnitude = LLVMBuildAnd(b, bits, word_constant(module, lanes, INT32_MAX), "");

    LLVMValueRef one_half = word_constant(module, lanes, ONE_HALF);
    LLVMValueRef small = LLVMBuildFAdd(b, LLVMBuildBitCast(b, magnitude, LLVMTypeOf(floats), ""),
                                       LLVMBuildBitCast(b, one_half, LLVMTypeOf(floats), ""), "");
    small = LLVMBuildSub(b, LLVMBuildBitCast(b, small, words, ""), one_half, "");

    LLVMValueRef odd = LLVMBuildAnd(b, LLVMBuildLShr(b, magnitude, dropped, ""), word_constant(module, lanes, 1), "");
    LLVMValueRef half =
        LLVMBuildAdd(b, magnitude, word_constant(module, lanes, (uint32_t)((1 << (DROPPED - 1)) - 1 - REBIAS)), "");
    half = LLVMBuildLShr(b, LLVMBuildAdd(b, half, odd, ""), dropped, "");

    const struct {
        LLVMIntPredicate side;
        uint32_t bound;
        LLVMValueRef half;
    } others[] = {{LLVMIntSLT, LEAST_NORMAL, small},
                  {LLVMIntSGE, TOO_LARGE, word_constant(module, lanes, 0x7C00)},
                  {LLVMIntSGT, INFINITE, word_constant(module, lanes, 0x7E00)}};
    for (int i = 0; i < COUNT_OF(others); i++) {
        LLVMValueRef applies =
            LLVMBuildICmp(b, others[i].side, magnitude, word_constant(module, lanes, others[i].bound), "");
        half = LLVMBuildSelect(b, applies, others[i].half, half, "");
    }
    LLVMValueRef sign = LLVMBuildLShr(b, LLVMBuildXor(b, bits, magnitude, ""), word_constant(module, lanes, 16), "");
    half = LLVMBuildTrunc(b, LLVMBuildOr(b, half, sign, ""), value_type(module, DTYPE_I16, lanes), "");
    return LLVMBuildBitCast(b, half, value_type(module, DTYPE_F16, lanes), "");
}

LLVMValueRef cast_value(struct module *module, LLVMValueRef value, enum dtype from, enum dtype to, int lanes)
{
    LLVMBuilderRef builder = module->builder;
    LLVMTypeRef type = value_type(module, to, lanes);
    if (from == DTYPE_F16 && to == DTYPE_F32 && !target_converts_halves(&module->target))
        return extend_halves(module, value, lanes);
    if (from == DTYPE_F32 && to == DTYPE_F16 && !target_converts_halves(&module->target))
        return narrow_to_halves(module, value, lanes);
    if (to == DTYPE_BOOL)
        return dtype_is_float(from) ? LLVMBuildFCmp(builder, LLVMRealUNE, value, LLVMConstNull(LLVMTypeOf(value)), "")
                                    : LLVMBuildIsNotNull(builder, value, "");
    if (dtype_is_float(to))
        return (dtype_is_float(from) ? LLVMBuildFPCast
                : is_signed(from)    ? LLVMBuildSIToFP
                                     : LLVMBuildUIToFP)(builder, value, type, "");
    if (dtype_is_float(from)) {
        /* Narrow types wrap, as in C compilers; freezing gives a value out of range some value, where LLVM gives
         * poison. */
        LLVMTypeRef wide = value_type(module, dtype_size(to) > 4 || to == DTYPE_U32 ? DTYPE_I64 : DTYPE_I32, lanes);
        value = LLVMBuildFreeze(builder,
                                (to == DTYPE_U64 ? LLVMBuildFPToUI : LLVMBuildFPToSI)(builder, value, wide, ""), "");
    }
    return LLVMBuildIntCast2(builder, value, type, is_signed(from), "");
}

static LLVMValueRef compare(struct emitter *e, enum op op, enum dtype dtype, LLVMValueRef x, LLVMValueRef y)
{
    if (dtype_is_float(dtype))
        return LLVMBuildFCmp(e->builder,
                             op == OP_LESS    ? LLVMRealOLT
                             : op == OP_EQUAL ? LLVMRealOEQ
                                              : LLVMRealOLE,
                             x, y, "");
    LLVMIntPredicate less = is_signed(dtype) ? LLVMIntSLT : LLVMIntULT,
                     at_most = is_signed(dtype) ? LLVMIntSLE : LLVMIntULE;
    return LLVMBuildICmp(e->builder, op == OP_LESS ? less : op == OP_EQUAL ? LLVMIntEQ : at_most, x, y, "");
}

/* An index is never negative, and fits 32 bits, which many cores divide sooner. ARMv7 may have no instruction for it,
 * but a double holds the quotient closely enough. */
static LLVMValueRef divide_indices(struct emitter *e, bool quotient, LLVMValueRef x, LLVMValueRef y)
{
    LLVMBuilderRef b = e->builder;
    struct module *module = e->module;
    if (LLVMIsAConstantInt(y))
        return LLVMBuildBinOp(b, quotient ? LLVMUDiv : LLVMURem, x, y, "");

    LLVMValueRef whole;
    if (module->target.arch == ARCH_ARMV7) {
        LLVMTypeRef real = value_type(module, DTYPE_F64, 1);
        whole = LLVMBuildFDiv(b, LLVMBuildSIToFP(b, x, real, ""), LLVMBuildSIToFP(b, y, real, ""), "");
        whole = LLVMBuildFPToSI(b, whole, module->index, "");
    } else {
        whole = LLVMBuildUDiv(b, LLVMBuildTrunc(b, x, module->i32, ""), LLVMBuildTrunc(b, y, module->i32, ""), "");
        whole = LLVMBuildZExt(b, whole, module->index, "");
    }
    return quotient ? whole : LLVMBuildSub(b, x, LLVMBuildMul(b, whole, y, ""), "");
}

/* Data must never trap, so the divisors 0 and -1 are kept from the instruction. */
static LLVMValueRef divide_integers(struct emitter *e, expr result, LLVMValueRef x, LLVMValueRef y)
{
    LLVMBuilderRef builder = e->builder;
    bool quotient = result->apply.op == OP_DIVIDE;
    if (result->dtype == DTYPE_INDEX)
        return divide_indices(e, quotient, x, y);

    LLVMValueRef zero = LLVMConstNull(LLVMTypeOf(x)), special = LLVMBuildIsNull(builder, y, "");
    if (is_signed(result->dtype))
        special =
            LLVMBuildOr(builder, special, compare(e, OP_EQUAL, result->dtype, y, LLVMConstAllOnes(LLVMTypeOf(y))), "");
    LLVMValueRef one = constant_value(e->module, result->dtype, result->lanes, (union scalar){.integer = 1});
    LLVMOpcode opcode = is_signed(result->dtype) ? (quotient ? LLVMSDiv : LLVMSRem) : (quotient ? LLVMUDiv : LLVMURem);
    LLVMValueRef usual = LLVMBuildBinOp(builder, opcode, x, LLVMBuildSelect(builder, special, one, y, ""), "");
    return LLVMBuildSelect(builder, special, quotient ? LLVMBuildMul(builder, x, y, "") : zero, usual, "");
}

static bool may_be_nan(expr x)
{
    return dtype_is_float(x->dtype) && (x->kind != EXPR_CONSTANT || isnan(x->constant.real));
}

/* ARM's minimum and maximum pass on a NaN from either side. x86's pass on only one side's, and LLVM's way around
 * that also orders zeros, at several times the cost. */
static LLVMValueRef emit_extreme(struct emitter *e, expr result, LLVMValueRef x, LLVMValueRef y)
{
    enum op op = result->apply.op;
    bool least = op == OP_MIN || op == OP_AT_MOST;
    if ((result->dtype == DTYPE_F32 || result->dtype == DTYPE_F16) && result->lanes > 1 &&
        e->module->target.arch != ARCH_X86_64) {
        LLVMTypeRef type = LLVMTypeOf(x);
        return call_intrinsic(e->module, least ? "llvm.minimum" : "llvm.maximum", &type, 1, (LLVMValueRef[]){x, y});
    }
    LLVMValueRef second_wins = compare(e, OP_LESS, result->dtype, least ? y : x, least ? x : y);
    LLVMValueRef extreme = LLVMBuildSelect(e->builder, second_wins, y, x, "");
    if (op == OP_AT_MOST || op == OP_AT_LEAST || !may_be_nan(result->apply.operands[1]))
        return extreme;

    /* With all its bits set, a float is a NaN. Setting them costs less than a blend. */
    LLVMTypeRef bits = value_type(e->module,
                                  result->dtype == DTYPE_F64   ? DTYPE_I64
                                  : result->dtype == DTYPE_F16 ? DTYPE_I16
                                                               : DTYPE_I32,
                                  result->lanes);
    LLVMValueRef mask = LLVMBuildSExt(e->builder, LLVMBuildFCmp(e->builder, LLVMRealUNO, y, y, ""), bits, "");
    LLVMValueRef merged = LLVMBuildOr(e->builder, LLVMBuildBitCast(e->builder, extreme, bits, ""), mask, "");
    return LLVMBuildBitCast(e->builder, merged, LLVMTypeOf(x), "");
}

/* ARMv7 has no instruction for it. Adding a float that has no bits for a fraction drops the fraction. */
static LLVMValueRef emit_round(struct emitter *e, expr result, LLVMValueRef x)
{
    struct module *module = e->module;
    LLVMTypeRef type = LLVMTypeOf(x);
    if (module->target.arch != ARCH_ARMV7)
        return call_intrinsic(module, "llvm.roundeven", &type, 1, &x);

    union scalar least = {.real = result->dtype == DTYPE_F64 ? 0x1p52 : 0x1p23};
    LLVMValueRef all_whole = constant_value(module, result->dtype, result->lanes, least);
    LLVMValueRef magnitude = call_intrinsic(module, "llvm.fabs", &type, 1, &x);
    LLVMValueRef rounded =
        LLVMBuildFSub(e->builder, LLVMBuildFAdd(e->builder, magnitude, all_whole, ""), all_whole, "");

    LLVMTypeRef bits = value_type(module, result->dtype == DTYPE_F64 ? DTYPE_I64 : DTYPE_I32, result->lanes);
    LLVMValueRef sign = LLVMBuildXor(e->builder, LLVMBuildBitCast(e->builder, x, bits, ""),
                                     LLVMBuildBitCast(e->builder, magnitude, bits, ""), "");
    rounded = LLVMBuildOr(e->builder, LLVMBuildBitCast(e->builder, rounded, bits, ""), sign, "");
    LLVMValueRef has_fraction = compare(e, OP_LESS, result->dtype, magnitude, all_whole);
    return LLVMBuildSelect(e->builder, has_fraction, LLVMBuildBitCast(e->builder, rounded, type, ""), x, "");
}

static LLVMValueRef emit_apply(struct emitter *e, expr result)
{
    static const struct {
        LLVMOpcode real, integer;
    } opcodes[OP_COUNT] = {
        [OP_ADD] = {LLVMFAdd, LLVMAdd},
        [OP_SUBTRACT] = {LLVMFSub, LLVMSub},
        [OP_MULTIPLY] = {LLVMFMul, LLVMMul},
        [OP_AND].integer = LLVMAnd,
        [OP_OR].integer = LLVMOr,
        [OP_XOR].integer = LLVMXor,
    };
    enum op op = result->apply.op;
    LLVMValueRef operands[3] = {0};
    for (int i = 0; i < op_arity(op); i++)
        operands[i] = emit_expr(e, result->apply.operands[i]);
    LLVMValueRef x = operands[0], y = operands[1];
    LLVMTypeRef type = value_type(e->module, result->dtype, result->lanes);
    enum dtype dtype = result->apply.operands[0]->dtype;
    bool real = dtype_is_float(dtype);

    switch (op) {
    case OP_CAST:
        return cast_value(e->module, x, dtype, result->dtype, result->lanes);
    case OP_REINTERPRET:
        return LLVMBuildBitCast(e->builder, x, type, "");
    case OP_NEGATE:
        return (real ? LLVMBuildFNeg : LLVMBuildNeg)(e->builder, x, "");
    case OP_ABS:
        operands[1] = LLVMConstNull(value_type(e->module, DTYPE_BOOL, 1));
        return is_signed(dtype) ? call_intrinsic(e->module, real ? "llvm.fabs" : "llvm.abs", &type, 1, operands) : x;
    case OP_SQRT:
        return call_intrinsic(e->module, "llvm.sqrt", &type, 1, operands);
    case OP_ROUND:
        return emit_round(e, result, x);
    case OP_DIVIDE:
    case OP_REMAINDER:
        return real ? LLVMBuildFDiv(e->builder, x, y, "") : divide_integers(e, result, x, y);
    case OP_MIN:
    case OP_MAX:
    case OP_AT_MOST:
    case OP_AT_LEAST:
        return emit_extreme(e, result, x, y);
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_EQUAL:
        return compare(e, op, dtype, x, y);
    case OP_SATURATE:
        return emit_saturate(e->module, dtype, result->dtype, result->lanes, x);
    case OP_TIMES_FRACTION:
        return emit_times_fraction(e->module, dtype, result->lanes, x, y);
    case OP_SATURATING_ADD:
        return call_intrinsic(e->module, "llvm.sadd.sat", &type, 1, operands);
    case OP_SHIFT_LEFT:
        return emit_shift_left(e->module, dtype, result->lanes, x, y);
    case OP_SHIFT_RIGHT:
        return (is_signed(dtype) ? LLVMBuildAShr : LLVMBuildLShr)(e->builder, x, y, "");
    case OP_SELECT:
        return LLVMBuildSelect(e->builder, x, y, operands[2], "");
    case OP_LEVEL:
        return emit_level(e->module, result->lanes, operands);
    case OP_NARROW_SUM:
        return emit_narrow_sum(e->module, result->dtype, result->lanes, x, y);
    case OP_MULTIPLY_ADD:
        if (result->apply.dot)
            return emit_dot(e->module, result->apply.dot, x, y, operands[2]);
        return real ? call_intrinsic(e->module, "llvm.fmuladd", &type, 1, operands)
                    : LLVMBuildAdd(e->builder, LLVMBuildMul(e->builder, x, y, ""), operands[2], "");
    default:
        return LLVMBuildBinOp(e->builder, real ? opcodes[op].real : opcodes[op].integer, x, y, "");
    }
}

LLVMValueRef emit_expr(struct emitter *e, expr x)
{
    switch (x->kind) {
    case EXPR_CONSTANT:
        return constant_value(e->module, x->dtype, x->lanes, x->constant);
    case EXPR_VARIABLE:
        return x->variable.changes ? LLVMBuildLoad2(e->builder, value_type(e->module, x->dtype, x->lanes),
                                                    e->variables[x->variable.id], "")
                                   : e->variables[x->variable.id];
    case EXPR_APPLY:
        return emit_apply(e, x);
    case EXPR_LOAD:
        return is_lookup(&x->load) ? emit_lookup(e, &x->load) : emit_load(e, &x->load, x->lanes);
    default:
        return emit_shuffle(e, x);
    }
}
