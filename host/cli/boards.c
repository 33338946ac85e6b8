#include "host/report/boards.h"
#include "common/base/text.h"
#include "host/cli/command.h"
#include "host/fleet/errand.h"

static bool send_errand(struct operator_client *self, const roster *boards, const char *name, pb_size_t tag,
                        struct error *err)
{
    const wire_Listing *absent = NULL;
    int reached = 0;
    for (const wire_Listing *listing = boards->items; listing < boards->items + boards->count; listing++) {
        if (!text_equal(listing->board.name, name))
            continue;
        if (!listing_is_present(listing)) {
            absent = listing;
            continue;
        }
        if (!errand_run(self, (struct contact){.id = listing->id}, &(wire_Message){.which_body = tag},
                        (struct bytes){0}, err))
            return error_wrap(err, "board %s", name);
        printf("%s %s\n", name, tag == wire_Message_reboot_tag ? "is rebooting" : "is blinking");
        reached++;
    }
    if (!reached && absent)
        return error_set(err, ERROR_FAULT, "board %s is %s: %s", name, listing_state(absent), absent->detail);
    return reached || error_set(err, ERROR_FAULT, "the tracker %s has no board '%s'", self->tracker, name);
}

static bool show_or_send(struct context *context, struct operator_client *self, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    roster all, boards = {0};
    if (!operator_list(self, context->arena, wait_or(context, SHORT_WAIT_SECONDS), &all, err))
        return false;
    for (int i = 0; i < all.count; i++)
        if (!arguments->pool || text_equal(all.items[i].board.pool, arguments->pool))
            LIST_PUSH(context->arena, boards, all.items[i]);

    bool ok = true;
    for (int i = 0; ok && i < arguments->blink.count; i++)
        ok = send_errand(self, &boards, arguments->blink.items[i], wire_Message_blink_tag, err);
    for (int i = 0; ok && i < arguments->reboot.count; i++)
        ok = send_errand(self, &boards, arguments->reboot.items[i], wire_Message_reboot_tag, err);
    if (arguments->blink.count || arguments->reboot.count)
        return ok;
    boards_print(&boards, arguments->json, stdout);
    if (!boards.count)
        listener_note(context->listener, "no board has joined%s", all.count ? " that pool" : "");
    return true;
}

static bool run(struct context *context, struct error *err)
{
    const char *tracker = needed_tracker(context, err);
    return tracker && as_operator(context, tracker, show_or_send, err);
}

const struct command boards_command = {
    .name = "boards",
    .operands = "--tracker ADDR:PORT",
    .summary = "Show a tracker's boards and refused joins; reboot a board, or blink its LED",
    .example = "hone boards --tracker lab:9190 --blink pi-1a2b3c4d",
    .flag_groups = FLAGS_RACK | FLAGS_WAIT | FLAGS_ERRANDS | FLAGS_JSON,
    .run = run,
};
