#include "host/codegen/sequence.h"

#include "common/runtime/library.h"
#include "host/codegen/llvm.h"

static LLVMValueRef load_pointer(struct module *module, LLVMValueRef array, int position)
{
    LLVMValueRef index = index_constant(module, position);
    return LLVMBuildLoad2(module->builder, module->pointer,
                          LLVMBuildGEP2(module->builder, module->pointer, array, &index, 1, ""), "");
}

static LLVMValueRef read_clock(struct module *module, LLVMValueRef services)
{
    LLVMValueRef clock = load_pointer(module, services, offsetof(struct services, clock) / sizeof(void *));
    return LLVMBuildCall2(module->builder, LLVMFunctionType(value_type(module, DTYPE_F64, 1), NULL, 0, false), clock,
                          NULL, 0, "now");
}

static void emit_call(struct module *module, const struct kernel_call *call, LLVMValueRef services,
                      LLVMValueRef regions[])
{
    struct arena scratch = {0};
    LLVMValueRef *arguments = ARENA_ARRAY(&scratch, LLVMValueRef, call->argument_count + 2);
    arguments[0] = services;
    for (int i = 0; i < call->argument_count; i++)
        arguments[i + 1] = offset_pointer(module, regions[call->arguments[i].region], call->arguments[i].offset);
    arguments[call->argument_count + 1] = regions[REGION_SCRATCH];
    call_function(module, LLVMGetNamedFunction(module->llvm, call->kernel), arguments);
    arena_free(&scratch);
}

void module_add_sequence(struct module *module, const char *name, const struct sequence *sequence,
                         enum sequence_form form)
{
    LLVMTypeRef pointers[MAX_REGIONS + 1];
    LLVMValueRef regions[MAX_REGIONS] = {0};
    for (int i = 0; i < COUNT_OF(pointers); i++)
        pointers[i] = module->pointer;
    LLVMValueRef function = begin_function(module, name, module->nothing, pointers,
                                           form == SEQUENCE_FOR_LIBRARY ? 2 : sequence->region_count + 1);
    for (int i = 0; i < sequence->region_count; i++)
        regions[i] = form == SEQUENCE_FOR_LIBRARY ? load_pointer(module, LLVMGetParam(function, 1), i)
                                                  : LLVMGetParam(function, (unsigned)i + 1);

    LLVMValueRef services = LLVMGetParam(function, 0),
                 start = form == SEQUENCE_PROFILED ? read_clock(module, services) : NULL;
    for (int i = 0; i < sequence->count; i++) {
        const struct kernel_call *call = &sequence->calls[i];
        emit_call(module, call, services, regions);
        if (start && (i + 1 == sequence->count || call[1].layer != call->layer)) {
            LLVMValueRef now = read_clock(module, services);
            LLVMBuildStore(module->builder, LLVMBuildFSub(module->builder, now, start, ""),
                           offset_pointer(module, regions[REGION_TIMES], call->layer * (int64_t)sizeof(double)));
            start = now;
        }
    }
    LLVMBuildRetVoid(module->builder);
}

void module_add_data(struct module *module, const char *name, struct bytes data)
{
    LLVMSetVisibility(add_constant(module, name, data), LLVMHiddenVisibility);
}
