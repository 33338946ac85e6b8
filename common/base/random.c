#include "common/base/random.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

void random_bytes(void *out, size_t size)
{
    for (uint8_t *at = out; size;) {
        ssize_t got = getrandom(at, size, 0);
        if (got < 0 && errno != EINTR) {
            perror("hone: getrandom");
            abort();
        }
        at += MAX(got, 0);
        size -= (size_t)MAX(got, 0);
    }
}
