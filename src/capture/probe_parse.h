/* The text of a probe, such as "uprobe:./server:handle{id=arg1:u64}". */
#pragma once

#include "capture/probe.h"

/** The length of a probe's kind and path, such as "uprobe:./server", at the start of `text`. 0 if it is no probe. */
size_t reel_probe_place_length(const char *text);
/** The length of the probe at the start of `text`, up to its terms or the end of its place in a list of events. */
size_t reel_probe_length(const char *text);
/** It reads no file. */
struct reel_error *reel_probe_parse(const char *text, struct reel_probe **probe);
/** Gives `kept` the fields of another mention of the same probe. */
struct reel_error *reel_probe_merge(struct reel_probe *kept, const struct reel_probe *other);
