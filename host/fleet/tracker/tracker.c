#include "host/fleet/tracker/tracker.h"

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/settings.h"
#include "common/base/text.h"
#include "host/fleet/tracker/rack.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CONFIG_VERSION = 1, MAX_STRANGERS = 1024, MAX_EVENTS = 4096, ACCEPTS_AT_ONCE = 64, MESSAGES_AT_ONCE = 64 };
enum { SWEEP_MS = 200 };

struct tracker {
    struct arena *arena;
    struct rack rack;
    int listener, poller;
    LIST(struct peer *) peers; /* oldest first */
    struct epoll_event events[MAX_EVENTS];
    double last_sweep;
    struct timespec revocations_changed;
};

bool tracker_config_read(struct arena *arena, const char *path, struct tracker_config *out, struct error *err)
{
    *out = (struct tracker_config){.revocations_path = path_beside(arena, path, REVOCATIONS_FILE)};
    const struct setting settings[] = {
        {TEXT_SETTING("credential", out->credential), .required = true},
        {ADDRESS_SETTING("listen", out->listen)},
    };
    if (!settings_read(path, CONFIG_VERSION, settings, COUNT_OF(settings), err))
        return false;
    TEXT_COPY(out->credential, arena_printf(arena, "%s", path_beside(arena, path, out->credential)));
    return true;
}

struct tracker *tracker_open(struct arena *arena, const struct tracker_config *config, struct listener *listener,
                             struct error *err)
{
    struct tracker *tracker = ARENA_NEW(arena, struct tracker);
    struct rack *rack = &tracker->rack;
    struct address address;
    tracker->arena = arena;
    rack->listener = listener;
    rack->revocations_path = config->revocations_path;
    if (!address_parse(config->listen, &address, err) || !credential_load(config->credential, &rack->credential, err) ||
        !revocations_load(&rack->revocations, &rack->credential.fleet, rack->revocations_path, err))
        return NULL;
    if (!check_peer(&rack->credential.identity, ROLE_TRACKER, &rack->revocations, err)) {
        err->kind = ERROR_INPUT;
        (void)error_wrap(err, "%s", config->credential);
        return NULL;
    }

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    tracker->listener = socket_listen(&address, err);
    if (tracker->listener < 0) {
        err->kind = ERROR_WORK;
        return NULL;
    }
    tracker->poller = epoll_create1(EPOLL_CLOEXEC);
    if (epoll_ctl(tracker->poller, EPOLL_CTL_ADD, tracker->listener, &(struct epoll_event){EPOLLIN, {NULL}}) == 0)
        return tracker;
    (void)error_errno(err, ERROR_WORK, "cannot wait for connections");
    return NULL;
}

struct address_label tracker_address(const struct tracker *tracker)
{
    return socket_own_address(tracker->listener);
}

static bool is_stranger(const struct peer *peer)
{
    return !peer->gone && (peer->kind < PEER_BOARD || peer->leaving);
}

/* Strangers cannot keep a real peer out: beyond their number, or our descriptors, the oldest go. */
static void accept_peers(struct tracker *tracker)
{
    int excess = 0;
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int fd = socket_accept(tracker->listener);
        if (fd < 0) {
            excess = errno == EMFILE || errno == ENFILE;
            break;
        }
        struct peer *peer = peer_create(fd, tracker->poller);
        if (peer)
            LIST_PUSH(tracker->arena, tracker->peers, peer);
    }
    int strangers = 0;
    for (int i = 0; i < tracker->peers.count; i++)
        strangers += is_stranger(tracker->peers.items[i]);
    if (excess && !strangers)
        sleep_for(0.01);
    excess = MAX(excess, strangers - MAX_STRANGERS);
    for (int i = 0; i < tracker->peers.count && excess > 0; i++) {
        if (is_stranger(tracker->peers.items[i])) {
            peer_drop(tracker->peers.items[i], "newer connections needed its place");
            excess--;
        }
    }
}

static void read_from(struct rack *rack, struct peer *peer)
{
    uint8_t first;
    if (peer->kind == PEER_NEW && recv(peer->fd, &first, 1, MSG_PEEK | MSG_DONTWAIT) == 1 && first != RELAY_MARK)
        peer->kind = PEER_SHAKING_HANDS;
    if (peer->kind == PEER_NEW || peer->kind == PEER_RELAY || peer->leaving) {
        relay_read(rack, peer);
        return;
    }
    wire_Message message;
    struct bytes payload;
    for (int count = 0; peer->kind != PEER_SHAKING_HANDS &&
                        (count < MESSAGES_AT_ONCE || mbedtls_ssl_check_pending(&peer->link->tls)) &&
                        peer_receive(peer, &message, &payload);
         count++)
        rack_hear(rack, peer, &message, payload);
}

static void shake_hands(struct rack *rack, struct peer *peer)
{
    struct error err;
    if (peer_shake_hands(peer, &rack->credential, &err))
        return;
    if (err.kind == ERROR_REFUSED)
        rack_note_refusal(rack, peer, NULL, err.text);
    peer_dismiss(peer, err.text);
}

static bool shakes_sooner(const struct peer *a, const struct peer *b)
{
    bool a_begun = a->link, b_begun = b->link;
    return a_begun != b_begun ? a_begun : a->since > b->since;
}

/* A handshake takes milliseconds, so each round does one step of one: members stay heard while a whole rack joins.
 * Those that have begun come first, and then the newest, which are the likeliest still to be waiting. */
static void handle_events(struct tracker *tracker, int count)
{
    struct peer *shaking = NULL;
    for (const struct epoll_event *event = tracker->events; event < tracker->events + count; event++) {
        struct peer *peer = event->data.ptr;
        if (!peer) {
            accept_peers(tracker);
            continue;
        }
        if (event->events & EPOLLOUT) {
            peer_flush(peer);
            if (peer->partner && !peer->out.size)
                peer_pause(peer->partner, false);
        }
        if (peer->gone || !(event->events & ~(uint32_t)EPOLLOUT))
            continue;
        read_from(&tracker->rack, peer);
        if (peer->kind == PEER_SHAKING_HANDS && !peer->leaving && (!shaking || shakes_sooner(peer, shaking)))
            shaking = peer;
    }
    if (shaking && !shaking->gone)
        shake_hands(&tracker->rack, shaking);
}

static void take_up_revocations(struct tracker *tracker)
{
    struct rack *rack = &tracker->rack;
    struct timespec *known = &tracker->revocations_changed;
    struct stat info;
    if (stat(rack->revocations_path, &info) != 0 ||
        (info.st_mtim.tv_sec == known->tv_sec && info.st_mtim.tv_nsec == known->tv_nsec))
        return;
    *known = info.st_mtim;
    uint32_t before = rack->revocations.number;
    struct error err;
    if (!revocations_load(&rack->revocations, &rack->credential.fleet, rack->revocations_path, &err))
        listener_note(rack->listener, "ignoring %s", err.text);
    if (rack->revocations.number > before)
        rack_spread_revocations(rack);
}

static void sweep(struct tracker *tracker)
{
    double now = tracker->last_sweep = clock_now();
    for (int i = 0; i < tracker->peers.count; i++) {
        struct peer *peer = tracker->peers.items[i];
        if (!peer->meeting && now - peer->last_heard > TRACKER_SILENCE_SECONDS)
            peer_drop(peer, "it has gone silent");
    }
    meetings_expire(&tracker->rack);
    take_up_revocations(tracker);
    tracker->rack.changed = true; /* turns end by the clock */
}

static void clear_away(struct tracker *tracker)
{
    int kept = 0;
    for (int i = 0; i < tracker->peers.count; i++) {
        struct peer *peer = tracker->peers.items[i];
        if (!peer->gone) {
            tracker->peers.items[kept++] = peer;
            continue;
        }
        if (peer->meeting)
            meeting_end(&tracker->rack, peer->meeting);
        rack_forget(&tracker->rack, peer);
        peer_free(peer);
    }
    tracker->peers.count = kept;
}

void tracker_serve(struct tracker *tracker)
{
    while (!interrupted()) {
        int count = epoll_wait(tracker->poller, tracker->events, MAX_EVENTS, SWEEP_MS);
        handle_events(tracker, count);
        if (count >= 0 && clock_now() - tracker->last_sweep >= (double)SWEEP_MS / 1e3)
            sweep(tracker);
        clear_away(tracker);
        if (tracker->rack.changed)
            rack_share_out(&tracker->rack);
    }
    for (int i = 0; i < tracker->peers.count; i++)
        peer_drop(tracker->peers.items[i], "the tracker stopped");
    clear_away(tracker);
    close(tracker->listener);
    close(tracker->poller);
    credential_free(&tracker->rack.credential);
}
