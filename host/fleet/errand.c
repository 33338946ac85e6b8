#include "host/fleet/errand.h"

#include "common/base/clock.h"

#include <poll.h>

/* A board may take its time to put an upgrade on its card. */
#define ANSWER_SECONDS 30.0

static int dial_through_tracker(struct operator_client *self, uint32_t id, struct error *err)
{
    wire_Message message = {.which_body = wire_Message_visit_tag, .body.visit.id = id};
    if (!operator_join(self, err))
        return -1;
    bool ok = uplink_send(&self->uplink, &message, err);
    while (ok && message.which_body != wire_Message_meeting_tag)
        ok = uplink_receive(&self->uplink, clock_now() + SILENCE_SECONDS, &message, err);
    if (ok)
        return relay_dial(&self->uplink.reached, message.body.meeting.token, err);
    operator_lose_tracker(self, err);
    return -1;
}

static int dial(struct operator_client *self, struct contact contact, struct error *err)
{
    struct address address;
    if (!contact.address)
        return dial_through_tracker(self, contact.id, err);
    return address_parse(contact.address, &address, err) ? socket_connect(&address, clock_now() + SILENCE_SECONDS, err)
                                                         : -1;
}

/* The tracker ends the meetings of an operator that falls silent. It does not answer a decline of no board. */
static bool await_answer(struct operator_client *self, const struct link *link, struct error *err)
{
    const wire_Message sign_of_life = {.which_body = wire_Message_decline_tag};
    for (double deadline = clock_now() + ANSWER_SECONDS;
         !wait_for_fd(link->fd, POLLIN, clock_now() + HEARTBEAT_SECONDS, err);)
        if (err->kind != ERROR_FAULT || clock_now() > deadline ||
            (self->uplink.connected && !uplink_send(&self->uplink, &sign_of_life, err)))
            return false;
    return true;
}

static bool exchange(struct operator_client *self, struct contact contact, wire_Message *message, struct bytes payload,
                     pb_size_t answer_tag, struct error *err)
{
    int fd = dial(self, contact, err);
    if (fd < 0)
        return false;
    struct link link;
    bool ok = link_open(&link, fd, LINK_CLIENT, &self->credential, clock_now() + SILENCE_SECONDS, err) &&
              check_peer(&link.peer, ROLE_BOARD, &self->revocations, err) &&
              frame_send(&link.stream, message, payload, err) && await_answer(self, &link, err) &&
              frame_receive(&link.stream, message, &(size_t){0}, err);
    link_close(&link);
    if (ok && message->which_body == wire_Message_refusal_tag)
        return refusal_to_error(&message->body.refusal, err);
    return ok && (message->which_body == answer_tag ||
                  error_set(err, ERROR_FAULT, "the agent sent message %u out of turn", message->which_body));
}

bool errand_run(struct operator_client *self, struct contact contact, const wire_Message *request, struct bytes payload,
                struct error *err)
{
    wire_Message message = *request;
    return exchange(self, contact, &message, payload, wire_Message_done_tag, err);
}

bool errand_greet(struct operator_client *self, struct contact contact, wire_Greeting *out, struct error *err)
{
    /* A greeting of no version gets the agent's in return, and never the board. */
    wire_Message message = {.which_body = wire_Message_greeting_tag, .body.greeting.protocol = 0};
    if (!exchange(self, contact, &message, (struct bytes){0}, wire_Message_greeting_tag, err))
        return false;
    *out = message.body.greeting;
    greeting_make_printable(out);
    return true;
}
