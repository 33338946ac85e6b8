#pragma once

#include "host/import/model.h"

struct graph *onnx_import(struct arena *, struct bytes file, const char *path, struct import_options *, struct error *);
