#include "agent/serve/session.h"

#include "agent/platform/cpu.h"
#include "agent/platform/memory.h"
#include "agent/run/sandbox.h"
#include "agent/serve/job.h"
#include "common/base/clock.h"
#include "common/base/dtype.h"
#include "common/base/file.h"
#include "common/base/socket.h"
#include "common/base/text.h"

#include <stdio.h>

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

uint64_t session_memory_free(const struct session *session)
{
    uint64_t cap = (uint64_t)session->agent->config.max_memory, available = memory_available();
    uint64_t held = store_bytes_held(&session->store);
    return cap ? MIN(available, cap - MIN(held, cap)) : available;
}

static bool send_refusal(struct session *session, const struct error *why, struct error *err)
{
    wire_Message message = {.which_body = wire_Message_refusal_tag};
    message.body.refusal.temporary = why->kind != ERROR_REFUSED;
    TEXT_COPY(message.body.refusal.reason, why->text);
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
    uint64_t free = session_memory_free(session);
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

/* The requests allowed once the greetings are over. */
static const struct handler {
    bool (*handle)(struct session *, const wire_Message *, struct error *);
    bool takes_payload;
} handlers[] = {
    [wire_Message_ping_tag] = {handle_ping, false},   [wire_Message_store_tag] = {handle_store, true},
    [wire_Message_fetch_tag] = {handle_fetch, false}, [wire_Message_forget_tag] = {handle_forget, false},
    [wire_Message_job_tag] = {handle_job, true},
};

static bool serve_request(struct session *session, struct error *err)
{
    wire_Message request;
    if (!frame_receive(&session->link.stream, &request, &session->unread, err))
        return false;
    session->last_heartbeat = clock_now();

    const struct handler *handler = request.which_body < COUNT_OF(handlers) ? &handlers[request.which_body] : NULL;
    if (!handler || !handler->handle || (session->unread && !handler->takes_payload))
        (void)error_set(err, ERROR_REFUSED, "message %u is not a request that this agent takes", request.which_body);
    else if (handler->handle(session, &request, err))
        return true;
    if (err->kind != ERROR_REFUSED)
        return false;
    agent_log("refused a request: %s", err->text);
    return frame_skip(&session->link.stream, session->unread, err) && send_refusal(session, err, err);
}

static wire_Greeting own_greeting(const struct session *session)
{
    const struct agent *agent = session->agent;
    wire_Greeting greeting = greeting_of_this_build(agent->config.name);
    describe_cpu(&greeting);
    greeting.memory_free = session_memory_free(session);
    greeting.memory_capped = greeting.memory_free == (uint64_t)agent->config.max_memory;
    greeting.emulated = agent->config.emulated;
    greeting.sandboxed = sandbox_available();
    file_peek("/proc/sys/kernel/random/boot_id", greeting.boot_id, sizeof "00000000-0000-0000-0000-000000000000");
    return greeting;
}

static bool admit(struct session *session, const char *peer_address, struct error *err)
{
    struct stream *stream = &session->link.stream;
    const struct identity *peer = &session->link.peer;
    wire_Message message;
    if (!frame_receive(stream, &message, &session->unread, err))
        return false;
    if (peer->role != ROLE_OPERATOR)
        return error_set(err, ERROR_REFUSED, "'%s' is a %s's key, and only an operator's key may use a board",
                         peer->name, role_names[peer->role]);
    if (message.which_body != wire_Message_greeting_tag || session->unread)
        return error_set(err, ERROR_REFUSED, "a connection must begin with a greeting");

    wire_Greeting theirs = message.body.greeting;
    message.body.greeting = own_greeting(session);
    char holder[160];
    snprintf(holder, sizeof holder, "%s at %s", peer->name, peer_address);
    return frame_send(stream, &message, (struct bytes){0}, err) &&
           greetings_match(&theirs, &message.body.greeting, err) &&
           agent_take_board(session->agent, theirs.run, holder, err) && store_open(&session->store, err) &&
           frame_send_empty(stream, wire_Message_done_tag, err);
}

void session_serve(struct agent *agent, int fd, int index)
{
    struct session session = {.agent = agent, .verifier.fleet = &agent->credential.fleet};
    struct address_label peer = socket_peer_address(fd);
    struct error err, ignored;
    if (!link_open(&session.link, fd, LINK_SERVER, &agent->credential, clock_now() + SILENCE_SECONDS, &err)) {
        agent_log("dropped %s: %s", peer.text, err.text);
        socket_linger(fd);
    } else {
        agent->shared->authenticated[index] = session.link.peer.role == ROLE_OPERATOR;
        if (admit(&session, peer.text, &err)) {
            while (serve_request(&session, &err))
                continue;
            agent_log("served %s at %s until %s", session.link.peer.name, peer.text, err.text);
        } else {
            agent_log("refused %s: %s", peer.text, err.text);
            if (send_refusal(&session, &err, &ignored))
                socket_linger(fd);
        }
    }
    link_close(&session.link);
}
