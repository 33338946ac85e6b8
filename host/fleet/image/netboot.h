/* A folder of boot files for a TFTP server. */
#pragma once

#include "host/fleet/image/entry.h"
#include "host/fleet/listener.h"

#include "common/base/error.h"

/* Refuses a folder with boot files that are not hone's. Other files, and folders for other boards, are no obstacle. */
MUST_USE bool netboot_check(struct arena *, const char *folder, struct error *);

/* `first_stage` is bootcode.bin, which is added unless the folder has one. */
MUST_USE bool netboot_write(struct arena *, const char *folder, const entry_list *files, struct bytes first_stage,
                            struct listener *, struct error *);
