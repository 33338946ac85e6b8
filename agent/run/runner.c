#include "agent/run/runner.h"

#include "agent/run/call.h"
#include "agent/run/check.h"
#include "agent/run/crash.h"
#include "agent/run/eviction.h"
#include "agent/run/sandbox.h"
#include "agent/run/timing.h"
#include "common/base/clock.h"
#include "common/base/cores.h"
#include "common/base/file.h"
#include "common/base/process.h"
#include "common/runtime/pool.h"
#include "common/wire/blob.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNDISTURBED_SHARE 0.95
#define BRIEF_SECONDS 5e-3 /* an idle machine takes a core for so long now and then */

struct runner {
    struct timed timed;
    struct buffers buffers;
    struct call prepare, call;
    struct pool pool;
    struct eviction eviction;
};

static const struct cores *job_cores;

static void pin_thread(int index)
{
    if (job_cores->count)
        pin_to_core(job_cores->order[index % job_cores->count]);
}

/* When memory runs out, Linux should take this process and spare the agent. */
static void volunteer_for_oom_killer(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY);
    if (fd >= 0) {
        (void)!write_all(fd, "1000", 4);
        close(fd);
    }
}

static bool set_up(struct runner *runner, const struct order *order, int store_fd, wire_Verdict *verdict)
{
    const wire_Job *job = &order->job;
    struct error err;
    struct blob blob;
    volunteer_for_oom_killer();
    job_cores = &order->cores;
    pin_thread(0);

    const uint8_t *base =
        blob_parse((struct bytes){order->blob, order->blob_size}, &blob, &err) ? blob_map(&blob, &err) : NULL;
    if (!base)
        return verdict_set(verdict, wire_Verdict_Outcome_OUT_OF_MEMORY, "%s", err.text);
    if (!buffers_map(&runner->buffers, order, store_fd, verdict))
        return false;
    runner->eviction = eviction_prepare(job->timing.evict_bytes, (int)job->threads);
    close_other_fds(-1);
    if (!pool_start(&runner->pool, (int)job->threads, pin_thread))
        return verdict_set(verdict, wire_Verdict_Outcome_OUT_OF_MEMORY, "cannot start %u threads", job->threads);

    struct services *services = &runner->pool.services;
    const uint32_t *entries = blob.header.entries;
    services->clock = clock_now;
    if ((job->has_prepare && !call_prepare(&runner->prepare, &job->prepare, base + entries[job->prepare.entry],
                                           &runner->buffers, services)) ||
        !call_prepare(&runner->call, &job->call, base + entries[job->call.entry], &runner->buffers, services))
        return verdict_set(verdict, wire_Verdict_Outcome_KILLED, "libffi cannot make this call");
    return sandbox_enter() || verdict_set(verdict, wire_Verdict_Outcome_KILLED, "the sandbox cannot be entered");
}

static double call_after_evictions(struct runner *runner, uint32_t count)
{
    double seconds = 0;
    for (uint32_t i = 0; i < count; i++) {
        evict(&runner->eviction, &runner->buffers, &runner->pool.services);
        seconds += call_repeatedly(&runner->call, 1);
    }
    return seconds;
}

static double own_cpu_seconds(void)
{
    struct timespec used = time_from_now(CLOCK_THREAD_CPUTIME_ID, 0);
    return (double)used.tv_sec + (double)used.tv_nsec * 1e-9;
}

/* This thread spins while it waits for the pool, so time that it did not run went to another program. */
static double run_timed(struct timed *timed, uint32_t count)
{
    struct runner *runner = (struct runner *)timed;
    bool evicts = runner->eviction.sweep;
    buffers_restore(&runner->buffers);
    double cpu_start = own_cpu_seconds(), start = clock_now();
    double seconds = evicts ? call_after_evictions(runner, count) : call_repeatedly(&runner->call, count);
    double elapsed = clock_now() - start;
    timed->preempted = own_cpu_seconds() - cpu_start < UNDISTURBED_SHARE * elapsed;
    timed->between_calls = evicts ? elapsed - seconds : 0;
    return seconds;
}

static bool check_outputs(const struct buffers *buffers, double tolerance, wire_Verdict *verdict)
{
    if (!buffers_check_canaries(buffers, verdict))
        return false;
    for (const struct buffer *buffer = buffers->items; buffer < buffers->items + buffers->count; buffer++) {
        if (buffer->expected && !check_buffer(buffer, tolerance, verdict))
            return false;
        if (buffer->keep)
            memcpy(buffer->keep, buffer->data, (size_t)buffer->spec->size);
    }
    return true;
}

static void run(struct runner *runner, const wire_Job *job, wire_Verdict *verdict)
{
    if (job->has_prepare)
        call_repeatedly(&runner->prepare, 1);
    double first_seconds = call_repeatedly(&runner->call, 1);
    if (!check_outputs(&runner->buffers, job->tolerance, verdict) || !job->timing.repeat)
        return;
    runner->timed.run = run_timed;
    time_calls(&runner->timed, &job->timing, first_seconds, verdict);
    verdict->unspoiled &= job->threads <= 1;
    (void)!buffers_check_canaries(&runner->buffers, verdict);
}

void runner_main(int job_fd, int store_fd)
{
    static struct runner runner;
    struct stat info;
    if (fstat(job_fd, &info) != 0)
        _exit(1);
    struct report *report = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED, job_fd, 0);
    const struct order *order =
        mmap(NULL, (size_t)info.st_size - ORDER_OFFSET, PROT_READ, MAP_SHARED, job_fd, ORDER_OFFSET);
    if (report == MAP_FAILED || order == MAP_FAILED)
        _exit(1);

    report_crashes(report, &runner.buffers);
    if (set_up(&runner, order, store_fd, &report->verdict)) {
        double cpu_start = own_cpu_seconds(), start = clock_now();
        run(&runner, &order->job, &report->verdict);
        double elapsed = clock_now() - start, lost = elapsed - (own_cpu_seconds() - cpu_start);
        report->verdict.lost = lost > BRIEF_SECONDS ? (float)(lost / elapsed) : 0;
    }
    report->finished = true;
    _exit(0);
}
