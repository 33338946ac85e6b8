#include "host/fleet/tracker/rack.h"

#include "common/base/clock.h"
#include "common/base/text.h"

#include <string.h>

static void turn_away(struct peer *peer, const struct error *why)
{
    wire_Message refusal = refusal_of_error(why);
    peer_send(peer, &refusal, (struct bytes){0});
    peer_dismiss(peer, why->text);
}

static wire_Listing listing_of(const struct peer *peer, const wire_Greeting *greeting)
{
    wire_Listing listing = {.has_board = true};
    if (greeting)
        listing.board = *greeting;
    greeting_make_printable(&listing.board);
    TEXT_COPY(listing.credential, peer->link ? peer->link->peer.name : "");
    TEXT_COPY(listing.address, peer->address.text);
    char *port = strrchr(listing.address, ':'); /* which changes with each connection, and leads nowhere */
    if (port)
        *port = '\0';
    return listing;
}

static bool same_origin(const wire_Listing *a, const wire_Listing *b)
{
    return text_equal(a->address, b->address) && text_equal(a->board.name, b->board.name);
}

void rack_note_refusal(struct rack *rack, const struct peer *peer, const wire_Greeting *greeting, const char *why)
{
    wire_Listing listing = listing_of(peer, greeting);
    struct rack_board *place = rack->refusals; /* its own, or else the oldest */
    for (int i = 0; i < MAX_REFUSALS && !same_origin(&place->listing, &listing); i++)
        if (rack->refusals[i].since < place->since || same_origin(&rack->refusals[i].listing, &listing))
            place = &rack->refusals[i];
    if (!same_origin(&place->listing, &listing))
        listener_note(rack->listener, "refused %s at %s: %s", *listing.board.name ? listing.board.name : "a peer",
                      listing.address, why);
    listing.id = ++rack->last_id;
    listing.state = greeting && is_revoked(&rack->revocations, &peer->link->peer) ? wire_Listing_State_REVOKED
                                                                                  : wire_Listing_State_REFUSED;
    TEXT_COPY(listing.detail, why);
    *place = (struct rack_board){.listing = listing, .since = clock_now()};
}

/* A board that is back replaces what is left of it. A namesake that still answers is another board. */
static void clear_earlier_lives(struct rack *rack, const wire_Listing *listing)
{
    for (struct rack_board *board = rack->boards; board < rack->boards + rack->board_count; board++) {
        if (!board->listing.id || !text_equal(board->listing.board.name, listing->board.name))
            continue;
        struct peer *old = board->peer;
        if (old && board->listing.board.run == listing->board.run &&
            text_equal(board->listing.credential, listing->credential)) {
            peer_drop(old, "it connected again");
            rack_forget(rack, old);
        }
        if (!board->peer)
            board->listing.id = 0;
    }
    for (int i = 0; i < MAX_REFUSALS; i++)
        if (text_equal(rack->refusals[i].listing.board.name, listing->board.name))
            rack->refusals[i] = (struct rack_board){0};
}

/* A free place, or in a full rack that of a lost board. */
static struct rack_board *place_for_board(struct rack *rack)
{
    struct rack_board *lost = NULL;
    for (struct rack_board *board = rack->boards; board < rack->boards + rack->board_count; board++) {
        if (!board->listing.id)
            return board;
        lost = board->peer ? lost : board;
    }
    return rack->board_count < MAX_BOARDS ? &rack->boards[rack->board_count++] : lost;
}

static bool admit_board(struct rack *rack, struct peer *peer, const wire_Greeting *greeting, struct error *err)
{
    wire_Listing listing = listing_of(peer, greeting);
    clear_earlier_lives(rack, &listing);
    peer->board = place_for_board(rack);
    if (!peer->board)
        return error_set(err, ERROR_FAULT, "the tracker has its limit of %d boards", MAX_BOARDS);
    listing.id = ++rack->last_id;
    *peer->board = (struct rack_board){.listing = listing, .peer = peer, .since = clock_now()};
    peer->kind = PEER_BOARD;
    rack->changed = true;
    listener_note(rack->listener, "board %s joined the pool %s, from %s", listing.board.name, listing.board.pool,
                  listing.address);
    return true;
}

static bool admit_client(struct rack *rack, struct peer *peer, const wire_Greeting *greeting, struct error *err)
{
    int place = 0;
    for (; place < rack->client_count && rack->clients[place].peer; place++)
        continue;
    if (place == MAX_CLIENTS)
        return error_set(err, ERROR_FAULT, "the tracker has its limit of %d tuners", MAX_CLIENTS);
    rack->client_count = MAX(rack->client_count, place + 1);
    peer->client = &rack->clients[place];
    *peer->client = (struct client){.peer = peer, .greeting = *greeting, .last_served = clock_now()};
    peer->kind = PEER_OPERATOR;
    return true;
}

void rack_admit(struct rack *rack, struct peer *peer, const wire_Greeting *greeting)
{
    bool is_board = *greeting->arch;
    struct error err;
    if (!check_peer(&peer->link->peer, is_board ? ROLE_BOARD : ROLE_OPERATOR, &rack->revocations, &err) ||
        !(is_board ? admit_board : admit_client)(rack, peer, greeting, &err)) {
        rack_note_refusal(rack, peer, greeting, err.text);
        turn_away(peer, &err);
        return;
    }
    wire_Message own = {.which_body = wire_Message_greeting_tag,
                        .body.greeting = greeting_of_this_build(rack->credential.identity.name)};
    own.body.greeting.revocations = rack->revocations.number;
    peer_send(peer, &own, (struct bytes){0});
    if (greeting->revocations < rack->revocations.number)
        peer_send(peer, &(wire_Message){.which_body = wire_Message_revocations_tag}, bytes_of(rack->revocations.text));
}

void rack_forget(struct rack *rack, struct peer *peer)
{
    struct rack_board *board = peer->board;
    struct client *client = peer->client;
    if (!board && !client)
        return;
    for (struct meeting *meeting = rack->meetings; meeting < rack->meetings + rack->meeting_count; meeting++)
        if (meeting->board && (meeting->board == board || meeting->client == client))
            meeting_end(rack, meeting);
    if (board) {
        board->peer = NULL;
        board->heir = NULL;
        board->since = clock_now();
        TEXT_COPY(board->listing.detail, peer->why_gone);
        listener_note(rack->listener, "board %s is lost: %s", board->listing.board.name, peer->why_gone);
        for (const struct rack_board *other = rack->boards; other < rack->boards + rack->board_count; other++)
            if (other->peer && other->since > peer->last_heard &&
                text_equal(other->listing.board.name, board->listing.board.name))
                board->listing.id = 0; /* it was reset, and is back already */
    } else {
        for (int i = 0; i < rack->board_count; i++)
            rack->boards[i].heir = rack->boards[i].heir == client ? NULL : rack->boards[i].heir;
        arena_free(&client->arena);
        client->peer = NULL;
    }
    peer->board = NULL;
    peer->client = NULL;
    rack->changed = true;
}

static void spread_to(struct rack *rack, struct peer *peer, const wire_Greeting *greeting)
{
    struct error err;
    if (check_peer(&peer->link->peer, peer->link->peer.role, &rack->revocations, &err)) {
        peer_send(peer, &(wire_Message){.which_body = wire_Message_revocations_tag}, bytes_of(rack->revocations.text));
        return;
    }
    struct rack_board *board = peer->board;
    rack_note_refusal(rack, peer, greeting, err.text);
    turn_away(peer, &err);
    rack_forget(rack, peer);
    if (board)
        board->listing.id = 0;
}

void rack_spread_revocations(struct rack *rack)
{
    struct error err;
    listener_note(rack->listener, "the list of revocations is now number %u", rack->revocations.number);
    if (!revocations_save(&rack->revocations, &rack->credential.fleet, rack->revocations_path, &err))
        listener_note(rack->listener, "%s; after a restart, the boards will bring the list back", err.text);
    for (int i = 0; i < rack->board_count; i++)
        if (rack->boards[i].peer)
            spread_to(rack, rack->boards[i].peer, &rack->boards[i].listing.board);
    for (int i = 0; i < rack->client_count; i++)
        if (rack->clients[i].peer)
            spread_to(rack, rack->clients[i].peer, &rack->clients[i].greeting);
}
