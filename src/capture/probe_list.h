/* What can be probed, for `list`. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/** `offers` names the arguments that the probe can read, with their types. Both strings last for one call. */
typedef void reel_probe_visit_fn(const void *context, const char *name, const char *offers);

/**
 * Visits the probes that match a text such as "uprobe:./server:handle*"; without the last part, all of the file's.
 * Parameters take a while to look up, so a long list of a program's functions has them only with `always_describes`.
 */
struct reel_error *reel_probes_list(const char *pattern, bool always_describes, reel_probe_visit_fn *visit,
				    const void *context);
