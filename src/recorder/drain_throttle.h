/*
 * How eagerly a draining thread follows its task rings. These signal every record, and on a machine that forks all the
 * time the wake-ups would cost far more than the samples. Only a file that is mapped for the first time is urgent: it
 * has to be opened while it exists.
 */
#pragma once

#include "base/cursor.h"

/** Zeroed at the start. Times are on CLOCK_MONOTONIC. */
struct reel_drain_throttle {
	uint64_t debt_until; // Each short wait moves this ahead; too far ahead, the waits get longer.
	uint64_t cleared_at;
	uint32_t seen[4096]; // Hashes of the files mapped lately.
};

/** Whether these task records, in the host's byte order, map a file that was not seen lately. */
bool reel_drain_throttle_sees_new_file(struct reel_drain_throttle *throttle, struct reel_bytes records, uint64_t now);
/** How long the task rings may be left alone, after one of `ring_size` bytes has given `drained`. */
uint64_t reel_drain_throttle_wait(struct reel_drain_throttle *throttle, size_t ring_size, size_t drained, uint64_t now);
