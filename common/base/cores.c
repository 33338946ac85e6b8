#include "agent/platform/cores.h"

#include "agent/platform/sysfs.h"
#include "common/base/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* Clusters of one kind of core can differ a little in their top clock. */
#define ALIKE_CAPACITY 0.85

static cpu_set_t pinnable;

static uint32_t part_of_id(unsigned long main_id)
{
    return main_id >> 4 & 0xFFF;
}

/* A 32-bit kernel shows a core's part only here. */
static uint32_t listed_part(int core)
{
    static char info[32 * KIB];
    char heading[32];
    snprintf(heading, sizeof heading, "processor\t: %d\n", core);
    const char *at = file_peek("/proc/cpuinfo", info, sizeof info) ? strstr(info, heading) : NULL;
    at = at ? strstr(at, "CPU part") : NULL;
    at = at ? strchr(at, ':') : NULL;
    return at ? (uint32_t)strtoul(at + 1, NULL, 16) : 0;
}

/* Under qemu-user the files are the host's, and only the register is the emulated core's. */
static uint32_t own_part(void)
{
    unsigned long main_id = 0;
#if defined(__aarch64__)
    if (getauxval(AT_HWCAP) & HWCAP_CPUID)
        __asm__("mrs %0, MIDR_EL1" : "=r"(main_id));
#endif
    return part_of_id(main_id);
}

static uint32_t shown_part(const char *sysfs, int core)
{
    return part_of_id(sysfs_number(sysfs_core_path(sysfs, core, "regs/identification/midr_el1").text, 16));
}

/* `list` is like "0-7,12". */
static bool is_listed(const char *list, int core)
{
    for (char *end; *list; list = end + (*end != '\0')) {
        long first = strtol(list, &end, 10);
        long last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (core >= first && core <= last)
            return true;
    }
    return false;
}

/* Linux rates ARM's cores against each other. Of Intel's, it only lists the small ones. */
static long capacity_of(const char *sysfs, int core)
{
    char small[256];
    if (*sysfs_text(sysfs_path(sysfs, "devices/cpu_atom/cpus").text, small, sizeof small))
        return is_listed(small, core) ? 1 : 2;
    return sysfs_number(sysfs_core_path(sysfs, core, "cpu_capacity").text, 10);
}

struct cores cores_choose(const char *sysfs)
{
    struct cores cores = {0};
    sched_getaffinity(0, sizeof cores.set, &cores.set);

    int fastest = 0;
    long top = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        long capacity = CPU_ISSET(core, &cores.set) ? capacity_of(sysfs, core) : -1;
        if (capacity >= top) {
            top = capacity;
            fastest = core;
        }
    }

    cores.part = shown_part(sysfs, fastest);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, &cores.set) && (shown_part(sysfs, core) != cores.part ||
                                            (double)capacity_of(sysfs, core) < ALIKE_CAPACITY * (double)top)) {
            CPU_CLR(core, &cores.set);
            cores.left_out++;
        }
    }
    cores.part = cores.part ? cores.part : listed_part(fastest);
    cores.part = cores.part ? cores.part : own_part();
    return cores;
}

void pin_threads_to(const cpu_set_t *set)
{
    pinnable = *set;
}

void pin_thread(int index)
{
    int to_skip = index % MAX(1, CPU_COUNT(&pinnable));
    for (int core = CPU_SETSIZE - 1; core >= 0; core--) {
        if (CPU_ISSET(core, &pinnable) && to_skip-- == 0) {
            cpu_set_t only;
            CPU_ZERO(&only);
            CPU_SET(core, &only);
            sched_setaffinity(0, sizeof only, &only);
            return;
        }
    }
}
