/* Finding the event that a user means by a name. */
#pragma once

#include "format/meta.h"

/** Whether `event` is what `name` means, allowing for modifiers and for a tracepoint's system being left out. */
bool reel_event_matches(const struct reel_event *event, const char *name);
/** The event that fits `name` best, or NULL. */
const struct reel_event *reel_meta_match_event(const struct reel_meta *meta, const char *name);
/** Whether its samples are things that happened to a thread at a time, unlike spans and marks. These are "any". */
bool reel_event_is_real(const struct reel_event *event);
