/*
 * The definitions of our probes in tracefs. A definition fires only while a descriptor is open on it, but outlives a
 * recorder that is killed. So each recorder has a group of its own, "perfreel_PID_TOKEN", and holds a lock on the byte
 * TOKEN of the file of definitions. A group whose byte is not locked is left over, whatever namespace it came from.
 *
 * Each place has its own definition. The kernel can join places in one, but then does not refuse their removal while
 * they are in use.
 */
#pragma once

#include "base/units.h"
#include "capture/machine.h"

/** A zeroed one has defined nothing. One thread at a time. */
struct reel_probe_events {
	int tracefs;  // Borrowed.
	int files[2]; // Owned, or -1; for programs and for the kernel.
	struct reel_label group;
	uint32_t token, count;
};

struct reel_probe_event {
	uint32_t number; // 0 while it is not defined.
	bool in_kernel;
	uint64_t id;	    // For attr.config.
	size_t first_value; // The offset of the first fetched value in its payload.
};

/** Fails, with the remedy, if this kernel has no such probes or does not let us define them. */
struct reel_error *reel_probe_events_open(struct reel_probe_events *events, struct reel_machine *machine,
					  bool in_kernel);
/** `place` is what follows the name in a definition. The caller sets event->in_kernel. */
struct reel_error *reel_probe_event_define(struct reel_probe_events *events, bool on_return, const char *place,
					   struct reel_probe_event *event);
/** Its descriptors must be closed. */
void reel_probe_event_remove(const struct reel_probe_events *events, struct reel_probe_event *event);
/** The hits that a kernel probe has missed, by the text of the file kprobe_profile. */
uint64_t reel_probe_event_misses(const struct reel_probe_events *events, const struct reel_probe_event *event,
				 const char *profile);
void reel_probe_events_release(struct reel_probe_events *events);

/** Removes what dead recorders have left, as far as we are allowed to. */
void reel_probe_events_sweep(struct reel_machine *machine);
