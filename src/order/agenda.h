/* Divides stretches into buckets that threads can gather on their own. */
#pragma once

#include "order/stretch.h"

struct reel_bucket {
	struct reel_key start; // In time order it holds the records from here to the next bucket's start.
	size_t first_member;   // Its members run up to the next bucket's first.
	uint64_t size;	       // Of all its members.
};

struct reel_agenda {
	const struct reel_stretch *stretches;	// Borrowed.
	struct reel_stretches few;		// Owned; what `stretches` points to, if the range reaches few of them.
	REEL_VEC(struct reel_bucket) buckets;	// With one more that only ends the last. There is at least one.
	REEL_VEC(uint32_t) members;		// Numbers of stretches; within a bucket, ascending.
	uint64_t size, read_size, largest_size; // Of the stretches; of all buckets together; of the largest.
};

/** Each stretch that reaches into `range` is in one bucket, in file order. */
struct reel_error *reel_agenda_in_file_order(struct reel_agenda *agenda, const struct reel_stretches *stretches,
					     struct reel_range range, uint64_t bucket_size);
/** Each stretch is in every bucket that its times reach. With `may_refuse`, gives no buckets if that is too costly. */
struct reel_error *reel_agenda_in_time_order(struct reel_agenda *agenda, const struct reel_stretches *stretches,
					     struct reel_range range, bool may_refuse);
void reel_agenda_release(struct reel_agenda *agenda);
