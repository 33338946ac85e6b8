#include "agent/run/call.h"

#include "common/base/clock.h"
#include "common/base/dtype.h"

bool call_prepare(struct call *call, const wire_Call *spec, const uint8_t *code, const struct buffers *buffers,
                  struct services *services)
{
    static ffi_type *const scalar_types[] = {
        [DTYPE_F32] = &ffi_type_float,  [DTYPE_F64] = &ffi_type_double, [DTYPE_I8] = &ffi_type_sint8,
        [DTYPE_U8] = &ffi_type_uint8,   [DTYPE_I16] = &ffi_type_sint16, [DTYPE_I32] = &ffi_type_sint32,
        [DTYPE_I64] = &ffi_type_sint64,
    };
    for (int i = 0; i < spec->arguments_count; i++) {
        const wire_Argument *argument = &spec->arguments[i];
        call->addresses[i] = &call->values[i];
        call->types[i] =
            argument->kind == wire_Argument_Kind_SCALAR ? scalar_types[argument->dtype] : &ffi_type_pointer;
        if (argument->kind == wire_Argument_Kind_SCALAR)
            call->values[i].bytes = argument->value;
        else if (argument->kind == wire_Argument_Kind_BUFFER)
            call->values[i].pointer = buffers->items[argument->value].data;
        else
            call->values[i].pointer = services;
    }
    call->function = (void (*)(void))(uintptr_t)code;
    return ffi_prep_cif(&call->interface, FFI_DEFAULT_ABI, spec->arguments_count, &ffi_type_void, call->types) ==
           FFI_OK;
}

double call_repeatedly(struct call *call, uint32_t count)
{
    double start = clock_now();
    for (uint32_t i = 0; i < count; i++)
        ffi_call(&call->interface, call->function, NULL, call->addresses);
    return clock_now() - start;
}
