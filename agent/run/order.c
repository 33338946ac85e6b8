#include "agent/run/order.h"

#include "common/base/dtype.h"
#include "common/runtime/pool.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

size_t padded_size(uint64_t size)
{
    return (size_t)round_up((int64_t)size, sysconf(_SC_PAGESIZE));
}

size_t leading_gap(uint64_t size)
{
    return padded_size(size) - (size_t)round_up((int64_t)size, BUFFER_ALIGNMENT);
}

static bool slot_holds(const struct tensor_place slots[], uint32_t slot, uint64_t size)
{
    return slot && slot < MAX_SLOTS && slots[slot].size == size;
}

static bool buffer_valid(const wire_Buffer *buffer, const struct tensor_place slots[])
{
    bool has_source = buffer->role == wire_Role_INPUT || buffer->role == wire_Role_INOUT;
    return (uint32_t)buffer->role <= _wire_Role_MAX && buffer->dtype < DTYPE_COUNT && buffer->size &&
           buffer->size <= MAX_TENSOR_SIZE && buffer->keep < MAX_SLOTS &&
           (has_source ? slot_holds(slots, buffer->source, buffer->size) : !buffer->source) &&
           (!buffer->expected || slot_holds(slots, buffer->expected, buffer->size));
}

static bool call_valid(const wire_Call *call, const wire_Job *job, uint32_t entry_count)
{
    for (int i = 0; i < call->arguments_count; i++) {
        const wire_Argument *argument = &call->arguments[i];
        if ((uint32_t)argument->kind > _wire_Argument_Kind_MAX || argument->dtype > DTYPE_I64 ||
            (argument->kind == wire_Argument_Kind_BUFFER && argument->value >= job->buffers_count))
            return false;
    }
    return call->entry < entry_count;
}

bool order_check(const wire_Job *job, const struct tensor_place slots[], uint32_t entry_count, struct error *err)
{
    for (int i = 0; i < job->buffers_count; i++)
        if (!buffer_valid(&job->buffers[i], slots))
            return error_set(err, ERROR_REFUSED, "the job's buffer '%s' has a bad size, type or slot",
                             job->buffers[i].name);
    if (!job->has_call || !call_valid(&job->call, job, entry_count) ||
        (job->has_prepare && !call_valid(&job->prepare, job, entry_count)))
        return error_set(err, ERROR_REFUSED, "the job's call has a bad entry or argument");
    if (!job->threads || job->threads > POOL_MAX_THREADS || job->timing.repeat > MAX_REPEAT || !job->timeout_ms)
        return error_set(err, ERROR_REFUSED, "the job needs 1 to %d threads, at most %d repeats, and a time limit",
                         POOL_MAX_THREADS, MAX_REPEAT);
    return true;
}

bool verdict_set(wire_Verdict *verdict, wire_Verdict_Outcome outcome, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(verdict->message, sizeof verdict->message, format, args);
    va_end(args);
    verdict->outcome = outcome;
    return false;
}
