/* A program's own code, which calls dense:m=64,n=64,k=64 built as "net". It may be in the program, or in a library. */
enum { SIDE = 64 };
struct context;
struct context *net_create(int threads);
int net_run(struct context *, const void *const inputs[], void *const outputs[]);
void net_destroy(struct context *);
int call_net(void);

static int fails_with(int threads)
{
    static float ones[SIDE * SIDE], sums[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        ones[i] = 1;
        sums[i] = 0;
    }

    struct context *context = net_create(threads);
    int failed = net_run(context, (const void *[]){ones, ones}, (void *[]){sums});
    for (int i = 0; i < SIDE * SIDE; i++)
        failed |= sums[i] != SIDE;
    net_destroy(context);
    return failed;
}

/* 0 if all is right. */
int call_net(void)
{
    return fails_with(0) || fails_with(3);
}
