/* Notices an overflow by the floating-point unit's sticky flag, which costs the loops nothing. Only AArch64 computes in
 * 16 bits, so only that is asked. */

#include "host/codegen/llvm.h"

#include <string.h>

enum { FPSR_OVERFLOW = 1 << 2 };

static LLVMValueRef call_assembly(struct module *module, LLVMTypeRef type, const char *text, const char *constraints,
                                  LLVMValueRef arguments[])
{
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), true, false,
                                         LLVMInlineAsmDialectATT, false);
    return LLVMBuildCall2(module->builder, type, code, arguments, LLVMCountParamTypes(type), "");
}

/* All arithmetic lies between loads and stores, which do not move past these. */
static LLVMValueRef read_flags(struct module *module)
{
    return call_assembly(module, LLVMFunctionType(module->index, NULL, 0, false), "mrs $0, fpsr", "=r,~{memory}", NULL);
}

static void write_flags(struct module *module, LLVMValueRef flags)
{
    LLVMTypeRef type = LLVMFunctionType(module->nothing, &module->index, 1, false);
    call_assembly(module, type, "msr fpsr, $0", "r,~{memory}", &flags);
}

LLVMValueRef begin_watching_overflow(struct emitter *e)
{
    if (e->module->target.arch != ARCH_AARCH64)
        return NULL;
    LLVMValueRef before = read_flags(e->module);
    write_flags(e->module, LLVMBuildAnd(e->builder, before, index_constant(e->module, ~FPSR_OVERFLOW), ""));
    return before;
}

void end_watching_overflow(struct emitter *e, LLVMValueRef before)
{
    struct module *module = e->module;
    LLVMValueRef after = read_flags(module);
    write_flags(module, LLVMBuildOr(e->builder, before, after, "")); /* the flags are the calling program's too */

    LLVMValueRef flag = LLVMBuildAnd(e->builder, after, index_constant(module, FPSR_OVERFLOW), "");
    LLVMBasicBlockRef overflowed = new_block(e, "overflowed"), done = new_block(e, "done");
    LLVMBuildCondBr(e->builder, LLVMBuildIsNotNull(e->builder, flag, ""), overflowed, done);
    enter_block(e, overflowed);
    LLVMBuildStore(e->builder, LLVMConstInt(module->byte, 1, false), e->verdict);
    LLVMBuildBr(e->builder, done);
    enter_block(e, done);
}
