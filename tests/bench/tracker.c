/* Usage: tracker ADDRESS BOARD_CREDENTIAL. Joins a thousand boards to a tracker, and times leases.
 *
 * Each board is a thread with a real TLS link and heartbeat, and no agent behind it. A lease is timed from a new
 * tuner's connect() to the tracker's grant, and from its request alone. */

#include "common/base/clock.h"
#include "common/base/text.h"
#include "host/fleet/operator.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { BOARDS = 1000, LEASES = 1000, STACK_SIZE = 512 * 1024 };
#define JOIN_SECONDS 120.0

static struct address tracker;
static const char *board_key;
static atomic_int started, joined, losses;

static void print_note(struct listener *listener, const char *text)
{
    (void)listener;
    puts(text);
}

static void beat_until_lost(struct uplink *uplink)
{
    wire_Message message;
    struct error err;
    for (double next = 0; uplink_receive(uplink, next, &message, &err);) {
        if (clock_now() < next)
            continue;
        next = clock_now() + HEARTBEAT_SECONDS;
        if (!frame_send_empty(&uplink->link.stream, wire_Message_pulse_tag, &err))
            return;
    }
}

static void *board_main(void *unused)
{
    static struct revocations none;
    struct credential credential;
    struct error err;
    struct uplink uplink = {.credential = &credential, .revocations = &none};
    wire_Greeting greeting = greeting_of_this_build("");
    greeting.run = (uint64_t)++started;
    snprintf(greeting.name, sizeof greeting.name, "board-%d", (int)greeting.run);
    TEXT_COPY(greeting.arch, "aarch64");
    TEXT_COPY(greeting.pool, DEFAULT_POOL);
    if (!credential_load(board_key, &credential, &err))
        return unused;
    for (;; sleep_for(1)) {
        if (!uplink_join(&uplink, &tracker, &greeting, &err))
            continue;
        joined++;
        beat_until_lost(&uplink);
        joined--;
        losses++;
    }
}

static bool join_boards(struct error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    double start = clock_now();
    for (int i = 0; i < BOARDS; i++)
        if (pthread_create(&(pthread_t){0}, &attributes, board_main, NULL) != 0)
            return error_set(err, ERROR_WORK, "cannot start a thread");
    for (; joined < BOARDS; sleep_for(0.1))
        if (clock_now() - start > JOIN_SECONDS)
            return error_set(err, ERROR_WORK, "only %d boards joined", joined);
    printf("%d boards, all calling at once, joined in %.1f s\n", BOARDS, clock_now() - start);
    return true;
}

static bool time_lease(struct operator_client *self, double *whole, double *request, struct error *err)
{
    wire_Message message = {.which_body = wire_Message_want_tag, .body.want = {DEFAULT_POOL, .just_one = true}};
    double start = clock_now();
    bool ok = operator_join(self, err);
    double asked = clock_now();
    ok = ok && uplink_send(&self->uplink, &message, err);
    while (ok && message.which_body != wire_Message_meeting_tag)
        ok = uplink_receive(&self->uplink, clock_now() + SILENCE_SECONDS, &message, err);
    *whole = clock_now() - start;
    *request = clock_now() - asked;
    uplink_leave(&self->uplink);
    return ok;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_percentiles(const char *what, double seconds[LEASES])
{
    qsort(seconds, LEASES, sizeof *seconds, ascending);
    printf("a lease %s: median %.2f ms, 99th percentile %.2f ms\n", what, 1e3 * seconds[LEASES / 2],
           1e3 * seconds[LEASES * 99 / 100]);
}

static bool run(const char *address, struct error *err)
{
    static struct arena arena;
    static struct operator_client self;
    static struct keys keys;
    static double whole[LEASES], request[LEASES];
    if (!address_parse(address, &tracker, err) || !keys_open(&arena, &(struct listener){print_note}, &keys, err) ||
        !operator_open(&self, &keys, address, err) || !join_boards(err))
        return false;
    for (int i = 0; i < LEASES; i++)
        if (!time_lease(&self, &whole[i], &request[i], err))
            return false;
    print_percentiles("with its TLS handshake", whole);
    print_percentiles("from the request alone", request);
    printf("%d boards are joined, and %d links were lost\n", joined, losses);
    return true;
}

int main(int argc, char **argv)
{
    struct error err;
    struct rlimit files;
    if (argc != 3 || getrlimit(RLIMIT_NOFILE, &files) != 0)
        return 2;
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    board_key = argv[2];
    if (run(argv[1], &err))
        return 0;
    fprintf(stderr, "%s\n", err.text);
    return 1;
}
