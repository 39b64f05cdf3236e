/* What to ask of the kernel. Zeroed options mean the defaults. All pointers are borrowed until the session is open. */
#pragma once

#include "base/observer.h"
#include "capture/machine.h"

enum reel_call_graph {
	REEL_CALL_GRAPH_UNSET, // None, or for a request, whatever the options say.
	REEL_CALL_GRAPH_NONE,
	REEL_CALL_GRAPH_KERNEL, // The kernel's frames alone.
	REEL_CALL_GRAPH_FP,
	REEL_CALL_GRAPH_WHOLE, // Registers and a copy of the stack, which the recorder turns into a call chain.
	REEL_CALL_GRAPH_DWARF, // Registers and a copy of the stack, to be unwound later.
};

struct reel_stack_options {
	enum reel_call_graph mode;
	uint32_t size; // Frames for FP, else bytes to copy; 0 for the default.
};

/** One -e. */
struct reel_event_request {
	const char *text;	// A list of events and groups; see docs/events.md. NULL: cycles, else cpu-clock.
	const char *filter;	// For the kernel, on its tracepoints; or NULL.
	const char *task_field; // With cpu_wide: keep only samples that a target made, or that name one in this field.
	struct reel_stack_options stacks;
	bool cpu_wide; // Happens in other tasks' context, so it is opened for all of them whatever the target.
	bool optional; // Left out, with a note, if it is missing or forbidden.
	bool implied;  // A span or trigger needs every hit. If another request names the same event, one serves both.
};

struct reel_capture_options {
	const struct reel_event_request *events; // None: the default event.
	size_t event_count;

	/* The target is the first of these that is given. A command is run in any case. */
	const char *pids, *tids; // Lists such as "12,15". The caller's own process is allowed.
	bool pids_may_be_gone;	 // A process of `pids` that has ended meanwhile is passed over.
	bool all_cpus;
	const char *cgroups;  // As perf's -G: one name for all events, or one for each in turn.
	const char *cpus;     // A list such as "0-3,8". With pids or tids, it narrows them; else all tasks on those.
	char *const *command; // Ends with NULL. It is found on PATH, and held until reel_capture_start.

	uint64_t frequency, period; // At most one. A frequency above the kernel's limit is lowered, with a note.
	struct reel_stack_options stacks;
	size_t ring_size;    // Bytes of each sample ring; see reel_capture_parse_ring_size. 0: chosen by the events.
	const char *clock;   // "monotonic" if NULL; "monotonic_raw", "realtime", "boottime" or "tai".
	bool start_disabled; // Events wait for reel_capture_enable. Tasks are tracked all the same.
	bool switch_events;  // SWITCH records, in the sample rings.
	bool no_inherit;     // Leave out tasks that the target starts.
	bool exclude_self;   // Leave out samples of the calling process.
	/**
	 * A span stage follows, which needs more than the target's events and removes the surplus: switch records and
	 * cpu_wide events from beyond `cpus`, and the implied scheduler events of an excluded caller.
	 */
	bool feeds_spans;
	bool user_only, kernel_only;
	bool data_addresses;  // perf's -d.
	uint64_t more_fields; // Bits of sample_type, for the events that were asked for by name or by default.

	struct reel_kernel kernel;
	const struct reel_observer *observer; // Outlives the session.
};

/** --call-graph: "fp[,FRAMES]", "whole[,BYTES]", "dwarf[,BYTES]" or "no". */
struct reel_error *reel_capture_parse_stacks(const char *text, struct reel_stack_options *stacks);
/** -m: pages, or a size with a unit. Rounded up to a power of two of pages. */
struct reel_error *reel_capture_parse_ring_size(const char *text, size_t *bytes);
/** -F: a number, or "max". */
struct reel_error *reel_capture_parse_frequency(const char *text, uint64_t *frequency);
