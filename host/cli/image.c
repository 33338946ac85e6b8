#include "host/fleet/image/image.h"
#include "common/base/local_network.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "host/cli/outputs.h"
#include "host/fleet/image/netboot.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* Whether, on a board, the host would be that board itself. */
static bool means_here(const char *host)
{
    const char *last_label = strrchr(host, '.');
    if (!*host || !strcasecmp(last_label ? last_label + 1 : host, "localhost") || !strncasecmp(host, "localhost.", 10))
        return true;

    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_V4MAPPED, .ai_family = AF_INET6}, *found;
    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return false;
    struct sockaddr_in6 numbers;
    memcpy(&numbers, found->ai_addr, sizeof numbers);
    freeaddrinfo(found);

    const struct in6_addr *address = &numbers.sin6_addr;
    if (IN6_IS_ADDR_V4MAPPED(address))
        return address->s6_addr[12] == IN_LOOPBACKNET || address->s6_addr[12] == 0;
    return IN6_IS_ADDR_LOOPBACK(address) || IN6_IS_ADDR_UNSPECIFIED(address);
}

static bool check_reachable(struct arena *arena, const char *tracker, struct error *err)
{
    struct address address;
    if (!address_parse(tracker, &address, err))
        return false;
    if (!means_here(address.host))
        return true;

    struct text choices = {.arena = arena};
    struct in_addr own[MAX_OWN_ADDRESSES];
    for (int i = 0, count = own_addresses(own); i < count; i++)
        text_add(&choices, "%s:%s or ", inet_ntop(AF_INET, &own[i], (char[INET_ADDRSTRLEN]){0}, INET_ADDRSTRLEN),
                 address.port);
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    text_add(&choices, "%.*s.local:%s", (int)strcspn(name, "."), name, address.port);
    return error_input(err,
                       "no board can reach a tracker at %s, which on a board is the board itself\n"
                       "if the tracker runs on this machine, give --tracker %s",
                       tracker, choices.data);
}

static bool check_outputs(struct context *context, const struct image_plan *plan, struct error *err)
{
    if (!plan->card && !plan->netboot)
        return error_input(err, "say where the image goes, with -o sd.img, or with --netboot DIR");
    if (plan->netboot && !plan->target->has_ethernet)
        return error_input(err, "--netboot needs an Ethernet port, which %s lacks", plan->target->name);
    if (plan->netboot && !netboot_check(context->arena, plan->netboot, err))
        return false;
    return !plan->card || check_output_file(context, plan->card, &image_mark, err);
}

static void tell_what_next(struct listener *listener, const struct image_plan *plan)
{
    if (plan->card)
        printf("%s\n", plan->card);
    if (plan->netboot)
        printf("%s\n", plan->netboot);
    fflush(stdout);
    listener_note(listener, "%s; it holds the secret key '%s', which 'hone revoke %s' shuts out",
                  plan->card ? "write it to any number of cards" : "serve it by TFTP, on a network that you trust",
                  plan->key_name, plan->key_name);
    if (plan->wifi.ssid && !plan->target->has_ethernet && !plan->firmware.count)
        listener_note(listener, "Debian lacks the firmware for a Zero 2 W's Wi-Fi chip, so it may join only over USB\n"
                                "copy /lib/firmware/brcm/brcmfmac43436* from Raspberry Pi OS (its package "
                                "firmware-brcm80211) into a folder, and add --firmware FOLDER");
}

static bool run(struct context *context, struct error *err)
{
    const struct arguments *arguments = &context->arguments;
    struct arena *arena = context->arena;
    uint32_t digits = 0;
    random_bytes(&digits, 3);
    struct image_plan plan = {
        .target = image_target_named(arguments->target, err),
        .card = arguments->output,
        .netboot = arguments->netboot,
        .key_name = arguments->name ? arguments->name : arena_printf(arena, "image-%06x", digits),
        .pool = arguments->pool ? arguments->pool : DEFAULT_POOL,
        .firmware = arguments->firmware,
    };
    if (!plan.target || !check_outputs(context, &plan, err))
        return false;
    plan.tracker = needed_tracker(context, err);

    struct keys keys;
    if (!plan.tracker || !check_reachable(arena, plan.tracker, err) || !check_key_name(plan.key_name, err) ||
        !wifi_read(arena, arguments->wifi, arguments->wifi_password_file, &plan.wifi, context->listener, err) ||
        !keys_open(arena, context->listener, &keys, err) || !image_write(arena, &keys, &plan, context->listener, err))
        return false;
    tell_what_next(context->listener, &plan);
    return true;
}

const struct command image_command = {
    .name = "image",
    .operands = "--target T (-o FILE | --netboot DIR)",
    .summary = "Write a bootable SD image, or a tree for TFTP, whose boards join a tracker",
    .example = "hone image --target rpi4 --tracker laptop.local:9190 -o sd.img",
    .flag_groups = FLAGS_IMAGE | FLAGS_RACK,
    .run = run,
};
