#include "tests/unit/scripted_boards.h"

#include "host/task/workload.h"
#include "tests/unit/unit.h"

#define START 1000.0 /* a clock that reads 0 would stand for "never" */
#define CHECK_SECONDS 0.02
#define INTERVAL_SECONDS 0.01
#define IDLE_SECONDS 0.1
#define LONGEST_RUN 3600.0
enum { MAX_TASKS = 12 };

/* A config's blob. */
struct code {
    int task, config;
};

struct config_history {
    struct candidate candidate;
    int calls;
};

struct scripted_board {
    struct measurer measurer; /* which starts with its board */
    int number;
    double down_until;
    struct request {
        struct code code;
        wire_Timing timing;
    } requests[2];
};

struct scripted_executor {
    struct executor *executor;
    bool ended;
};

/* A backend's methods take no context. */
static struct world {
    struct script script;
    double now;
    struct log log;
    struct tuning tuning;
    LIST(struct config_history) configs[MAX_TASKS];
    LIST(struct scripted_executor) executors;
    struct text notes;
} world;

static double now(void)
{
    return world.now;
}

static void pass_time(double seconds)
{
    world.now += seconds;
    assert_true(world.now < START + LONGEST_RUN);
}

static int config_number(int task, const struct candidate *candidate)
{
    int count = world.configs[task].count;
    for (int i = 0; i < count; i++)
        if (memcmp(&world.configs[task].items[i].candidate, candidate, sizeof *candidate) == 0)
            return i;
    LIST_PUSH(&test_arena, world.configs[task], (struct config_history){.candidate = *candidate});
    return count;
}

static enum work_outcome compile(struct worker *worker, const struct artifact_request *request, double limit_seconds,
                                 struct arena *arena, struct artifact *out, struct error *err)
{
    (void)worker, (void)limit_seconds, (void)err;
    int task = tunables_find(&world.tuning.tunables, request->search_space->tunable.name);
    struct code code = {task, config_number(task, &request->candidate)};
    *out = (struct artifact){.blob = {arena_copy(arena, &code, sizeof code), sizeof code}};
    return WORK_DONE;
}

static bool is_up(struct board *board, struct error *err)
{
    return world.now >= ((struct scripted_board *)board)->down_until || error_set(err, ERROR_FAULT, "it is down");
}

static bool connect_to(struct board *board, double deadline, struct error *err)
{
    (void)deadline;
    board->connected = is_up(board, err);
    return board->connected;
}

static void disconnect(struct board *board)
{
    board->connected = false;
    board->awaited_count = 0;
}

static bool upload(const struct test_case *test_case, struct board *board, struct error *err)
{
    (void)test_case;
    return is_up(board, err);
}

static bool send_job(struct board *board, const wire_Job *job, struct bytes blob, struct error *err)
{
    struct scripted_board *scripted = (struct scripted_board *)board;
    assert_true(board->connected && board->awaited_count < COUNT_OF(scripted->requests));
    struct request *request = &scripted->requests[board->awaited_count++];
    memcpy(&request->code, blob.data, sizeof request->code);
    request->timing = job->timing;
    return is_up(board, err);
}

static wire_Verdict verdict_of(double seconds, const wire_Timing *timing)
{
    if (seconds == KERNEL_CRASHES)
        return (wire_Verdict){.outcome = wire_Verdict_Outcome_CRASHED, .message = "as scripted"};
    double cutoff = timing->second_cutoff > 0 ? timing->second_cutoff : timing->cutoff;
    bool is_cut = cutoff > 0 && seconds > cutoff;
    wire_Verdict verdict = {.outcome = is_cut ? wire_Verdict_Outcome_TOO_SLOW : wire_Verdict_Outcome_OK, .number = 1};
    while (verdict.seconds_count < (is_cut ? 1 : timing->repeat))
        verdict.seconds[verdict.seconds_count++] = seconds;
    return verdict;
}

static bool await_verdict(struct board *board, wire_Verdict *out, struct error *err)
{
    struct scripted_board *scripted = (struct scripted_board *)board;
    assert_true(board->awaited_count > 0);
    struct request request = scripted->requests[0];
    scripted->requests[0] = scripted->requests[1];
    board->awaited_count--;

    struct code code = request.code;
    int earlier = world.configs[code.task].items[code.config].calls++;
    struct scripted_call call = {scripted->number, code.task, code.config, earlier, world.now - START};
    double seconds = world.script.seconds(&call);
    pass_time(CHECK_SECONDS + INTERVAL_SECONDS * request.timing.repeat);
    if (seconds == BOARD_GOES_DOWN) {
        scripted->down_until = world.now + world.script.downtime;
        return error_set(err, ERROR_FAULT, "it went down");
    }
    *out = verdict_of(seconds, &request.timing);
    out->lost = world.script.lost ? (float)world.script.lost(&call) : 0;
    return true;
}

/* Only whole networks fetch. */
static const struct backend scripted_backend = {
    .now = now,
    .sleep = pass_time,
    .compile = compile,
    .connect = connect_to,
    .disconnect = disconnect,
    .close = disconnect,
    .keep_alive = is_up,
    .upload = upload,
    .send_job = send_job,
    .await_verdict = await_verdict,
};

static bool add_executor(struct driver *driver, struct measurer *measurer, struct error *err)
{
    (void)err;
    LIST_PUSH(&test_arena, world.executors,
              (struct scripted_executor){.executor = queue_add_executor(driver->queue, measurer)});
    return true;
}

static bool take_step(struct scripted_executor *executor)
{
    enum executor_step step = executor->ended ? EXECUTOR_ENDED : executor_step(executor->executor);
    executor->ended = step == EXECUTOR_ENDED;
    return step == EXECUTOR_WORKED;
}

/* Compiling, which is the first executor's job, stays a little ahead of the boards, so that they get jobs in rows. */
static void step_executors(struct driver *driver)
{
    (void)driver;
    bool worked = take_step(&world.executors.items[0]);
    for (int i = 0; i < world.executors.count; i++)
        worked |= take_step(&world.executors.items[i]);
    if (!worked)
        pass_time(IDLE_SECONDS);
}

static void note(struct listener *listener, const char *text)
{
    (void)listener;
    text_join(&world.notes, "\n", text);
}

static void on_trial(struct observer *observer, const struct tuning_task *task, const struct record *record)
{
    (void)observer, (void)task, (void)record;
}

static void on_tick(struct observer *observer, const struct tuning *tuning, const struct tuning_task *task)
{
    (void)observer, (void)tuning, (void)task;
}

static struct observer observer = {{note}, on_trial, on_tick};

static struct measurers make_boards(const struct policy *policy)
{
    struct measurers measurers = {.backend = &scripted_backend};
    for (int i = 0; i < MAX(world.script.boards, 1); i++) {
        struct scripted_board *scripted = ARENA_NEW(&test_arena, struct scripted_board);
        struct measurer *measurer = &scripted->measurer;
        scripted->number = i;
        assert_ok(target_load("rpi4", &measurer->board.target, &test_error));
        measurer->board.spec = arena_printf(&test_arena, "board%d", i);
        TEXT_COPY(measurer->board.name, measurer->board.spec);
        measurer->kind = (struct record_key){"", measurer->board.target.name, 1, false};
        measurer->memory_free = GIB;
        measurer->backend = &scripted_backend;
        measurer->policy = policy;
        measurer->listener = &observer.listener;
        LIST_PUSH(&test_arena, measurers.list, measurer);
    }
    return measurers;
}

static tunable_list make_tunables(void)
{
    tunable_list tunables = {0};
    assert_true(world.script.tasks <= MAX_TASKS);
    for (int i = 0; i < MAX(world.script.tasks, 1); i++) {
        struct task *task = ARENA_NEW(&test_arena, struct task);
        assert_ok(
            workload_parse(&test_arena, arena_printf(&test_arena, "dense:m=24,n=80,k=%d", 200 + i), task, &test_error));
        tunables_add_task(&test_arena, &tunables, task);
    }
    return tunables;
}

static struct goal make_goal(void)
{
    const struct script *script = &world.script;
    struct goal goal = {.trials = script->trials ? script->trials : NOT_GIVEN,
                        .early_stop = script->early_stop ? script->early_stop : NOT_GIVEN,
                        .seconds = script->time > 0 ? script->time : NOT_GIVEN};
    for (int i = 0; i < tuner_count; i++)
        goal.tuner = text_equal(tuners[i]->name, "grid") ? tuners[i] : goal.tuner;
    return goal;
}

struct scripted_run scripted_tune(struct script script)
{
    static struct policy policy = {NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, NOT_GIVEN, .wait_seconds = 0};
    policy.wait_seconds = script.wait;
    world = (struct world){.script = script, .now = START, .log = log_create(&test_arena), .notes.arena = &test_arena};

    struct log history = log_create(&test_arena);
    struct transfer transfer = transfer_create(&test_arena, &world.log, &history);
    struct log_writer writer;
    assert_ok(log_writer_open(&writer, test_file("scripted.jsonl", ""), &test_error));
    world.tuning = (struct tuning){.arena = &test_arena,
                                   .tunables = make_tunables(),
                                   .goal = make_goal(),
                                   .log = &world.log,
                                   .transfer = &transfer,
                                   .writer = &writer,
                                   .observer = &observer,
                                   .start = START};
    struct measurers measurers = make_boards(&policy);
    struct driver driver = {queue_create(&test_arena, false), add_executor, step_executors};
    add_executor(&driver, NULL, &test_error);

    bool ok = tune(&world.tuning, &measurers, &driver, &test_error);
    queue_dismiss(driver.queue, NULL);
    for (int i = 0; i < world.executors.count; i++)
        take_step(&world.executors.items[i]);
    queue_free(driver.queue);
    log_writer_close(&writer);
    world.tuning.transfer = NULL;
    world.tuning.writer = NULL;
    return (struct scripted_run){ok, world.now - START, world.tuning.tasks, text_string(&world.notes)};
}

static int config_of(int task, const struct record *record)
{
    struct candidate candidate;
    assert_true(search_space_recognize(world.tuning.tasks.items[task]->setup->search_space, record, &candidate));
    return config_number(task, &candidate);
}

const struct record *scripted_record(int task, int config)
{
    const struct group *group = world.tuning.tasks.items[task]->group;
    const struct record *found = NULL;
    for (int i = 0; i < group->records.count; i++) {
        if (config_of(task, group->records.items[i]) == config) {
            assert_null(found);
            found = group->records.items[i];
        }
    }
    assert_ok(found || error_set(&test_error, ERROR_WORK, "config %d has no record", config));
    return found;
}

int scripted_winner(int task)
{
    return config_of(task, group_standing(world.tuning.tasks.items[task]->group, NULL, NULL).best);
}

int scripted_calls(int task, int config)
{
    return world.configs[task].items[config].calls;
}
