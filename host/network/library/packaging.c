#include "host/network/library/packaging.h"

#include "common/base/text.h"
#include "common/wire/protocol.h"

#include <ctype.h>
#include <string.h>

const char *cmake_file_name(struct arena *arena, const char *name)
{
    char *file = arena_printf(arena, "%s-config.cmake", name);
    for (char *letter = file; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return file;
}

/* A user's profile can name its target anything. */
static const char *plain(struct arena *arena, const char *text)
{
    char *copy = arena_printf(arena, "%s", text);
    for (char *letter = copy; *letter; letter++)
        *letter = (char)(isalnum((unsigned char)*letter) || strchr("-_.", *letter) ? *letter : '_');
    return copy;
}

static void add_cmake_target(struct text *text, const char *name, const char *suffix, bool is_shared)
{
    text_add(text, "if(NOT TARGET %s::%s%s)\n", name, name, suffix);
    text_add(text, "  add_library(%s::%s%s %s IMPORTED)\n", name, name, suffix, is_shared ? "SHARED" : "STATIC");
    text_add(text, "  set_target_properties(%s::%s%s PROPERTIES\n", name, name, suffix);
    text_add(text, "    IMPORTED_LOCATION \"${CMAKE_CURRENT_LIST_DIR}/lib%s.%s\"\n", name, is_shared ? "so" : "a");
    text_add(text, "    INTERFACE_INCLUDE_DIRECTORIES \"${CMAKE_CURRENT_LIST_DIR}\"\n"
                   "    INTERFACE_LINK_LIBRARIES -pthread)\n"
                   "endif()\n");
}

const char *cmake_file(struct arena *arena, const char *name, const char *target)
{
    struct text text = {.arena = arena};
    text_add(&text, "# For find_package(%s). hone built the library for %s.\n", name, plain(arena, target));
    add_cmake_target(&text, name, "", false);
    add_cmake_target(&text, name, "_shared", true);
    return text_string(&text);
}

/* CMake's imported targets drop -L, and cannot resolve -l:FILE without it. They keep the same flag's long form. */
const char *pkg_config_file(struct arena *arena, const char *name, const char *target)
{
    return arena_printf(arena,
                        "Name: %s\nDescription: Built by hone for %s\nVersion: " HONE_RELEASE "\n"
                        "Cflags: -I${pcfiledir}\n"
                        "Libs: -L${pcfiledir} --library-directory=${pcfiledir} -l:lib%s.a -pthread\n",
                        name, plain(arena, target), name);
}
