#include "host/fleet/upgrade.h"
#include "common/base/text.h"
#include "host/cli/command.h"

#include <limits.h>

/* The named boards; or, without names, all that have joined. */
static bool choose_boards(struct context *context, struct operator_client *self, upgrade_list *out, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    const string_list *names = &arguments->operands;
    roster boards;
    if (!operator_list(self, context->arena, arguments->policy.wait_seconds, &boards, err))
        return false;
    bool *found = ARENA_ARRAY(context->arena, bool, names->count);
    for (const wire_Listing *listing = boards.items; listing < boards.items + boards.count; listing++) {
        int position = text_index(names->items, names->count, listing->board.name);
        bool wanted =
            names->count ? position >= 0 && listing->state <= wire_Listing_State_LOST : listing_is_present(listing);
        if (!wanted || (arguments->pool && !text_equal(listing->board.pool, arguments->pool)))
            continue;
        LIST_PUSH(context->arena, *out, (struct upgrade){.board = listing->board});
        for (int i = 0; i < names->count; i++)
            found[i] |= text_equal(names->items[i], listing->board.name);
    }
    for (int i = 0; i < names->count; i++)
        if (!found[i])
            return error_set(err, ERROR_FAULT, "the tracker %s has no board '%s'%s", self->tracker, names->items[i],
                             arguments->pool ? " in that pool" : "");
    return out->count || error_set(err, ERROR_FAULT, "the tracker %s has no boards%s", self->tracker,
                                   arguments->pool ? " in that pool" : "");
}

static bool report(struct context *context, const upgrade_list *upgrades, struct error *err)
{
    struct text failures = {.arena = context->arena};
    enum error_kind kind = ERROR_FAULT;
    for (const struct upgrade *upgrade = upgrades->items; upgrade < upgrades->items + upgrades->count; upgrade++) {
        const char *name = *upgrade->board.name ? upgrade->board.name : upgrade->address;
        if (upgrade->state == UPGRADE_FAILED) {
            text_join(&failures, "\n", arena_printf(context->arena, "board %s: %s", name, upgrade->detail));
            kind = upgrade->failure == ERROR_WORK ? ERROR_WORK : kind;
        } else {
            printf("%s %s %s (%.8s)\n", name, upgrade->state == UPGRADE_DONE ? "is upgraded to" : "already runs",
                   HONE_RELEASE, source_digest);
        }
    }
    return !failures.length || error_set(err, kind, "%s", failures.data);
}

static bool upgrade_boards(struct context *context, struct operator_client *self, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    upgrade_list upgrades = {0};
    if (self->tracker && !choose_boards(context, self, &upgrades, err))
        return false;
    for (int i = 0; i < arguments->boards.count; i++) {
        if (!check_address(arguments->boards.items[i], err))
            return false;
        LIST_PUSH(context->arena, upgrades, (struct upgrade){.address = arguments->boards.items[i]});
    }
    return upgrades_run(self, &upgrades, arguments->policy.wait_seconds, context->listener, err) &&
           report(context, &upgrades, err);
}

static bool run(struct context *context, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    bool needs_tracker = !arguments->boards.count || arguments->operands.count || arguments->pool;
    return (!needs_tracker || needed_tracker(context, err)) &&
           as_operator(context, given_tracker(context), upgrade_boards, err);
}

const struct command upgrade_command = {
    .name = "upgrade",
    .operands = "[NAME...]",
    .summary = "Send this hone's agent, signed, to the boards that run another",
    .example = "hone upgrade --tracker lab:9190",
    .flag_groups = FLAGS_RACK | FLAGS_AGENT | FLAGS_WAIT,
    .most_operands = INT_MAX,
    .run = run,
};
