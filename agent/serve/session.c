#include "agent/serve/session.h"

#include "agent/platform/governor.h"
#include "agent/serve/errands.h"
#include "agent/serve/job.h"
#include "common/base/clock.h"
#include "common/base/dtype.h"
#include "common/base/socket.h"
#include "common/base/text.h"

#include <stdio.h>
#include <unistd.h>

enum { FILL_PIECE = 1 << 20 };

bool session_read_payload(struct session *session, void *out, struct error *err)
{
    size_t size = session->unread;
    session->unread = 0;
    return session->link.stream.read(&session->link.stream, out, size, err);
}

bool session_heartbeat(struct session *session, struct error *err)
{
    if (clock_now() - session->last_heartbeat < HEARTBEAT_SECONDS)
        return true;
    session->last_heartbeat = clock_now();
    return frame_send_empty(&session->link.stream, wire_Message_working_tag, err);
}

uint64_t session_memory_free_for(struct session *session, uint64_t needed)
{
    uint64_t held = store_bytes_held(&session->store), free = agent_memory_free(session->agent, held);
    if (free >= needed + session->store.spare.size)
        return free;
    store_drop_spare(&session->store);
    return agent_memory_free(session->agent, held);
}

static bool send_refusal(struct session *session, const struct error *why, struct error *err)
{
    wire_Message message = refusal_of_error(why);
    return frame_send(&session->link.stream, &message, (struct bytes){0}, err);
}

/* In pieces, so that a slow board keeps up its heartbeat. */
static bool fill_tensor(struct session *session, const wire_Store *request, uint8_t *data, struct error *err)
{
    struct fill fill = {(enum dtype)request->dtype, request->seed, request->low, request->high};
    int64_t count = (int64_t)request->size / dtype_size(fill.dtype);
    for (int64_t first = 0; first < count; first += FILL_PIECE) {
        fill_values(&fill, data, first, MIN(count, first + FILL_PIECE));
        if (!session_heartbeat(session, err))
            return false;
    }
    return true;
}

static bool handle_store(struct session *session, const wire_Message *message, struct error *err)
{
    const wire_Store *request = &message->body.store;
    uint64_t free = session_memory_free_for(session, request->size);
    if (session->unread
            ? session->unread != request->size
            : request->dtype >= DTYPE_COUNT || !fill_valid((enum dtype)request->dtype, request->low, request->high))
        return error_set(err, ERROR_REFUSED, "the tensor's size, type or range is wrong");
    if (request->size > free)
        return error_set(err, ERROR_REFUSED, "a tensor needs %s of memory, but %s is free",
                         label_bytes(request->size).text, label_bytes(free).text);

    uint8_t *data = store_reserve(&session->store, request->slot, request->size, err)
                        ? store_map(&session->store, request->slot, err)
                        : NULL;
    if (!data)
        return false;
    bool ok = session->unread ? session_read_payload(session, data, err) : fill_tensor(session, request, data, err);
    store_unmap(&session->store, request->slot, data);
    return ok && frame_send_empty(&session->link.stream, wire_Message_done_tag, err);
}

static bool handle_fetch(struct session *session, const wire_Message *message, struct error *err)
{
    uint32_t slot = message->body.fetch.slot;
    uint8_t *data = store_map(&session->store, slot, err);
    if (!data)
        return false;
    struct bytes tensor = {data, (size_t)session->store.slots[slot].size};
    bool ok = frame_send(&session->link.stream, &(wire_Message){.which_body = wire_Message_done_tag}, tensor, err);
    store_unmap(&session->store, slot, data);
    return ok;
}

static bool handle_ping(struct session *session, const wire_Message *message, struct error *err)
{
    (void)message;
    return frame_send_empty(&session->link.stream, wire_Message_done_tag, err);
}

static bool handle_forget(struct session *session, const wire_Message *message, struct error *err)
{
    store_forget(&session->store);
    return handle_ping(session, message, err);
}

static bool handle_inspect(struct session *session, const wire_Message *message, struct error *err)
{
    (void)message;
    const struct agent_config *config = &session->agent->config;
    struct vitals vitals = {0};
    vitals_sample(&vitals, &config->sensors);

    wire_Message reply = {.which_body = wire_Message_inspection_tag};
    wire_Inspection *inspection = &reply.body.inspection;
    *inspection = (wire_Inspection){
        .has_health = true,
        .health = vitals.health,
        .page_size = (uint32_t)sysconf(_SC_PAGESIZE),
        .has_watchdog = *config->watchdog != '\0', /* the agent does not start unless it opens */
        .has_firmware = vitals.has_firmware,
    };
    sysfs_text(governor_path(config->sensors.sysfs, config->sensors.core).text, inspection->governor,
               sizeof inspection->governor);
    return frame_send(&session->link.stream, &reply, (struct bytes){0}, err);
}

/* The requests allowed once the greetings are over, beside errands. */
static const struct handler handlers[] = {
    [wire_Message_ping_tag] = {handle_ping, false},   [wire_Message_store_tag] = {handle_store, true},
    [wire_Message_fetch_tag] = {handle_fetch, false}, [wire_Message_forget_tag] = {handle_forget, false},
    [wire_Message_job_tag] = {handle_job, true},      [wire_Message_inspect_tag] = {handle_inspect, false},
};

static bool dispatch(struct session *session, const wire_Message *request, struct error *err)
{
    pb_size_t tag = request->which_body;
    const struct handler *handler =
        tag < COUNT_OF(handlers) && handlers[tag].handle ? &handlers[tag] : errand_handler(tag);
    if (!handler || (session->unread && !handler->takes_payload))
        return error_set(err, ERROR_REFUSED, "message %u is not a request that this agent takes", tag);
    return handler->handle(session, request, err);
}

static bool serve_request(struct session *session, struct error *err)
{
    wire_Message request;
    if (!frame_receive(&session->link.stream, &request, &session->unread, err))
        return false;
    session->last_heartbeat = clock_now();

    if (check_peer(&session->link.peer, ROLE_OPERATOR, session->verifier.revocations, err) &&
        dispatch(session, &request, err))
        return true;
    if (err->kind != ERROR_REFUSED)
        return false;
    agent_log("refused a request: %s", err->text);
    return frame_skip(&session->link.stream, session->unread, err) && send_refusal(session, err, err);
}

/* Sends the agent's greeting, and takes the board if the tuner is of the same build. */
static bool admit(struct session *session, const wire_Greeting *theirs, struct error *err)
{
    struct stream *stream = &session->link.stream;
    wire_Message own = {.which_body = wire_Message_greeting_tag, .body.greeting = agent_greeting(session->agent)};
    if (!frame_send(stream, &own, (struct bytes){0}, err) || !greetings_match(theirs, &own.body.greeting, err) ||
        !agent_take_board(session->agent, theirs->run, session->visitor, err))
        return false;

    const struct agent_config *config = &session->agent->config;
    if (config->hold_clock && state_check_writable(config, STATE_GOVERNORS, err))
        governors_hold(config->sensors.sysfs, state_path(config, STATE_GOVERNORS).text);
    else if (config->hold_clock)
        agent_log("the governors stay as they are: %s", err->text);
    return store_open(&session->store, err) && frame_send_empty(stream, wire_Message_done_tag, err);
}

/* A connection is one errand, or a greeting and then requests. Fails if its first message is refused. */
static bool converse(struct session *session, struct error *err)
{
    wire_Message first;
    if (!frame_receive(&session->link.stream, &first, &session->unread, err) ||
        !check_peer(&session->link.peer, ROLE_OPERATOR, session->verifier.revocations, err))
        return false;
    if (errand_handler(first.which_body))
        return dispatch(session, &first, err);
    if (first.which_body != wire_Message_greeting_tag || session->unread)
        return error_set(err, ERROR_REFUSED, "a connection must begin with a greeting");
    if (!admit(session, &first.body.greeting, err))
        return false;
    while (serve_request(session, err))
        continue;
    agent_log("served %s until %s", session->visitor, err->text);
    return true;
}

void session_serve(struct agent *agent, int fd, int index, const char *peer_address)
{
    struct session session = {
        .agent = agent, .verifier = {.fleet = &agent->credential.fleet, .revocations = &agent->shared->revocations}};
    struct error err, ignored;
    if (!link_open(&session.link, fd, LINK_SERVER, &agent->credential, clock_now() + SILENCE_SECONDS, &err)) {
        agent_log("dropped %s: %s", peer_address, err.text);
        socket_linger(fd);
    } else {
        snprintf(session.visitor, sizeof session.visitor, "%s at %s", session.link.peer.name, peer_address);
        agent->shared->authenticated[index] =
            check_peer(&session.link.peer, ROLE_OPERATOR, session.verifier.revocations, &err);
        if (!converse(&session, &err)) {
            agent_log("refused %s: %s", session.visitor, err.text);
            if (frame_skip(&session.link.stream, MIN(session.unread, MAX_AGENT_SIZE), &ignored) &&
                send_refusal(&session, &err, &ignored))
                socket_linger(fd);
        }
    }
    link_close(&session.link);
}
