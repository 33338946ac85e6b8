/* Statements and stages of the loop IR. */

#include "common/runtime/pool.h"
#include "host/codegen/llvm.h"
#include "host/loop/verify.h"

LLVMBasicBlockRef new_block(const struct emitter *e, const char *name)
{
    return LLVMAppendBasicBlockInContext(e->module->context, e->function, name);
}

void enter_block(const struct emitter *e, LLVMBasicBlockRef block)
{
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(e->builder));
    LLVMPositionBuilderAtEnd(e->builder, block);
}

struct counted_loop begin_loop(struct emitter *e, LLVMValueRef begin, LLVMValueRef end, int64_t step)
{
    struct counted_loop loop = {.end = end, .step = step, .body = new_block(e, "loop"), .exit = new_block(e, "done")};
    LLVMBasicBlockRef before = LLVMGetInsertBlock(e->builder);
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, begin, end, ""), loop.body, loop.exit);
    enter_block(e, loop.body);
    loop.counter = LLVMBuildPhi(e->builder, e->module->index, "");
    LLVMAddIncoming(loop.counter, &begin, &before, 1);
    return loop;
}

void end_loop(struct emitter *e, const struct counted_loop *loop)
{
    LLVMValueRef next = LLVMBuildNSWAdd(e->builder, loop->counter, index_constant(e->module, loop->step), "");
    LLVMBasicBlockRef last = LLVMGetInsertBlock(e->builder);
    LLVMAddIncoming(loop->counter, &next, &last, 1);
    LLVMBuildCondBr(e->builder, LLVMBuildICmp(e->builder, LLVMIntSLT, next, loop->end, ""), loop->body, loop->exit);
    enter_block(e, loop->exit);
}

static void emit_block(struct emitter *e, const struct statement *statement);

static void emit_loop(struct emitter *e, const struct statement *statement, LLVMValueRef begin, LLVMValueRef end)
{
    LLVMValueRef *variable = &e->variables[statement->loop.variable->variable.id];
    if (!statement->loop.goes_on && LLVMIsAConstantInt(begin) && LLVMIsAConstantInt(end) &&
        LLVMConstIntGetSExtValue(end) - LLVMConstIntGetSExtValue(begin) == 1) {
        *variable = begin;
        emit_block(e, statement->loop.body);
        return;
    }
    struct counted_loop loop = begin_loop(e, begin, end, 1);
    *variable = loop.counter;
    if (statement->loop.goes_on) {
        LLVMBasicBlockRef trip = new_block(e, "trip");
        LLVMBuildCondBr(e->builder, emit_expr(e, statement->loop.goes_on), trip, loop.exit);
        enter_block(e, trip);
    }
    emit_block(e, statement->loop.body);
    end_loop(e, &loop);
}

static void emit_branch(struct emitter *e, const struct statement *statement)
{
    LLVMBasicBlockRef arms[] = {new_block(e, "then"), new_block(e, "else")}, after = new_block(e, "after");
    LLVMBuildCondBr(e->builder, emit_expr(e, statement->branch.condition), arms[0], arms[1]);
    for (int i = 0; i < 2; i++) {
        enter_block(e, arms[i]);
        LLVMValueRef flags = i && statement->branch.watches_overflow ? begin_watching_overflow(e) : NULL;
        emit_block(e, i ? statement->branch.otherwise : statement->branch.then);
        if (flags)
            end_watching_overflow(e, flags);
        LLVMBuildBr(e->builder, after);
    }
    enter_block(e, after);
}

/* LLVM would finish one register's chain before it began the next, and ARM's cores look too little ahead to overlap
 * them.
 */
static LLVMValueRef keep_abreast(struct module *module, expr variable, LLVMValueRef value)
{
    enum { MOST_REGISTERS = 4 };
    int lanes = target_vector_bytes(&module->target) / dtype_size(variable->dtype), count = variable->lanes / lanes;
    if ((count != 2 && count != MOST_REGISTERS) || variable->lanes % lanes)
        return value;

    LLVMValueRef parts[MOST_REGISTERS], *pinned[MOST_REGISTERS];
    for (int i = 0; i < count; i++) {
        parts[i] = pick_lanes(module, value, i * lanes, 1, lanes);
        pinned[i] = &parts[i];
    }
    pin(module, pinned, count, false);
    LLVMValueRef low = join_vectors(module, parts[0], parts[1]);
    return count == 2 ? low : join_vectors(module, low, join_vectors(module, parts[2], parts[3]));
}

/* An in-order core needs the compiler's reordering. On x86, LLVM regroups sums of 16 bits until they spill. */
static bool gains_from_turns(const struct target *target, expr variable)
{
    int bytes = variable->lanes * dtype_size(variable->dtype), whole = target_vector_bytes(target);
    if (target->arch == ARCH_X86_64)
        return variable->dtype == DTYPE_I16 && bytes == whole;
    return target->arch == ARCH_AARCH64 && !target->in_order && bytes <= whole;
}

static void emit_set(struct emitter *e, const struct statement *statement)
{
    expr variable = statement->set.variable;
    LLVMValueRef value = emit_expr(e, statement->set.value), *place = &e->variables[variable->variable.id];
    const struct target *target = &e->module->target;
    if (statement->set.ordering == IN_TURN && gains_from_turns(target, variable))
        pin(e->module, (LLVMValueRef *[]){&value}, 1, false);
    if (statement->set.ordering == ABREAST && target->arch == ARCH_AARCH64)
        value = keep_abreast(e->module, variable, value);
    if (!variable->variable.changes) {
        *place = value;
        return;
    }
    if (statement->kind == STATEMENT_DEFINE) { /* mem2reg takes only the stack slots of the first block */
        LLVMBasicBlockRef here = LLVMGetInsertBlock(e->builder);
        LLVMPositionBuilderBefore(e->builder, LLVMGetBasicBlockTerminator(e->entry));
        *place = LLVMBuildAlloca(e->builder, LLVMTypeOf(value), variable->variable.name);
        LLVMPositionBuilderAtEnd(e->builder, here);
    }
    LLVMBuildStore(e->builder, value, *place);
}

static void emit_block(struct emitter *e, const struct statement *statement)
{
    for (; statement; statement = statement->next) {
        switch (statement->kind) {
        case STATEMENT_LOOP: {
            LLVMValueRef begin = emit_expr(e, statement->loop.begin);
            emit_loop(e, statement, begin, emit_expr(e, statement->loop.end));
            break;
        }
        case STATEMENT_IF:
            emit_branch(e, statement);
            break;
        case STATEMENT_DEFINE:
        case STATEMENT_ASSIGN:
            emit_set(e, statement);
            break;
        case STATEMENT_STORE:
            emit_store(e, &statement->store.to, statement->store.value);
            break;
        case STATEMENT_PREFETCH:
            emit_prefetch(e->module, emit_address(e, statement->store.to.array, statement->store.to.index),
                          INTO_EVERY_CACHE);
            break;
        case STATEMENT_TILE:
            emit_tile(e, statement->tile);
            break;
        }
    }
}

static LLVMValueRef add_table(struct module *module, const struct array *array)
{
    LLVMValueRef table = add_constant(module, array->name,
                                      (struct bytes){array->table, (size_t)(array->count * dtype_size(array->dtype))});
    make_private(table);
    return table;
}

static LLVMValueRef capture_slot(struct module *module, LLVMValueRef captures, int64_t position)
{
    LLVMValueRef index = index_constant(module, position);
    return LLVMBuildGEP2(module->builder, module->pointer, captures, &index, 1, "");
}

static LLVMValueRef locate_array(struct emitter *e, const struct kernel *kernel, const struct array *array,
                                 LLVMValueRef thread)
{
    struct module *module = e->module;
    if (array->storage == STORAGE_TABLE)
        return add_table(module, array);
    int64_t position = array->storage == STORAGE_PARAMETER ? array->place : kernel->parameter_count;
    LLVMValueRef base = LLVMBuildLoad2(e->builder, module->pointer,
                                       capture_slot(module, LLVMGetParam(e->function, 0), position), array->name);
    if (array->storage != STORAGE_THREAD)
        return array->storage == STORAGE_SHARED ? offset_pointer(module, base, array->place) : base;
    LLVMValueRef own = LLVMBuildMul(e->builder, thread, index_constant(module, kernel->thread_bytes), "");
    return offset_pointer(module, LLVMBuildGEP2(e->builder, module->byte, base, &own, 1, ""),
                          kernel->shared_bytes + array->place);
}

static struct emitter emitter_for(struct arena *scratch, struct module *module, LLVMValueRef function,
                                  const struct kernel *kernel)
{
    return (struct emitter){.module = module,
                            .builder = module->builder,
                            .function = function,
                            .entry = LLVMGetEntryBasicBlock(function),
                            .arrays = ARENA_ARRAY(scratch, LLVMValueRef, kernel->arrays.count),
                            .variables = ARENA_ARRAY(scratch, LLVMValueRef, kernel->variable_count)};
}

/* A stage is a parallel_body, whose captures are the kernel's parameters, its scratch, and room for its result. */
static LLVMValueRef emit_stage(struct arena *scratch, struct module *module, const char *name,
                               const struct kernel *kernel, const struct stage *stage)
{
    LLVMTypeRef parameters[] = {module->pointer, module->i32, module->i32, module->i32};
    LLVMValueRef function = begin_function(module, arena_printf(scratch, "%s.%s", name, stage->name), module->nothing,
                                           parameters, COUNT_OF(parameters));
    make_private(function);
    struct emitter e = emitter_for(scratch, module, function, kernel);
    LLVMValueRef numbers[3]; /* begin, end, thread */
    for (unsigned i = 0; i < 3; i++)
        numbers[i] = LLVMBuildZExtOrBitCast(e.builder, LLVMGetParam(e.function, i + 1), module->index, "");
    for (int i = 0; i < kernel->arrays.count; i++)
        e.arrays[i] = locate_array(&e, kernel, kernel->arrays.items[i], numbers[2]);
    LLVMBasicBlockRef start = new_block(&e, "start");
    LLVMBuildBr(e.builder, start);
    enter_block(&e, start);
    emit_block(&e, kernel->prelude);
    e.verdict = capture_slot(module, LLVMGetParam(e.function, 0), kernel->parameter_count + 1);
    LLVMValueRef flags = kernel->reports_overflow && !kernel->watches_only_arms ? begin_watching_overflow(&e) : NULL;
    emit_loop(&e, stage->loop, numbers[0], numbers[1]);
    if (flags)
        end_watching_overflow(&e, flags);
    LLVMBuildRetVoid(e.builder);
    return e.function;
}

static void emit_entry(struct arena *scratch, struct module *module, const char *name, const struct kernel *kernel,
                       LLVMValueRef stages[])
{
    LLVMBuilderRef builder = module->builder;
    int captured = kernel->parameter_count + 1,
        threads = kernel->most_threads ? kernel->most_threads : POOL_MAX_THREADS;
    LLVMTypeRef *pointers = ARENA_ARRAY(scratch, LLVMTypeRef, captured + 1);
    for (int i = 0; i <= captured; i++)
        pointers[i] = module->pointer;
    LLVMValueRef entry = begin_function(module, name, module->byte, pointers, captured + 1),
                 services = LLVMGetParam(entry, 0);
    LLVMValueRef captures =
        LLVMBuildAlloca(builder, LLVMArrayType2(module->pointer, (uint64_t)captured + 1), "captures");
    LLVMValueRef result = capture_slot(module, captures, captured);
    LLVMBuildStore(builder, LLVMConstNull(module->byte), result);
    for (int i = 0; i < captured; i++)
        LLVMBuildStore(builder, LLVMGetParam(entry, (unsigned)i + 1), capture_slot(module, captures, i));

    struct emitter e = emitter_for(scratch, module, entry, kernel);
    for (int i = 0; i < kernel->arrays.count; i++)
        if (kernel->arrays.items[i]->storage == STORAGE_PARAMETER)
            e.arrays[i] = LLVMGetParam(entry, (unsigned)kernel->arrays.items[i]->place + 1);
    emit_block(&e, kernel->prelude);

    LLVMTypeRef types[] = {module->pointer, module->pointer, module->pointer, module->i32, module->i32};
    LLVMValueRef parallel_for = LLVMBuildLoad2(builder, module->pointer, services, "parallel_for");
    for (int i = 0; i < kernel->stages.count; i++) {
        LLVMValueRef count = emit_expr(&e, kernel->stages.items[i].loop->loop.end);
        LLVMValueRef arguments[] = {services, stages[i], captures,
                                    LLVMBuildTruncOrBitCast(builder, count, module->i32, ""),
                                    LLVMConstInt(module->i32, (uint64_t)threads, false)};
        LLVMBuildCall2(builder, LLVMFunctionType(module->nothing, types, COUNT_OF(types), false), parallel_for,
                       arguments, COUNT_OF(arguments), "");
    }
    LLVMBuildRet(builder, LLVMBuildLoad2(builder, module->byte, result, ""));
}

bool module_add_kernel(struct module *module, const char *name, const struct kernel *kernel, struct error *err)
{
    if (!kernel_verify(kernel, err))
        return false;
    struct arena scratch = {0};
    LLVMValueRef *stages = ARENA_ARRAY(&scratch, LLVMValueRef, kernel->stages.count);
    for (int i = 0; i < kernel->stages.count; i++)
        stages[i] = emit_stage(&scratch, module, name, kernel, &kernel->stages.items[i]);
    emit_entry(&scratch, module, name, kernel, stages);
    arena_free(&scratch);
    return true;
}
