/* Puts an interpreter's frames among the native ones of a walk, in the form that format/callchain.h describes. */
#pragma once

#include "symbols/interpreters/script_stack.h"
#include "symbols/stack_walk.h"
#include "tasks/maps.h"

/** The sample that gets the frames, and where the map records go that name them. All pointers are borrowed. */
struct reel_script_target {
	uint32_t pid, tid, cpu;
	uint64_t time;
	const struct reel_maps *maps;	// Of its process, at about its time.
	const struct reel_event *event; // The first of the recording.
	struct reel_buffer
		*records; // They are stamped a nanosecond earlier, and must enter the stream with the sample.
	struct reel_table *announced; // Optional; what was added to `records` and is not in `maps` yet.
};

/** The interpreter of one process. */
struct reel_script_runner {
	uint64_t loop_start, loop_end; // Of the native function that runs the frames.
	uint64_t seed;		       // Differs between the programs that a pid has in turn.
	size_t *announcements;	       // Borrowed; how many map records the process has had.
};

bool reel_script_runner_is_in(const struct reel_script_runner *runner, const struct reel_walk *walk);
/**
 * Makes each call a caller of the native frame that runs it. False, with the walk unchanged, unless the stack's entries
 * into the interpreter are just those that the walk has: then the two are of different moments.
 */
bool reel_script_frames_insert(const struct reel_script_runner *runner, const struct reel_script_stack *stack,
			       const struct reel_script_target *target, struct reel_walk *walk);
