#include "agent/platform/cpu.h"

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/wire/machine.h"

#include <stdio.h>

void describe_cpu(const struct cores *cores, wire_Greeting *greeting)
{
    TEXT_COPY(greeting->arch, arch_names[OWN_ARCH]);
    greeting->features = cpu_features();
    greeting->cores = (uint32_t)cores->count;
    greeting->other_cores = (uint32_t)cores->left_out;
    greeting->cpu_part = cores->part;

    char info[4096], *lines = info;
    bool is_arm = !text_equal(greeting->arch, arch_names[ARCH_X86_64]);
    file_peek("/proc/cpuinfo", info, sizeof info);
    for (char *line; (line = text_split(&lines, '\n')) && *line;) {
        const char *key = text_split(&line, ':');
        if (line && text_equal(key, "model name"))
            TEXT_COPY(greeting->cpu_model, text_trim(line));
        else if (text_equal(key, "vendor_id") && is_arm) /* qemu-user shows its host's */
            greeting->emulated = true;
    }
    /* Later releases of qemu-user make up that file, but not this one. */
    if (is_arm && file_peek("/sys/devices/system/cpu/modalias", info, sizeof info))
        greeting->emulated |= text_starts(info, "cpu:type:x86");

    /* ARM kernels name the board, which says more than their name for the core. */
    if (file_peek("/proc/device-tree/model", info, sizeof info))
        TEXT_COPY(greeting->cpu_model, info);
    else if (!*greeting->cpu_model)
        snprintf(greeting->cpu_model, sizeof greeting->cpu_model, "CPU part 0x%x", greeting->cpu_part);
}
