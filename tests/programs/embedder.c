/* Does to a library what a server does: forks, and waits for signals. Any failure aborts. */
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Those of dense:m=64,n=64,k=64, built as "net". */
enum { SIDE = 64, THREADS = 3 };
struct context;
struct context *net_create(int threads);
int net_run(struct context *, const void *const inputs[], void *const outputs[]);
void net_reset(struct context *);
void net_destroy(struct context *);

/* The run's status, once the sums of a good run are checked. */
static int try_run(struct context *context)
{
    float ones[SIDE * SIDE], sums[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        ones[i] = 1;
        sums[i] = 0;
    }
    int status = net_run(context, (const void *[]){ones, ones}, (void *[]){sums});
    for (int i = 0; i < SIDE * SIDE; i++)
        assert(status != 0 || sums[i] == SIDE);
    return status;
}

static void check_run(struct context *context)
{
    int status = try_run(context);
    assert(status == 0);
}

enum habit { ONLY_DESTROYS, RUNS_FIRST, CREATES_FIRST, HABIT_COUNT };

static void fork_each_way(struct context *inherited, int generations);

static void live_as_child(struct context *inherited, enum habit habit, int generations)
{
    alarm(30);
    if (habit == RUNS_FIRST)
        check_run(inherited);
    struct context *own = habit == ONLY_DESTROYS ? NULL : net_create(THREADS);
    if (generations)
        fork_each_way(inherited, generations - 1);
    net_destroy(inherited);
    if (habit != ONLY_DESTROYS)
        check_run(own);
    net_destroy(own);
}

static void fork_each_way(struct context *inherited, int generations)
{
    for (enum habit habit = 0; habit < HABIT_COUNT; habit++) {
        pid_t child = fork();
        if (child == 0) {
            live_as_child(inherited, habit, generations);
            _exit(0);
        }
        int status = -1;
        waitpid(child, &status, 0);
        assert(status == 0);
        check_run(inherited); /* so the next fork finds its threads spinning */
    }
}

static atomic_bool should_stop;

static void *keep_running(void *context)
{
    while (!should_stop)
        check_run(context);
    return NULL;
}

/* Whether the child's first run was refused. */
static bool fork_and_run(struct context *inherited)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(30);
        bool refused = try_run(inherited) != 0;
        if (refused)
            net_reset(inherited);
        check_run(inherited);
        net_destroy(inherited);
        _exit(refused);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void fork_in_run(struct context *context, bool has_state)
{
    enum { FORKS = 40, MOST_FORKS = 4000 };
    pthread_t runner;
    pthread_create(&runner, NULL, keep_running, context);
    int refusals = 0;
    for (int i = 0; i < FORKS || (has_state && !refusals && i < MOST_FORKS); i++)
        refusals += fork_and_run(context);
    should_stop = true;
    pthread_join(runner, NULL);
    assert(has_state == (refusals > 0));
}

static void wait_for_own_signal(int number)
{
    sigset_t wanted, before;
    sigemptyset(&wanted);
    sigaddset(&wanted, number);
    pthread_sigmask(SIG_BLOCK, &wanted, &before);
    assert(!sigismember(&before, number));
    kill(getpid(), number);
    usleep(20000); /* time for another thread to take it */
    int received = 0;
    sigwait(&wanted, &received);
    assert(received == number);
}

int main(int argc, char **argv)
{
    struct context *context = net_create(THREADS);
    check_run(context);
    usleep(100000); /* its threads fall asleep */
    if (argc == 2 && strcmp(argv[1], "fork") == 0) {
        fork_each_way(context, 1);
    } else if (argc == 2 && strstr(argv[1], "fork-in-run")) {
        fork_in_run(context, strstr(argv[1], "with-state") != NULL);
    } else {
        const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGALRM, SIGPIPE, SIGRTMIN};
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            wait_for_own_signal(numbers[i]);
    }
    check_run(context);
    net_destroy(context);
    return 0;
}
