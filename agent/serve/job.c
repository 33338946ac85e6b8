#include "agent/serve/job.h"

#include "agent/platform/health.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/socket.h"
#include "common/base/text.h"
#include "common/wire/blob.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SENSOR_INTERVAL_SECONDS 0.25
/* Once too hot, a board cools by this much before it measures again. */
enum { COOLING_DEGREES = 5 };
/* A governor raises the clock under load, so a job that follows at once usually finds it steady. */
enum { TRIES_FOR_A_STEADY_CLOCK = 4 };

/* The file that carries a job to its runner, and the report back. */
struct job_file {
    int fd;
    size_t size;
    struct report *report;
    struct order *order;
};

static bool job_file_open(struct job_file *file, size_t blob_size, struct error *err)
{
    *file = (struct job_file){.fd = memfd_create("hone-job", MFD_CLOEXEC),
                              .size = ORDER_OFFSET + sizeof *file->order + blob_size};
    uint8_t *pages = MAP_FAILED;
    if (file->fd >= 0 && ftruncate(file->fd, (off_t)file->size) == 0)
        pages = mmap(NULL, file->size, PROT_READ | PROT_WRITE, MAP_SHARED, file->fd, 0);
    if (pages == MAP_FAILED) {
        (void)error_errno(err, ERROR_REFUSED, "the agent cannot make shared memory for a job");
        close(file->fd);
        return false;
    }
    file->report = (struct report *)pages;
    file->order = (struct order *)(pages + ORDER_OFFSET);
    file->order->blob_size = blob_size;
    return true;
}

static void job_file_close(const struct job_file *file)
{
    munmap(file->report, file->size);
    close(file->fd);
}

static bool memory_suffices(struct session *session, const wire_Job *job, const struct blob *blob,
                            wire_Verdict *verdict)
{
    uint64_t needed = blob->header.memory_size;
    for (const wire_Buffer *buffer = job->buffers; buffer < job->buffers + job->buffers_count; buffer++) {
        needed += buffer->role == wire_Role_INPUT ? 0 : buffer->size;
        needed += buffer->keep && session->store.slots[buffer->keep].size != buffer->size ? buffer->size : 0;
    }
    uint64_t free = session_memory_free_for(session, needed), held = store_bytes_held(&session->store);
    return needed <= free ||
           verdict_set(verdict, wire_Verdict_Outcome_OUT_OF_MEMORY, "needs %s of memory, but %s is free",
                       label_bytes(held + needed).text, label_bytes(held + free).text);
}

static bool fit_to_time(struct agent *agent, const struct vitals *vitals, wire_Verdict *verdict)
{
    char why[sizeof verdict->message];
    int64_t limit = agent->config.max_temperature - (agent->shared->cooling ? COOLING_DEGREES : 0);
    agent->shared->cooling = vitals->health.throttled || vitals->health.millidegrees >= 1000 * limit;
    if (!vitals_spoil_timing(vitals, limit, why, sizeof why))
        return true;
    verdict->seconds_count = 0;
    return verdict_set(verdict, wire_Verdict_Outcome_THROTTLED, "%s", why);
}

static bool await_runner(struct session *session, int reply_fd, double limit, struct vitals *vitals,
                         struct launch_result *result, struct error *err)
{
    /* Counted in polls, not read from the clock, so that time in which the whole agent stood still is left out. */
    double patience = STARVATION_ALLOWANCE * limit + SILENCE_SECONDS;
    for (int64_t polls = 0; (double)polls * SENSOR_INTERVAL_SECONDS < patience; polls++) {
        struct pollfd fds[] = {{.fd = reply_fd, .events = POLLIN}, {.fd = session->link.fd, .events = POLLRDHUP}};
        poll(fds, 2, (int)(SENSOR_INTERVAL_SECONDS * 1e3));
        vitals_sample(vitals, &session->agent->config.sensors);
        if (fds[0].revents)
            return socket_receive(reply_fd, result, sizeof *result, clock_now() + 1, err) ||
                   error_wrap(err, "the launcher failed");
        if (fds[1].revents)
            return error_set(err, ERROR_FAULT, "the tuner left during a job");
        if (!session_heartbeat(session, err))
            return false;
    }
    kill(session->agent->launcher.pid, SIGKILL); /* the server then starts afresh */
    return error_set(err, ERROR_FAULT, "the launcher stopped answering");
}

static void copy_report(const struct report *report, wire_Verdict *verdict)
{
    const wire_Verdict *reported = &report->verdict;
    if ((uint32_t)reported->outcome > _wire_Verdict_Outcome_MAX || reported->seconds_count > MAX_REPEAT) {
        verdict_set(verdict, wire_Verdict_Outcome_CRASHED, "the kernel wrote through a wild pointer");
        return;
    }
    verdict->outcome = reported->outcome;
    verdict->number = reported->number;
    verdict->lost = reported->lost;
    verdict->unspoiled = *(const uint8_t *)&reported->unspoiled;
    verdict->seconds_count = reported->seconds_count;
    memcpy(verdict->seconds, reported->seconds, sizeof verdict->seconds);
    TEXT_COPY(verdict->message, reported->message);
}

static void judge(const struct launch_result *result, const struct report *report, wire_Verdict *verdict)
{
    int signal = WIFSIGNALED(result->wait_status) ? WTERMSIG(result->wait_status) : 0;
    if (result->ending == ENDED_OVERRAN)
        verdict_set(verdict, wire_Verdict_Outcome_TIMEOUT, "the kernel was still running");
    else if (result->ending == ENDED_STARVED)
        verdict_set(verdict, wire_Verdict_Outcome_STARVED,
                    "it is busy with other work: a kernel got %s of processor time in %s",
                    label_seconds(result->cpu_seconds).text, label_seconds(result->seconds).text);
    else if (signal_from_outside(signal))
        verdict_set(verdict, wire_Verdict_Outcome_KILLED,
                    "a kernel's process was killed from outside, perhaps for lack of memory");
    else if (signal)
        verdict_set(verdict, wire_Verdict_Outcome_CRASHED, "%s", signal_name(signal));
    else if (!*(const uint8_t *)&report->finished)
        verdict_set(verdict, wire_Verdict_Outcome_CRASHED, "the kernel ended its process, with status %d",
                    WEXITSTATUS(result->wait_status));
    else
        copy_report(report, verdict);
}

static bool run(struct session *session, const wire_Job *job, const struct job_file *file, struct vitals *vitals,
                wire_Verdict *verdict, struct error *err)
{
    uint64_t scratch = 0;
    for (const wire_Buffer *buffer = job->buffers; buffer < job->buffers + job->buffers_count; buffer++) {
        if (buffer->keep && !store_reserve(&session->store, buffer->keep, buffer->size, err))
            return false;
        scratch += buffer->role == wire_Role_SCRATCH ? padded_size(buffer->size) : 0;
    }
    store_grow_spare(&session->store, scratch);
    file->order->spare = session->store.spare;
    file->order->cores = session->agent->cores;
    file->order->job = *job;
    memset(file->report, 0, sizeof *file->report);
    memcpy(file->order->slots, session->store.slots, sizeof file->order->slots);

    double limit = (double)job->timeout_ms / 1e3;
    int reply_fd = launcher_launch(&session->agent->launcher, file->fd, session->store.fd, limit, err);
    if (reply_fd < 0)
        return false;
    struct launch_result result;
    bool ok = await_runner(session, reply_fd, limit, vitals, &result, err);
    close(reply_fd);
    if (ok)
        judge(&result, file->report, verdict);
    return ok;
}

static bool cool_down(struct session *session, double seconds, struct error *err)
{
    double end = clock_now() + seconds;
    while (seconds > 0) {
        sleep_for(MIN(seconds, HEARTBEAT_SECONDS));
        if (!session_heartbeat(session, err))
            return false;
        seconds = end - clock_now();
    }
    return true;
}

/* Runs the job, and judges its times by what the sensors showed meanwhile. */
static bool run_watched(struct session *session, const wire_Job *job, const struct job_file *file,
                        struct vitals *vitals, wire_Verdict *verdict, struct error *err)
{
    bool timed = job->timing.repeat > 0 || job->timing.by_kernel;
    *vitals = (struct vitals){0};
    memset(verdict, 0, sizeof *verdict);
    vitals_sample(vitals, &session->agent->config.sensors);
    if (timed && !fit_to_time(session->agent, vitals, verdict))
        return true;
    if (!run(session, job, file, vitals, verdict, err))
        return false;

    bool depends_on_speed =
        verdict->outcome <= wire_Verdict_Outcome_TOO_SLOW || verdict->outcome == wire_Verdict_Outcome_TIMEOUT;
    if (timed && depends_on_speed)
        fit_to_time(session->agent, vitals, verdict);
    return true;
}

static bool reach_verdict(struct session *session, const wire_Job *job, const struct job_file *file,
                          wire_Verdict *verdict, struct error *err)
{
    struct bytes bytes = {file->order->blob, file->order->blob_size};
    struct blob blob;
    if (!session_read_payload(session, file->order->blob, err) ||
        !blob_verify(&session->verifier, bytes, &job->signature, err) || !blob_parse(bytes, &blob, err) ||
        !order_check(job, session->store.slots, blob.header.entry_count, err))
        return false;

    if (!memory_suffices(session, job, &blob, verdict))
        return true;

    struct vitals vitals;
    int tries = 0;
    do {
        if (!run_watched(session, job, file, &vitals, verdict, err))
            return false;
    } while (verdict->outcome == wire_Verdict_Outcome_THROTTLED && vitals.clock_moved &&
             ++tries < TRIES_FOR_A_STEADY_CLOCK);
    verdict->has_health = true;
    verdict->health = vitals.health;
    return cool_down(session, job->timing.cooldown_ms / 1e3, err);
}

bool handle_job(struct session *session, const wire_Message *request, struct error *err)
{
    if (session->unread > MAX_BLOB_SIZE)
        return error_set(err, ERROR_REFUSED, "the blob has %s, and the limit is %s", label_bytes(session->unread).text,
                         label_bytes(MAX_BLOB_SIZE).text);
    struct job_file file;
    if (!job_file_open(&file, session->unread, err))
        return false;
    wire_Message reply = {.which_body = wire_Message_verdict_tag};
    memset(&reply.body, 0, sizeof reply.body);
    bool ok = reach_verdict(session, &request->body.job, &file, &reply.body.verdict, err);
    job_file_close(&file);
    return ok && frame_send(&session->link.stream, &reply, (struct bytes){0}, err);
}
