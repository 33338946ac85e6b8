#include "common/trust/uplink.h"

#include "common/base/clock.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

bool uplink_send(struct uplink *uplink, const wire_Message *message, struct error *err)
{
    return frame_send(&uplink->link.stream, message, (struct bytes){0}, err);
}

bool uplink_receive(struct uplink *uplink, double deadline, wire_Message *out, struct error *err)
{
    struct link *link = &uplink->link;
    out->which_body = 0;
    if (!mbedtls_ssl_check_pending(&link->tls) && !wait_for_fd(link->fd, POLLIN, deadline, err))
        return err->kind != ERROR_INTERRUPTED && (clock_now() - uplink->last_heard < SILENCE_SECONDS ||
                                                  error_set(err, ERROR_FAULT, "it has gone silent"));
    size_t size;
    if (!frame_receive(&link->stream, out, &size, err))
        return false;
    uplink->last_heard = clock_now();
    if (out->which_body == wire_Message_refusal_tag)
        return refusal_to_error(&out->body.refusal, err);
    if (out->which_body != wire_Message_revocations_tag)
        return frame_skip(&link->stream, size, err);
    return revocations_receive(uplink->revocations, &uplink->credential->fleet, &link->stream, size, err) &&
           check_peer(&link->peer, ROLE_TRACKER, uplink->revocations, err);
}

static bool greet(struct uplink *uplink, const wire_Greeting *own, struct error *err)
{
    wire_Message message = {.which_body = wire_Message_greeting_tag, .body.greeting = *own};
    message.body.greeting.revocations = uplink->revocations->number;
    uplink->last_heard = clock_now();
    if (!check_peer(&uplink->link.peer, ROLE_TRACKER, uplink->revocations, err) ||
        !uplink_send(uplink, &message, err) || !uplink_receive(uplink, clock_now() + SILENCE_SECONDS, &message, err))
        return false;
    if (message.which_body != wire_Message_greeting_tag)
        return error_set(err, ERROR_FAULT, "it did not greet us");
    uint32_t theirs = message.body.greeting.revocations;
    if (theirs > uplink->revocations->number)
        return uplink_receive(uplink, clock_now() + SILENCE_SECONDS, &message, err);
    return theirs == uplink->revocations->number || revocations_send(uplink->revocations, &uplink->link.stream, err);
}

bool uplink_join(struct uplink *uplink, const struct address *tracker, const wire_Greeting *own, struct error *err)
{
    uplink_leave(uplink);
    int fd = socket_connect(tracker, clock_now() + SILENCE_SECONDS, err);
    if (fd < 0)
        return false;
    uplink->connected = true;
    if (!address_parse(socket_peer_address(fd).text, &uplink->reached, err))
        uplink->reached = *tracker;
    if (link_open(&uplink->link, fd, LINK_CLIENT, uplink->credential, clock_now() + SILENCE_SECONDS, err) &&
        greet(uplink, own, err))
        return true;
    uplink_leave(uplink);
    return false;
}

void uplink_leave(struct uplink *uplink)
{
    if (uplink->connected)
        link_close(&uplink->link);
    uplink->connected = false;
}

int relay_dial(const struct address *tracker, const uint8_t token[TOKEN_SIZE], struct error *err)
{
    uint8_t opening[1 + TOKEN_SIZE] = {RELAY_MARK};
    memcpy(opening + 1, token, TOKEN_SIZE);
    double deadline = clock_now() + SILENCE_SECONDS;
    int fd = socket_connect(tracker, deadline, err);
    if (fd < 0 || socket_send(fd, opening, sizeof opening, deadline, err))
        return fd;
    close(fd);
    return -1;
}
