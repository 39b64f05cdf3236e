/* The environment in which --on-snapshot learns a snapshot's cause. docs/triggers.md lists the variables. */
#pragma once

#include "format/facts.h"

/** Appends each variable as NAME=value and a NUL. `cause` is NULL for a snapshot that no trigger took. */
void reel_hook_describe_cause(const struct reel_fact *cause, struct reel_buffer *variables);
