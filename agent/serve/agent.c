#include "agent/serve/agent.h"

#include "agent/platform/cpu.h"
#include "agent/platform/memory.h"
#include "agent/run/sandbox.h"
#include "agent/serve/upgrade.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

/* A session that has just lost its tuner needs a moment to end. */
#define HANDOVER_SECONDS 0.5

void agent_log(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    text_make_printable(line);
    fprintf(stderr, "hone-agent: %s\n", line);
}

bool agent_share_state(struct agent *agent, struct error *err)
{
    agent->shared = mmap(NULL, sizeof *agent->shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    agent->lock_fd = memfd_create("hone-lock", MFD_CLOEXEC);
    if (agent->shared == MAP_FAILED || agent->lock_fd < 0)
        return error_errno(err, ERROR_WORK, "cannot make shared memory");
    random_bytes(&agent->run, sizeof agent->run);

    /* The list that came with the credential, and the one that has come since. A board must serve without either. */
    struct arena scratch = {0};
    struct state_path kept = state_path(&agent->config, STATE_REVOCATIONS);
    const char *paths[] = {path_beside(&scratch, agent->config.credential, REVOCATIONS_FILE), kept.text};
    for (int i = 0; i < COUNT_OF(paths); i++)
        if (!revocations_load(&agent->shared->revocations, &agent->credential.fleet, paths[i], err))
            agent_log("ignoring %s", err->text);
    arena_free(&scratch);
    return true;
}

void agent_keep_revocations(struct agent *agent)
{
    struct error err;
    if (!revocations_save(&agent->shared->revocations, &agent->credential.fleet,
                          state_path(&agent->config, STATE_REVOCATIONS).text, &err))
        agent_log("%s; a restart will forget the revocations", err.text);
}

uint64_t agent_memory_free(const struct agent *agent, uint64_t held)
{
    uint64_t cap = (uint64_t)agent->config.max_memory, available = memory_available();
    return cap ? MIN(available, cap - MIN(held, cap)) : available;
}

wire_Greeting agent_greeting(const struct agent *agent)
{
    const struct agent_config *config = &agent->config;
    struct upgrade_notes notes = upgrade_notes_read(config);
    wire_Greeting greeting = greeting_of_this_build(config->name);
    describe_cpu(&agent->cores, &greeting);
    greeting.run = agent->run;
    greeting.revocations = agent->shared->revocations.number;
    greeting.memory_free = agent_memory_free(agent, 0);
    greeting.memory_capped = greeting.memory_free == (uint64_t)config->max_memory;
    greeting.emulated |= config->emulated;
    greeting.sandboxed = sandbox_available();
    file_peek("/proc/sys/kernel/random/boot_id", greeting.boot_id, sizeof "00000000-0000-0000-0000-000000000000");
    TEXT_COPY(greeting.pool, config->pool);
    greeting.upgrade_number = (uint64_t)notes.number;
    TEXT_COPY(greeting.upgrade_failure, notes.failure);
    return greeting;
}

bool agent_take_board(struct agent *agent, uint64_t run, const char *holder, struct error *err)
{
    struct shared_state *shared = agent->shared;
    for (double deadline = clock_now() + HANDOVER_SECONDS; clock_now() < deadline; sleep_for(0.005)) {
        struct flock lock = {.l_type = F_WRLCK};
        if (fcntl(agent->lock_fd, F_SETLK, &lock) == 0) {
            shared->holder_run = run;
            TEXT_COPY(shared->holder, holder);
            return true;
        }
        if (run && run == shared->holder_run && fcntl(agent->lock_fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK &&
            lock.l_pid > 0)
            kill(lock.l_pid, SIGKILL);
    }
    return error_set(err, ERROR_FAULT, "it is in use by %s", shared->holder);
}
