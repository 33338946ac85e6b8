#include "host/fleet/board.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/trust/signature.h"
#include "host/fleet/enrollment.h"
#include "host/target/support.h"

#include <stdio.h>
#include <string.h>

#define QEMU_PREFIX "qemu:"
/* Heartbeats alone do not keep a request alive for longer than this, beyond what its own limits allow. */
#define REQUEST_SECONDS 600.0

static bool plan_local_agent(struct arena *arena, struct board *board, const struct keys *keys, struct error *err)
{
    static const char *const emulators[ARCH_COUNT] = {"qemu-x86_64", "qemu-aarch64", "qemu-arm"};
    const char **word = board->local.command;
    enum arch arch = board->emulated ? board->target.arch : OWN_ARCH;
    if (board->emulated) {
        if (!*board->target.qemu_cpu)
            return error_input(err, "QEMU cannot emulate the target %s", board->target.name);
        *word++ = support_program(arena, emulators[arch]);
        *word++ = "-cpu";
        *word++ = board->target.qemu_cpu;
    }
    const char *program = support_path(arena, arena_printf(arena, "agent/%s/hone-agent", arch_names[arch]), err);
    const char *config = program ? local_config(arena, keys, ROLE_BOARD, err) : NULL;
    const char *rest[] = {program, "--config", config, "--listen", "127.0.0.1:0"};
    memcpy((void *)word, (const void *)rest, sizeof rest);
    return config != NULL;
}

bool board_init(struct arena *arena, struct board *board, const char *spec, const struct keys *keys,
                const struct target *wanted, struct error *err)
{
    *board = (struct board){.spec = spec, .revocations = keys->revocations, .emulated = text_starts(spec, QEMU_PREFIX)};
    TEXT_COPY(board->name, spec);
    random_bytes(&board->run, sizeof board->run);
    if (board->emulated && !target_load(spec + strlen(QEMU_PREFIX), &board->target, err))
        return error_wrap(err, "--board %s", spec);
    if (wanted && board->emulated && !text_equal(wanted->name, board->target.name))
        return error_set(err, ERROR_REFUSED, "the board %s is not of the target %s", spec, wanted->name);
    if (wanted)
        board->target = *wanted;

    if (board->emulated || text_equal(spec, "local")) {
        if (!plan_local_agent(arena, board, keys, err))
            return false;
    } else if (!address_parse(spec, &board->address, err)) {
        return error_hint(err, "--board takes local, qemu:TARGET or ADDR:PORT");
    }
    return credential_load(keys->operator_path, &board->credential, err);
}

/* Skips heartbeats. A refusal becomes an error. */
static bool receive(struct board *board, pb_size_t tag, double patience, wire_Message *reply, size_t *payload_size,
                    struct error *err)
{
    double deadline = clock_now() + patience;
    do {
        if (!frame_receive(&board->link.stream, reply, payload_size, err))
            return false;
        board->last_heard = clock_now();
        if (board->last_heard > deadline)
            return error_set(err, ERROR_FAULT, "the agent is still working, long after its own limit");
    } while (reply->which_body == wire_Message_working_tag && !*payload_size);

    if (reply->which_body == wire_Message_refusal_tag)
        return refusal_to_error(&reply->body.refusal, err);
    return reply->which_body == tag ||
           error_set(err, ERROR_FAULT, "the agent sent message %u out of turn", reply->which_body);
}

/* For a reply without a payload, which replaces the request in *message. */
static bool exchange(struct board *board, wire_Message *message, struct bytes payload, pb_size_t tag, double patience,
                     struct error *err)
{
    size_t unexpected;
    return frame_send(&board->link.stream, message, payload, err) &&
           receive(board, tag, patience, message, &unexpected, err) && frame_skip(&board->link.stream, unexpected, err);
}

static bool ask(struct board *board, wire_Message *request, struct bytes payload, struct error *err)
{
    return exchange(board, request, payload, wire_Message_done_tag, REQUEST_SECONDS, err);
}

static bool settle_target(struct board *board, struct error *err)
{
    struct processor processor;
    if (!processor_of(&board->greeting, &processor, err))
        return false;
    if (board->local.pid && board->emulated)
        processor.cpu_part = board->target.cpu_part; /* qemu-user shows the host's /proc/cpuinfo */
    return *board->target.name ? target_fits(&board->target, &processor, err)
                               : target_detect(&processor, &board->target, err);
}

static bool take_in_greeting(struct board *board, struct error *err)
{
    char our_boot[sizeof board->greeting.boot_id];
    file_peek("/proc/sys/kernel/random/boot_id", our_boot, sizeof our_boot);
    board->shares_our_cores =
        board->local.pid || (*our_boot && text_equal(text_trim(our_boot), board->greeting.boot_id));
    board->emulated |= board->greeting.emulated;
    if (!board->local.pid)
        TEXT_COPY(board->name, board->greeting.name);
    return settle_target(board, err);
}

bool board_init_seated(struct board *board, struct seat *seat, const wire_Greeting *greeting, const struct keys *keys,
                       const struct target *wanted, struct error *err)
{
    *board =
        (struct board){.spec = "the tracker", .seat = seat, .revocations = keys->revocations, .greeting = *greeting};
    random_bytes(&board->run, sizeof board->run);
    if (wanted)
        board->target = *wanted;
    return take_in_greeting(board, err) && credential_load(keys->operator_path, &board->credential, err);
}

static bool greet(struct board *board, struct error *err)
{
    wire_Greeting ours = greeting_of_this_build(board->credential.identity.name);
    ours.run = board->run;
    wire_Message message = {.which_body = wire_Message_greeting_tag, .body.greeting = ours};
    size_t unexpected;
    if (!check_peer(&board->link.peer, ROLE_BOARD, board->revocations, err) ||
        !exchange(board, &message, (struct bytes){0}, wire_Message_greeting_tag, SILENCE_SECONDS, err))
        return false;
    board->greeting = message.body.greeting;
    greeting_make_printable(&board->greeting);
    if (!greetings_match(&ours, &board->greeting, err))
        return board->local.pid ? error_hint(err, "run 'make' again")
                                : error_hint(err, "update it with: hone upgrade --board %s", board->spec);
    if (!receive(board, wire_Message_done_tag, SILENCE_SECONDS, &message, &unexpected, err) ||
        !take_in_greeting(board, err))
        return false;
    return board->greeting.revocations >= board->revocations->number ||
           ask(board, &(wire_Message){.which_body = wire_Message_revocations_tag}, bytes_of(board->revocations->text),
               err);
}

bool board_connect(struct board *board, double deadline, struct error *err)
{
    board_disconnect(board);
    if (board->local.command[0] && !local_agent_start(&board->local, &board->address, err))
        return false;
    /* However short the wait, one attempt gets the time that a slow board's handshake takes. */
    double now = clock_now();
    deadline = now + (board->local.pid || board->seat ? SILENCE_SECONDS : MIN(MAX(deadline - now, 2), SILENCE_SECONDS));
    int fd = board->seat ? seat_dial(board->seat, err) : socket_connect(&board->address, deadline, err);
    board->connected = fd >= 0;
    if (board->connected && link_open(&board->link, fd, LINK_CLIENT, &board->credential, deadline, err) &&
        greet(board, err))
        return true;
    board_disconnect(board);
    return false;
}

void board_disconnect(struct board *board)
{
    if (board->seat)
        seat_vacate(board->seat);
    if (board->connected)
        link_close(&board->link);
    board->connected = false;
    board->awaited_count = 0;
}

void board_close(struct board *board)
{
    if (board->seat)
        seat_retire(board->seat);
    board_disconnect(board);
    local_agent_stop(&board->local);
    credential_free(&board->credential);
}

bool board_keep_alive(struct board *board, struct error *err)
{
    return clock_now() - board->last_heard < HEARTBEAT_SECONDS ||
           ask(board, &(wire_Message){.which_body = wire_Message_ping_tag}, (struct bytes){0}, err);
}

bool board_inspect(struct board *board, wire_Inspection *out, struct error *err)
{
    wire_Message message = {.which_body = wire_Message_inspect_tag};
    if (!exchange(board, &message, (struct bytes){0}, wire_Message_inspection_tag, SILENCE_SECONDS, err))
        return false;
    *out = message.body.inspection;
    text_make_one_line(out->governor);
    return true;
}

bool board_forget(struct board *board, struct error *err)
{
    return ask(board, &(wire_Message){.which_body = wire_Message_forget_tag}, (struct bytes){0}, err);
}

bool board_store(struct board *board, uint32_t slot, struct bytes tensor, struct error *err)
{
    return ask(board,
               &(wire_Message){.which_body = wire_Message_store_tag, .body.store = {.slot = slot, .size = tensor.size}},
               tensor, err);
}

bool board_fill(struct board *board, uint32_t slot, const struct fill *fill, int64_t size, struct error *err)
{
    wire_Store store = {.slot = slot,
                        .size = (uint64_t)size,
                        .dtype = fill->dtype,
                        .seed = fill->seed,
                        .low = fill->low,
                        .high = fill->high};
    return ask(board, &(wire_Message){.which_body = wire_Message_store_tag, .body.store = store}, (struct bytes){0},
               err);
}

bool board_fetch(struct board *board, uint32_t slot, void *out, size_t size, struct error *err)
{
    struct stream *stream = &board->link.stream;
    wire_Message message = {.which_body = wire_Message_fetch_tag, .body.fetch.slot = slot};
    size_t sent;
    if (!frame_send(stream, &message, (struct bytes){0}, err) ||
        !receive(board, wire_Message_done_tag, REQUEST_SECONDS, &message, &sent, err))
        return false;
    return sent == size ? stream->read(stream, out, size, err)
                        : error_set(err, ERROR_FAULT, "the agent sent %zu bytes, not %zu", sent, size);
}

bool board_send_job(struct board *board, const wire_Job *job, struct bytes blob, struct error *err)
{
    wire_Message message = {.which_body = wire_Message_job_tag, .body.job = *job};
    message.body.job.has_signature = true;
    if (!job->has_signature && !blob_sign(&board->credential, blob, &message.body.job.signature, err))
        return false;
    double patience =
        (STARVATION_ALLOWANCE * (double)job->timeout_ms + job->timing.cooldown_ms) / 1e3 + REQUEST_SECONDS;
    board->awaited[board->awaited_count++] = (struct awaited_job){patience, job->timing.repeat > 0};
    return frame_send(&board->link.stream, &message, blob, err);
}

bool board_await_verdict(struct board *board, wire_Verdict *out, struct error *err)
{
    struct awaited_job job = board->awaited[0];
    wire_Message message;
    size_t unexpected;
    board->awaited[0] = board->awaited[1];
    board->awaited_count--;
    if (!receive(board, wire_Message_verdict_tag, job.patience, &message, &unexpected, err) ||
        !frame_skip(&board->link.stream, unexpected, err))
        return false;
    *out = message.body.verdict;
    text_make_printable(out->message);

    bool sound = (uint32_t)out->outcome <= _wire_Verdict_Outcome_MAX &&
                 (out->outcome > wire_Verdict_Outcome_TOO_SLOW || out->seconds_count || !job.timed);
    for (int i = 0; i < out->seconds_count; i++)
        sound &= out->seconds[i] > 0 && out->seconds[i] < 1e9;
    return sound || error_set(err, ERROR_FAULT, "the agent's verdict makes no sense");
}
