/* The tracker joins the two connections that show a meeting's token, and passes on bytes that it cannot read. */

#include "host/fleet/tracker/rack.h"

#include "common/base/clock.h"
#include "common/base/random.h"

#include <errno.h>
#include <mbedtls/constant_time.h>
#include <string.h>
#include <sys/socket.h>

enum { RELAY_PIECE = 64 * 1024 };

struct meeting *meeting_arrange(struct rack *rack, struct rack_board *board, struct client *client, bool is_lease)
{
    int place = 0;
    for (; place < rack->meeting_count && rack->meetings[place].board; place++)
        continue;
    if (place == MAX_MEETINGS)
        return NULL;
    rack->meeting_count = MAX(rack->meeting_count, place + 1);
    struct meeting *meeting = &rack->meetings[place];
    *meeting = (struct meeting){.board = board, .client = client, .since = clock_now()};
    random_bytes(meeting->token, TOKEN_SIZE);
    if (is_lease) {
        board->lease = meeting;
        board->heir = NULL;
        board->since = client->last_served = meeting->since;
        client->leases++;
    }

    wire_Message message = {.which_body = wire_Message_meeting_tag};
    wire_Meeting *invitation = &message.body.meeting;
    *invitation = (wire_Meeting){0};
    memcpy(invitation->token, meeting->token, TOKEN_SIZE);
    peer_send(board->peer, &message, (struct bytes){0});
    invitation->id = board->listing.id;
    invitation->has_board = true;
    invitation->board = board->listing.board;
    peer_send(client->peer, &message, (struct bytes){0});
    return meeting;
}

void meeting_end(struct rack *rack, struct meeting *meeting)
{
    for (int i = 0; i < COUNT_OF(meeting->ends) && meeting->ends[i]; i++) {
        meeting->ends[i]->meeting = NULL;
        meeting->ends[i]->partner = NULL;
        peer_dismiss(meeting->ends[i], "the meeting ended");
    }
    if (meeting->board->lease == meeting) {
        meeting->board->lease = NULL;
        meeting->board->since = meeting->client->last_served = clock_now();
        meeting->client->leases--;
        rack->changed = true;
    }
    meeting->board = NULL;
}

void meetings_expire(struct rack *rack)
{
    for (struct meeting *meeting = rack->meetings; meeting < rack->meetings + rack->meeting_count; meeting++)
        if (meeting->board && !meeting->ends[1] && clock_now() - meeting->since > TRACKER_SILENCE_SECONDS)
            meeting_end(rack, meeting);
}

static void join_meeting(struct rack *rack, struct peer *peer, const uint8_t token[TOKEN_SIZE])
{
    struct meeting *meeting = rack->meetings;
    while (meeting < rack->meetings + rack->meeting_count &&
           (!meeting->board || meeting->ends[1] || mbedtls_ct_memcmp(meeting->token, token, TOKEN_SIZE) != 0))
        meeting++;
    if (meeting == rack->meetings + rack->meeting_count) {
        peer_drop(peer, "its token is not a meeting's");
        return;
    }
    struct peer *first = meeting->ends[0];
    peer->kind = PEER_RELAY;
    peer->meeting = meeting;
    peer->partner = first;
    meeting->ends[first != NULL] = peer;
    if (first)
        first->partner = peer;
    peer_pause(first ? first : peer, !first);
}

void relay_read(struct rack *rack, struct peer *peer)
{
    uint8_t piece[RELAY_PIECE];
    bool opening = peer->kind == PEER_NEW && !peer->leaving;
    ssize_t got = recv(peer->fd, piece, opening ? 1 + TOKEN_SIZE : sizeof piece, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0 || (opening && got != 1 + TOKEN_SIZE)) {
        peer_drop(peer, "the connection was closed");
    } else if (opening) {
        join_meeting(rack, peer, piece + 1);
    } else if (peer->partner) {
        peer_send_bytes(peer->partner, piece, (size_t)got);
        peer_pause(peer, peer->partner->out.size > 0);
    }
}
