#include "order/batch.h"

/*
 * Records are large, so what is sorted is one word for each: the high bits of its time, and its index. Two rounds of
 * a radix sort leave few records with equal bits. Those are put right by insertion, or if many, sorted the same way.
 */
enum { FEW = 24, MOST_DIGIT_BITS = 11, INDEX_BITS = 32, AHEAD = 64 };

static void sort_by_insertion(struct reel_record *records, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct reel_record record = records[i];
		size_t at = i;
		for (; at && records[at - 1].key.time > record.key.time; at--)
			records[at] = records[at - 1];
		records[at] = record;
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

static void deal(const uint64_t *from, uint64_t *to, size_t count, uint32_t *starts, unsigned shift, unsigned bits)
{
	for (uint32_t digit = 0, start = 0; digit < 1U << bits; digit++) {
		uint32_t size = starts[digit];
		starts[digit] = start;
		start += size;
	}
	for (size_t i = 0; i < count; i++) {
		uint64_t *place = &to[starts[from[i] >> shift & ((1U << bits) - 1)]++];
		*place = from[i];
		__builtin_prefetch((char *)place + 64, 1);
	}
}

/* Fills and sorts `words`, which has room for twice the count. Gives how many low bits of the times they lack. */
static unsigned sort_words(const struct reel_record *records, size_t count, struct survey times, uint64_t *words)
{
	unsigned count_bits = 64 - __builtin_clzll(count),
		 span_bits = 64 - __builtin_clzll(times.greatest - times.least);
	unsigned bits = REEL_MIN(count_bits / 2 + 3, MOST_DIGIT_BITS), shift = reel_sub_saturating(span_bits, 2 * bits);
	uint32_t low[1 << MOST_DIGIT_BITS], high[1 << MOST_DIGIT_BITS];
	memset(low, 0, sizeof *low << bits);
	memset(high, 0, sizeof *high << bits);
	for (size_t i = 0; i < count; i++) {
		uint64_t digits = (records[i].key.time - times.least) >> shift;
		words[i] = digits << INDEX_BITS | i;
		low[digits & ((1U << bits) - 1)]++;
		high[digits >> bits]++;
	}
	deal(words, words + count, count, low, INDEX_BITS, bits);
	deal(words + count, words, count, high, INDEX_BITS + bits, bits);
	return shift;
}

/* Sorts `records` into `sorted`, unless they are in order as they are: then it gives false. */
static bool sort(struct reel_record *records, struct reel_record *sorted, size_t count, uint64_t *words)
{
	struct survey times = survey(records, count);
	if (times.is_sorted)
		return false;
	unsigned shift = sort_words(records, count, times, words);
	for (size_t i = 0; i < count; i++) {
		const struct reel_record *later = &records[(uint32_t)words[REEL_MIN(i + AHEAD, count - 1)]];
		__builtin_prefetch(later);
		__builtin_prefetch((const char *)(later + 1) - 1);
		__builtin_prefetch(&sorted[REEL_MIN(i + AHEAD, count - 1)], 1);
		sorted[i] = records[(uint32_t)words[i]];
	}
	for (size_t i = 1; shift && i < count; i++) {
		if (REEL_LIKELY(sorted[i].key.time >= sorted[i - 1].key.time))
			continue;
		uint64_t digits = (sorted[i].key.time - times.least) >> shift;
		size_t first = i - 1, end = i + 1;
		while (first && (sorted[first - 1].key.time - times.least) >> shift == digits)
			first--;
		while (end < count && (sorted[end].key.time - times.least) >> shift == digits)
			end++;
		if (end - first <= FEW)
			sort_by_insertion(sorted + first, end - first);
		else if (sort(sorted + first, records, end - first, words))
			memcpy(sorted + first, records, (end - first) * sizeof *records);
		i = end - 1;
	}
	return true;
}

struct reel_error *reel_batch_sort(struct reel_batch *batch)
{
	size_t count = batch->records.count;
	if (count <= FEW) {
		sort_by_insertion(batch->records.items, count);
		return NULL;
	}
	REEL_TRY_ALLOC(count < UINT32_MAX && reel_vec_reserve(&batch->spare, count) &&
		       reel_vec_reserve(&batch->words, 2 * count));
	if (sort(batch->records.items, batch->spare.items, count, batch->words.items)) {
		struct reel_records unsorted = batch->records;
		batch->records = batch->spare;
		batch->records.count = count;
		batch->spare = unsorted;
	}
	batch->spare.count = 0;
	return NULL;
}

struct reel_error *reel_batch_add_copy(struct reel_batch *batch, struct reel_record record)
{
	record.data = reel_arena_copy(&batch->arena, record.data, record.size);
	REEL_TRY_ALLOC(record.data && reel_vec_push(&batch->records, record));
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
	reel_vec_release(&batch->words);
	reel_arena_release(&batch->arena);
}
