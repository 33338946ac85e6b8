#pragma once

#include "common/base/error.h"
#include "host/loop/ir.h"
#include "host/target/target.h"

/* One object file in the making. LLVM may crash or take long, so only a child process with a deadline makes one. */
struct module;

enum module_format { FORMAT_OBJECT, FORMAT_ASSEMBLY, FORMAT_LLVM };

/* A trial's blob is small and never meets a linker, which calls for simpler addressing. */
enum module_use { USE_IN_BLOB, USE_WITH_LINKER };

struct module *module_create(const struct target *, enum module_use, struct error *);
void module_destroy(struct module *);
/* Adds a function with the signature that loop/ir.h gives. */
MUST_USE bool module_add_kernel(struct module *, const char *name, const struct kernel *, struct error *);
/* Adds directives in the assembler's language. */
void module_add_assembly(struct module *, const char *text);
/* Once for each module. */
MUST_USE bool module_emit(struct module *, enum module_format, struct arena *, struct bytes *out, struct error *);

/* Calls `handler` with LLVM's own words when it gives up. The handler must not return. */
void codegen_on_fatal_error(void (*handler)(const char *reason));
/* "LLVM 19.1.7" */
const char *codegen_version(void);
