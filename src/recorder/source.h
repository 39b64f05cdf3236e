/* Where a recorder's records come from: the kernel, or a simulation. */
#pragma once

#include "capture/session.h"

struct reel_ring_source;

struct reel_target_state {
	bool is_finished; // Nothing is left to record.
	bool has_status;  // A launched command has ended.
	int wait_status;
};

/** The calls mean what those of capture/session.h and capture/ring.h do. The recorder makes one at a time. */
struct reel_ring_source_calls {
	/* These three also come from the draining threads, at any time. Each ring belongs to one of them. */
	const struct reel_ring *(*ring)(struct reel_ring_source *source, size_t index); // Its fd may be -1.
	void (*drain)(struct reel_ring_source *source, size_t index, uint8_t *out, size_t room,
		      struct reel_drained *drained);
	uint64_t (*now)(struct reel_ring_source *source);

	struct reel_error *(*describe)(struct reel_ring_source *source, uint64_t time, bool with_kernel,
				       struct reel_buffer *out);
	struct reel_error *(*start)(struct reel_ring_source *source);
	struct reel_error *(*enable)(struct reel_ring_source *source, const char *event, bool on);
	struct reel_error *(*poll)(struct reel_ring_source *source, bool *gap);
	void (*check_target)(struct reel_ring_source *source, struct reel_target_state *state);
	void (*stop)(struct reel_ring_source *source);
};

struct reel_ring_source {
	const struct reel_ring_source_calls *calls;
	const struct reel_meta *meta;	   // Borrowed.
	const struct reel_meta *ring_meta; // Borrowed; NULL unless some samples are to be unwound.
	size_t ring_count;
	int target_fd;		      // Borrowed; readable when the target is worth a check, or -1.
	bool has_target;	      // It can finish by itself.
	bool ends_silently;	      // It can do so without target_fd telling.
	struct reel_capture *capture; // Borrowed; NULL in a simulation.
};

/** Borrows the session, which must not have been started. With a delay, open that with start_disabled. */
struct reel_ring_source reel_ring_source_from_capture(struct reel_capture *capture);
