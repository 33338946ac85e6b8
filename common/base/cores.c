#include "common/base/cores.h"

#include "common/base/file.h"
#include "common/base/sysfs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* Clusters of one kind of core can differ a little in their top clock. */
#define ALIKE_CAPACITY 0.85
/* A PC's favoured cores boost higher than their like, but AMD's compact ones stay below this share. */
#define ALIKE_CLOCK 0.75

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

/* Linux rates ARM's cores against each other. Intel's it lists by kind. */
static long capacity_of(const char *sysfs, int core)
{
    static const char *const slowest_first[] = {"devices/cpu_lowpower/cpus", "devices/cpu_atom/cpus",
                                                "devices/cpu_core/cpus"};
    bool is_hybrid = false;
    for (int kind = 0; kind < COUNT_OF(slowest_first); kind++) {
        char list[256];
        is_hybrid |= *sysfs_text(sysfs_path(sysfs, slowest_first[kind]).text, list, sizeof list) != '\0';
        if (is_listed(list, core))
            return kind + 1;
    }
    return is_hybrid ? COUNT_OF(slowest_first) : sysfs_number(sysfs_core_path(sysfs, core, "cpu_capacity").text, 10);
}

/* Each is 0 where Linux does not show it. */
struct speed {
    long capacity, top_khz;
    uint32_t part;
};

static struct speed speed_of(const char *sysfs, int core)
{
    return (struct speed){
        .capacity = capacity_of(sysfs, core),
        .top_khz = sysfs_number(sysfs_core_path(sysfs, core, "cpufreq/cpuinfo_max_freq").text, 10),
        .part = shown_part(sysfs, core),
    };
}

static bool keeps_up_with(struct speed speed, struct speed top)
{
    return speed.part == top.part && (double)speed.capacity >= ALIKE_CAPACITY * (double)top.capacity &&
           (!speed.top_khz || (double)speed.top_khz >= ALIKE_CLOCK * (double)top.top_khz);
}

static int fastest_core(const char *sysfs, const cpu_set_t *allowed)
{
    int fastest = 0;
    struct speed top = {0};
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, allowed))
            continue;
        struct speed speed = speed_of(sysfs, core);
        if (speed.capacity > top.capacity || (speed.capacity == top.capacity && speed.top_khz >= top.top_khz)) {
            top = speed;
            fastest = core;
        }
    }
    return fastest;
}

/* Takes the core and its siblings out of the set. */
static void remove_physical_core(const char *sysfs, int core, cpu_set_t *set)
{
    char siblings[256];
    sysfs_text(sysfs_core_path(sysfs, core, "topology/thread_siblings_list").text, siblings, sizeof siblings);
    for (int other = 0; other < CPU_SETSIZE; other++)
        if (CPU_ISSET(other, set) && (other == core || is_listed(siblings, other)))
            CPU_CLR(other, set);
}

/* Each round takes one hyperthread from every physical core that still has one. */
static void put_in_order(const char *sysfs, cpu_set_t waiting, struct cores *cores)
{
    while (CPU_COUNT(&waiting)) {
        cpu_set_t round = waiting;
        for (int core = CPU_SETSIZE - 1; core >= 0; core--) {
            if (!CPU_ISSET(core, &round))
                continue;
            cores->order[cores->count++] = (uint16_t)core;
            CPU_CLR(core, &waiting);
            remove_physical_core(sysfs, core, &round);
        }
    }
}

struct cores cores_choose(const char *sysfs, const cpu_set_t *allowed)
{
    int fastest = fastest_core(sysfs, allowed);
    struct speed top = speed_of(sysfs, fastest);
    struct cores cores = {0};
    cpu_set_t fast = *allowed;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, allowed) && !keeps_up_with(speed_of(sysfs, core), top)) {
            CPU_CLR(core, &fast);
            cores.left_out++;
        }
    }
    put_in_order(sysfs, fast, &cores);

    cores.part = top.part ? top.part : listed_part(fastest);
    cores.part = cores.part ? cores.part : own_part();
    return cores;
}

cpu_set_t cores_spare(const char *sysfs, const cpu_set_t *allowed, int threads)
{
    struct cores measuring = cores_choose(sysfs, allowed);
    cpu_set_t spare = *allowed;
    for (int i = 0; i < MIN(threads, measuring.count); i++)
        remove_physical_core(sysfs, measuring.order[i], &spare);
    return spare;
}

void pin_to_core(int core)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    sched_setaffinity(0, sizeof only, &only);
}
