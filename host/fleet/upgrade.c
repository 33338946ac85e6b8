#include "host/fleet/upgrade.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/trust/signature.h"
#include "common/wire/machine.h"
#include "host/fleet/errand.h"
#include "host/target/support.h"

#include <time.h>

#define LOOK_SECONDS 0.25
/* For the new agent's trial, and then for the old one to come back. */
#define RETURN_SECONDS 90.0

struct campaign {
    struct operator_client *self;
    struct listener *listener;
    double wait_seconds;
    roster boards;
    uint64_t last_number;
};

bool agent_program_read(struct arena *arena, const char *arch, struct bytes *out, struct error *err)
{
    if (text_index(arch_names, ARCH_COUNT, arch) < 0)
        return error_set(err, ERROR_REFUSED, "this hone has no agent for the architecture '%s'", arch);
    const char *path = support_path(arena, arena_printf(arena, "agent/%s/hone-agent", arch), err);
    return path && file_read(arena, path, MAX_AGENT_SIZE, out, err);
}

/* The board as it is now. Its name may be shared, so its run or the upgrade's number tells which it is. */
static bool look_up(struct campaign *campaign, const struct upgrade *upgrade, wire_Listing *out, struct error *err)
{
    *out = (wire_Listing){0};
    if (upgrade->address)
        return errand_greet(campaign->self, (struct contact){.address = upgrade->address}, &out->board, err);
    for (int i = 0; i < campaign->boards.count; i++) {
        const wire_Listing *listing = &campaign->boards.items[i];
        if (!listing_is_present(listing) || !text_equal(listing->board.name, upgrade->board.name))
            continue;
        *out = *listing;
        if (upgrade->state == UPGRADE_SENT ? listing->board.upgrade_number == upgrade->number
                                           : listing->board.run == upgrade->board.run)
            break;
    }
    return out->id || error_set(err, ERROR_FAULT, "it is not at the tracker");
}

/* Numbers follow the clock, so that they rise across the fleet. */
static bool send_agent(struct campaign *campaign, struct upgrade *upgrade, const wire_Listing *now, struct error *err)
{
    struct arena scratch = {0};
    struct bytes program;
    uint64_t by_clock = (uint64_t)time(NULL) * 1000;
    campaign->last_number = MAX(MAX(campaign->last_number, by_clock), now->board.upgrade_number) + 1;
    wire_Message request = {.which_body = wire_Message_upgrade_tag, .body.upgrade.number = campaign->last_number};
    TEXT_COPY(request.body.upgrade.arch, now->board.arch);
    bool ok = agent_program_read(&scratch, now->board.arch, &program, err) &&
              upgrade_sign(&campaign->self->credential, program, &request.body.upgrade, err) &&
              errand_run(campaign->self, (struct contact){upgrade->address, now->id}, &request, program, err);
    arena_free(&scratch);
    if (ok)
        *upgrade = (struct upgrade){.address = upgrade->address,
                                    .board = now->board,
                                    .state = UPGRADE_SENT,
                                    .number = campaign->last_number,
                                    .deadline = clock_now() + RETURN_SECONDS};
    return ok;
}

/* ERROR_FAULT means not yet. */
static bool advance(struct campaign *campaign, struct upgrade *upgrade, struct error *err)
{
    wire_Listing now;
    if (!look_up(campaign, upgrade, &now, err))
        return false;
    bool current = same_build(&campaign->self->greeting, &now.board);
    if (upgrade->state == UPGRADE_SENT) {
        if (now.board.run == upgrade->board.run || now.board.upgrade_number < upgrade->number)
            return error_set(err, ERROR_FAULT, "its agent has not started again");
        upgrade->state = UPGRADE_DONE;
        return current || error_set(err, ERROR_WORK, "it returned to its old agent, since the new one failed: %s",
                                    now.board.upgrade_failure);
    }
    upgrade->board = now.board;
    if (current) {
        upgrade->state = UPGRADE_NEEDLESS;
        return true;
    }
    if (now.state == wire_Listing_State_LEASED)
        return error_set(err, ERROR_FAULT, "it is leased by %s", now.detail);
    return send_agent(campaign, upgrade, &now, err);
}

static void step(struct campaign *campaign, struct upgrade *upgrade)
{
    const char *name = *upgrade->board.name ? upgrade->board.name : upgrade->address;
    struct error err;
    if (advance(campaign, upgrade, &err)) {
        if (upgrade->state == UPGRADE_SENT)
            listener_note(campaign->listener, "%s has the new agent, and is trying it", upgrade->board.name);
        return;
    }
    bool late = clock_now() >= upgrade->deadline;
    if (err.kind == ERROR_FAULT && late)
        (void)error_hint(&err, upgrade->state == UPGRADE_SENT ? "it has not come back since the upgrade was sent"
                                                              : "gave up waiting for it; --wait raises this limit");
    if (err.kind != ERROR_FAULT || late)
        upgrade->state = UPGRADE_FAILED;
    else if (upgrade->state == UPGRADE_WAITING && !*upgrade->detail)
        listener_note(campaign->listener, "%s: %s; waiting up to %s for it", name, err.text,
                      label_seconds(campaign->wait_seconds).text);
    upgrade->failure = err.kind;
    TEXT_COPY(upgrade->detail, err.text);
}

bool upgrades_run(struct operator_client *self, upgrade_list *upgrades, double wait_seconds, struct listener *listener,
                  struct error *err)
{
    struct campaign campaign = {.self = self, .listener = listener, .wait_seconds = wait_seconds};
    for (int i = 0; i < upgrades->count; i++)
        upgrades->items[i].deadline = clock_now() + wait_seconds;
    for (;; sleep_for(LOOK_SECONDS)) {
        struct arena scratch = {0};
        bool ok = !self->tracker || operator_list(self, &scratch, wait_seconds, &campaign.boards, err), open = false;
        for (struct upgrade *upgrade = upgrades->items; ok && upgrade < upgrades->items + upgrades->count; upgrade++) {
            if (upgrade->state <= UPGRADE_SENT)
                step(&campaign, upgrade);
            open |= upgrade->state <= UPGRADE_SENT;
        }
        arena_free(&scratch);
        if (interrupted())
            return error_set(err, ERROR_INTERRUPTED, "interrupted");
        if (!open)
            return ok;
    }
}
