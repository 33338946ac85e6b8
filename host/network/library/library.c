#include "host/network/library/library.h"

#include "common/base/draft.h"
#include "common/base/file.h"
#include "host/compile/link.h"
#include "host/compile/tool.h"
#include "host/compile/worker.h"
#include "host/import/mapping.h"
#include "host/network/library/header.h"
#include "host/network/library/library_name.h"
#include "host/network/library/packaging.h"
#include "host/network/library/weights_file.h"
#include "host/user_kernel/user_code.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

const char *const needed_tools[] = {HONE_LLD, LLVM_TOOL("objcopy"), LLVM_TOOL("ar")};
const int needed_tool_count = COUNT_OF(needed_tools);

/* The files of a build, which are made in a folder of their own. Those from HEADER on are then moved out. */
enum part { MERGED, CODE, ROOM, WEIGHTS, HEADER, ARCHIVE, SHARED, PKG_CONFIG, CMAKE, PART_COUNT };
/* WEIGHTS, ARCHIVE and SHARED; and the most that linking adds to the code in one. */
enum { LARGE_FILES = 3, RUNTIME_ALLOWANCE = 256 * 1024 };

struct build {
    const struct library *library;
    const struct target *target;
    const struct draft *draft;
    const char *paths[PART_COUNT];
};

/* A symbol that shows, as the object has it, and what follows the library's name in its place. */
struct exported {
    const char *symbol, *suffix;
};

static const struct exported *exports_of(const struct library *library)
{
    static const struct exported of_network[] = {{"hone_library_create", "create"},
                                                 {"hone_library_run", "run"},
                                                 {"hone_library_destroy", "destroy"},
                                                 {"hone_library_set_size", "set_size"},
                                                 {"hone_library_get_size", "get_size"},
                                                 {"hone_library_output_shape", "output_shape"},
                                                 {"hone_library_reset", "reset"},
                                                 {"hone_library_describe", "describe"},
                                                 {"hone_library_seed", "seed"},
                                                 {"hone_library_rewind", "rewind"},
                                                 {"hone_library_save_state", "save_state"},
                                                 {"hone_library_load_state", "load_state"},
                                                 {"hone_network_weights", "hone_weights"},
                                                 {0}};
    static const struct exported of_kernel[] = {{USER_ENTRY, "kernel"}, {0}};
    return library->network ? of_network : of_kernel;
}

/* One object with all that it needs inside it, and only the library's own names showing. Two libraries, each
 * with a runtime of its own, then link into one program. */
static bool seal_code(struct arena *arena, const struct build *build, struct bytes object, struct error *err)
{
    const struct library *library = build->library;
    const char *libraries = arch_support_path(arena, build->target, "lib", err);
    if (!libraries)
        return false;
    struct tool linker = tool_command(arena, HONE_LLD), editor = tool_command(arena, LLVM_TOOL("objcopy"));
    TOOL_ADD(&linker, "-r", "--gc-sections", "--force-group-allocation", "-o", build->paths[MERGED],
             tool_file(&linker, object), "-L", libraries, library->network ? "-l:runtime.o" : "-l:libc.a",
             "-lbuiltins");
    TOOL_ADD(&editor, "--remove-section=.llvm_addrsig", "--strip-debug", build->paths[MERGED], build->paths[CODE]);
    for (const struct exported *entry = exports_of(library); entry->symbol; entry++) {
        const char *own = arena_printf(arena, "%s_%s", library->name, entry->suffix);
        const char *renaming = arena_printf(arena, "--redefine-sym=%s=%s", entry->symbol, own);
        TOOL_ADD(&linker, "-u", entry->symbol);
        TOOL_ADD(&editor, renaming, "-G", entry->symbol, "-G", own);
    }
    return tool_run(&linker, NULL, err) && tool_run(&editor, NULL, err);
}

/* A shared library must name the libraries that it calls, or the loader may miss them, or set it up before them.
 * Stubs give it the names and versions of an old glibc, which newer ones honour. musl's loader takes the same names to
 * mean itself; the references are weak, since a linker for musl would refuse their versions otherwise. */
static bool add_code_with_glibc(struct arena *arena, const struct build *build, struct tool *linker, struct error *err)
{
    const char *stubs = arch_support_path(arena, build->target, "glibc", err);
    if (!stubs)
        return false;

    struct bytes weakened;
    struct tool editor = tool_command(arena, LLVM_TOOL("objcopy"));
    TOOL_ADD(&editor, arena_printf(arena, "--weaken-symbols=%s/functions", stubs), build->paths[CODE], "-");
    if (!tool_run(&editor, &weakened, err))
        return false;
    TOOL_ADD(linker, tool_file(linker, weakened), "-L", stubs, "-l:libpthread.so.0", "-l:libc.so.6");
    return true;
}

static bool link_shared(struct arena *arena, const struct build *build, struct error *err)
{
    struct tool linker = tool_command(arena, HONE_LLD);
    TOOL_ADD(&linker, "-shared", "-Bsymbolic", "-z", "noexecstack", "-z", "now", "-soname",
             path_name(build->paths[SHARED]), "-o", build->paths[SHARED]);
    if (build->target->arch == ARCH_AARCH64)
        TOOL_ADD(&linker, "--fix-cortex-a53-843419");

    if (!build->library->network) {
        TOOL_ADD(&linker, build->paths[CODE]); /* a kernel calls nothing outside itself */
        return tool_run(&linker, NULL, err);
    }
    if (!add_code_with_glibc(arena, build, &linker, err))
        return false;
    TOOL_ADD(&linker, build->paths[ROOM]);
    return tool_run(&linker, NULL, err);
}

static bool package(struct arena *arena, const struct build *build, struct error *err)
{
    const struct network *network = build->library->network;
    const char *symbol = arena_printf(arena, "%s_hone_weights", build->library->name);
    const char *weights = network ? build->paths[WEIGHTS] : NULL, *room = network ? build->paths[ROOM] : NULL;
    if (network && !weights_reserve(arena, network, symbol, weights, room, err))
        return false;
    struct tool archiver = tool_command(arena, LLVM_TOOL("ar"));
    TOOL_ADD(&archiver, "rcsD", build->paths[ARCHIVE], build->paths[CODE], weights);
    return link_shared(arena, build, err) &&
           (!network || weights_fill(network, symbol, weights, build->paths[SHARED], err)) &&
           tool_run(&archiver, NULL, err);
}

static bool compile_object(struct arena *arena, const struct library *library, struct bytes *out, struct error *err)
{
    if (library->network)
        return network_object(arena, library->network, out, err);
    struct user_code code = {library->search_space->tunable.kernel, &library->search_space->target,
                             &library->candidate.config};
    return user_code_compile(arena, &code, "kernel", FORMAT_OBJECT, out, err);
}

/* The tools meet a full disk by crashing, so after a failure the disk itself is asked for room for one more file. */
static bool blame_full_disk(const struct build *build, struct bytes object, struct error *err)
{
    const struct library *library = build->library;
    int64_t weight_bytes = library->network ? library->network->weights.bytes : 0;
    int64_t file_bytes = weight_bytes + (int64_t)object.size + RUNTIME_ALLOWANCE;
    const char *probe = build->draft->file;
    int fd = open(probe, O_WRONLY | O_CLOEXEC);
    errno = fd < 0 ? 0 : posix_fallocate(fd, 0, file_bytes);
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) {
        (void)error_errno(err, ERROR_WORK, "cannot write the library in %s", library->folder);
        (void)error_hint(err, "building it takes %d files of about %s each; make room, or give another -o", LARGE_FILES,
                         label_bytes((uint64_t)file_bytes).text);
    }
    if (fd >= 0)
        close(fd);
    return false;
}

static bool write_texts(struct arena *arena, const struct build *build, const char *header, struct error *err)
{
    const char *name = build->library->name, *target = build->target->name;
    return file_replace(build->paths[HEADER], bytes_of(header), 0666, err) &&
           file_replace(build->paths[PKG_CONFIG], bytes_of(pkg_config_file(arena, name, target)), 0666, err) &&
           file_replace(build->paths[CMAKE], bytes_of(cmake_file(arena, name, target)), 0666, err);
}

static bool build_in_worker(struct arena *arena, const void *request, struct bytes *reply, struct error *err)
{
    const struct build *build = request;
    const struct library *library = build->library;
    const char *header = library->network
                             ? network_header(arena, library->name, library->network)
                             : kernel_header(arena, library->name, library->search_space, &library->candidate);
    struct bytes object;
    *reply = (struct bytes){0};
    if (!compile_object(arena, library, &object, err))
        return false;
    bool written =
        seal_code(arena, build, object, err) && package(arena, build, err) && write_texts(arena, build, header, err);
    return written || blame_full_disk(build, object, err);
}

static bool build_in_folder(struct arena *arena, const struct library *library, const struct draft *draft,
                            double limit_seconds, struct error *err)
{
    static const char *const patterns[CMAKE][2] = {{"", "_merged.o"},  {"", ".o"}, {"", "_room.o"},
                                                   {"", "_weights.o"}, {"", ".h"}, {"lib", ".a"},
                                                   {"lib", ".so"},     {"", ".pc"}};
    struct build build = {.library = library,
                          .draft = draft,
                          .target = library->network ? &library->network->target : &library->search_space->target};
    build.paths[CMAKE] = arena_printf(arena, "%s/%s", draft->folder, cmake_file_name(arena, library->name));
    for (int part = 0; part < CMAKE; part++)
        build.paths[part] =
            arena_printf(arena, "%s/%s%s%s", draft->folder, patterns[part][0], library->name, patterns[part][1]);
    struct bytes reply;
    if (work_once(&(struct work){build_in_worker, {(const uint8_t *)&build, sizeof build}, limit_seconds}, arena,
                  &reply, err) != WORK_DONE ||
        !check_mapped_files(err))
        return false;
    for (int part = HEADER; part < PART_COUNT; part++) {
        const char *path = arena_printf(arena, "%s/%s", library->folder, path_name(build.paths[part]));
        if (rename(build.paths[part], path) != 0)
            return error_errno(err, ERROR_WORK, "cannot write %s", path);
    }
    return true;
}

bool library_build(const struct library *library, double limit_seconds, struct error *err)
{
    for (const struct exported *entry = exports_of(library); entry->symbol; entry++)
        if (!check_exported_name(library->name, entry->suffix, err))
            return false;
    if (!make_folders(library->folder, 0777, err))
        return false;
    struct arena scratch = {0};
    struct draft draft;
    bool ok = draft_open(&draft, library->folder, 0600) && draft_add_folder(&draft)
                  ? build_in_folder(&scratch, library, &draft, limit_seconds, err)
                  : error_errno(err, ERROR_INPUT, "cannot write in %s", library->folder);
    draft_close(&draft);
    arena_free(&scratch);
    return ok;
}
