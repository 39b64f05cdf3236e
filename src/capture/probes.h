/*
 * Probes in programs and in the kernel. They are planted through the kernel's probe PMUs, so that they belong to our
 * descriptors and go with them, however we end.
 */
#pragma once

#include "capture/spec.h"

/** The length of a probe's kind and path, such as "uprobe:./server:", at the start of `text`. 0 if it is no probe. */
size_t reel_probe_place_length(const char *text);
/** Fills the spec from a probe's text, which it cuts up. */
struct reel_error *reel_probe_parse(const struct reel_machine *machine, char *text, struct reel_spec *spec);
/** Appends the probes that match a text such as "uprobe:./server:handle*". Without the last part, all of the file's. */
struct reel_error *reel_probes_match(const char *pattern, struct reel_names *list);
