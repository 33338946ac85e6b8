/* How fast one core reads main memory. It reads several runs at once, as a product with large weights does. */
#pragma hone arg in i32[WORDS] x
#pragma hone arg out i32[1] y
#pragma hone arg value i32 words WORDS

enum { RUNS = 4 };

void kernel(const int *x, int *y, int words)
{
    int length = words / RUNS, mixed = 0;
    for (int i = 0; i < length; i++)
        for (int run = 0; run < RUNS; run++)
            mixed ^= x[run * length + i];
    *y = mixed;
}
