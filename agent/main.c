#include "agent/platform/cpu.h"
#include "agent/serve/keeper.h"
#include "agent/serve/needs.h"
#include "agent/serve/server.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/socket.h"
#include "common/base/text.h"
#include "common/wire/machine.h"
#include "common/wire/protocol.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char usage[] = "usage: hone-agent --config FILE (--listen ADDR:PORT | --tracker ADDR:PORT)\n"
                            "       hone-agent --needs FILE     (the devices that this config has it write)\n"
                            "       hone-agent --version\n"
                            "'hone enroll NAME -o DIR' writes the config; 'listen' or 'tracker' may stand in it.";

struct arguments {
    const char *config, *listen, *tracker;
};

static bool parse_arguments(char **argv, struct arguments *out, struct error *err)
{
    static const char *const flags[] = {"--config", "--listen", "--tracker"};
    const char **values[] = {&out->config, &out->listen, &out->tracker};
    while (*++argv) {
        char flag[32];
        const char *equals = strchr(*argv, '=');
        text_copy(flag, MIN(sizeof flag, strcspn(*argv, "=") + 1), *argv);
        int index = text_index(flags, COUNT_OF(flags), flag);
        if (index < 0)
            return error_input(err, "unknown argument '%s'\n%s", *argv, usage);
        *values[index] = equals ? equals + 1 : *++argv;
        if (!*values[index])
            return error_input(err, "%s needs a value\n%s", flag, usage);
    }
    return out->config || error_input(err, "--config is missing\n%s", usage);
}

static void survey_processor(struct agent *agent)
{
    struct sensors *sensors = &agent->config.sensors;
    cpu_set_t allowed = {0};
    sched_getaffinity(0, sizeof allowed, &allowed);
    agent->cores = cores_choose(sensors->sysfs, &allowed);
    sensors_aim(sensors, &agent->cores);

    wire_Greeting found = {0};
    describe_cpu(&agent->cores, &found);
    sensors->is_emulated = found.emulated || agent->config.emulated;
}

static bool configure(struct agent *agent, const struct arguments *arguments, struct error *err)
{
    struct agent_config *config = &agent->config;
    const struct identity *identity = &agent->credential.identity;
    if (!agent_config_read(arguments->config, config, err) ||
        !credential_load(config->credential, &agent->credential, err))
        return false;
    if (identity->role != ROLE_BOARD)
        return error_input(err, "%s is the key of the %s '%s', and an agent needs a board's", config->credential,
                           role_names[identity->role], identity->name);
    survey_processor(agent);
    if (!*config->name)
        TEXT_COPY(config->name, identity->name);
    if (arguments->listen || arguments->tracker) { /* a flag replaces both keys of the file */
        TEXT_COPY(config->listen, arguments->listen ? arguments->listen : "");
        TEXT_COPY(config->tracker, arguments->tracker ? arguments->tracker : "");
    }
    if (*config->tracker)
        return check_address(config->tracker, err);
    return *config->listen ||
           error_input(err, "say where to listen or which tracker to join, with a flag or in the config\n%s", usage);
}

static void stop_launcher(struct agent *agent)
{
    if (agent->launcher.pid > 0)
        kill_and_reap(agent->launcher.pid);
    agent->launcher.pid = 0;
}

static bool run(struct agent *agent, char **argv, int *status, struct error *err)
{
    struct arguments arguments = {0};
    prctl(PR_SET_NAME, "hone-agent"); /* which it loses when it is started from a descriptor */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    if (!parse_arguments(argv, &arguments, err) || !launcher_start(&agent->launcher, err))
        return false;
    interrupt_on_signals();
    if (!configure(agent, &arguments, err))
        return false;

    state_discard_damaged(&agent->config);
    const char *keeper = getenv(KEEPER_VARIABLE);
    agent->keeper_fd = keeper ? (int)strtol(keeper, NULL, 10) : -1;
    if (!keeper && keeper_is_needed(&agent->config)) {
        stop_launcher(agent);
        *status = keeper_run(agent, argv);
        return true;
    }
    if (!agent_share_state(agent, err) || !server_run(agent, err))
        return false;
    *status = agent->shared->exit_wanted;
    return *status != EXIT_RESTART || keeper || error_set(err, ERROR_FAULT, "starting again, to try the upgrade");
}

int main(int argc, char **argv)
{
    static struct agent agent;
    static struct error err;
    if (argc == 2 && text_equal(argv[1], "--version"))
        return printf("hone-agent %s (%.8s, %s)\n", HONE_RELEASE, source_digest, arch_names[OWN_ARCH]) < 0;
    if (argc == 2 && (text_equal(argv[1], "--help") || text_equal(argv[1], "-h")))
        return puts(usage) < 0;
    int status = 0;
    bool lists_needs = argc == 3 && text_equal(argv[1], "--needs");
    bool ok = lists_needs ? agent_config_read(argv[2], &agent.config, &err) : run(&agent, argv, &status, &err);
    if (ok && lists_needs)
        print_needs(&agent.config);
    stop_launcher(&agent);
    if (ok)
        return status;

    agent_log("%s", err.text);
    if (err.kind == ERROR_FAULT && getenv(KEEPER_VARIABLE))
        return EXIT_RESTART;
    if (err.kind == ERROR_FAULT) /* a new launcher must come from a process that has never held the key */
        execv("/proc/self/exe", argv);
    return err.kind == ERROR_INPUT ? 2 : 1;
}
