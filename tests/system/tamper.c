/* Usage: tamper TRACKER. Sends the tracker's first board a signed agent with one bit changed, and prints its answer. */

#include "common/base/text.h"
#include "common/trust/signature.h"
#include "host/fleet/errand.h"
#include "host/fleet/upgrade.h"

#include <stdio.h>

static void print_note(struct listener *listener, const char *text)
{
    (void)listener;
    puts(text);
}

static bool tamper(struct arena *arena, struct operator_client *self, struct error *err)
{
    roster boards;
    struct bytes program;
    if (!operator_list(self, arena, 0, &boards, err))
        return false;
    if (!boards.count)
        return error_set(err, ERROR_FAULT, "there is no board");
    const wire_Listing *first = &boards.items[0];
    wire_Message request = {.which_body = wire_Message_upgrade_tag,
                            .body.upgrade.number = first->board.upgrade_number + 1};
    TEXT_COPY(request.body.upgrade.arch, first->board.arch);
    if (!agent_program_read(arena, first->board.arch, &program, err) ||
        !upgrade_sign(&self->credential, program, &request.body.upgrade, err))
        return false;
    ((uint8_t *)program.data)[program.size / 2] ^= 1;
    return errand_run(self, (struct contact){.id = first->id}, &request, program, err);
}

int main(int argc, char **argv)
{
    static struct arena arena;
    static struct operator_client self;
    struct keys keys;
    struct error err;
    if (argc != 2)
        return 2;
    bool accepted = keys_open(&arena, &(struct listener){print_note}, &keys, &err) &&
                    operator_open(&self, &keys, argv[1], &err) && tamper(&arena, &self, &err);
    puts(accepted ? "accepted" : err.text);
    return 0;
}
