/* Turns one sample from the form in which the kernel gives it, with registers and stack, into the form that is stored.
 */
#pragma once

#include "recorder/stacks/python_stacks.h"
#include "recorder/stacks/unwinder.h"

/** One thread's. Set the first three members, and zero the rest. */
struct reel_sample_converter {
	const struct reel_meta *meta;	   // Borrowed; describes the stored form.
	struct reel_unwinder *unwinder;	   // Borrowed. With NULL, a stack gets only its innermost user frame.
	struct reel_python_stacks *python; // Borrowed; or NULL.
	struct reel_buffer
		out;	    // The converted samples and the maps that name their Python frames, for the caller to take.
	uint64_t truncated; // How many of them have a stack that is not whole.
	struct reel_table announced; // Those maps.
	unsigned reads_left;	     // How many more stacks with holes may be read from their processes.
	struct reel_walk walk;
	struct reel_buffer chain, registers;
};

/** Whether the samples of an event, as the kernel gives them, differ from the stored ones. */
static inline bool reel_event_needs_unwinding(const struct reel_event *taken, const struct reel_meta *stored)
{
	const struct reel_attr *attr = &stored->events.items[taken->index]->attr;
	return taken->attr.sample_type != attr->sample_type || taken->attr.flags != attr->flags;
}

/** A sample on its way. */
struct reel_taken_sample {
	struct reel_record record;
	struct reel_maps *maps;	  // Counted; those of its process at its time.
	struct reel_buffer stack; // If it is not empty, it stands in for the copy; see stack_holes.h.
};

/**
 * Appends the sample to converter->out. While converter->reads_left lasts, it may instead fill in the sample's `stack`
 * and append nothing: convert it again once it is known whether that holds.
 */
void reel_sample_convert(struct reel_sample_converter *converter, struct reel_taken_sample *taken);
void reel_sample_converter_release(struct reel_sample_converter *converter);
