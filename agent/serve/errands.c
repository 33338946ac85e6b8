#include "agent/serve/errands.h"

#include "agent/platform/led.h"
#include "agent/serve/upgrade.h"
#include "common/base/clock.h"
#include "common/base/socket.h"
#include "common/base/text.h"

enum { BLINK_SECONDS = 10 };

static bool done(struct session *session, struct error *err)
{
    return frame_send_empty(&session->link.stream, wire_Message_done_tag, err);
}

/* The session keeps the board until the server ends it, so that no tuner gets in between. */
static bool end_agent(struct session *session, int status, struct error *err)
{
    if (done(session, err))
        socket_linger(session->link.fd);
    session->agent->shared->exit_wanted = status;
    sleep_for(SILENCE_SECONDS);
    return true;
}

static bool handle_upgrade(struct session *session, const wire_Message *request, struct error *err)
{
    struct bytes program = {.size = session->unread};
    if (program.size > MAX_AGENT_SIZE)
        return error_set(err, ERROR_REFUSED, "the new agent has %s, and the limit is %s",
                         label_bytes(program.size).text, label_bytes(MAX_AGENT_SIZE).text);
    struct arena scratch = {0};
    uint8_t *data = arena_alloc(&scratch, program.size, 1);
    program.data = data;
    bool ok = session_read_payload(session, data, err) &&
              upgrade_verify(&session->verifier, program, &request->body.upgrade, err) &&
              agent_take_board(session->agent, 0, session->visitor, err) &&
              upgrade_stage(&session->agent->config, request, program, err);
    arena_free(&scratch);
    if (ok)
        agent_log("%s sent an upgrade", session->visitor);
    return ok && end_agent(session, EXIT_RESTART, err);
}

static bool handle_revocations(struct session *session, const wire_Message *request, struct error *err)
{
    (void)request;
    struct agent *agent = session->agent;
    size_t size = session->unread;
    session->unread = 0;
    if (!revocations_receive(&agent->shared->revocations, &agent->credential.fleet, &session->link.stream, size, err))
        return false;
    agent_keep_revocations(agent);
    return done(session, err);
}

static bool handle_reboot(struct session *session, const wire_Message *request, struct error *err)
{
    (void)request;
    if (!session->agent->config.may_reboot)
        return error_set(err, ERROR_REFUSED,
                         "it may not reboot: its agent.conf lacks 'may_reboot = yes', which 'hone image' and "
                         "'hone install' set");
    agent_log("%s asked for a reboot", session->visitor);
    return end_agent(session, EXIT_REBOOT, err);
}

static bool handle_blink(struct session *session, const wire_Message *request, struct error *err)
{
    (void)request;
    struct led led;
    if (!led_borrow(&led, session->agent->config.sensors.sysfs, err))
        return false;
    bool ok = done(session, err);
    led_blink(&led, BLINK_SECONDS);
    return ok;
}

const struct handler *errand_handler(pb_size_t tag)
{
    static const struct handler errands[] = {
        [wire_Message_upgrade_tag] = {handle_upgrade, true},
        [wire_Message_revocations_tag] = {handle_revocations, true},
        [wire_Message_reboot_tag] = {handle_reboot, false},
        [wire_Message_blink_tag] = {handle_blink, false},
    };
    return tag < COUNT_OF(errands) && errands[tag].handle ? &errands[tag] : NULL;
}
