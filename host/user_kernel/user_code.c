#include "host/user_kernel/user_code.h"

#include "common/base/file.h"
#include "common/runtime/pool.h"
#include "host/compile/link.h"
#include "host/compile/tool.h"

#include <math.h>
#include <string.h>

/* How clang introduces any diagnostic in the user's file, which comes in by -include. */
#define OWN_INCLUDE_NOTE "In file included from <built-in>:2:\n"

/* With no C library around, a failed assert or an abort is a trap, which the agent reports as a crash. */
static const char traps[] =
    "__attribute__((weak, visibility(\"hidden\"))) void abort(void) { __builtin_trap(); }\n"
    "__attribute__((weak, visibility(\"hidden\"))) void __assert_fail(const char *hone_a, const char *hone_b, "
    "int hone_c, const char *hone_d) { __builtin_trap(); }\n";

/* Comes before the user's file. The first member of the services runs a parallel loop. */
static const char prelude[] =
    "typedef struct hone_pool hone_pool;\n"
    "typedef void hone_body(void *context, int begin, int end, int thread);\n"
    "struct hone_pool { void (*hone_run)(hone_pool *, hone_body *, void *, int, int); };\n"
    "enum { HONE_MAX_THREADS = 64 };\n"
    "static inline void hone_parallel_for(hone_pool *hone_p, int hone_n, hone_body *hone_f, void *hone_c)\n"
    "{ if (hone_n > 0) hone_p ? hone_p->hone_run(hone_p, hone_f, hone_c, hone_n, HONE_MAX_THREADS) "
    ": hone_f(hone_c, 0, hone_n, 0); }\n";
_Static_assert(POOL_MAX_THREADS == 64, "the prelude says so");

const char *c_type_name(enum dtype dtype)
{
    static const char *const names[DTYPE_COUNT] = {"float",    "double",   "int8_t",   "uint8_t",
                                                   "int16_t",  "int32_t",  "int64_t",  "uint8_t",
                                                   "uint16_t", "uint16_t", "uint32_t", "uint64_t"};
    return names[dtype];
}

/* Diagnostics about the call then point at the "arg" lines. */
static void add_line_marker(struct text *source, const struct user_kernel *kernel)
{
    text_add(source, "#line %d \"", kernel->arguments.items[0].line);
    for (const char *at = kernel->path; *at; at++)
        text_add(source, "\\%03o", (unsigned char)*at);
    text_add(source, "\"\n");
}

/* A number with every bit kept, which may be an infinity. */
static const char *literal_of(struct arena *arena, enum dtype dtype, union scalar value)
{
    if (!dtype_is_float(dtype))
        return arena_printf(arena, "(long long)%lluULL", (unsigned long long)value.integer);
    if (isfinite(value.real))
        return arena_printf(arena, "%a", value.real);
    return isnan(value.real) ? "__builtin_nan(\"\")" : value.real > 0 ? "__builtin_inf()" : "-__builtin_inf()";
}

int64_t user_call_scratch_bytes(const struct user_kernel *kernel)
{
    int64_t bytes = 0;
    for (int i = 0; i < kernel->arguments.count; i++)
        bytes += kernel->arguments.items[i].role < ARGUMENT_VALUE ? argument_room(&kernel->arguments.items[i]) : 0;
    return bytes;
}

/* With the signature of a generated kernel: the services, each input, the outputs as one, and scratch. A buffer that
 * is not aligned as in a trial, as the caller's own may be, goes through the scratch. */
static const char *call_source(struct arena *arena, const struct user_call *call)
{
    const struct user_kernel *kernel = call->code.kernel;
    struct text inputs = {.arena = arena}, before = inputs, arguments = inputs, after = inputs, source = inputs;
    long long in_scratch = 0, in_outputs = 0;
    for (int i = 0; i < kernel->arguments.count; i++) {
        const struct kernel_argument *argument = &kernel->arguments.items[i];
        if (argument->role >= ARGUMENT_VALUE) {
            text_join(&arguments, ", ",
                      argument->role == ARGUMENT_POOL ? "hone_services"
                                                      : literal_of(arena, argument->dtype, call->values[i]));
            continue;
        }
        long long bytes = argument_bytes(argument);
        const char *home = argument_is_written(argument) ? arena_printf(arena, "hone_out + %lld", in_outputs)
                                                         : arena_printf(arena, "hone_in%d", i);
        text_add(&before, "void *hone_%d = (__UINTPTR_TYPE__)(%s) %% %d ? hone_scratch + %lld : %s; ", i, home,
                 ARGUMENT_ALIGNMENT, in_scratch, home);
        if (argument_is_read(argument)) {
            text_add(&inputs, "char *hone_in%d, ", i);
            text_add(&before, "if (hone_%d != hone_in%d) __builtin_memcpy(hone_%d, hone_in%d, %lld); ", i, i, i, i,
                     bytes);
        }
        if (argument_is_written(argument)) {
            text_add(&after, "if (hone_%d != %s) __builtin_memcpy(%s, hone_%d, %lld); ", i, home, home, i, bytes);
            in_outputs += argument_room(argument);
        }
        text_join(&arguments, ", ", arena_printf(arena, "hone_%d", i));
        in_scratch += argument_room(argument);
    }
    add_line_marker(&source, kernel);
    text_add(&source,
             "void %s(void *hone_services, %schar *hone_out, char *hone_scratch) { %s__attribute__((noinline)) "
             "kernel(%s); %s}\n%s",
             call->symbol, text_string(&inputs), text_string(&before), text_string(&arguments), text_string(&after),
             traps);
    return text_string(&source);
}

static const char *entry_source(struct arena *arena, const struct user_kernel *kernel, const char *function)
{
    static const char *const scalars[] = {"float",          "double",         "__INT8_TYPE__", "__UINT8_TYPE__",
                                          "__INT16_TYPE__", "__INT32_TYPE__", "__INT64_TYPE__"};
    struct text parameters = {.arena = arena}, arguments = {.arena = arena}, source = {.arena = arena};
    for (int i = 0; i < kernel->arguments.count; i++) {
        const struct kernel_argument *argument = &kernel->arguments.items[i];
        const char *name = arena_printf(arena, "hone_%s", argument->name);
        text_join(
            &parameters, ", ",
            arena_printf(arena, "%s %s", argument->role == ARGUMENT_VALUE ? scalars[argument->dtype] : "void *", name));
        text_join(&arguments, ", ", name);
    }
    add_line_marker(&source, kernel);
    text_add(&source,
             "__attribute__((visibility(\"default\"))) void " USER_ENTRY
             "(%s) { __attribute__((noinline)) %s(%s); }\n%s",
             text_string(&parameters), function, text_string(&arguments), traps);
    return text_string(&source);
}

/* Whatever else a profile's llvm_cpu implies stays on. */
static void add_dot_features(struct tool *clang, const struct target *target)
{
    const char *dots[MAX_DOT_FEATURES];
    for (int i = 0, count = target_dot_features(target, dots); i < count; i++)
        if (*dots[i] == '+')
            TOOL_ADD(clang, "-Xclang", "-target-feature", "-Xclang", dots[i]);
}

/* The one that hone was built with, or else the system's. */
static const char *clang_program(void)
{
    return program_exists(HONE_CLANG) ? HONE_CLANG : "clang";
}

bool user_code_can_compile(void)
{
    return program_exists(clang_program());
}

static bool compile(struct arena *arena, const struct user_code *code, const char *epilogue, const char *const mode[],
                    struct bytes *out, struct error *err)
{
    const struct user_kernel *kernel = code->kernel;
    const struct target *target = code->target;
    const char *headers = arch_support_path(arena, target, "include", err);
    if (!headers)
        return false;
    struct tool clang = tool_command(arena, clang_program());
    TOOL_ADD(&clang, "-target", arch_triple(target->arch), "-O3", "-fPIC", "-fvisibility=hidden", "-fno-math-errno",
             "-fno-stack-protector", "-fstack-clash-protection", "-fno-asynchronous-unwind-tables",
             "-ffunction-sections", "-fdata-sections", "-falign-functions=64", "-nostdlibinc", "-idirafter", headers,
             "-Wno-everything", "-Werror=implicit-function-declaration", "-Werror=int-conversion",
             "-fno-color-diagnostics", "-fno-caret-diagnostics", "-fno-crash-diagnostics", "-ferror-limit=3", "-o",
             "-");
    if (target->arch == ARCH_X86_64)
        TOOL_ADD(&clang, arena_printf(arena, "-march=%s", target->llvm_cpu));
    else if (target->arch == ARCH_AARCH64)
        TOOL_ADD(&clang, arena_printf(arena, "-mcpu=%s+nocrypto", target->llvm_cpu), "-mfix-cortex-a53-835769",
                 "-mno-outline-atomics");
    else
        TOOL_ADD(&clang, arena_printf(arena, "-mcpu=%s", target->llvm_cpu), "-marm", "-mfpu=neon-vfpv4",
                 "-mfloat-abi=hard");
    add_dot_features(&clang, target);
    tool_add(&clang, mode);
    for (int i = 0; i < kernel->flags.count; i++)
        TOOL_ADD(&clang, kernel->flags.items[i]);
    for (int i = 0; i < kernel->space.count; i++)
        TOOL_ADD(&clang, arena_printf(arena, "-D%s=%s", kernel->space.knobs[i].name,
                                      config_word(arena, &kernel->space, code->config, i)));
    TOOL_ADD(&clang, "-include", tool_file(&clang, bytes_of(prelude)), "-include", kernel->path, "-x", "c",
             tool_file(&clang, bytes_of(epilogue)));
    if (tool_run(&clang, out, err))
        return true;
    if (text_starts(err->text, OWN_INCLUDE_NOTE))
        memmove(err->text, err->text + strlen(OWN_INCLUDE_NOTE), strlen(err->text) - strlen(OWN_INCLUDE_NOTE) + 1);
    return false;
}

bool user_code_compile(struct arena *arena, const struct user_code *code, const char *function,
                       enum module_format format, struct bytes *out, struct error *err)
{
    static const char *const modes[][3] = {
        [FORMAT_OBJECT] = {"-c"}, [FORMAT_ASSEMBLY] = {"-S"}, [FORMAT_LLVM] = {"-S", "-emit-llvm"}};
    if (code->kernel->object)
        return file_read(arena, code->kernel->object, MIB, out, err);
    return compile(arena, code, entry_source(arena, code->kernel, function), modes[format], out, err) &&
           (format != FORMAT_OBJECT || check_self_contained(arena, *out, err));
}

bool user_call_compile(struct arena *arena, const struct user_call *call, struct bytes *out, struct error *err)
{
    return compile(arena, &call->code, call_source(arena, call), (const char *const[]){"-c", NULL}, out, err) &&
           check_self_contained(arena, *out, err) &&
           link_privately(arena, call->code.target, *out, call->symbol, out, err);
}

bool user_code_has_reference(struct arena *arena, const struct user_code *code, bool *out, struct error *err)
{
    /* A file that does not compile at all seems to have none, and then fails again with its own diagnostic. */
    *out = false;
    if (code->kernel->object)
        return true;
    *out = compile(arena, code, "void (*hone_probe)(void) = (void (*)(void))reference;",
                   (const char *const[]){"-fsyntax-only", NULL}, NULL, err);
    return *out || err->kind != ERROR_FAULT;
}
