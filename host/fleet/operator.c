#include "host/fleet/operator.h"

#include "common/base/clock.h"
#include "common/base/random.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

#define RETRY_SECONDS 0.2

bool operator_open(struct operator_client *self, const struct keys *keys, const char *tracker, struct error *err)
{
    *self = (struct operator_client){.keys = keys, .revocations = *keys->revocations, .tracker = tracker};
    self->uplink = (struct uplink){.credential = &self->credential, .revocations = &self->revocations};
    if ((tracker && !address_parse(tracker, &self->tracker_address, err)) ||
        !credential_load(keys->operator_path, &self->credential, err))
        return false;
    self->greeting = greeting_of_this_build(self->credential.identity.name);
    random_bytes(&self->greeting.run, sizeof self->greeting.run);
    return true;
}

void operator_close(struct operator_client *self)
{
    uplink_leave(&self->uplink);
    credential_free(&self->credential);
}

bool operator_lose_tracker(struct operator_client *self, struct error *err)
{
    uplink_leave(&self->uplink);
    return err->kind != ERROR_INTERRUPTED && error_wrap(err, "the tracker %s", self->tracker);
}

void operator_keep_revocations(struct operator_client *self)
{
    struct error ignored; /* the tracker sends the list again next time */
    (void)!revocations_save(&self->revocations, &self->credential.fleet, self->keys->revocations_path, &ignored);
}

bool operator_join(struct operator_client *self, struct error *err)
{
    if (self->uplink.connected)
        return true;
    if (!uplink_join(&self->uplink, &self->tracker_address, &self->greeting, err))
        return operator_lose_tracker(self, err);
    operator_keep_revocations(self);
    return true;
}

void listing_make_printable(wire_Listing *listing)
{
    greeting_make_printable(&listing->board);
    text_make_one_line(listing->credential);
    text_make_one_line(listing->address);
    text_make_one_line(listing->detail);
    listing->state = (wire_Listing_State)MIN((uint32_t)listing->state, (uint32_t)_wire_Listing_State_MAX);
}

const char *listing_state(const wire_Listing *listing)
{
    static const char *const names[] = {"idle", "leased", "lost", "refused", "revoked"};
    wire_Greeting ours = greeting_of_this_build("");
    return listing->state == wire_Listing_State_IDLE && !same_build(&ours, &listing->board) ? "mismatch"
                                                                                            : names[listing->state];
}

static int by_pool_and_name(const void *first, const void *second)
{
    const wire_Listing *a = first, *b = second;
    int by_pool = strcmp(a->board.pool, b->board.pool), by_name = strverscmp(a->board.name, b->board.name);
    bool a_refused = a->state > wire_Listing_State_LOST, b_refused = b->state > wire_Listing_State_LOST;
    return a_refused != b_refused ? a_refused - b_refused
           : by_pool              ? by_pool
           : by_name              ? by_name
                                  : (int)(a->id - b->id);
}

static bool list_once(struct operator_client *self, struct arena *arena, roster *out, struct error *err)
{
    wire_Message message = {.which_body = wire_Message_list_tag};
    out->count = 0;
    if (!operator_join(self, err))
        return false;
    bool ok = uplink_send(&self->uplink, &message, err);
    while (ok && message.which_body != wire_Message_done_tag) {
        ok = uplink_receive(&self->uplink, clock_now() + SILENCE_SECONDS, &message, err);
        if (ok && message.which_body == wire_Message_listing_tag) {
            listing_make_printable(&message.body.listing);
            LIST_PUSH(arena, *out, message.body.listing);
        }
    }
    return ok || operator_lose_tracker(self, err);
}

bool operator_list(struct operator_client *self, struct arena *arena, double wait_seconds, roster *out,
                   struct error *err)
{
    *out = (roster){0};
    for (double deadline = clock_now() + wait_seconds; !list_once(self, arena, out, err); sleep_for(RETRY_SECONDS)) {
        if (err->kind != ERROR_FAULT)
            return false;
        if (clock_now() >= deadline)
            return error_hint(err, "gave up on it after %s; 'hone tracker' runs one, and --wait raises this limit",
                              label_seconds(wait_seconds).text);
    }
    if (out->count)
        qsort(out->items, (size_t)out->count, sizeof *out->items, by_pool_and_name);
    return true;
}
