/* What may follow an event's name: terms between slashes, and modifier letters. */
#pragma once

#include "capture/spec.h"

/** Applies a list such as "event=0x3c,period=1000". `pmu` is NULL for an event that has none in sysfs. */
struct reel_error *reel_terms_apply(const struct reel_machine *machine, const char *pmu, const char *terms,
				    struct reel_spec *spec);
/** Whether the text is one or more modifier letters. */
bool reel_is_modifiers(const char *text);
struct reel_error *reel_modifiers_apply(const char *letters, struct reel_spec *spec);
