/* --event: which of a recording's events a list of names means. */
#pragma once

#include "order/recording.h"

/** Sets wanted[kind] for each kind that the list names. A name that fits none is an error. */
struct reel_error *reel_select_events(const char *list, const struct reel_recording *recording, bool *wanted);
