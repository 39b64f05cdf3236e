/* Finds the mistakes in a recorder's options that would otherwise show only when it starts. It opens no event. */
#pragma once

#include "cli/record_options.h"

/**
 * Fails if a span, a trigger or a filter names a field that its event lacks, or if a rule could never fire. Call it
 * once the spans have been planned. If an event cannot be found, *missing says why, and fields are not checked.
 * It passes over what it cannot judge: events that this user may not list, and probes in a file without an absolute
 * path, as the recorder may run in another folder.
 */
struct reel_error *reel_record_check(const struct reel_record_options *options, struct reel_error **missing);
