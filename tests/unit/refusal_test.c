/* What a real agent refuses, each time with its own message, and that it then still serves. */

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/trust/signature.h"
#include "common/wire/blob.h"
#include "host/fleet/board.h"
#include "host/fleet/enrollment.h"
#include "host/fleet/errand.h"
#include "tests/unit/unit.h"

#include <stdlib.h>

#if defined(__x86_64__)
static const uint8_t returns[] = {0xC3}, spins[] = {0xEB, 0xFE};
#else
static const uint8_t returns[] = {0xC0, 0x03, 0x5F, 0xD6}, spins[] = {0x00, 0x00, 0x00, 0x14};
#endif

static struct arena lasting;
static struct keys our_keys, other_keys;
static struct board board;

static struct keys keys_in(const char *folder)
{
    struct keys keys;
    setenv("HONE_HOME", test_path(folder), true);
    assert_ok(keys_open(&lasting, &test_listener, &keys, &test_error));
    return keys;
}

static int start_agent(void **state)
{
    other_keys = keys_in("other");
    our_keys = keys_in("ours");
    assert_ok(board_init(&lasting, &board, "local", &our_keys, NULL, &test_error) &&
              board_connect(&board, 0, &test_error));
    board.local.command[0] = NULL; /* from now on, connecting must find this very agent */
    return end_test(state);
}

static int stop_agent(void **state)
{
    board_close(&board);
    arena_free(&lasting);
    return end_test(state);
}

static struct bytes blob_of(const uint8_t code[], uint32_t size, enum arch arch, uint32_t features)
{
    struct blob_header header = {.version = BLOB_VERSION,
                                 .arch = arch,
                                 .features = features,
                                 .code_size = size,
                                 .image_size = size,
                                 .memory_size = size,
                                 .entry_count = 1};
    memcpy(header.magic, BLOB_MAGIC, sizeof header.magic);
    uint8_t *bytes = arena_alloc(&test_arena, sizeof header + size, 1);
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + sizeof header, code, size);
    return (struct bytes){bytes, sizeof header + size};
}

static struct bytes sound_blob(void)
{
    return blob_of(returns, sizeof returns, OWN_ARCH, 0);
}

static const wire_Job plain_job = {.has_call = true, .threads = 1, .timeout_ms = 5000};

static bool board_run(struct board *on, const wire_Job *job, struct bytes blob, wire_Verdict *out, struct error *err)
{
    return board_send_job(on, job, blob, err) && board_await_verdict(on, out, err);
}

static void assert_still_serving(void)
{
    wire_Verdict verdict;
    assert_ok((board.connected || board_connect(&board, 0, &test_error)) &&
              board_run(&board, &plain_job, sound_blob(), &verdict, &test_error));
    assert_int_equal(verdict.outcome, wire_Verdict_Outcome_OK);
}

static void assert_refused(const wire_Job *job, struct bytes blob, const char *reason)
{
    assert_fails(board_run(&board, job, blob, &(wire_Verdict){0}, &test_error), reason);
    assert_int_equal(test_error.kind, ERROR_REFUSED);
    assert_still_serving();
}

static wire_Job signed_by(const char *credential_path, struct bytes blob)
{
    struct credential signer;
    wire_Job job = plain_job;
    job.has_signature = true;
    assert_ok(credential_load(credential_path, &signer, &test_error) &&
              blob_sign(&signer, blob, &job.signature, &test_error));
    credential_free(&signer);
    return job;
}

static const char *board_credential(void)
{
    return test_path("ours/keys/local/board.credential");
}

TEST(an_unsigned_blob)
{
    wire_Job job = plain_job;
    job.has_signature = true;
    assert_refused(&job, sound_blob(), "the blob is not signed");
}

TEST(a_blob_with_any_one_byte_changed)
{
    wire_Job job = signed_by(our_keys.operator_path, sound_blob());
    for (size_t i = 0; i < sound_blob().size; i += 4) {
        struct bytes changed = sound_blob();
        ((uint8_t *)changed.data)[i] ^= 1;
        assert_refused(&job, changed, "changed after it was signed");
    }
}

TEST(a_changed_blob_with_its_own_digest)
{
    struct bytes other = blob_of(spins, sizeof spins, OWN_ARCH, 0);
    wire_Job job = signed_by(our_keys.operator_path, sound_blob());
    job.signature.digest = signed_by(our_keys.operator_path, other).signature.digest;
    assert_refused(&job, other, "signature is not its signer's");
}

TEST(a_blob_that_another_fleet_signed)
{
    wire_Job job = signed_by(other_keys.operator_path, sound_blob());
    assert_refused(&job, sound_blob(), "a key of another fleet");
}

TEST(a_blob_that_a_board_signed)
{
    wire_Job job = signed_by(board_credential(), sound_blob());
    assert_refused(&job, sound_blob(), "a board's key; only an operator may sign");
}

TEST(a_blob_for_another_architecture)
{
    assert_refused(&plain_job, blob_of(returns, sizeof returns, ARCH_ARMV7, 0), "for the architecture armv7");
}

TEST(a_blob_for_a_missing_feature)
{
    assert_refused(&plain_job, blob_of(returns, sizeof returns, OWN_ARCH, 1U << CPU_VFPV4),
                   "needs the CPU feature vfpv4");
}

TEST(a_job_that_names_an_empty_slot)
{
    wire_Job job = plain_job;
    job.buffers[job.buffers_count++] = (wire_Buffer){.name = "x", .size = 4, .source = 9};
    assert_refused(&job, sound_blob(), "buffer 'x' has a bad size, type or slot");
}

TEST(a_kernel_that_never_returns)
{
    wire_Job job = plain_job;
    wire_Verdict verdict;
    job.timeout_ms = 400;
    assert_ok(board_run(&board, &job, blob_of(spins, sizeof spins, OWN_ARCH, 0), &verdict, &test_error));
    assert_int_equal(verdict.outcome, wire_Verdict_Outcome_TIMEOUT);
    assert_still_serving();
}

/* Connects with one credential's key, while trusting our fleet, so that it is the agent that must refuse. */
static void assert_turned_away(const char *credential_path, const char *reason, enum error_kind kind)
{
    static struct revocations none;
    struct board visitor;
    const char *address = arena_printf(&test_arena, "%s:%s", board.address.host, board.address.port);
    assert_ok(board_init(&test_arena, &visitor, address,
                         &(struct keys){.operator_path = credential_path, .revocations = &none}, NULL, &test_error));
    mbedtls_x509_crt_parse_der(&visitor.credential.fleet, board.credential.fleet.raw.p, board.credential.fleet.raw.len);
    assert_fails(board_connect(&visitor, clock_now() + 5, &test_error), reason);
    assert_int_equal(test_error.kind, kind);
    board_close(&visitor);
    assert_still_serving();
}

TEST(a_connection_from_another_fleet)
{
    assert_turned_away(other_keys.operator_path, "fleet", ERROR_REFUSED);
}

TEST(a_connection_with_a_boards_key)
{
    assert_turned_away(board_credential(), "only an operator's key will do", ERROR_REFUSED);
}

TEST(a_second_tuner)
{
    assert_turned_away(our_keys.operator_path, "it is in use by", ERROR_FAULT);
}

TEST(a_tuner_of_another_version)
{
    struct link link;
    struct stream *stream = &link.stream;
    wire_Message message = {.which_body = wire_Message_greeting_tag, .body.greeting = greeting_of_this_build("old")};
    size_t payload;
    message.body.greeting.protocol++;
    int fd = socket_connect(&board.address, clock_now() + 5, &test_error);
    assert_ok(link_open(&link, fd, LINK_CLIENT, &board.credential, clock_now() + 5, &test_error) &&
              frame_send(stream, &message, (struct bytes){0}, &test_error) &&
              frame_receive(stream, &message, &payload, &test_error) &&
              frame_receive(stream, &message, &payload, &test_error));
    link_close(&link);
    assert_int_equal(message.which_body, wire_Message_refusal_tag);
    assert_contains(message.body.refusal.reason, "version mismatch");
    assert_still_serving();
}

static bool send_errand(const wire_Message *request, struct bytes payload)
{
    struct operator_client *self = ARENA_NEW(&test_arena, struct operator_client);
    bool ok =
        operator_open(self, &our_keys, NULL, &test_error) &&
        errand_run(self, (struct contact){.address = address_text(&board.address).text}, request, payload, &test_error);
    operator_close(self);
    return ok;
}

static wire_Message upgrade_signed_by(const char *credential_path, uint64_t number, enum arch arch)
{
    struct credential signer;
    wire_Message request = {.which_body = wire_Message_upgrade_tag, .body.upgrade.number = number};
    TEXT_COPY(request.body.upgrade.arch, arch_names[arch]);
    assert_ok(credential_load(credential_path, &signer, &test_error) &&
              upgrade_sign(&signer, sound_blob(), &request.body.upgrade, &test_error));
    credential_free(&signer);
    return request;
}

static void assert_upgrade_refused(wire_Message request, struct bytes program, const char *reason)
{
    assert_fails(send_errand(&request, program), reason);
    assert_false(file_exists(test_path("ours/keys/local/upgrade.new")));
    assert_still_serving();
    board_disconnect(&board);
}

TEST(upgrades_that_are_changed_old_or_not_an_operators)
{
    const char *ours = our_keys.operator_path;
    wire_Message sound = upgrade_signed_by(ours, 8, OWN_ARCH), renumbered = sound, as_blob = sound;
    renumbered.body.upgrade.number++;
    as_blob.body.upgrade.signature = signed_by(ours, sound_blob()).signature;
    test_file("ours/keys/local/upgrade.txt", "number = 7\n");

    assert_upgrade_refused(sound, sound_blob(), "it is in use by");
    assert_upgrade_refused(sound, blob_of(spins, sizeof spins, OWN_ARCH, 0), "changed after it was signed");
    assert_upgrade_refused(renumbered, sound_blob(), "changed after it was signed");
    assert_upgrade_refused(as_blob, sound_blob(), "changed after it was signed");
    assert_upgrade_refused(upgrade_signed_by(ours, 7, OWN_ARCH), sound_blob(), "only those above 7");
    assert_upgrade_refused(upgrade_signed_by(ours, 8, ARCH_ARMV7), sound_blob(), "is for armv7");
    assert_upgrade_refused(upgrade_signed_by(board_credential(), 8, OWN_ARCH), sound_blob(),
                           "only an operator may sign");
    assert_upgrade_refused(upgrade_signed_by(other_keys.operator_path, 8, OWN_ARCH), sound_blob(), "another fleet");
}

TEST(a_revoked_operator_and_what_it_signed)
{
    const struct enrollment member = {.name = "leaver", .role = ROLE_OPERATOR};
    const char *path = enroll(&test_arena, &our_keys, &member, test_path("leaver"), &test_error);
    wire_Job job = signed_by(path, sound_blob());
    assert_still_serving();
    assert_ok(board_run(&board, &job, sound_blob(), &(wire_Verdict){0}, &test_error));

    assert_ok(
        keys_revoke(&test_arena, &our_keys, member.name, &test_listener, &test_error) &&
        send_errand(&(wire_Message){.which_body = wire_Message_revocations_tag}, bytes_of(our_keys.revocations->text)));
    assert_refused(&job, sound_blob(), "whose key was revoked");
    assert_turned_away(path, "the key of the operator 'leaver' was revoked", ERROR_REFUSED);
}

int run_refusal_tests(void)
{
    const struct CMUnitTest refusals[] = {
        UNIT_TEST(an_unsigned_blob),
        UNIT_TEST(a_blob_with_any_one_byte_changed),
        UNIT_TEST(a_changed_blob_with_its_own_digest),
        UNIT_TEST(a_blob_that_another_fleet_signed),
        UNIT_TEST(a_blob_that_a_board_signed),
        UNIT_TEST(a_blob_for_another_architecture),
        UNIT_TEST(a_blob_for_a_missing_feature),
        UNIT_TEST(a_job_that_names_an_empty_slot),
        UNIT_TEST(a_kernel_that_never_returns),
        UNIT_TEST(a_connection_from_another_fleet),
        UNIT_TEST(a_connection_with_a_boards_key),
        UNIT_TEST(a_second_tuner),
        UNIT_TEST(a_tuner_of_another_version),
        UNIT_TEST(upgrades_that_are_changed_old_or_not_an_operators),
        UNIT_TEST(a_revoked_operator_and_what_it_signed),
    };
    return cmocka_run_group_tests(refusals, start_agent, stop_agent);
}
