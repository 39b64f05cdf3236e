/* Reads back what a writer wrote, without the product's reader. Any failure ends the test. */
#pragma once

#include "order/batch.h"
#include "support/check.h"

struct reel_written {
	struct reel_buffer file, plain; // As stored, and its records once decompressed.
	struct reel_records records;	// As they lie, without round markers and those that describe a pipe.
	size_t rounds;
	uint64_t data_offset, data_size;
};

/** The file at `fd`, in file form or pipe form. `meta` is the one that it was written with. */
struct reel_written reel_written_load(int fd, const struct reel_meta *meta);
/** Copies a feature of a file into `meta`. False if it has none. */
bool reel_written_feature(const struct reel_written *written, unsigned feature, struct reel_meta *meta);
void reel_written_release(struct reel_written *written);
