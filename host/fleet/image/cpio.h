#pragma once

#include "host/fleet/image/entry.h"

/* An initramfs: a cpio archive in the "new ASCII" format, owned by root. A folder must come before what it holds. */
struct bytes cpio_archive(struct arena *, const entry_list *);
