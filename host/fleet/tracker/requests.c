#include "host/fleet/tracker/rack.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <stdio.h>

#define REFUSAL_SHOWN_SECONDS 600.0

struct request {
    struct rack *rack;
    struct peer *peer;
    const wire_Message *message;
    struct bytes payload;
};

static void answer_done(const struct request *request)
{
    peer_send(request->peer, &(wire_Message){.which_body = wire_Message_done_tag}, (struct bytes){0});
}

static void on_greeting(const struct request *request)
{
    rack_admit(request->rack, request->peer, &request->message->body.greeting);
}

static void on_pulse(const struct request *request)
{
    const wire_Pulse *pulse = &request->message->body.pulse;
    struct rack_board *board = request->peer->board;
    board->listing.has_health = true;
    board->listing.health = pulse->health;
    board->listing.board.revocations = pulse->revocations;
    if (!board->lease)
        board->listing.board.memory_free = pulse->memory_free;
    answer_done(request);
}

static void on_revocations(const struct request *request)
{
    struct rack *rack = request->rack;
    uint32_t before = rack->revocations.number;
    struct error err;
    if (!revocations_adopt(&rack->revocations, &rack->credential.fleet, request->payload, &err))
        peer_drop(request->peer, err.text);
    if (rack->revocations.number > before)
        rack_spread_revocations(rack);
}

/* The answer follows the first leases, so that a tuner knows when it has had all that were free. */
static void on_want(const struct request *request)
{
    struct client *client = request->peer->client;
    client->want = request->message->body.want;
    text_make_one_line(client->want.pool);
    listener_note(request->rack->listener, "%s at %s asks for the pool %s", request->peer->link->peer.name,
                  request->peer->address.text, client->want.pool);
    rack_share_out(request->rack);
    answer_done(request);
}

static struct rack_board *find_board(struct rack *rack, uint32_t id)
{
    for (struct rack_board *board = rack->boards; board < rack->boards + rack->board_count; board++)
        if (board->peer && board->listing.id == id)
            return board;
    return NULL;
}

static void on_decline(const struct request *request)
{
    struct client *client = request->peer->client;
    struct rack_board *board = find_board(request->rack, request->message->body.decline.id);
    if (board && board->lease && board->lease->client == client) {
        LIST_PUSH(&client->arena, client->declined, board->listing.id);
        meeting_end(request->rack, board->lease);
    }
}

static void on_visit(const struct request *request)
{
    struct rack_board *board = find_board(request->rack, request->message->body.visit.id);
    if (board && meeting_arrange(request->rack, board, request->peer->client, false))
        return;
    struct error why;
    (void)error_set(&why, ERROR_FAULT, board ? "the tracker relays too many connections" : "the board has left");
    wire_Message refusal = refusal_of_error(&why);
    peer_send(request->peer, &refusal, (struct bytes){0});
}

static void send_listing(struct peer *peer, const struct rack_board *board)
{
    wire_Message message = {.which_body = wire_Message_listing_tag, .body.listing = board->listing};
    wire_Listing *listing = &message.body.listing;
    listing->seconds = (uint32_t)(clock_now() - board->since);
    if (board->lease) {
        const struct peer *holder = board->lease->client->peer;
        listing->state = wire_Listing_State_LEASED;
        snprintf(listing->detail, sizeof listing->detail, "%s at %s", holder->link->peer.name, holder->address.text);
    } else if (!board->peer && listing->state == wire_Listing_State_IDLE) {
        listing->state = wire_Listing_State_LOST;
    }
    peer_send(peer, &message, (struct bytes){0});
}

static void on_list(const struct request *request)
{
    const struct rack *rack = request->rack;
    for (int i = 0; i < rack->board_count; i++)
        if (rack->boards[i].listing.id)
            send_listing(request->peer, &rack->boards[i]);
    for (int i = 0; i < MAX_REFUSALS; i++)
        if (rack->refusals[i].listing.id && clock_now() - rack->refusals[i].since < REFUSAL_SHOWN_SECONDS)
            send_listing(request->peer, &rack->refusals[i]);
    answer_done(request);
}

/* The requests that each kind of peer may make. */
static const struct {
    enum peer_kind from;
    pb_size_t tag;
    void (*handle)(const struct request *);
} handlers[] = {
    {PEER_UNGREETED, wire_Message_greeting_tag, on_greeting},
    {PEER_BOARD, wire_Message_pulse_tag, on_pulse},
    {PEER_BOARD, wire_Message_revocations_tag, on_revocations},
    {PEER_OPERATOR, wire_Message_ping_tag, answer_done},
    {PEER_OPERATOR, wire_Message_revocations_tag, on_revocations},
    {PEER_OPERATOR, wire_Message_want_tag, on_want},
    {PEER_OPERATOR, wire_Message_decline_tag, on_decline},
    {PEER_OPERATOR, wire_Message_visit_tag, on_visit},
    {PEER_OPERATOR, wire_Message_list_tag, on_list},
};

void rack_hear(struct rack *rack, struct peer *peer, const wire_Message *message, struct bytes payload)
{
    for (int i = 0; i < COUNT_OF(handlers); i++) {
        if (handlers[i].from == peer->kind && handlers[i].tag == message->which_body) {
            handlers[i].handle(&(struct request){rack, peer, message, payload});
            return;
        }
    }
    peer_drop(peer, "it sent a message out of turn");
}
