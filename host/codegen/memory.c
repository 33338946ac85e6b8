/* Loads, stores and their addresses. */

#include "host/codegen/llvm.h"

#include <string.h>

/* Booleans are bits in registers, and bytes in memory. */
static LLVMTypeRef memory_type(const struct module *module, enum dtype dtype, int count)
{
    return value_type(module, dtype == DTYPE_BOOL ? DTYPE_U8 : dtype, count);
}

static LLVMValueRef lane_number(const struct module *module, int lane)
{
    return LLVMConstInt(module->i32, (unsigned)lane, false);
}

struct split_address emit_split_address(struct emitter *e, const struct array *array, expr index)
{
    int64_t constant = 0;
    if (index->kind == EXPR_APPLY && index->apply.op == OP_ADD && index->apply.operands[1]->kind == EXPR_CONSTANT) {
        constant = index->apply.operands[1]->constant.integer;
        index = index->apply.operands[0];
    }
    LLVMValueRef variable = emit_expr(e, index);
    LLVMValueRef address =
        LLVMBuildGEP2(e->builder, memory_type(e->module, array->dtype, 1), e->arrays[array->id], &variable, 1, "");
    return (struct split_address){address, constant * dtype_size(array->dtype)};
}

LLVMValueRef emit_address(struct emitter *e, const struct array *array, expr index)
{
    struct split_address address = emit_split_address(e, array, index);
    return offset_pointer(e->module, address.base, address.bytes);
}

/* The same value, which LLVM cannot merge into what uses it. */
static LLVMValueRef kept_apart(struct module *module, LLVMValueRef value)
{
    static const char constraints[] = "=w,0";
    LLVMTypeRef own = LLVMTypeOf(value), type = LLVMFunctionType(own, &own, 1, false);
    LLVMValueRef code =
        LLVMGetInlineAsm(type, "", 0, constraints, strlen(constraints), false, false, LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(module->builder, type, code, &value, 1, "");
}

/* For ARMv7, LLVM would merge a load of bytes with their widening, and then align them by way of the stack. */
static LLVMValueRef load_bytes_apart(struct module *module, int count, LLVMValueRef address)
{
    if (count > 16) {
        LLVMValueRef low = load_bytes_apart(module, count / 2, address);
        return join_vectors(module, low,
                            load_bytes_apart(module, count / 2, offset_pointer(module, address, count / 2)));
    }
    LLVMValueRef value = LLVMBuildLoad2(module->builder, value_type(module, DTYPE_I8, count), address, "");
    LLVMSetAlignment(value, 1);
    return kept_apart(module, value);
}

LLVMValueRef load_elements(struct module *module, enum dtype dtype, int count, LLVMValueRef address)
{
    if (module->target.arch == ARCH_ARMV7 && dtype_size(dtype) == 1 && count >= 8 && !(count & (count - 1)))
        return load_bytes_apart(module, count, address);
    LLVMValueRef value = LLVMBuildLoad2(module->builder, memory_type(module, dtype, count), address, "");
    LLVMSetAlignment(value, (unsigned)dtype_size(dtype));
    return value;
}

static void store_elements(struct module *module, enum dtype dtype, LLVMValueRef value, LLVMValueRef address)
{
    LLVMSetAlignment(LLVMBuildStore(module->builder, value, address), (unsigned)dtype_size(dtype));
}

/* The first `keep` lanes of a vector, followed by zeros up to `lanes`. */
static LLVMValueRef resize(struct module *module, LLVMValueRef vector, int keep, int lanes)
{
    LLVMValueRef picks[MAX_LANES];
    for (int i = 0; i < lanes; i++)
        picks[i] = lane_number(module, MIN(i, keep));
    return LLVMBuildShuffleVector(module->builder, vector, LLVMConstNull(LLVMTypeOf(vector)),
                                  LLVMConstVector(picks, (unsigned)lanes), "");
}

/* AVX-512 reaches part of a vector in one instruction. Elsewhere LLVM splits a short vector into whole pieces. */
static bool uses_mask(const struct module *module, const struct access *access, int lanes)
{
    bool is_awkward = access->count < lanes && (access->count & (access->count - 1));
    return access->live || (module->target.features & 1U << CPU_AVX512 && is_awkward);
}

static LLVMValueRef mask_of(struct emitter *e, const struct access *access, int lanes)
{
    struct module *module = e->module;
    LLVMValueRef numbers[MAX_LANES], limit = lane_number(module, access->count);
    for (int i = 0; i < lanes; i++)
        numbers[i] = lane_number(module, i < access->count ? i : INT32_MAX);
    if (access->live)
        limit = LLVMBuildTruncOrBitCast(e->builder, emit_expr(e, access->live), module->i32, "");
    return LLVMBuildICmp(e->builder, LLVMIntSLT, LLVMConstVector(numbers, (unsigned)lanes),
                         emit_spread(module, limit, 0, lanes), "");
}

static bool is_strided(const struct access *access)
{
    return access->step || access->stride != 1 || (access->count == 1 && !access->live);
}

static LLVMValueRef address_of_lane(struct emitter *e, const struct access *access, LLVMValueRef first, int lane)
{
    int64_t size = dtype_size(access->array->dtype);
    if (!access->step)
        return offset_pointer(e->module, first, lane * access->stride * size);
    LLVMValueRef bytes =
        LLVMBuildMul(e->builder, emit_expr(e, access->step), index_constant(e->module, lane * size), "");
    return LLVMBuildGEP2(e->builder, e->module->byte, first, &bytes, 1, "");
}

static bool is_whole(const struct access *access, int lanes)
{
    return lanes == 1 || (!is_strided(access) && !access->live && access->count == lanes);
}

LLVMValueRef emit_load(struct emitter *e, const struct access *from, int lanes)
{
    struct module *module = e->module;
    enum dtype dtype = from->array->dtype;
    LLVMTypeRef type = memory_type(module, dtype, lanes);
    LLVMValueRef address = emit_address(e, from->array, from->index), value = LLVMConstNull(type);
    if (is_whole(from, lanes)) {
        value = load_elements(module, dtype, lanes, address);
    } else if (is_strided(from)) {
        for (int i = 0; i < from->count; i++) {
            LLVMValueRef element = load_elements(module, dtype, 1, address_of_lane(e, from, address, i));
            value = LLVMBuildInsertElement(e->builder, value, element, lane_number(module, i), "");
        }
    } else if (uses_mask(module, from, lanes)) {
        LLVMValueRef arguments[] = {address, lane_number(module, dtype_size(dtype)), mask_of(e, from, lanes), value};
        value = call_intrinsic(module, "llvm.masked.load", (LLVMTypeRef[]){type, module->pointer}, 2, arguments);
    } else {
        value = resize(module, load_elements(module, dtype, from->count, address), from->count, lanes);
    }
    return dtype == DTYPE_BOOL ? LLVMBuildIsNotNull(e->builder, value, "") : value;
}

void emit_store(struct emitter *e, const struct access *to, expr stored)
{
    struct module *module = e->module;
    enum dtype dtype = to->array->dtype;
    LLVMTypeRef type = memory_type(module, dtype, stored->lanes);
    LLVMValueRef value = emit_expr(e, stored), address = emit_address(e, to->array, to->index);
    if (dtype == DTYPE_BOOL)
        value = LLVMBuildZExt(e->builder, value, type, "");

    if (is_whole(to, stored->lanes)) {
        store_elements(module, dtype, value, address);
    } else if (is_strided(to)) {
        for (int i = 0; i < to->count; i++)
            store_elements(module, dtype, LLVMBuildExtractElement(e->builder, value, lane_number(module, i), ""),
                           address_of_lane(e, to, address, i));
    } else if (uses_mask(module, to, stored->lanes)) {
        LLVMValueRef arguments[] = {value, address, lane_number(module, dtype_size(dtype)),
                                    mask_of(e, to, stored->lanes)};
        call_intrinsic(module, "llvm.masked.store", (LLVMTypeRef[]){type, module->pointer}, 2, arguments);
    } else {
        store_elements(module, dtype, resize(module, value, to->count, to->count), address);
    }
}

void emit_prefetch(struct module *module, LLVMValueRef address, enum prefetch_reach reach)
{
    enum { FOR_READING = 0, AS_DATA = 1 };
    LLVMValueRef arguments[] = {address, lane_number(module, FOR_READING), lane_number(module, (int)reach),
                                lane_number(module, AS_DATA)};
    call_intrinsic(module, "llvm.prefetch", &module->pointer, 1, arguments);
}
