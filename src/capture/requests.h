/* The events that the options ask for, each with its request's settings and its cgroup. */
#pragma once

#include "capture/spec.h"

/** Appends them. An implied event joins an equal one, and an optional one that does not exist is left out. */
struct reel_error *reel_requests_expand(const struct reel_capture_options *options, struct reel_machine *machine,
					struct reel_specs *specs);
