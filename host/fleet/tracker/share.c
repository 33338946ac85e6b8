/* Each kind of board in a pool is shared evenly among the tuners that want it. With more tuners than boards, they
 * take turns. A recall asks a tuner to hand a board back after the trial that it is on. */

#include "host/fleet/tracker/rack.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "host/fleet/broker.h"

#define TURN_SECONDS 10.0

typedef LIST(struct rack_board *) shelf;

static bool may_have(const struct client *client, const struct rack_board *board)
{
    const wire_Greeting *greeting = &board->listing.board;
    if (!client->peer || client->peer->gone || !text_equal(client->want.pool, greeting->pool) ||
        !same_build(&client->greeting, greeting) || (client->want.just_one && client->leases + client->share > 0))
        return false;
    for (int i = 0; i < client->declined.count; i++)
        if (client->declined.items[i] == board->listing.id)
            return false;
    return true;
}

static struct client *neediest(struct rack *rack, const struct rack_board *board)
{
    struct client *found = NULL;
    for (struct client *client = rack->clients; client < rack->clients + rack->client_count; client++)
        if (may_have(client, board) && (!found || client->share < found->share ||
                                        (client->share == found->share && client->last_served < found->last_served)))
            found = client;
    return found;
}

static void lease_if_idle(struct rack *rack, struct rack_board *board)
{
    if (board->lease)
        return;
    if (board->heir)
        board->heir->share--;
    struct client *client = board->heir && may_have(board->heir, board) ? board->heir : neediest(rack, board);
    board->heir = NULL;
    if (client && meeting_arrange(rack, board, client, true))
        client->share++;
}

static void recall_if_unfair(struct rack *rack, struct rack_board *board)
{
    struct client *holder = board->lease && !board->heir ? board->lease->client : NULL;
    struct client *heir = holder && !holder->want.just_one ? neediest(rack, board) : NULL;
    if (!heir || !(heir->share + 1 < holder->share || (!heir->share && clock_now() - board->since > TURN_SECONDS)))
        return;
    board->heir = heir;
    heir->share++;
    holder->share--;
    peer_send(holder->peer, &(wire_Message){.which_body = wire_Message_recall_tag, .body.recall.id = board->listing.id},
              (struct bytes){0});
}

static void share_shelf(struct rack *rack, const shelf *boards)
{
    for (int i = 0; i < rack->client_count; i++)
        rack->clients[i].share = 0;
    for (int i = 0; i < boards->count; i++) {
        const struct rack_board *board = boards->items[i];
        if (board->heir || board->lease)
            (board->heir ? board->heir : board->lease->client)->share++;
    }
    for (int i = 0; i < boards->count; i++)
        lease_if_idle(rack, boards->items[i]);
    for (int i = 0; i < boards->count; i++)
        recall_if_unfair(rack, boards->items[i]);
}

static bool belongs_on(const shelf *boards, const wire_Greeting *board)
{
    const wire_Greeting *first = &boards->items[0]->listing.board;
    return text_equal(first->pool, board->pool) && same_build(first, board) && same_kind_of_board(first, board);
}

void rack_share_out(struct rack *rack)
{
    struct arena scratch = {0};
    LIST(shelf) shelves = {0};
    rack->changed = false;
    for (struct rack_board *board = rack->boards; board < rack->boards + rack->board_count; board++) {
        if (!board->peer || board->peer->gone)
            continue;
        int place = 0;
        while (place < shelves.count && !belongs_on(&shelves.items[place], &board->listing.board))
            place++;
        if (place == shelves.count)
            LIST_PUSH(&scratch, shelves, (shelf){0});
        LIST_PUSH(&scratch, shelves.items[place], board);
    }
    for (int i = 0; i < shelves.count; i++)
        share_shelf(rack, &shelves.items[i]);
    arena_free(&scratch);
}
