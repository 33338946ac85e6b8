#include "agent/platform/cpu.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/wire/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

static cpu_set_t allowed_cores;

/* ARM's number for the core, from the register that Linux lets programs read; or 0. */
static uint32_t read_cpu_part(void)
{
    uint64_t main_id = 0;
#if defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__("mrs %0, MIDR_EL1" : "=r"(main_id));
#endif
    return main_id >> 4 & 0xFFF;
}

void describe_cpu(wire_Greeting *greeting)
{
    TEXT_COPY(greeting->arch, arch_names[OWN_ARCH]);
    greeting->features = cpu_features();
    greeting->cores = (uint32_t)cpu_count();

    greeting->cpu_part = read_cpu_part();

    char info[4096], *lines = info;
    file_peek("/proc/cpuinfo", info, sizeof info);
    for (char *line; (line = text_split(&lines, '\n')) && *line;) {
        const char *key = text_split(&line, ':');
        if (line && text_equal(key, "model name"))
            TEXT_COPY(greeting->cpu_model, text_trim(line));
        else if (line && text_equal(key, "CPU part"))
            greeting->cpu_part = (uint32_t)strtoul(line, NULL, 16);
        else if (text_equal(key, "vendor_id") &&
                 !text_equal(greeting->arch, arch_names[ARCH_X86_64])) /* qemu-user shows its host's */
            greeting->emulated = true;
    }
    /* ARM kernels name the board, which says more than their name for the core. */
    if (file_peek("/proc/device-tree/model", info, sizeof info))
        TEXT_COPY(greeting->cpu_model, info);
    else if (!*greeting->cpu_model)
        snprintf(greeting->cpu_model, sizeof greeting->cpu_model, "CPU part 0x%x", greeting->cpu_part);
}

void remember_cores(void)
{
    sched_getaffinity(0, sizeof allowed_cores, &allowed_cores);
}

void pin_thread(int index)
{
    int to_skip = index % MAX(1, CPU_COUNT(&allowed_cores));
    for (int core = CPU_SETSIZE - 1; core >= 0; core--) {
        if (CPU_ISSET(core, &allowed_cores) && to_skip-- == 0) {
            cpu_set_t only;
            CPU_ZERO(&only);
            CPU_SET(core, &only);
            sched_setaffinity(0, sizeof only, &only);
            return;
        }
    }
}
