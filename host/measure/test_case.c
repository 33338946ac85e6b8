#include "host/measure/test_case.h"

#include "common/base/text.h"
#include "host/task/trial_values.h"

#include <string.h>

int test_case_add_buffer(struct test_case *test_case, const char *name, wire_Role role, enum dtype dtype, int64_t size)
{
    int position = test_case->job.buffers_count++;
    wire_Buffer *buffer = &test_case->job.buffers[position];
    *buffer = (wire_Buffer){.role = role, .dtype = dtype, .size = (uint64_t)size};
    TEXT_COPY(buffer->name, name);
    text_make_printable(buffer->name);
    if (role == wire_Role_INPUT || role == wire_Role_INOUT)
        buffer->source = 2 * (uint32_t)position + 1;
    if (role == wire_Role_OUTPUT || role == wire_Role_INOUT)
        buffer->expected = 2 * (uint32_t)position + 2;
    return position;
}

void call_add_argument(wire_Call *call, wire_Argument_Kind kind, enum dtype dtype, uint64_t value)
{
    call->arguments[call->arguments_count++] = (wire_Argument){kind, dtype, value};
}

static void pass_buffer(wire_Call *call, int position)
{
    call_add_argument(call, wire_Argument_Kind_BUFFER, DTYPE_F32, (uint64_t)position);
}

enum { PACKED_BUFFER, SCRATCH_BUFFER };

static void describe_layer(struct test_case *test_case, const struct task *task)
{
    wire_Job *job = &test_case->job;
    test_case_add_buffer(test_case, "packed w", wire_Role_SCRATCH, DTYPE_F32, 0);
    test_case_add_buffer(test_case, "scratch", wire_Role_SCRATCH, DTYPE_F32, 0);
    job->buffers[PACKED_BUFFER].reuse = wire_Reuse_ONCE_A_RUN;
    job->has_prepare = test_case->is_layer = true;
    job->prepare.entry = ENTRY_PACK;
    job->tolerance = task_tolerance(task);
    call_add_argument(&job->prepare, wire_Argument_Kind_SERVICES, DTYPE_F32, 0);
    call_add_argument(&job->call, wire_Argument_Kind_SERVICES, DTYPE_F32, 0);
    for (enum operand operand = 0; operand < OPERAND_COUNT; operand++) {
        int64_t size = task_bytes(task, operand);
        if (!size)
            continue;
        wire_Role role = operand == OPERAND_Y ? wire_Role_OUTPUT : wire_Role_INPUT;
        int position =
            test_case_add_buffer(test_case, operand_names[operand], role, task_operand(task, operand).dtype, size);
        struct trial_values values = task_trial_values(task, operand);
        test_case->contents[position] = (struct contents){.fill = values.fill, .data = values.data};
        job->buffers[position].reuse = operand == OPERAND_X ? wire_Reuse_FRESH : wire_Reuse_RECENTLY;
        pass_buffer(&job->call, operand == OPERAND_W ? PACKED_BUFFER : position);
        if (task_packs(task, operand))
            pass_buffer(&job->prepare, position);
    }
    pass_buffer(&job->prepare, PACKED_BUFFER);
    pass_buffer(&job->prepare, SCRATCH_BUFFER);
    pass_buffer(&job->call, SCRATCH_BUFFER);
}

static void describe_user_kernel(struct test_case *test_case, const struct user_kernel *kernel)
{
    static const wire_Role roles[] = {
        [ARGUMENT_IN] = wire_Role_INPUT, [ARGUMENT_OUT] = wire_Role_OUTPUT, [ARGUMENT_INOUT] = wire_Role_INOUT};
    test_case->job.tolerance = kernel->tolerance;
    for (const struct kernel_argument *argument = kernel->arguments.items;
         argument < kernel->arguments.items + kernel->arguments.count; argument++) {
        if (argument->role == ARGUMENT_POOL) {
            call_add_argument(&test_case->job.call, wire_Argument_Kind_SERVICES, DTYPE_F32, 0);
        } else if (argument->role == ARGUMENT_VALUE) {
            uint64_t bytes = 0;
            dtype_store(argument->dtype, &bytes, 0, argument->value);
            call_add_argument(&test_case->job.call, wire_Argument_Kind_SCALAR, argument->dtype, bytes);
        } else {
            int position = test_case_add_buffer(test_case, argument->name, roles[argument->role], argument->dtype,
                                                argument_bytes(argument));
            test_case->contents[position] = (struct contents){.fill = argument->fill, .data = argument->data};
            pass_buffer(&test_case->job.call, position);
        }
    }
}

void test_case_describe(struct test_case *test_case, const struct search_space *search_space)
{
    *test_case = (struct test_case){.job = {.has_call = true, .call.entry = ENTRY_RUN}};
    const struct user_kernel *kernel = search_space->tunable.kernel;
    test_case->job.threads = kernel && !user_kernel_takes_pool(kernel) ? 1 : (uint32_t)search_space->problem.threads;
    if (search_space->tunable.kernel)
        describe_user_kernel(test_case, search_space->tunable.kernel);
    else
        describe_layer(test_case, search_space->tunable.task);
}

bool test_case_compute_answers(struct arena *arena, struct test_case *test_case, const struct task *task,
                               struct error *err)
{
    const void *answer = task_right_answer(arena, task, err);
    test_case->contents[test_case->job.buffers_count - 1].expected = answer;
    return answer != NULL;
}

int64_t test_case_bytes(const struct test_case *test_case, const struct artifact *artifact)
{
    int64_t total = artifact->packed_bytes + artifact->scratch_bytes;
    for (const wire_Buffer *buffer = test_case->job.buffers;
         buffer < test_case->job.buffers + test_case->job.buffers_count; buffer++)
        total += (int64_t)buffer->size *
                 ((buffer->source != 0) + (buffer->expected != 0) + (buffer->role != wire_Role_INPUT));
    return total;
}

bool test_case_upload(const struct test_case *test_case, struct board *board, struct error *err)
{
    bool ok = board_forget(board, err);
    for (int i = 0; ok && i < test_case->job.buffers_count; i++) {
        const wire_Buffer *buffer = &test_case->job.buffers[i];
        const struct contents *contents = &test_case->contents[i];
        if (buffer->source)
            ok = contents->data ? board_store(board, buffer->source, (struct bytes){contents->data, buffer->size}, err)
                                : board_fill(board, buffer->source, &contents->fill, (int64_t)buffer->size, err);
        if (ok && contents->expected)
            ok = board_store(board, buffer->expected, (struct bytes){contents->expected, buffer->size}, err);
    }
    return ok;
}

wire_Job test_case_job(const struct test_case *test_case, const struct artifact *artifact)
{
    wire_Job job = test_case->job;
    if (test_case->is_layer) {
        job.buffers[PACKED_BUFFER].size = MAX((uint64_t)artifact->packed_bytes, sizeof(float)); /* none may be empty */
        job.buffers[SCRATCH_BUFFER].size = (uint64_t)artifact->scratch_bytes;
    }
    return job;
}

wire_Job test_case_answering_job(const struct test_case *test_case, const struct artifact *artifact)
{
    wire_Job job = test_case_job(test_case, artifact);
    for (wire_Buffer *buffer = job.buffers; buffer < job.buffers + job.buffers_count; buffer++) {
        buffer->keep = buffer->expected;
        buffer->expected = 0;
    }
    return job;
}
