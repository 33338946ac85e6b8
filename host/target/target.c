#include "host/target/target.h"

#include "common/base/file.h"
#include "common/base/settings.h"
#include "common/base/text.h"
#include "common/runtime/pool.h"
#include "common/runtime/quota.h"
#include "host/target/support.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#define PROFILE_SUFFIX ".profile"
enum { PROFILE_VERSION = 1, USUAL_MEMORY_NS = 120, NOT_GIVEN = -1 };

/* A board that needs no target of its own has a link to another's profile, so the two names can differ. */
struct profile {
    const char *file_name;
    struct target target;
};

typedef LIST(struct profile) profile_list;

const char *arch_triple(enum arch arch)
{
    static const char *const triples[ARCH_COUNT] = {"x86_64-unknown-linux-musl", "aarch64-unknown-linux-musl",
                                                    "armv7-unknown-linux-musleabihf"};
    return triples[arch];
}

int target_dot_features(const struct target *target, const char *out[MAX_DOT_FEATURES])
{
    static const struct {
        enum arch arch;
        enum cpu_feature feature;
        const char *with, *without;
    } spellings[] = {
        {ARCH_X86_64, CPU_AVX_VNNI, "+avxvnni", "-avxvnni"},
        {ARCH_X86_64, CPU_AVX512_VNNI, "+avx512vnni", "-avx512vnni"},
        {ARCH_AARCH64, CPU_DOTPROD, "+dotprod", "-dotprod"},
        {ARCH_AARCH64, CPU_FP16, "+fullfp16", "-fullfp16"},
    };
    int count = 0;
    for (int i = 0; i < COUNT_OF(spellings); i++)
        if (spellings[i].arch == target->arch)
            out[count++] = target->features & 1U << spellings[i].feature ? spellings[i].with : spellings[i].without;
    return count;
}

int64_t target_cache(const struct target *target, int threads)
{
    return MAX(target->l2, target->shared_cache / threads);
}

static bool parse_features(char *list, uint32_t *out, struct error *err)
{
    for (char *comma; (comma = strchr(list, ','));)
        *comma = ' ';
    for (const char *name; (name = text_word(&list));) {
        int feature = text_index(cpu_feature_names, CPU_FEATURE_COUNT, name);
        if (feature < 0)
            return error_input(err,
                               "unknown feature '%s'; the features are sse4.2, avx2, avx512, avxvnni, avx512vnni, "
                               "neon, vfpv4, armv8, dotprod and fp16",
                               name);
        *out |= 1U << feature;
    }
    return true;
}

double target_hertz(const struct target *target)
{
    return 1e6 * (target->megahertz ? target->megahertz : target->arch == ARCH_X86_64 ? 3000 : 1500);
}

/* A figure that is 0 was not given. */
static void set_memory(struct target *target, int64_t megahertz, int64_t mb_per_s, int64_t nanoseconds)
{
    target->megahertz = (int)megahertz;
    target->memory_mb_per_s = (int)mb_per_s;
    bool pc = target->arch == ARCH_X86_64;
    double clock = target_hertz(target) / 1e6;
    target->memory_bytes_per_cycle = mb_per_s ? (double)mb_per_s / clock : pc ? 10 : 2;
    target->memory_latency = (double)nanoseconds * clock / 1000;
}

/* `content` is NULL unless the file has been read. */
static bool read_profile(const char *path, const char *content, struct target *out, struct error *err)
{
    char arch[16], features[128];
    int64_t vector_bytes = 0, registers = 0, multiply_adds = 4, cores = 1, cpu_part = 0;
    int64_t in_order = 0, megahertz = 0, bandwidth = 0, latency = USUAL_MEMORY_NS;
    int64_t large_cache = NOT_GIVEN, needs_prefetch = NOT_GIVEN;
    struct cost_texts costs = {0};
    *out = (struct target){0};
    struct setting settings[] = {
        /* costs_declare() fills the first places. */
        [COST_COUNT] = {TEXT_SETTING("name", out->name)},
        {TEXT_SETTING("arch", arch), .required = true},
        {TEXT_SETTING("llvm_cpu", out->llvm_cpu), .required = true},
        {TEXT_SETTING("features", features), .required = true},
        {TEXT_SETTING("qemu_cpu", out->qemu_cpu)},
        {TEXT_SETTING("refines", out->refines)},
        {"vector_bytes", SETTING_INTEGER, &vector_bytes, 16, 64, true},
        {"vector_registers", SETTING_INTEGER, &registers, 8, 32, true},
        {"multiply_adds_per_cycle", SETTING_INTEGER, &multiply_adds, 1, 256, false},
        {"cores", SETTING_INTEGER, &cores, 1, POOL_MAX_THREADS, false},
        {"l1", SETTING_BYTES, &out->l1, 4 * KIB, GIB, true},
        {"l2", SETTING_BYTES, &out->l2, 16 * KIB, GIB, true},
        {"shared_cache", SETTING_BYTES, &out->shared_cache, 16 * KIB, GIB, false},
        {"in_order", SETTING_INTEGER, &in_order, 0, 1, false},
        {"large_cache", SETTING_INTEGER, &large_cache, 0, 1, false},
        {"needs_prefetch", SETTING_INTEGER, &needs_prefetch, 0, 1, false},
        {"megahertz", SETTING_INTEGER, &megahertz, 100, 10000, false},
        {"memory_mb_per_s", SETTING_INTEGER, &bandwidth, 100, 1000000, false},
        {"memory_ns", SETTING_INTEGER, &latency, 10, 2000, false},
        {"cpu_part", SETTING_INTEGER, &cpu_part, 0, 0xFFF, false},
    };
    costs_declare(&costs, settings);
    if (!settings_parse(path, content, PROFILE_VERSION, settings, COUNT_OF(settings), err))
        return false;
    int arch_index = text_index(arch_names, ARCH_COUNT, arch);
    if (arch_index < 0)
        return error_input(err, "%s: arch must be x86_64, aarch64 or armv7, not '%s'", path, arch);
    if (vector_bytes & (vector_bytes - 1))
        return error_input(err, "%s: vector_bytes must be 16, 32 or 64", path);
    out->arch = (enum arch)arch_index;
    if (!parse_features(features, &out->features, err) || !costs_resolve(out->arch, in_order, &costs, &out->costs, err))
        return error_wrap(err, "%s", path);

    if (!*out->name) {
        TEXT_COPY(out->name, path_name(path));
        if (text_ends(out->name, PROFILE_SUFFIX))
            out->name[strlen(out->name) - strlen(PROFILE_SUFFIX)] = '\0';
    }
    text_make_printable(out->name);
    out->lanes = (int)vector_bytes / (int)sizeof(float);
    out->registers = (int)registers;
    out->multiply_adds_per_cycle = (int)multiply_adds;
    out->cores = (int)cores;
    out->cpu_part = (uint32_t)cpu_part;
    out->in_order = in_order;
    out->large_cache = large_cache == NOT_GIVEN ? out->arch == ARCH_X86_64 : large_cache;
    out->needs_prefetch = needs_prefetch == NOT_GIVEN ? out->arch != ARCH_X86_64 : needs_prefetch;
    set_memory(out, megahertz, bandwidth, latency);
    return true;
}

static int is_profile(const struct dirent *entry)
{
    return text_ends(entry->d_name, PROFILE_SUFFIX);
}

static void find_relatives(struct target *target, const profile_list *all)
{
    for (int i = 0; i < all->count && target->relative_count < MAX_RELATIVES; i++) {
        const struct target *other = &all->items[i].target;
        bool related = text_equal(other->name, target->refines) || text_equal(other->refines, target->name);
        if (!related || other->arch != target->arch || target_relative(target, other->name))
            continue;
        struct relative *relative = &target->relatives[target->relative_count++];
        *relative = (struct relative){.features = other->features, .cpu_part = other->cpu_part};
        TEXT_COPY(relative->name, other->name);
    }
}

const struct relative *target_relative(const struct target *target, const char *name)
{
    for (int i = 0; i < target->relative_count; i++)
        if (text_equal(target->relatives[i].name, name))
            return &target->relatives[i];
    return NULL;
}

static bool read_shipped_profiles(struct arena *arena, profile_list *out, struct error *err)
{
    const char *folder = support_path(arena, "boards", err);
    struct dirent **entries = NULL;
    int count = folder ? scandir(folder, &entries, is_profile, alphasort) : 0;
    bool ok = folder != NULL;
    for (int i = 0; i < count; i++) {
        const char *file = entries[i]->d_name;
        int stem = (int)(strlen(file) - strlen(PROFILE_SUFFIX));
        LIST_PUSH(arena, *out, (struct profile){.file_name = arena_printf(arena, "%.*s", stem, file)});
        ok = ok && read_profile(arena_printf(arena, "%s/%s", folder, file), NULL, &out->items[i].target, err);
        free(entries[i]);
    }
    free((void *)entries);
    for (int i = 0; ok && i < count; i++)
        find_relatives(&out->items[i].target, out);
    return ok;
}

bool target_fits(const struct target *target, const struct processor *processor, struct error *err)
{
    const char *missing = missing_feature(target->features, processor->features);
    if (target->arch != processor->arch)
        return error_set(err, ERROR_REFUSED, "its architecture is %s, but the target %s is %s",
                         arch_names[processor->arch], target->name, arch_names[target->arch]);
    if (missing)
        return error_set(err, ERROR_REFUSED, "it lacks the CPU feature %s, which the target %s needs", missing,
                         target->name);
    return !target->cpu_part || target->cpu_part == processor->cpu_part ||
           error_set(err, ERROR_REFUSED, "its core is part 0x%x, but the target %s is a %s (0x%x)", processor->cpu_part,
                     target->name, target->llvm_cpu, target->cpu_part);
}

bool target_detect(const struct processor *processor, struct target *out, struct error *err)
{
    struct arena scratch = {0};
    profile_list all = {0};
    bool ok = read_shipped_profiles(&scratch, &all, err);
    int closest = -1;
    for (int i = 0; ok && i < all.count; i++) {
        const struct target *target = &all.items[i].target;
        int closeness =
            target->lanes + __builtin_popcount(target->features) + (target->cpu_part ? CPU_FEATURE_COUNT : 0);
        if (closeness > closest && target_fits(target, processor, err)) {
            closest = closeness;
            *out = *target;
            out->cores = MIN(processor->cores, POOL_MAX_THREADS);
        }
    }
    arena_free(&scratch);
    return ok && (closest >= 0 || error_set(err, ERROR_REFUSED,
                                            "no profile fits this %s processor: hone needs SSE4.2, or NEON with VFPv4",
                                            arch_names[processor->arch]));
}

static struct processor own_processor(void)
{
    char info[4096];
    const char *part = file_peek("/proc/cpuinfo", info, sizeof info) ? strstr(info, "CPU part") : NULL;
    part = part ? strchr(part, ':') : NULL;
    return (struct processor){OWN_ARCH, cpu_features(), part ? (uint32_t)strtoul(part + 1, NULL, 16) : 0,
                              usable_cores()};
}

static bool read_own_profile(const char *path, const char *content, const profile_list *shipped, struct target *out,
                             struct error *err)
{
    if (!read_profile(path, content, out, err))
        return false;
    find_relatives(out, shipped);
    return !*out->refines || target_relative(out, out->refines) ||
           error_input(err, "%s: refines must name one of hone's targets for %s, not '%s'", path, arch_names[out->arch],
                       out->refines);
}

bool target_load(const char *name, struct target *out, struct error *err)
{
    if (text_equal(name, "native")) {
        struct processor own = own_processor();
        return target_detect(&own, out, err);
    }
    struct arena scratch = {0};
    struct text names = {.arena = &scratch};
    profile_list all = {0};
    bool ok = read_shipped_profiles(&scratch, &all, err), found = false;
    for (int i = 0; ok && i < all.count && !found; i++) {
        *out = all.items[i].target;
        found = text_equal(all.items[i].file_name, name);
        text_join(&names, ", ", all.items[i].file_name);
    }
    if (ok && !found)
        ok = strpbrk(name, "/.") || file_exists(name)
                 ? read_own_profile(name, NULL, &all, out, err)
                 : error_input(err, "unknown target '%s'; give native, %s, or the path of a profile", name,
                               text_string(&names));
    arena_free(&scratch);
    return ok;
}

bool target_is_shipped(const char *name)
{
    struct arena scratch = {0};
    struct error ignored;
    const char *folder = strchr(name, '/') ? NULL : support_path(&scratch, "boards", &ignored);
    bool found = folder && file_exists(arena_printf(&scratch, "%s/%s" PROFILE_SUFFIX, folder, name));
    arena_free(&scratch);
    return found;
}

bool target_parse(const char *file_name, const char *profile, struct target *out, struct error *err)
{
    struct arena scratch = {0};
    profile_list all = {0};
    bool ok = read_shipped_profiles(&scratch, &all, err) && read_own_profile(file_name, profile, &all, out, err);
    arena_free(&scratch);
    return ok;
}
