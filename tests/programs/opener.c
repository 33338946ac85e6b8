/* Opens the libraries that its arguments name, in order, and calls the last one's call_net. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *library = NULL;
    for (int i = 1; i < argc; i++) {
        library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library) {
            puts(dlerror());
            return 1;
        }
    }
    int (*call_net)(void);
    *(void **)&call_net = dlsym(library, "call_net");
    return call_net();
}
