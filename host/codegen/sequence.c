#include "host/codegen/sequence.h"

#include "common/runtime/library.h"
#include "host/codegen/llvm.h"

/* Steps are spread over functions of their own, since LLVM's time grows with the square of a function's length. */
enum { STEPS_PER_PART = 64 };

/* One such function. It takes the services and the array of regions, and returns the run's status. */
struct part {
    struct module *module;
    struct arena *arena;
    const struct sequence *sequence;
    enum sequence_form form;
    const int *ends; /* by step: the one after it, and after its loop if it begins one */
    LLVMValueRef function;
};

static LLVMValueRef load_pointer(struct module *module, LLVMValueRef array, int position)
{
    LLVMValueRef index = index_constant(module, position);
    return LLVMBuildLoad2(module->builder, module->pointer,
                          LLVMBuildGEP2(module->builder, module->pointer, array, &index, 1, ""), "");
}

static LLVMValueRef whole_number(const struct module *module, int64_t value)
{
    return constant_value(module, DTYPE_I64, 1, (union scalar){.integer = value});
}

static LLVMValueRef emit_size(const struct part *, const struct size *);

static LLVMValueRef address_of(const struct part *part, struct place place)
{
    struct module *module = part->module;
    LLVMValueRef start = load_pointer(module, LLVMGetParam(part->function, 1), place.region);
    if (place.region >= REGION_INPUTS && part->form == SEQUENCE_FOR_LIBRARY)
        start = load_pointer(module, start, place.port);
    else if (place.region >= REGION_INPUTS)
        place.offset += (place.region == REGION_INPUTS ? part->sequence->input_offsets
                                                       : part->sequence->output_offsets)[place.port];

    if (place.shift) {
        LLVMValueRef bytes =
            LLVMBuildMul(module->builder, emit_size(part, place.shift), whole_number(module, place.unit), "");
        start = LLVMBuildGEP2(module->builder, module->byte, start, &bytes, 1, "");
    }
    return offset_pointer(module, start, place.offset);
}

static LLVMValueRef load_number(const struct part *part, struct place place)
{
    return load_elements(part->module, DTYPE_I64, 1, address_of(part, place));
}

static void store_number(const struct part *part, struct place place, LLVMValueRef value)
{
    LLVMSetAlignment(LLVMBuildStore(part->module->builder, value, address_of(part, place)), sizeof(int32_t));
}

static LLVMValueRef extreme(struct module *module, enum size_kind kind, LLVMValueRef a, LLVMValueRef b)
{
    LLVMValueRef takes_a = LLVMBuildICmp(module->builder, kind == SIZE_LESSER ? LLVMIntSLT : LLVMIntSGT, a, b, "");
    return LLVMBuildSelect(module->builder, takes_a, a, b, "");
}

/* Rounding a negative number down is rounding its complement toward zero. */
static LLVMValueRef floored_quotient(struct module *module, LLVMValueRef a, LLVMValueRef divisor)
{
    LLVMBuilderRef b = module->builder;
    LLVMValueRef sign = LLVMBuildAShr(b, a, whole_number(module, 63), "");
    divisor = extreme(module, SIZE_GREATER, divisor, whole_number(module, 1));
    return LLVMBuildXor(b, LLVMBuildUDiv(b, LLVMBuildXor(b, a, sign, ""), divisor, ""), sign, "");
}

static LLVMValueRef emit_size(const struct part *part, const struct size *size)
{
    struct module *module = part->module;
    LLVMBuilderRef builder = module->builder;
    if (size->kind == SIZE_SLOT)
        return load_number(part, place_of_slot(size->constant));

    if (size->kind == SIZE_SUM) {
        LLVMValueRef sum = whole_number(module, size->constant);
        for (const struct size_term *term = size->terms; term < size->terms + size->count; term++) {
            LLVMValueRef value = emit_size(part, term->size);
            sum = LLVMBuildAdd(builder, sum, LLVMBuildMul(builder, value, whole_number(module, term->factor), ""), "");
        }
        return sum;
    }

    LLVMValueRef a = emit_size(part, size->terms[0].size), b = emit_size(part, size->terms[1].size);
    if (size->kind == SIZE_PRODUCT)
        return LLVMBuildMul(builder, a, b, "");
    return size->kind == SIZE_QUOTIENT ? floored_quotient(module, a, b) : extreme(module, size->kind, a, b);
}

/* One that the module lacks is another object's. */
static LLVMValueRef kernel_named(const struct part *part, const char *name, int parameter_count)
{
    struct module *module = part->module;
    LLVMValueRef function = LLVMGetNamedFunction(module->llvm, name);
    if (function)
        return function;

    LLVMTypeRef *pointers = ARENA_ARRAY(part->arena, LLVMTypeRef, parameter_count);
    for (int i = 0; i < parameter_count; i++)
        pointers[i] = module->pointer;
    function = LLVMAddFunction(module->llvm, name,
                               LLVMFunctionType(module->nothing, pointers, (unsigned)parameter_count, false));
    LLVMSetVisibility(function, LLVMHiddenVisibility);
    return function;
}

/* Adds the time since the last such call to a layer's. With no layer, it only notes the time. */
static void charge_time(const struct part *part, int layer)
{
    struct module *module = part->module;
    LLVMBuilderRef b = module->builder;
    LLVMValueRef clock =
        load_pointer(module, LLVMGetParam(part->function, 0), offsetof(struct services, clock) / sizeof(void *));
    LLVMValueRef now =
        LLVMBuildCall2(b, LLVMFunctionType(value_type(module, DTYPE_F64, 1), NULL, 0, false), clock, NULL, 0, "now");
    LLVMValueRef last =
        address_of(part, (struct place){REGION_TIMES, part->sequence->layer_count * (int64_t)sizeof(double)});
    if (layer >= 0) {
        LLVMValueRef total = address_of(part, (struct place){REGION_TIMES, layer * (int64_t)sizeof(double)});
        LLVMValueRef elapsed = LLVMBuildFSub(b, now, load_elements(module, DTYPE_F64, 1, last), "");
        LLVMBuildStore(b, LLVMBuildFAdd(b, load_elements(module, DTYPE_F64, 1, total), elapsed, ""), total);
    }
    LLVMBuildStore(b, now, last);
}

static LLVMBasicBlockRef add_block(const struct part *part, const char *name)
{
    return LLVMAppendBasicBlockInContext(part->module->context, part->function, name);
}

static void go_on_if(const struct part *part, LLVMValueRef condition, LLVMBasicBlockRef otherwise)
{
    LLVMBasicBlockRef next = add_block(part, "next");
    LLVMBuildCondBr(part->module->builder, condition, next, otherwise);
    LLVMPositionBuilderAtEnd(part->module->builder, next);
}

static void return_unless(const struct part *part, LLVMValueRef condition, LLVMValueRef status)
{
    LLVMBuilderRef b = part->module->builder;
    LLVMBasicBlockRef failed = add_block(part, "failed");
    go_on_if(part, condition, failed);

    LLVMBasicBlockRef next = LLVMGetInsertBlock(b);
    LLVMPositionBuilderAtEnd(b, failed);
    LLVMBuildRet(b, status);
    LLVMPositionBuilderAtEnd(b, next);
}

static void emit_call(const struct part *part, const struct step *call)
{
    LLVMValueRef *arguments = ARENA_ARRAY(part->arena, LLVMValueRef, call->place_count + 2);
    arguments[0] = LLVMGetParam(part->function, 0);
    for (int i = 0; i < call->place_count; i++)
        arguments[i + 1] = address_of(part, call->places[i]);
    arguments[call->place_count + 1] = address_of(part, (struct place){REGION_SCRATCH});
    LLVMValueRef failed =
        call_function(part->module, kernel_named(part, call->kernel, call->place_count + 2), arguments);
    if (part->form == SEQUENCE_PROFILED)
        charge_time(part, call->layer);
    if (call->number)
        return_unless(part, LLVMBuildIsNull(part->module->builder, failed, ""),
                      whole_number(part->module, call->number));
}

static void emit_steps(const struct part *, int first, int end);

static void emit_loop(const struct part *part, int position)
{
    struct module *module = part->module;
    LLVMBuilderRef b = module->builder;
    const struct step *loop = &part->sequence->steps[position];
    LLVMBasicBlockRef test = add_block(part, "test"), done = add_block(part, "done");
    LLVMValueRef trips = emit_size(part, loop->value);
    store_number(part, loop->places[0], whole_number(module, 0));
    LLVMBuildBr(b, test);

    LLVMPositionBuilderAtEnd(b, test);
    LLVMValueRef counter = load_number(part, loop->places[0]);
    go_on_if(part, LLVMBuildICmp(b, LLVMIntSLT, counter, trips, ""), done);
    if (loop->place_count > 1)
        go_on_if(part,
                 LLVMBuildIsNotNull(b, LLVMBuildLoad2(b, module->byte, address_of(part, loop->places[1]), ""), ""),
                 done);
    emit_steps(part, position + 1, part->ends[position] - 1);
    store_number(part, loop->places[0], LLVMBuildAdd(b, counter, whole_number(module, 1), ""));
    LLVMBuildBr(b, test);
    LLVMPositionBuilderAtEnd(b, done);
}

static void emit_step(const struct part *part, int position)
{
    struct module *module = part->module;
    const struct step *step = &part->sequence->steps[position];
    if (step->kind == STEP_CALL) {
        emit_call(part, step);
    } else if (step->kind == STEP_SET) {
        store_number(part, step->places[0], emit_size(part, step->value));
    } else if (step->kind == STEP_MEASURE) {
        LLVMValueRef value =
            extreme(module, SIZE_LESSER, load_number(part, step->places[1]), whole_number(module, step->most));
        store_number(part, step->places[0], extreme(module, SIZE_GREATER, value, whole_number(module, step->least)));
    } else if (step->kind == STEP_CHECK) {
        LLVMValueRef holds =
            LLVMBuildICmp(module->builder, LLVMIntSGE, emit_size(part, step->value), whole_number(module, 0), "");
        return_unless(part, holds, whole_number(module, step->number));
    } else {
        emit_loop(part, position);
    }
}

/* Makes a function of some steps, and calls it. Returns its status. */
static LLVMValueRef call_part(const struct part *caller, LLVMValueRef regions, int first, int end, bool is_one_loop)
{
    struct module *module = caller->module;
    LLVMBasicBlockRef here = LLVMGetInsertBlock(module->builder);
    LLVMTypeRef pointers[] = {module->pointer, module->pointer};
    struct part part = *caller;
    part.function = begin_function(module, "steps", value_type(module, DTYPE_I64, 1), pointers, COUNT_OF(pointers));
    make_private(part.function);
    if (part.form == SEQUENCE_PROFILED && !first)
        charge_time(&part, -1);
    if (is_one_loop)
        emit_loop(&part, first);
    else
        emit_steps(&part, first, end);
    LLVMBuildRet(module->builder, whole_number(module, 0));

    LLVMPositionBuilderAtEnd(module->builder, here);
    return call_function(module, part.function, (LLVMValueRef[]){LLVMGetParam(caller->function, 0), regions});
}

static void emit_steps(const struct part *part, int first, int end)
{
    if (end - first <= STEPS_PER_PART) {
        for (; first < end; first = part->ends[first])
            emit_step(part, first);
        return;
    }
    for (int cut; first < end; first = cut) {
        for (cut = part->ends[first]; cut < end && part->ends[cut] - first <= STEPS_PER_PART;)
            cut = part->ends[cut];
        LLVMValueRef status =
            call_part(part, LLVMGetParam(part->function, 1), first, cut, cut - first > STEPS_PER_PART);
        return_unless(part, LLVMBuildIsNull(part->module->builder, status, ""), status);
    }
}

static const int *find_ends(struct arena *arena, const struct sequence *sequence)
{
    int *ends = ARENA_ARRAY(arena, int, sequence->count), *open = ARENA_ARRAY(arena, int, sequence->count), depth = 0;
    for (int i = 0; i < sequence->count; i++) {
        ends[i] = i + 1;
        if (sequence->steps[i].kind == STEP_BEGIN)
            open[depth++] = i;
        else if (sequence->steps[i].kind == STEP_END)
            ends[open[--depth]] = i + 1;
    }
    return ends;
}

/* An agent calls a network many times, and each call must do the same. Returns the array of regions. */
static LLVMValueRef begin_on_agent(const struct part *entry)
{
    struct module *module = entry->module;
    LLVMBuilderRef b = module->builder;
    LLVMValueRef regions = LLVMBuildAlloca(b, LLVMArrayType2(module->pointer, REGION_COUNT), "regions"),
                 given[REGION_COUNT];
    for (int i = 0; i < REGION_COUNT; i++) {
        LLVMValueRef index = index_constant(module, i);
        given[i] = LLVMGetParam(entry->function, (unsigned)i + 1);
        LLVMBuildStore(b, given[i], LLVMBuildGEP2(b, module->pointer, regions, &index, 1, ""));
    }

    LLVMValueRef slot_bytes = index_constant(module, entry->sequence->slot_count * (int64_t)sizeof(int64_t));
    LLVMValueRef time_bytes = index_constant(module, entry->sequence->layer_count * (int64_t)sizeof(double));
    LLVMBuildMemCpy(b, given[REGION_SLOTS], 1, given[REGION_INPUTS], 1, slot_bytes);
    if (entry->form == SEQUENCE_PROFILED)
        LLVMBuildMemSet(b, given[REGION_TIMES], LLVMConstNull(module->byte), time_bytes, 1);
    return regions;
}

void module_add_sequence(struct module *module, const char *name, const struct sequence *sequence,
                         enum sequence_form form)
{
    struct arena scratch = {0};
    LLVMTypeRef pointers[REGION_COUNT + 1];
    for (int i = 0; i < COUNT_OF(pointers); i++)
        pointers[i] = module->pointer;

    bool takes_array = form == SEQUENCE_FOR_LIBRARY;
    struct part entry = {module,
                         &scratch,
                         sequence,
                         form,
                         find_ends(&scratch, sequence),
                         begin_function(module, name, module->nothing, pointers, takes_array ? 2 : COUNT_OF(pointers))};
    LLVMValueRef regions = takes_array ? LLVMGetParam(entry.function, 1) : begin_on_agent(&entry);
    LLVMValueRef status = call_part(&entry, regions, 0, sequence->count, false);
    LLVMValueRef slots = load_pointer(module, regions, REGION_SLOTS);
    LLVMBuildStore(module->builder, status, offset_pointer(module, slots, SLOT_STATUS * sizeof(int64_t)));
    LLVMBuildRetVoid(module->builder);
    arena_free(&scratch);
}

void module_add_data(struct module *module, const char *name, struct bytes data)
{
    LLVMValueRef constant = add_constant(module, name, data);
    LLVMSetVisibility(constant, LLVMHiddenVisibility);
    LLVMSetAlignment(constant, sizeof(int64_t));
}
