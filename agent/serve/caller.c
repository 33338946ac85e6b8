#include "agent/serve/caller.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"

#include <string.h>
#include <unistd.h>

#define FIRST_PAUSE_SECONDS 0.1
#define LONGEST_PAUSE_SECONDS 4.0
#define REFUSED_PAUSE_SECONDS 10.0
#define REPEAT_COMPLAINT_SECONDS 30.0

struct caller {
    struct agent *agent;
    struct uplink uplink;
    int server_fd;
    unsigned server_beats;
};

/* Since the last look. A board whose server has frozen must fall silent, although this process runs on. */
static bool server_has_moved(struct caller *caller)
{
    unsigned before = caller->server_beats;
    caller->agent->shared->caller_beats++;
    caller->server_beats = caller->agent->shared->server_beats;
    return caller->server_beats != before;
}

static bool send_pulse(struct caller *caller, struct error *err)
{
    struct agent *agent = caller->agent;
    struct vitals vitals = {0};
    vitals_sample(&vitals, &agent->config.sensors);
    wire_Message message = {.which_body = wire_Message_pulse_tag,
                            .body.pulse = {.has_health = true,
                                           .health = vitals.health,
                                           .memory_free = agent_memory_free(agent, 0),
                                           .revocations = agent->shared->revocations.number}};
    return uplink_send(&caller->uplink, &message, err);
}

/* Returns when the link is lost. */
static void stay_joined(struct caller *caller, struct error *err)
{
    wire_Message message;
    for (double next_pulse = 0; uplink_receive(&caller->uplink, next_pulse, &message, err);) {
        if (message.which_body == wire_Message_meeting_tag) {
            struct summons summons = {.relay = caller->uplink.reached};
            memcpy(summons.token, message.body.meeting.token, TOKEN_SIZE);
            (void)!write_all(caller->server_fd, &summons, sizeof summons);
        } else if (message.which_body == wire_Message_revocations_tag) {
            agent_keep_revocations(caller->agent);
        }
        if (clock_now() >= next_pulse) {
            next_pulse = clock_now() + HEARTBEAT_SECONDS;
            if (server_has_moved(caller) && !send_pulse(caller, err))
                return;
        }
    }
}

static void complain(const char *tracker, const struct error *err)
{
    static char last[128];
    static double last_time;
    if (strncmp(last, err->text, sizeof last - 1) == 0 && clock_now() - last_time < REPEAT_COMPLAINT_SECONDS)
        return;
    agent_log("cannot join the tracker %s: %s; still trying", tracker, err->text);
    TEXT_COPY(last, err->text);
    last_time = clock_now();
}

void caller_main(struct agent *agent, int server_fd)
{
    const struct agent_config *config = &agent->config;
    struct caller caller = {
        .agent = agent,
        .uplink = {.credential = &agent->credential, .revocations = &agent->shared->revocations},
        .server_fd = server_fd,
    };
    struct random jitter = {agent->run}; /* so that a rack does not call all at once */
    struct address tracker;
    struct error err;
    for (double pause = FIRST_PAUSE_SECONDS;; pause = MIN(2 * pause, LONGEST_PAUSE_SECONDS)) {
        while (!server_has_moved(&caller))
            sleep_for(FIRST_PAUSE_SECONDS);
        wire_Greeting greeting = agent_greeting(agent);
        if (address_parse(config->tracker, &tracker, &err) && uplink_join(&caller.uplink, &tracker, &greeting, &err)) {
            agent_keep_revocations(agent);
            agent->shared->joined = true;
            agent_log("%s joined the tracker %s, in the pool %s", config->name, config->tracker, config->pool);
            stay_joined(&caller, &err);
            uplink_leave(&caller.uplink);
            agent_log("lost the tracker %s: %s", config->tracker, err.text);
            pause = FIRST_PAUSE_SECONDS;
        } else {
            complain(config->tracker, &err);
        }
        sleep_for((err.kind == ERROR_REFUSED ? REFUSED_PAUSE_SECONDS : pause) * (0.5 + random_unit(&jitter) / 2));
    }
}
