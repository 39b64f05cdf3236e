/* The text of one record in script's output. */
#pragma once

#include "text/payload.h"
#include "text/script_options.h"
#include "text/stack_text.h"

/** What is settled once for each event. */
struct reel_script_event {
	uint32_t fields;	  // 0 if its samples are left out.
	unsigned frame_parts;	  // Of enum reel_frame_part.
	bool shows_stack;	  // Otherwise only the sample's own address.
	struct reel_buffer label; // Its name, padded and escaped, with the colon.
	int64_t wall_offset;
};

/** What one thread keeps. */
struct reel_script_thread {
	struct reel_resolver *resolver; // Owned.
	struct reel_frame_names names;
} __attribute__((aligned(64)));

/** All is borrowed. */
struct reel_script_line {
	const struct reel_script_options *options;
	const struct reel_payloads *payloads;
	struct reel_script_thread *thread;
	const struct reel_script_event *event; // For a counter's value, that counter's.
	const struct reel_record *record;
	const struct reel_tasks *tasks;
	uint64_t time, period; // As they are to be shown.
	struct reel_buffer *out;
};

/** Both end with a newline. */
void reel_script_print_sample(const struct reel_script_line *line);
void reel_script_print_other(const struct reel_script_line *line);
