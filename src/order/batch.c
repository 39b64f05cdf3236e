#include "order/batch.h"

/*
 * Records are dealt into cells by the high bits of their time, and each cell is then sorted the same way. Times within
 * a batch are spread fairly evenly, so two rounds leave only a few neighbours for insertion to put right.
 */
enum { FEW = 24, MOST_CELL_BITS = 12 };

static void sort_by_insertion(struct reel_record *to, const struct reel_record *from, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct reel_record record = from[i];
		size_t at = i;
		for (; at && to[at - 1].key.time > record.key.time; at--)
			to[at] = to[at - 1];
		to[at] = record;
	}
}

struct survey {
	uint64_t least, greatest;
	bool is_sorted;
};

static struct survey survey(const struct reel_record *records, size_t count)
{
	struct survey found = { UINT64_MAX, 0, true };
	for (size_t i = 0; i < count; i++) {
		uint64_t time = records[i].key.time;
		found.is_sorted &= time >= found.greatest;
		found.least = REEL_MIN(found.least, time);
		found.greatest = REEL_MAX(found.greatest, time);
	}
	return found;
}

/* Sorts `records` into `result`, which is either the same array or `other`. Both arrays are overwritten. */
static void sort(struct reel_record *records, struct reel_record *other, struct reel_record *result, size_t count)
{
	struct survey times = survey(records, count);
	if (times.is_sorted) {
		if (result != records)
			memcpy(result, records, count * sizeof *records);
		return;
	}
	unsigned count_bits = 64 - __builtin_clzll(count),
		 span_bits = 64 - __builtin_clzll(times.greatest - times.least);
	// Where a second round is needed anyway, few cells keep the first one's writes in the cache.
	unsigned cell_bits =
		count_bits <= MOST_CELL_BITS ? count_bits : REEL_MIN(count_bits - MOST_CELL_BITS + 3, MOST_CELL_BITS);
	unsigned shift = reel_sub_saturating(span_bits, cell_bits);
	size_t cell_count = ((times.greatest - times.least) >> shift) + 1;

	uint32_t ends[1 << MOST_CELL_BITS];
	memset(ends, 0, cell_count * sizeof *ends);
	for (size_t i = 0; i < count; i++)
		ends[(records[i].key.time - times.least) >> shift]++;
	uint32_t fullest = 0;
	for (uint32_t cell = 0, start = 0; cell < cell_count; cell++) {
		uint32_t size = ends[cell];
		fullest = REEL_MAX(fullest, size);
		ends[cell] = start;
		start += size;
	}
	for (size_t i = 0; i < count; i++)
		other[ends[(records[i].key.time - times.least) >> shift]++] = records[i];

	size_t done = 0; // Small cells are left to pile up, and are finished in one sweep.
	for (size_t cell = 0, start = 0; fullest > FEW && cell < cell_count; start = ends[cell++]) {
		if (ends[cell] - start <= FEW)
			continue;
		sort_by_insertion(result + done, other + done, start - done);
		sort(other + start, records + start, result + start, ends[cell] - start);
		done = ends[cell];
	}
	sort_by_insertion(result + done, other + done, count - done);
}

struct reel_error *reel_batch_sort(struct reel_batch *batch)
{
	size_t count = batch->records.count;
	if (count <= FEW) {
		sort_by_insertion(batch->records.items, batch->records.items, count);
		return NULL;
	}
	REEL_TRY_ALLOC(count < UINT32_MAX && reel_vec_reserve(&batch->spare, count));
	sort(batch->records.items, batch->spare.items, batch->records.items, count);
	return NULL;
}

void reel_batch_reset(struct reel_batch *batch)
{
	batch->records.count = batch->spare.count = 0;
	batch->is_last = false;
	reel_arena_reset(&batch->arena);
}

void reel_batch_release(struct reel_batch *batch)
{
	reel_vec_release(&batch->records);
	reel_vec_release(&batch->spare);
	reel_arena_release(&batch->arena);
}
