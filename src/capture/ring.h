/* One of the kernel's rings. Any one thread at a time may drain it, alongside any call on its session. */
#pragma once

#include "format/record.h"

/** A drain makes progress if it is given this much room. */
#define REEL_RING_MIN_ROOM ((size_t)REEL_MAX_RECORD_SIZE + 1)

enum reel_ring_kind {
	REEL_RING_SAMPLES, // Also SWITCH and THROTTLE. Readable once a part of it is full, so drain on a timer too.
	REEL_RING_TASKS,   // COMM, MMAP2, FORK, EXIT and KSYMBOL. Readable after each record.
};

/** These stay the same for the whole session, even while the CPU is offline. */
struct reel_ring {
	enum reel_ring_kind kind;
	uint32_t cpu, node;
	int fd;	     // For poll or epoll. It never hangs up.
	size_t size; // Bytes.
};

struct reel_drained {
	size_t size; // Bytes of whole records.
	uint64_t records, samples, throttles;
	uint64_t to_unwind; // Those of the samples that are not yet in their stored form; see reel_capture_ring_meta.
	uint64_t min_time, max_time; // Both 0 if there are no records. A ring is only nearly sorted.
	uint64_t lost;		     // The sum of the LOST records among them.
	bool more;		     // The room ran out first.
};

/**
 * Moves whole records to `out`, ready for a file with the session's meta: the kernel's ids are replaced by the stable
 * ones, every record has a time, and samples that are not the target's are left out. Never waits.
 */
void reel_ring_drain(struct reel_ring *ring, uint8_t *out, size_t room, struct reel_drained *drained);
/** Bytes waiting. */
size_t reel_ring_pending(const struct reel_ring *ring);
/** Whether it ever came close to full. Some kernels count a sample as lost for other reasons too. */
bool reel_ring_was_full(const struct reel_ring *ring);
