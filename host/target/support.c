#include "host/target/support.h"

#include "common/base/file.h"

#include <limits.h>
#include <unistd.h>

static const char *own_folder(struct arena *arena)
{
    char program[PATH_MAX] = "";
    (void)!readlink("/proc/self/exe", program, sizeof program - 1);
    return path_folder(arena, program);
}

const char *support_program(struct arena *arena, const char *program)
{
    const char *own = arena_printf(arena, "%s/tools/%s", own_folder(arena), path_name(program));
    return file_exists(own) ? own : program;
}

const char *support_path(struct arena *arena, const char *name, struct error *err)
{
    const char *folder = own_folder(arena);
    const char *path = arena_printf(arena, "%s/%s", folder, name);
    if (file_exists(path))
        return path;
    const char *above = arena_printf(arena, "%s/%s", path_folder(arena, folder), name); /* test programs sit one down */
    if (file_exists(above))
        return above;
    (void)error_set(err, ERROR_WORK, "%s is missing; build or install hone again", path);
    return NULL;
}
