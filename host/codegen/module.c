#include "host/codegen/llvm.h"

#include "common/base/text.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/ErrorHandling.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The loop IR already says what the code should be. Full optimization takes three times as long, for no gain. */
#define PASSES "function(mem2reg,early-cse,simplifycfg),globaldce"
/* A loop's speed depends on its offset in a cache line, which must be the same in a trial and in a library. */
enum { FUNCTION_ALIGNMENT = 64 };

#define INITIALIZE(backend)                                                                                            \
    (LLVMInitialize##backend##TargetInfo(), LLVMInitialize##backend##Target(), LLVMInitialize##backend##TargetMC(),    \
     LLVMInitialize##backend##AsmPrinter(), LLVMInitialize##backend##AsmParser())

static const char *arch_features(const struct target *target)
{
    if (target->arch == ARCH_X86_64) /* or LLVM splits some into a multiply and an add */
        return "+fast-dpwssd";
    if (target->arch == ARCH_AARCH64)
        return "+neon,+fix-cortex-a53-835769";
    /* LLVM's names for ARMv8 cores imply cryptography, which a Pi lacks. For a Cortex-A7 it would also split each
     * multiply-add in two, and then run out of registers. */
    return "+neon,+vfp4,+hwdiv-arm,-crypto,-slowfpvmlx,-vmlx-hazards";
}

/* A core's name can imply dot instructions that the code must do without, so each is named either way. */
static const char *llvm_features(struct arena *arena, const struct target *target)
{
    struct text text = {.arena = arena};
    const char *dots[MAX_DOT_FEATURES];
    text_add(&text, "%s", arch_features(target));
    for (int i = 0, count = target_dot_features(target, dots); i < count; i++)
        text_join(&text, ",", dots[i]);
    return text_string(&text);
}

static bool take_message(char *message, const char *context, struct error *err)
{
    (void)error_set(err, ERROR_WORK, "%s: %s", context, message);
    LLVMDisposeMessage(message);
    return false;
}

static void initialize_llvm(void)
{
    INITIALIZE(X86);
    INITIALIZE(AArch64);
    INITIALIZE(ARM);
    /* Strength reduction took half of each compile. Only register tiles gain from it, and tile.c does it for them. */
    LLVMParseCommandLineOptions(2, (const char *const[]){"hone", "-disable-lsr"}, NULL);
}

struct module *module_create(const struct target *target, enum module_use use, struct error *err)
{
    static pthread_once_t initialized = PTHREAD_ONCE_INIT;
    pthread_once(&initialized, initialize_llvm);
    const char *triple = arch_triple(target->arch);
    LLVMTargetRef backend;
    char *message;
    if (LLVMGetTargetFromTriple(triple, &backend, &message)) {
        take_message(message, "LLVM", err);
        return NULL;
    }
    struct module *module = calloc(1, sizeof *module);
    if (!module)
        abort();
    /* The tiny model reaches constants without adrp, and so avoids erratum 843419 with no linker's help. */
    LLVMCodeModel model = target->arch == ARCH_AARCH64 && use == USE_IN_BLOB ? LLVMCodeModelTiny : LLVMCodeModelDefault;
    struct arena scratch = {0};
    module->target = *target;
    module->machine = LLVMCreateTargetMachine(backend, triple, target->llvm_cpu, llvm_features(&scratch, target),
                                              LLVMCodeGenLevelDefault, LLVMRelocPIC, model);
    arena_free(&scratch);
    module->context = LLVMContextCreate();
    module->llvm = LLVMModuleCreateWithNameInContext("hone", module->context);
    module->builder = LLVMCreateBuilderInContext(module->context);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(module->machine);
    LLVMSetTarget(module->llvm, triple);
    LLVMSetModuleDataLayout(module->llvm, layout);
    module->index = LLVMIntPtrTypeInContext(module->context, layout);
    LLVMDisposeTargetData(layout);
    module->pointer = LLVMPointerTypeInContext(module->context, 0);
    module->i32 = LLVMInt32TypeInContext(module->context);
    module->byte = LLVMInt8TypeInContext(module->context);
    module->nothing = LLVMVoidTypeInContext(module->context);
    return module;
}

void module_destroy(struct module *module)
{
    if (!module)
        return;
    LLVMDisposeBuilder(module->builder);
    LLVMDisposeModule(module->llvm);
    LLVMContextDispose(module->context);
    LLVMDisposeTargetMachine(module->machine);
    free(module);
}

void module_add_assembly(struct module *module, const char *text)
{
    LLVMAppendModuleInlineAsm(module->llvm, text, strlen(text));
}

static void add_attribute(struct module *module, LLVMValueRef function, const char *key, const char *value)
{
    LLVMAttributeRef attribute =
        value ? LLVMCreateStringAttribute(module->context, key, (unsigned)strlen(key), value, (unsigned)strlen(value))
              : LLVMCreateEnumAttribute(module->context, LLVMGetEnumAttributeKindForName(key, strlen(key)), 0);
    LLVMAddAttributeAtIndex(function, (LLVMAttributeIndex)LLVMAttributeFunctionIndex, attribute);
}

LLVMValueRef begin_function(struct module *module, const char *name, LLVMTypeRef result, LLVMTypeRef parameters[],
                            int count)
{
    LLVMValueRef function =
        LLVMAddFunction(module->llvm, name, LLVMFunctionType(result, parameters, (unsigned)count, false));
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    LLVMSetAlignment(function, FUNCTION_ALIGNMENT);
    add_attribute(module, function, "nounwind", NULL);
    add_attribute(module, function, "no-builtins", "");
    if (module->target.arch == ARCH_X86_64)
        add_attribute(module, function, "prefer-vector-width", "512");
    LLVMPositionBuilderAtEnd(module->builder, LLVMAppendBasicBlockInContext(module->context, function, "entry"));
    return function;
}

LLVMValueRef add_constant(struct module *module, const char *name, struct bytes data)
{
    LLVMValueRef bytes = LLVMConstStringInContext2(module->context, (const char *)data.data, data.size, true);
    LLVMValueRef global = LLVMAddGlobal(module->llvm, LLVMTypeOf(bytes), name);
    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetAlignment(global, SCRATCH_ALIGNMENT);
    return global;
}

void make_private(LLVMValueRef global)
{
    LLVMSetVisibility(global, LLVMDefaultVisibility);
    LLVMSetLinkage(global, LLVMInternalLinkage);
}

LLVMValueRef call_function(struct module *module, LLVMValueRef function, LLVMValueRef arguments[])
{
    return LLVMBuildCall2(module->builder, LLVMGlobalGetValueType(function), function, arguments,
                          LLVMCountParams(function), "");
}

LLVMValueRef call_intrinsic(struct module *module, const char *name, LLVMTypeRef types[], int type_count,
                            LLVMValueRef arguments[])
{
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    return call_function(module, LLVMGetIntrinsicDeclaration(module->llvm, id, types, (size_t)type_count), arguments);
}

LLVMValueRef index_constant(const struct module *module, int64_t value)
{
    return LLVMConstInt(module->index, (unsigned long long)value, true);
}

LLVMValueRef offset_pointer(struct module *module, LLVMValueRef pointer, int64_t bytes)
{
    LLVMValueRef offset = index_constant(module, bytes);
    return bytes ? LLVMBuildGEP2(module->builder, module->byte, pointer, &offset, 1, "") : pointer;
}

static bool run_passes(struct module *module, struct error *err)
{
    char *message = NULL;
    if (LLVMVerifyModule(module->llvm, LLVMReturnStatusAction, &message))
        return take_message(message, "a bug in hone: LLVM rejects the generated code", err);
    LLVMDisposeMessage(message);

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef failure = LLVMRunPasses(module->llvm, PASSES, module->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (!failure)
        return true;
    message = LLVMGetErrorMessage(failure);
    (void)error_set(err, ERROR_WORK, "LLVM: %s", message);
    LLVMDisposeErrorMessage(message);
    return false;
}

bool module_emit(struct module *module, enum module_format format, struct arena *arena, struct bytes *out,
                 struct error *err)
{
    if (!run_passes(module, err))
        return false;
    if (format == FORMAT_LLVM) {
        char *text = LLVMPrintModuleToString(module->llvm);
        *out = (struct bytes){arena_copy(arena, text, strlen(text)), strlen(text)};
        LLVMDisposeMessage(text);
        return true;
    }
    char *message;
    LLVMMemoryBufferRef buffer;
    if (LLVMTargetMachineEmitToMemoryBuffer(module->machine, module->llvm,
                                            format == FORMAT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, &message,
                                            &buffer))
        return take_message(message, "LLVM", err);
    *out = (struct bytes){arena_copy(arena, LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)),
                          LLVMGetBufferSize(buffer)};
    LLVMDisposeMemoryBuffer(buffer);
    return true;
}

const char *codegen_version(void)
{
    return "LLVM " LLVM_VERSION_STRING;
}

void codegen_on_fatal_error(void (*handler)(const char *reason))
{
    LLVMInstallFatalErrorHandler(handler);
}
