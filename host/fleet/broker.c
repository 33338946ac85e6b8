#include "host/fleet/broker.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "host/fleet/shortage.h"

#include <pthread.h>
#include <string.h>
#include <time.h>

#define FIRST_PAUSE_SECONDS 0.05
#define LONGEST_PAUSE_SECONDS 1.0
#define LOOK_SECONDS 0.05

struct seat {
    struct broker *broker;
    wire_Meeting lease; /* the latest */
    struct address relay;
    bool has_lease, in_use, recalled, retired;
};

struct broker {
    struct broker_plan plan;
    struct listener *listener;
    struct operator_client self;
    pthread_t thread;
    struct interrupt stop;

    pthread_mutex_t lock; /* for the rest, and for seats */
    struct arena arena;
    LIST(struct seat *) seats;
    int handed_out;
    bool has_answer, refused;
    struct error shortage;
};

bool same_kind_of_board(const wire_Greeting *a, const wire_Greeting *b)
{
    return text_equal(a->arch, b->arch) && a->cpu_part == b->cpu_part && a->features == b->features &&
           a->cores == b->cores && a->emulated == b->emulated;
}

bool processor_of(const wire_Greeting *greeting, struct processor *out, struct error *err)
{
    int arch = text_index(arch_names, ARCH_COUNT, greeting->arch);
    *out = (struct processor){(enum arch)MAX(arch, 0), greeting->features, greeting->cpu_part,
                              (int)MIN(MAX(greeting->cores, 1), 1024)};
    return arch >= 0 || error_set(err, ERROR_REFUSED, "its architecture '%s' is unknown", greeting->arch);
}

static bool read_flag(struct broker *broker, const bool *flag)
{
    pthread_mutex_lock(&broker->lock);
    bool value = *flag;
    pthread_mutex_unlock(&broker->lock);
    return value;
}

static void set_flag(struct broker *broker, bool *flag, bool value)
{
    pthread_mutex_lock(&broker->lock);
    *flag = value;
    pthread_mutex_unlock(&broker->lock);
}

/* The board's own seat; else a namesake's that stands empty, which was this board before it started again. */
static struct seat *seat_for(struct broker *broker, const wire_Greeting *board)
{
    struct seat *found = NULL;
    for (int i = 0; i < broker->seats.count; i++) {
        struct seat *seat = broker->seats.items[i];
        const wire_Greeting *known = &seat->lease.board;
        if (broker->plan.just_one)
            return same_kind_of_board(known, board) ? seat : NULL;
        if (!text_equal(known->name, board->name) || !same_kind_of_board(known, board))
            continue;
        if (known->run == board->run)
            return seat;
        found = seat->in_use || seat->has_lease ? found : seat;
    }
    if (!found) {
        found = arena_copy(&broker->arena, &(struct seat){.broker = broker}, sizeof *found);
        LIST_PUSH(&broker->arena, broker->seats, found);
    }
    return found;
}

static bool take_lease(struct broker *broker, wire_Meeting *lease, struct error *err)
{
    greeting_make_printable(&lease->board);
    bool is_named = !broker->plan.only_id || broker->plan.only_id == lease->id;
    bool wanted = is_named && board_fits(&lease->board, broker->plan.target, err);
    pthread_mutex_lock(&broker->lock);
    struct seat *seat = wanted ? seat_for(broker, &lease->board) : NULL;
    wanted = seat && !seat->retired;
    if (wanted) {
        seat->lease = *lease;
        seat->relay = broker->self.uplink.reached;
        seat->has_lease = true;
        seat->recalled = false;
    }
    pthread_mutex_unlock(&broker->lock);
    return wanted ||
           uplink_send(&broker->self.uplink,
                       &(wire_Message){.which_body = wire_Message_decline_tag, .body.decline.id = lease->id}, err);
}

static void note_recall(struct broker *broker, uint32_t id)
{
    pthread_mutex_lock(&broker->lock);
    for (int i = 0; i < broker->seats.count; i++)
        broker->seats.items[i]->recalled |= broker->seats.items[i]->lease.id == id;
    pthread_mutex_unlock(&broker->lock);
}

static bool lacks_a_board(struct broker *broker)
{
    pthread_mutex_lock(&broker->lock);
    bool lacking = !broker->seats.count;
    for (int i = 0; i < broker->seats.count; i++) {
        const struct seat *seat = broker->seats.items[i];
        lacking |= !seat->retired && !seat->in_use && !seat->has_lease;
    }
    pthread_mutex_unlock(&broker->lock);
    return lacking;
}

static void note_shortage(struct broker *broker, const struct error *why, bool refused)
{
    pthread_mutex_lock(&broker->lock);
    broker->shortage = *why;
    broker->refused = refused;
    broker->has_answer = true;
    pthread_mutex_unlock(&broker->lock);
}

/* One connection's questions, each of which the tracker answers with "done". */
struct conversation {
    struct arena arena;
    roster listings;
    pb_size_t question; /* 0 when none is open */
    double next_question;
};

static bool hear(struct broker *broker, struct conversation *talk, wire_Message *message, struct error *err)
{
    switch (message->which_body) {
    case wire_Message_meeting_tag:
        return take_lease(broker, &message->body.meeting, err);
    case wire_Message_recall_tag:
        note_recall(broker, message->body.recall.id);
        return true;
    case wire_Message_revocations_tag:
        operator_keep_revocations(&broker->self);
        return true;
    case wire_Message_listing_tag:
        listing_make_printable(&message->body.listing);
        LIST_PUSH(&talk->arena, talk->listings, message->body.listing);
        return true;
    case wire_Message_done_tag:
        if (talk->question == wire_Message_list_tag) {
            explain_shortage(&talk->listings, &broker->plan, err);
            note_shortage(broker, err, false);
        } else if (!lacks_a_board(broker)) {
            set_flag(broker, &broker->has_answer, true);
        }
        talk->question = 0;
        talk->listings.count = 0;
        return true;
    default:
        return true;
    }
}

/* While a board is lacking, the heartbeat is a request for the list, which tells why. */
static bool converse(struct broker *broker, struct conversation *talk, struct error *err)
{
    struct uplink *uplink = &broker->self.uplink;
    wire_Message message = {.which_body = wire_Message_want_tag, .body.want.just_one = broker->plan.just_one};
    TEXT_COPY(message.body.want.pool, broker->plan.pool);
    talk->question = message.which_body;
    if (!uplink_send(uplink, &message, err))
        return false;
    while (!interrupted()) {
        if (!uplink_receive(uplink, clock_now() + LOOK_SECONDS, &message, err) || !hear(broker, talk, &message, err))
            return false;
        if (talk->question || clock_now() < talk->next_question)
            continue;
        talk->question = lacks_a_board(broker) ? wire_Message_list_tag : wire_Message_ping_tag;
        talk->next_question = clock_now() + HEARTBEAT_SECONDS;
        if (!frame_send_empty(&uplink->link.stream, talk->question, err))
            return false;
    }
    return true;
}

static void *broker_main(void *argument)
{
    struct broker *broker = argument;
    struct error err = {.kind = ERROR_FAULT};
    interrupt_heed(&broker->stop);
    for (double pause = FIRST_PAUSE_SECONDS; err.kind == ERROR_FAULT && !interrupted();
         pause = MIN(2 * pause, LONGEST_PAUSE_SECONDS)) {
        if (operator_join(&broker->self, &err)) {
            struct conversation talk = {0};
            bool stopped = converse(broker, &talk, &err);
            arena_free(&talk.arena);
            if (stopped)
                break;
            operator_lose_tracker(&broker->self, &err);
            if (err.kind == ERROR_FAULT)
                listener_note(broker->listener, "%s; connecting again", err.text);
            pause = FIRST_PAUSE_SECONDS;
        }
        note_shortage(broker, &err, err.kind == ERROR_REFUSED);
        sleep_for(pause);
    }
    operator_close(&broker->self);
    return NULL;
}

struct broker *broker_start(struct arena *arena, const struct keys *keys, const struct broker_plan *plan,
                            struct listener *listener, struct error *err)
{
    struct broker *broker = ARENA_NEW(arena, struct broker);
    broker->plan = *plan;
    broker->listener = listener;
    pthread_mutex_init(&broker->lock, NULL);
    (void)error_set(&broker->shortage, ERROR_FAULT, "the tracker %s has not answered", plan->tracker);
    if (operator_open(&broker->self, keys, plan->tracker, err) &&
        (pthread_create(&broker->thread, NULL, broker_main, broker) == 0 ||
         error_set(err, ERROR_WORK, "cannot start a thread")))
        return broker;
    operator_close(&broker->self);
    return NULL;
}

/* A thread that is stuck looking up a name ends with the process, as do the seats. */
void broker_stop(struct broker *broker)
{
    interrupt_request(&broker->stop);
    struct timespec deadline = time_from_now(CLOCK_REALTIME, 4 * LOOK_SECONDS);
    pthread_timedjoin_np(broker->thread, NULL, &deadline);
}

struct seat *broker_new_seat(struct broker *broker, wire_Greeting *board)
{
    pthread_mutex_lock(&broker->lock);
    struct seat *seat = broker->handed_out < broker->seats.count ? broker->seats.items[broker->handed_out++] : NULL;
    if (seat)
        *board = seat->lease.board;
    pthread_mutex_unlock(&broker->lock);
    return seat;
}

bool broker_has_answer(struct broker *broker)
{
    return read_flag(broker, &broker->has_answer);
}

bool broker_explain(struct broker *broker, struct error *err)
{
    pthread_mutex_lock(&broker->lock);
    *err = broker->shortage;
    pthread_mutex_unlock(&broker->lock);
    return false;
}

bool broker_check(struct broker *broker, struct error *err)
{
    return !read_flag(broker, &broker->refused) || broker_explain(broker, err);
}

bool seat_has_lease(struct seat *seat)
{
    return read_flag(seat->broker, &seat->has_lease);
}

int seat_dial(struct seat *seat, struct error *err)
{
    struct broker *broker = seat->broker;
    pthread_mutex_lock(&broker->lock);
    struct seat taken = *seat;
    seat->in_use = seat->has_lease;
    seat->has_lease = false;
    pthread_mutex_unlock(&broker->lock);
    if (taken.has_lease)
        return relay_dial(&taken.relay, taken.lease.token, err);
    broker_explain(broker, err);
    return -1;
}

bool seat_explain(struct seat *seat, struct error *err)
{
    return broker_explain(seat->broker, err);
}

void seat_vacate(struct seat *seat)
{
    set_flag(seat->broker, &seat->in_use, false);
}

bool seat_is_recalled(struct seat *seat)
{
    return read_flag(seat->broker, &seat->recalled);
}

void seat_retire(struct seat *seat)
{
    set_flag(seat->broker, &seat->retired, true);
}
