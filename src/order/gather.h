/* Reads one bucket's records into a batch. */
#pragma once

#include "order/agenda.h"
#include "order/survey.h"

/** Which records a pass wants. */
struct reel_sieve {
	struct reel_range range;
	const bool *kinds;
	bool samples_only, as_stored;
};

/** In a stream, the records before this position that are no newer than this time have been delivered. */
struct reel_delivered {
	uint64_t position, time;
};

struct reel_gathering {
	const struct reel_recording *recording;
	const struct reel_agenda *agenda;
	const struct reel_spill *sorted; // If the agenda's stretches lie there; see order/presort.h.
	struct reel_sieve sieve;
	struct reel_delivered delivered;
	bool by_time;
};

/** One thread's batch, and the memory behind it. Zeroed at first. */
struct reel_gatherer {
	struct reel_batch batch;
	uint8_t *bytes; // Owned.
	size_t capacity;
	struct reel_source_cache cache;
	struct reel_stretches members; // Of the bucket.
	struct reel_flaws flaws;       // In unseen stretches.
	uint64_t late_records;
	char apart[64]; // Keeps two threads' gatherers off one cache line.
};

REEL_INLINE bool reel_sieve_keeps(const struct reel_sieve *sieve, const struct reel_record *record)
{
	if (record->key.time < sieve->range.start || record->key.time >= sieve->range.end)
		return false;
	return record->type == REEL_RECORD_SAMPLE ? !sieve->kinds || sieve->kinds[record->event->kind] :
						    !sieve->samples_only;
}

/** The batch is left in file order. */
struct reel_error *reel_gather(const struct reel_gathering *gathering, size_t number, struct reel_gatherer *gatherer);
void reel_gatherer_release(struct reel_gatherer *gatherer);
